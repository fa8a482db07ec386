#pragma once

#include "device.h"

namespace pedra {

// What `check_offsets` gives as the longest group if the offsets are invalid.
constexpr Index kBrokenOffsets = 0x7FFFFFFFFFFFFFFF;

// Ragged rows. The host may not have seen the offsets, so a kernel asks `broken` before it trusts
// them.
struct Groups {
  const Index* offsets;
  const Index* longest;
  Index count, rows;

  PEDRA_DEVICE bool broken() const { return *longest == kBrokenOffsets; }
  PEDRA_DEVICE Index size(Index group) const { return offsets[group + 1] - offsets[group]; }

  PEDRA_DEVICE Index group_of(Index row) const {
    const Index* ends = offsets + 1;
    return first_where(Index(0), count - 1, [=](Index group) { return ends[group] > row; });
  }
};

}  // namespace pedra
