// The cost is the same, bit for bit, with the two paths swapped. So either may lie along the rows.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "checks.hpp"
#include "dispatch.hpp"
#include "threads.hpp"

namespace pedra {
namespace {

constexpr double kCellsPerTask = 1 << 19;
// A task's paths fill whole vectors on every variant.
constexpr int64_t kBundle = 2 * kMaxLanes;
// Enough rows to pay for gathering the columns, and few enough for their results to stay in cache.
constexpr int64_t kRowsPerTask = 32;
// Enough pairs for most vectors to hold like lengths.
constexpr int64_t kMinPairs = 64, kMaxPairs = 2048;

template <class T>
struct Paths {
  const T* xy;
  const int64_t* offsets;
  int64_t count;

  Paths(const char* name, const char* offsets_name, const pedra_paths& given, bool check)
      : xy((const T*)given.xy), offsets(given.offsets), count(given.paths) {
    require_arrays(given.rows, {xy});
    require_offsets(offsets_name, offsets, count, given.rows);
    for (int64_t path = 0; path < count; ++path) {
      if (offsets[path] == offsets[path + 1]) {
        throw_input_error("%s: expected at least one point in each path, got none in path %lld",
                          name, Printable(path));
      }
    }
    if (check) require_bounded(name, xy, 0, given.rows, 2, kMaxCoordinate<T>);
  }

