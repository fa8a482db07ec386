#pragma once

#include "loops.hpp"
#include "vector.hpp"

namespace pedra {
namespace {

// A frame's points in separate columns, followed by one vector of points that are infinitely far.
template <class T>
struct Columns {
  T x[kSmallFrame + kLanes<T>], y[kSmallFrame + kLanes<T>];

  Columns(const T* xy, int count) {
    for (int i = 0; i < count; ++i) x[i] = xy[2 * i], y[i] = xy[2 * i + 1];
    store(x + count, splat(kFar<T>));
    store(y + count, splat(kFar<T>));
  }
};

// Each lane's K nearest so far, in order. Rows are kept as floats, which hold them exactly.
template <class T, int K, bool Indexed>
struct Nearest {
  Vec<T> squared[K], row[K];

  Nearest() {
    for (int i = 0; i < K; ++i) squared[i] = splat(kFar<T>), row[i] = splat(T(-1));
  }

  // Rows arrive in rising order and must be strictly nearer, so ties go to the lowest.
  PEDRA_INLINE void offer(Vec<T> candidate, Vec<T> candidate_row) {
    PEDRA_UNROLL
    for (int i = K - 1; i >= 0; --i) {
      Vec<T> value = candidate, value_row = candidate_row;
      if (i > 0) {
        if (Indexed) value_row = candidate < squared[i - 1] ? row[i - 1] : candidate_row;
        value = max(candidate, squared[i - 1]);
      }
      if (Indexed) row[i] = candidate < squared[i] ? value_row : row[i];
      squared[i] = min(value, squared[i]);
    }
  }
};

// Each lane is one query point, and the candidates are broadcast to all lanes in turn.
template <class T, int K, bool Indexed>
void nearest_fixed(const T* xy, int count, int k, int64_t first_row, T* distance, int64_t* index) {
  constexpr int lanes = kLanes<T>;
  const Columns<T> points(xy, count);
  T row_number[kSmallFrame];
  if (Indexed) {
    for (int j = 0; j < count; ++j) row_number[j] = T(j);
  }

  for (int first = 0; first < count; first += lanes) {
    const Vec<T> x = load(points.x + first), y = load(points.y + first);
    const int end = lesser(first + lanes, count);
    Nearest<T, K, Indexed> nearest;
    auto squared_to = [&](int j) { return squared_norm(x - points.x[j], y - points.y[j]); };
    auto row_of = [&](int j) { return Indexed ? splat(row_number[j]) : Vec<T>{}; };

    for (int j = 0; j < first; ++j) nearest.offer(squared_to(j), row_of(j));
    for (int j = first; j < end; ++j) {
      nearest.offer(lane_numbers<T>() == T(j - first) ? splat(kFar<T>) : squared_to(j), row_of(j));
    }
    for (int j = end; j < count; ++j) nearest.offer(squared_to(j), row_of(j));

    T lengths[K][lanes], rows[K][lanes];
    PEDRA_UNROLL
    for (int i = 0; i < K; ++i) {
      store(lengths[i], root(nearest.squared[i]));
      store(rows[i], nearest.row[i]);
    }
    for (int query = first; query < end; ++query) {
      for (int i = 0; i < lesser(k, K); ++i) {
        distance[query * k + i] = lengths[i][query - first];
        if (!Indexed) continue;
        const int64_t row = int64_t(rows[i][query - first]);
        index[query * k + i] = row < 0 ? -1 : first_row + row;
      }
    }
  }
}

template <class T, bool Indexed>
auto nearest_loop(int k) {
  switch (k) {
    case 1:
      return nearest_fixed<T, 1, Indexed>;
    case 2:
      return nearest_fixed<T, 2, Indexed>;
    case 3:
    case 4:
      return nearest_fixed<T, 4, Indexed>;
    default:
      return nearest_fixed<T, kFewNeighbors, Indexed>;
  }
}

template <class T>
void nearest(const T* xy, int count, int k, int64_t first_row, T* distance, int64_t* index) {
  const auto loop = index ? nearest_loop<T, true>(k) : nearest_loop<T, false>(k);
  loop(xy, count, k, first_row, distance, index);
}

template <class T>
int close_pairs(const T* xy, int count, T limit, uint32_t* pairs) {
  const Columns<T> points(xy, count);
  int found = 0;
  for (int i = 0; i < count; ++i) {
    const T x = points.x[i], y = points.y[i];
    for (int first = i + 1; first < count; first += 64) {
      uint64_t close = 0;
      for (int j = first; j < lesser(first + 64, count); j += kLanes<T>) {
        const Vec<T> squared = squared_norm(x - load(points.x + j), y - load(points.y + j));
        close |= uint64_t(bits(squared < limit)) << (j - first);
      }
      for (; close; close &= close - 1) pairs[found++] = i << 16 | (first + __builtin_ctzll(close));
    }
  }
  return found;
}

}  // namespace
}  // namespace pedra
