// Shows each row the others of its frame, with a thread for each row. A visitor has:
//   first_row()          the lowest row that it cares for
//   reach()              how many places on either side of it on the Z curve it wants to see first
//   wants(squared, node) whether a node that is at least so far away may matter
//   offer(squared, row)  another row, to be ignored if it is infinitely far
//   finish()
#pragma once

#include "groups.h"
#include "tree.h"

namespace pedra {

// The tree is null, or not built, where no frame is larger than `small_frame`.
struct Search {
  Groups frames;
  const Real* xy;
  const Point* points;
  const Node* nodes;
  Index small_frame, levels;
};

// A block takes consecutive rows, and passes all rows of their frames through shared memory.
template <class Visitors>
PEDRA_DEVICE void search_tiles(const Search& search, Visitors visitor_of) {
  constexpr int kTile = 4 * kThreads;
  struct alignas(2 * sizeof(Real)) Pair {
    Real axes[2];
  };
  __shared__ Pair tile[kTile];
  __shared__ Index span[2];
  const Groups& frames = search.frames;

  for (Index start = Index(blockIdx.x) * kThreads; start < frames.rows; start += grid_threads()) {
    const bool active = start + threadIdx.x < frames.rows;
    const Index row = active ? start + threadIdx.x : frames.rows - 1, frame = frames.group_of(row);
    const Index first = frames.offsets[frame], end = frames.offsets[frame + 1];
    if (threadIdx.x == 0) span[0] = first;
    if (threadIdx.x == kThreads - 1) span[1] = end;
    __syncthreads();

    const Real x = search.xy[2 * row], y = search.xy[2 * row + 1];
    auto visitor = visitor_of(int(row), int(end - first), active);
    const Index from = greater<Index>(first, visitor.first_row()), span_end = span[1];
    for (Index begin = span[0]; begin < span_end; begin += kTile) {
      const int count = int(lesser<Index>(kTile, span_end - begin));
      for (int i = threadIdx.x; i < 2 * count; i += kThreads) {
        tile[i / 2].axes[i % 2] = search.xy[2 * begin + i];
      }
      __syncthreads();
      const int query = int(row - begin),
                stop = active ? int(lesser<Index>(count, end - begin)) : 0;
      for (int i = int(greater<Index>(from - begin, 0)); i < stop; ++i) {
        const Pair other = tile[i];
        const Real squared = squared_norm(other.axes[0] - x, other.axes[1] - y);
        visitor.offer(i == query ? infinity() : squared, int(begin) + i);
      }
      __syncthreads();
    }
    if (active) visitor.finish();
  }
}

// Threads follow the Z curve, so those of a warp walk nearly the same way through the tree.
template <class Visitors>
PEDRA_DEVICE void search_tree(const Search& search, Visitors visitor_of) {
  const Groups& frames = search.frames;
  for (Index place = grid_thread(); place < frames.rows; place += grid_threads()) {
    const Index frame = frames.group_of(place);
    const Index first = frames.offsets[frame], end = frames.offsets[frame + 1];
    const Point query = search.points[place];
    auto visitor = visitor_of(query.row, int(end - first), true);
    auto offer = [&](Index at) {
      const Point other = search.points[at];
      visitor.offer(squared_norm(other.x - query.x, other.y - query.y), other.row);
    };

    const Index window_begin = greater(first, place - visitor.reach());
    const Index window_end = lesser(end, place + visitor.reach() + 1);
    for (Index at = window_begin; at < window_end; ++at) {
      if (at != place) offer(at);
    }
    // From left to right with no stack: down into a node that matters, and up after a last child.
    const Node* level_nodes = search.nodes;
    int level = 1;
    for (Index at = is_finite(query.x) && is_finite(query.y) ? first : end; at < end;) {
      const Index index = at >> (kFanBits * level), next = (index + 1) << (kFanBits * level);
      const Node node = level_nodes[index];
      if (visitor.wants(squared_gap(node, query.x, query.y), node)) {
        if (level > 1) {
          level_nodes -= nodes_of_level(frames.rows, --level);
          continue;
        }
        for (; at < lesser(next, end); ++at) {
          if (at < window_begin || at >= window_end) offer(at);
        }
      }
      at = next;
      while (level < search.levels && (at >> (kFanBits * level)) % kFan == 0) {
        level_nodes += nodes_of_level(frames.rows, level++);
      }
    }
    visitor.finish();
  }
}

// `visitor_of(row, rows in its frame, active)`. A visitor that is not active must write nothing.
template <class Visitors>
PEDRA_DEVICE void search_frames(const Search& search, Visitors visitor_of) {
  if (search.frames.broken()) return;
  if (*search.frames.longest > search.small_frame) {
    search_tree(search, visitor_of);
  } else {
    search_tiles(search, visitor_of);
  }
}

}  // namespace pedra
