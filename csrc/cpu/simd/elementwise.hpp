#pragma once

#include "loops.hpp"
#include "vector.hpp"

namespace pedra {
namespace {

template <class T>
bool all_within(const T* values, int64_t count, T limit) {
  Mask<T> inside = Vec<T>{} == Vec<T>{};
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    const Vec<T> value = load(values + i);
    inside &= (value <= limit) & (value >= -limit);
  }
  bool all = bits(~inside) == 0;
  for (; i < count; ++i) all &= values[i] <= limit && values[i] >= -limit;
  return all;
}

void norms(const double* xy, int64_t count, double* lengths) {
  constexpr int lanes = kLanes<double>;
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const Vec<double> a = load(xy + 2 * i), b = load(xy + 2 * i + lanes);
    store(lengths + i,
          root(squared_norm(shuffle<EveryOther<0>>(a, b), shuffle<EveryOther<1>>(a, b))));
  }
  for (; i < count; ++i) lengths[i] = __builtin_sqrt(squared_norm(xy[2 * i], xy[2 * i + 1]));
}

}  // namespace
}  // namespace pedra
