#pragma once

#include <algorithm>

#include "buffer.hpp"
#include "dispatch.hpp"

namespace pedra {

// Sorts values that hold no NaN: quicksort down to blocks that the SIMD network takes.
template <class T>
class Sorter {
 public:
  // `sorted` may be `values`.
  void sort(const T* values, int64_t count, T* sorted) {
    if (count <= kSortBlock) return sort_block(values, count, sorted);
    if (values != sorted) std::copy_n(values, count, sorted);
    if (!std::is_sorted(sorted, sorted + count)) quicksort(sorted, count, kMaxSplitDepth);
  }

  // Sorts `values`, of which there is at least one.
  T median(T* values, int64_t count) {
    sort(values, count, values);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
  }

 private:
  static constexpr int kMaxSplitDepth = 48;
  static constexpr int kPivotSample = 31;

  void sort_block(const T* values, int64_t count, T* sorted) {
    if (count > 0) loops_for<T>().sort_block(values, int(count), scratch_.data(), sorted);
  }

  // Moves the values that pass to the front, with no branch to mispredict.
  template <class Test>
  static int64_t partition(T* values, int64_t count, Test passes) {
    int64_t passed = 0;
    for (int64_t i = 0; i < count; ++i) {
      const T value = values[i];
      values[i] = values[passed];
      values[passed] = value;
      passed += passes(value);
    }
    return passed;
  }

  void quicksort(T* values, int64_t count, int splits_left) {
    if (count <= kSortBlock) return sort_block(values, count, values);
    if (splits_left == 0) return std::sort(values, values + count);

    T sample[kPivotSample];
    for (int i = 0; i < kPivotSample; ++i) sample[i] = values[count / kPivotSample * i];
    sort_block(sample, kPivotSample, sample);
    const T pivot = sample[kPivotSample / 2];

    const int64_t below = partition(values, count, [pivot](T value) { return value < pivot; });
    int64_t above = below;
    if (pivot == sample[0] || pivot == sample[kPivotSample / 2 + 1]) {
      above += partition(values + below, count - below, [pivot](T v) { return v == pivot; });
    }
    quicksort(values, below, splits_left - 1);
    quicksort(values + above, count - above, splits_left - 1);
  }

  Buffer<T> scratch_{kSortBlock};
};

}  // namespace pedra
