// One search counts each row's pairs. After a prefix sum, a second one writes them.
#include "heap.h"
#include "search.h"

namespace pedra {

struct LaterRows {
  int query_row;
  Real limit;  // of the squared distance

  PEDRA_DEVICE int first_row() const { return query_row + 1; }
  PEDRA_DEVICE int reach() const { return 0; }
  PEDRA_DEVICE bool close(Real squared, int row) const {
    return squared < limit && row > query_row;
  }
};

// Adds to the total as it goes, so that a search over the limit stops early.
struct PairCounter : LaterRows {
  static constexpr int kFlushInterval = 1024;
  Index* counts;
  Word* total;
  Word most;
  int count = 0;
  bool over_limit = false;

  PEDRA_DEVICE bool wants(Real squared, const Node& node) const {
    return !over_limit && close(squared, node.highest_row);
  }

  PEDRA_DEVICE void offer(Real squared, int row) {
    if (close(squared, row) && ++count % kFlushInterval == 0) {
      over_limit = atomicAdd(total, Word(kFlushInterval)) > most;
    }
  }

  PEDRA_DEVICE void finish() const { counts[query_row] = count; }
};

struct PairWriter : LaterRows {
  Index* pairs;
  int room;
  int count = 0;
  bool in_order = true;

  PEDRA_DEVICE bool wants(Real squared, const Node& node) const {
    return count < room && close(squared, node.highest_row);
  }

  PEDRA_DEVICE void offer(Real squared, int row) {
    if (!close(squared, row) || count == room) return;
    in_order &= count == 0 || pairs[2 * count - 1] < row;
    pairs[2 * count] = query_row;
    pairs[2 * count++ + 1] = row;
  }

  PEDRA_DEVICE void finish() const {
    if (!in_order) heap_sort(*this, count);
  }

  PEDRA_DEVICE bool precedes(int i, int j) const { return pairs[2 * i + 1] < pairs[2 * j + 1]; }
  PEDRA_DEVICE void swap(int i, int j) const { exchange(pairs[2 * i + 1], pairs[2 * j + 1]); }
};

}  // namespace pedra

using namespace pedra;

// `total` starts at 0. If the counts sum to more than `most`, they may be too low.
PEDRA_KERNEL count_pairs(Search search, double limit, Index most, Word* total, Index* counts) {
  search_frames(search, [=](int row, int, bool) {
    return PairCounter{{row, Real(limit)}, counts, total, Word(most)};
  });
}

// `ends` is the running sum of the counts.
PEDRA_KERNEL write_pairs(Search search, double limit, const Index* ends, Index* pairs) {
  search_frames(search, [=](int row, int, bool) {
    const Index first = row ? ends[row - 1] : 0;
    return PairWriter{{row, Real(limit)}, pairs + 2 * first, int(ends[row] - first)};
  });
}