  Path<T> operator[](int64_t path) const {
    return {xy + 2 * offsets[path], offsets[path + 1] - offsets[path]};
  }
};

// Stable and ascending. Short lengths get a counting sort, which is several times as fast.
template <class Item, class Length>
void sort_by_length(std::vector<Item>& items, Length length) {
  auto bin = [&](const Item& item) { return std::min<int64_t>(length(item) - 1, kShortPath); };
  std::array<int64_t, kShortPath + 2> next{};
  for (const Item& item : items) ++next[bin(item) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  const int64_t first_long = next[kShortPath];
  std::vector<Item> sorted(items.size());
  for (const Item& item : items) sorted[next[bin(item)]++] = item;
  std::stable_sort(sorted.begin() + first_long, sorted.end(),
                   [&](const Item& a, const Item& b) { return length(a) < length(b); });
  items.swap(sorted);
}

// Only the borders between tiles are kept. The tiles of one antidiagonal are independent.
template <class T>
T warp_long(Path<T> rows, Path<T> columns) {
  auto tiles = [](Path<T> path) { return (path.count + kWarpTile - 1) / kWarpTile; };
  auto part = [](Path<T> path, int64_t first) {
    return Path<T>{path.xy + 2 * first, std::min<int64_t>(kWarpTile, path.count - first)};
  };
  const int64_t down = tiles(rows), across = tiles(columns);
  std::vector<T> above(columns.count, kInfinity<T>), left(rows.count, kInfinity<T>);
  std::vector<T> corners(down, kInfinity<T>);
  corners[0] = 0;
  const auto loop = loops_for<T>().warp_tile;
  for (int64_t sum = 0; sum < down + across - 1; ++sum) {
    const int64_t top = std::max<int64_t>(sum - across + 1, 0);
    parallel_for(std::min(sum + 1, down) - top, 1, [&](int64_t tile, int64_t) {
      const int64_t band = top + tile, i = band * kWarpTile, j = (sum - band) * kWarpTile;
      const Path<T> tile_columns = part(columns, j);
      const T corner = std::exchange(corners[band], above[j + tile_columns.count - 1]);
      loop(part(rows, i), tile_columns, corner, &above[j], &left[i]);
    });
  }
  return above.back();
}

template <class T>
using PlacedPaths = std::vector<PlacedPath<T>>;

template <class T>
struct PathsByLength {
  PlacedPaths<T> short_ones, long_ones;

  PathsByLength(const Paths<T>& paths, int64_t stride) {
    for (int64_t i = 0; i < paths.count; ++i) {
      (paths[i].count <= kShortPath ? short_ones : long_ones).push_back({paths[i], i * stride});
    }
    sort_by_length(short_ones, [](const PlacedPath<T>& placed) { return placed.path.count; });
  }
};

template <class T>
double mean_length(const PlacedPath<T>* paths, int64_t count) {
  double points = 0;
  for (int64_t i = 0; i < count; ++i) points += double(paths[i].path.count);
  return points / double(count);
}

// Every row with every column. The columns are short.
template <class T>
void warp_block(const PlacedPaths<T>& rows, const PlacedPaths<T>& columns, T* cost) {
  const int64_t height = rows.size(), width = columns.size();
  if (!height || !width) return;
  const double cells = mean_length(rows.data(), height) * mean_length(columns.data(), width);
  const int64_t pairs = int64_t(kCellsPerTask / cells) + 1;
  const int64_t tall = std::min({height, pairs, std::max(kRowsPerTask, pairs / width)});
  const int64_t wide = (pairs / tall + kBundle - 1) / kBundle * kBundle;
  const int64_t down = (height + tall - 1) / tall, across = (width + wide - 1) / wide;
  const auto loop = loops_for<T>().warp_all;
  parallel_for(down * across, 1, [&](int64_t task, int64_t) {
    // Tasks that run together write to different rows.
    const int64_t i = task % down * tall, j = task / down * wide;
    loop(&rows[i], std::min(tall, height - i), &columns[j], std::min(wide, width - j), cost);
  });
}

template <class T>
void warp_matrix(const Paths<T>& a, const Paths<T>& b, T* cost) {
  const PathsByLength<T> first(a, b.count), second(b, 1);
  // The columns should fill the lanes.
  if (second.short_ones.size() < std::min<size_t>(first.short_ones.size(), 8 * kBundle)) {
    warp_block(second.short_ones, first.short_ones, cost);
  } else {
    warp_block(first.short_ones, second.short_ones, cost);
  }
  warp_block(first.long_ones, second.short_ones, cost);
  warp_block(second.long_ones, first.short_ones, cost);
  const int64_t width = second.long_ones.size();
  parallel_for(first.long_ones.size() * width, 1, [&](int64_t pair, int64_t) {
    const PlacedPath<T>&row = first.long_ones[pair / width],
          &column = second.long_ones[pair % width];
    cost[row.place + column.place] = warp_long(row.path, column.path);
  });
}

template <class T>
void warp_listed(const Paths<T>& a, const Paths<T>& b, const int64_t* pairs, int64_t count,
                 T* cost) {
  auto pair_at = [&](int64_t row) {
    const Path<T> one = a[pairs[2 * row]], other = b[pairs[2 * row + 1]];
    return one.count < other.count ? PathPair<T>{other, one, row} : PathPair<T>{one, other, row};
  };
  std::vector<PathPair<T>> long_pairs;
  double cells = 1;
  for (int64_t row = 0; row < count; ++row) {
    for (int side = 0; side < 2; ++side) {
      const int64_t path = pairs[2 * row + side], bound = side ? b.count : a.count;
      if (path < 0 || path >= bound) {
        throw_input_error("pairs: expected paths of %s in [0, %lld), got %lld in row %lld",
                          side ? "b" : "a", Printable(bound), Printable(path), Printable(row));
      }
    }
    const PathPair<T> pair = pair_at(row);
    if (pair.shorter.count > kShortPath) {
      long_pairs.push_back(pair);
    } else {
      cells += double(pair.longer.count) * double(pair.shorter.count);
    }
  }

  const double grain = std::min(4 * kCellsPerTask / cells * double(count), double(kMaxPairs));
  parallel_for(count, std::max(int64_t(grain), kMinPairs), [&](int64_t begin, int64_t end) {
    std::vector<PathPair<T>> batch;
    batch.reserve(end - begin);
    for (int64_t row = begin; row < end; ++row) {
      if (const auto pair = pair_at(row); pair.shorter.count <= kShortPath) batch.push_back(pair);
    }
    sort_by_length(batch, [](const PathPair<T>& pair) { return pair.shorter.count; });
    sort_by_length(batch, [](const PathPair<T>& pair) { return pair.longer.count; });
    loops_for<T>().warp_pairs(batch.data(), batch.size(), cost);
  });
  parallel_for(long_pairs.size(), 1, [&](int64_t i, int64_t) {
    cost[long_pairs[i].place] = warp_long(long_pairs[i].longer, long_pairs[i].shorter);
  });
}

}  // namespace
}  // namespace pedra

pedra_status pedra_dtw(pedra_dtype dtype, const pedra_paths* a, const pedra_paths* b,
                       const int64_t* pairs, int64_t count, int check, void* cost) {
  using namespace pedra;
  return guarded(dtype, [&](auto zero) {
    using T = decltype(zero);
    require_arrays(1, {a, b});
    require_arrays(count, {cost});
    const Paths<T> first("a", "a_offsets", *a, check), second("b", "b_offsets", *b, check);
    // An empty list may well be a null pointer.
    if (pairs || count == 0) return warp_listed(first, second, pairs, count, (T*)cost);
    if (int64_t every; __builtin_mul_overflow(a->paths, b->paths, &every) || every != count) {
      throw_input_error("count: expected %lld x %lld without pairs, got %lld", Printable(a->paths),
                        Printable(b->paths), Printable(count));
    }
    warp_matrix(first, second, (T*)cost);
  });
}
