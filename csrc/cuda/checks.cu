// These only detect bad input. The CPU's checks then say what is wrong with it.
#include "collective.h"
#include "groups.h"

using namespace pedra;

// `longest` starts at 0.
PEDRA_KERNEL check_offsets(const Index* offsets, Index count, Index rows, Index* longest) {
  Index most = offsets[0] == 0 && offsets[count] == rows ? 0 : kBrokenOffsets;
  for (Index group = grid_thread(); group < count; group += grid_threads()) {
    const Index first = offsets[group], end = offsets[group + 1];
    most = greater(most, first < 0 || end < first ? kBrokenOffsets : end - first);
  }
  most = block_reduce(most, Most());
  if (threadIdx.x == 0) atomicMax(longest, most);
}

PEDRA_KERNEL check_coordinates(const Real* values, Index count, int* fault) {
  bool is_valid = true;
  for (Index i = grid_thread(); i < count; i += grid_threads()) {
    is_valid &= magnitude(values[i]) <= kMaxCoordinate<Real>;
  }
  if (!is_valid) report(fault);
}
