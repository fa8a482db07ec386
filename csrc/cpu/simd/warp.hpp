// Dynamic time warping. A cell waits for its neighbours to the left and above, so short paths go
// side by side, a pair in each lane, and a long pair goes along its antidiagonals.
#pragma once

#include "loops.hpp"
#include "vector.hpp"

namespace pedra {
namespace {

template <class V>
PEDRA_INLINE V warp_cell(V dx, V dy, V diagonal, V above, V left) {
  return root(squared_norm(dx, dy)) + min(min(diagonal, above), left);
}

// One path in each lane. Spare lanes repeat the last path, and a path repeats its last point.
template <class T>
struct PathLanes {
  const T* xy[kLanes<T>];
  int64_t last[kLanes<T>], longest = 0;

  template <class PathOf>
  PEDRA_INLINE PathLanes(int count, PathOf path_of) {
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const Path<T>& path = path_of(lesser(lane, count - 1));
      xy[lane] = path.xy;
      last[lane] = path.count - 1;
      if (path.count > longest) longest = path.count;
    }
  }

  PEDRA_INLINE Vec<T> gather(int64_t point, int axis) const {
    return from_lanes<T>([&](int lane) { return xy[lane][2 * lesser(point, last[lane]) + axis]; });
  }
};

// The latest row of each lane's table of costs.
template <class T>
struct WarpRow {
  using V = Vec<T>;
  const int64_t width;
  V x[kShortPath], y[kShortPath], cost[kShortPath];

  PEDRA_INLINE explicit WarpRow(const PathLanes<T>& columns) : width(columns.longest) {
    for (int64_t j = 0; j < width; ++j) x[j] = columns.gather(j, 0), y[j] = columns.gather(j, 1);
  }

  PEDRA_INLINE void start(V point_x, V point_y) {
    V left{};
    for (int64_t j = 0; j < width; ++j) {
      cost[j] = left = root(squared_norm(point_x - x[j], point_y - y[j])) + left;
    }
  }

  PEDRA_INLINE void advance(V point_x, V point_y) {
    V diagonal = splat(kFar<T>), left = diagonal;
    for (int64_t j = 0; j < width; ++j) {
      const V above = cost[j];
      cost[j] = left = warp_cell(point_x - x[j], point_y - y[j], diagonal, above, left);
      diagonal = above;
    }
  }
};

template <class T>
void warp_all(const PlacedPath<T>* rows, int64_t row_count, const PlacedPath<T>* columns,
              int64_t column_count, T* cost) {
  for (int64_t first = 0; first < column_count; first += kLanes<T>) {
    const PlacedPath<T>* bundle = columns + first;
    const int count = int(lesser<int64_t>(kLanes<T>, column_count - first));
    const PathLanes<T> lanes(count, [&](int lane) -> auto& { return bundle[lane].path; });
    WarpRow<T> table(lanes);
    for (const PlacedPath<T>* row = rows; row < rows + row_count; ++row) {
      const T* xy = row->path.xy;
      table.start(splat(xy[0]), splat(xy[1]));
      for (int64_t i = 1; i < row->path.count; ++i) {
        table.advance(splat(xy[2 * i]), splat(xy[2 * i + 1]));
      }
      for (int lane = 0; lane < count; ++lane) {
        cost[row->place + bundle[lane].place] = table.cost[lanes.last[lane]][lane];
      }
    }
  }
}

template <class T>
void warp_pairs(const PathPair<T>* pairs, int64_t pair_count, T* cost) {
  for (int64_t first = 0; first < pair_count; first += kLanes<T>) {
    const PathPair<T>* bundle = pairs + first;
    const int count = int(lesser<int64_t>(kLanes<T>, pair_count - first));
    const PathLanes<T> rows(count, [&](int lane) -> auto& { return bundle[lane].longer; });
    const PathLanes<T> columns(count, [&](int lane) -> auto& { return bundle[lane].shorter; });
    WarpRow<T> table(columns);
    table.start(rows.gather(0, 0), rows.gather(0, 1));
    int64_t i = 0;
    for (int lane = 0; lane < count; ++lane) {
      while (i < rows.last[lane]) {
        ++i;
        table.advance(rows.gather(i, 0), rows.gather(i, 1));
      }
      cost[bundle[lane].place] = table.cost[columns.last[lane]][lane];
    }
  }
}

template <class T>
void warp_tile(Path<T> rows, Path<T> columns, T corner, T* above, T* left) {
  // The last vector of an antidiagonal runs past its end, into cells that nothing depends on.
  constexpr int kRoom = kWarpTile + 2 * kLanes<T>;
  const int64_t height = rows.count, width = columns.count;
  T row_x[kRoom] = {}, row_y[kRoom] = {}, reversed_x[kRoom] = {}, reversed_y[kRoom] = {};
  for (int64_t i = 0; i < height; ++i) row_x[i] = rows.xy[2 * i], row_y[i] = rows.xy[2 * i + 1];
  for (int64_t j = 0; j < width; ++j) {
    reversed_x[width - 1 - j] = columns.xy[2 * j];
    reversed_y[width - 1 - j] = columns.xy[2 * j + 1];
  }

  // Three antidiagonals, by row. Rows and columns start at -1, which is the tile's border.
  T antidiagonals[3][kRoom] = {};
  T *older = antidiagonals[0] + 1, *old = antidiagonals[1] + 1, *fresh = antidiagonals[2] + 1;
  older[-1] = corner, old[-1] = above[0], old[0] = left[0];
  for (int64_t sum = 0; sum < height + width - 1; ++sum) {
    const int64_t top = sum - lesser(sum, width - 1), bottom = lesser(sum, height - 1);
    for (int64_t i = top, back = width - 1 - sum + top; i <= bottom;
         i += kLanes<T>, back += kLanes<T>) {
      store(fresh + i, warp_cell(load(row_x + i) - load(reversed_x + back),
                                 load(row_y + i) - load(reversed_y + back), load(older + i - 1),
                                 load(old + i - 1), load(old + i)));
    }
    if (sum + 1 < width) {
      fresh[-1] = above[sum + 1];
    } else {
      left[top] = fresh[top];
    }
    if (sum + 1 < height) {
      fresh[sum + 1] = left[sum + 1];
    } else {
      above[sum - bottom] = fresh[bottom];
    }
    T* const spare = older;
    older = old, old = fresh, fresh = spare;
  }
}

}  // namespace
}  // namespace pedra
