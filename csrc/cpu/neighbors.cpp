#include "neighbors.hpp"

#include <atomic>

#include "checks.hpp"
#include "dispatch.hpp"
#include "kd_tree.hpp"
#include "threads.hpp"

namespace pedra {
namespace {

constexpr int64_t kRowsPerTask = 4096;

template <class T>
void search_tree(const T* xy, int64_t first_row, int64_t end_row, int64_t k, T* distance,
                 int64_t* index) {
  using Neighbor = typename KdTree<T>::Neighbor;
  const KdTree<T> tree(xy, first_row, end_row);
  const int64_t neighbor_count = std::min(k, tree.size() - 1);
  if (neighbor_count < k || tree.size() < end_row - first_row) {
    std::fill(distance + first_row * k, distance + end_row * k, kInfinity<T>);
    if (index) std::fill(index + first_row * k, index + end_row * k, -1);
  }
  if (neighbor_count < 1) return;

  parallel_for(tree.size(), kRowsPerTask, [&](int64_t begin, int64_t end) {
    std::vector<Neighbor> heap;
    for (int64_t position = begin; position < end; ++position) {
      heap.assign(neighbor_count, Neighbor{kInfinity<T>, -1});
      tree.nearest(tree[position], heap);
      std::sort_heap(heap.begin(), heap.end());
      const int64_t first = tree[position].row * k;
      for (int64_t i = 0; i < neighbor_count; ++i) {
        distance[first + i] = std::sqrt(heap[i].squared);
        if (index) index[first + i] = heap[i].row;
      }
    }
  });
}

}  // namespace

template <class T>
void nearest_neighbors(const T* xy, const int64_t* offsets, int64_t frames, int64_t k, bool check,
                       T* distance, int64_t* index) {
  const auto brute_force = loops_for<T>().nearest;
  std::atomic<bool> any_huge{false};
  parallel_groups(offsets, frames, kRowsPerTask, [&](int64_t begin, int64_t end) {
    if (check) require_bounded("xy", xy, offsets[begin], offsets[end], 2, kMaxCoordinate<T>);
    for (int64_t frame = begin; frame < end; ++frame) {
      const int64_t first = offsets[frame], count = offsets[frame + 1] - first;
      if (count > kHugeFrame) {
        any_huge = true;
      } else if (count > kSmallFrame || k > kFewNeighbors) {
        search_tree(xy, first, first + count, k, distance, index);
      } else {
        brute_force(xy + 2 * first, int(count), int(k), first, distance + first * k,
                    index ? index + first * k : nullptr);
      }
    }
  });
  for (int64_t frame = 0; frame < frames && any_huge; ++frame) {
    if (offsets[frame + 1] - offsets[frame] > kHugeFrame) {
      search_tree(xy, offsets[frame], offsets[frame + 1], k, distance, index);
    }
  }
}

template void nearest_neighbors(const double*, const int64_t*, int64_t, int64_t, bool, double*,
                                int64_t*);

}  // namespace pedra

pedra_status pedra_nearest_neighbors(pedra_dtype dtype, const void* xy, int64_t rows,
                                     const int64_t* offsets, int64_t frames, int64_t k, int check,
                                     void* distance, int64_t* index) {
  using namespace pedra;
  return guarded(dtype, [&](auto zero) {
    using T = decltype(zero);
    if (k < 1) throw_input_error("k: expected 1 or more, got %lld", Printable(k));
    require_arrays(rows, {xy, distance, index});
    require_offsets("offsets", offsets, frames, rows);
    nearest_neighbors((const T*)xy, offsets, frames, k, check, (T*)distance, index);
  });
}
