// W1 in one dimension is the area between two quantile functions.
#include <cmath>
#include <utility>
#include <vector>

#include "checks.hpp"
#include "dispatch.hpp"
#include "sort.hpp"
#include "threads.hpp"

namespace pedra {
namespace {

constexpr int64_t kValuesPerTask = 1 << 15;

// One row of one side, sorted.
template <class T>
class Sample {
 public:
  Sample(const char* name, const pedra_samples& side, bool check)
      : name_(name), side_(side), check_(check) {}

  // Returns false for a bad row when checks are off.
  bool load(int64_t row) {
    const int64_t first = side_.offsets[row];
    const T* values = static_cast<const T*>(side_.values) + first;
    size_ = side_.offsets[row + 1] - first;
    if (size_ == 0) return reject("", "at least one value", "is empty", row);
    if (!loops_for<T>().all_within(values, size_, kLargest<T>)) {
      return reject("", "finite values", "holds NaN or infinity", row);
    }
    values_.reserve(size_);
    if (weighted()) return load_weighted(values, static_cast<const T*>(side_.weights) + first, row);
    sorter_.sort(values, size_, values_.data());
    return true;
  }

  bool weighted() const { return side_.weights; }
  int64_t size() const { return size_; }
  double value(int64_t i) const { return values_[i]; }

  // The CDF at value i. The last is exactly 1.
  double level(int64_t i) const { return weighted() ? levels_[i] : double(i + 1) / double(size_); }

  // The population standard deviation, exactly 0 for a constant sample.
  double deviation() const {
    auto mean_of = [&](auto term) {
      double sum = 0;
      for (int64_t i = 0; i < size_; ++i) {
        sum += term(value(i) - value(0)) * (weighted() ? double(pairs_[i].second) : 1);
      }
      return sum / (weighted() ? total_weight_ : double(size_));
    };
    const double mean = mean_of([](double x) { return x; });
    return std::sqrt(mean_of([mean](double x) { return (x - mean) * (x - mean); }));
  }

 private:
  bool reject(const char* suffix, const char* expected, const char* fault, int64_t row) const {
    if (!check_) return false;
    throw_input_error("%s%s: expected %s, but row %lld %s", name_, suffix, expected, Printable(row),
                      fault);
  }

  bool load_weighted(const T* values, const T* weights, int64_t row) {
    pairs_.clear();
    for (int64_t i = 0; i < size_; ++i) {
      if (!(weights[i] >= 0 && weights[i] <= kLargest<T>)) {
        return reject("_weights", "finite weights of 0 or more", "has a negative or non-finite one",
                      row);
      }
      if (weights[i] > 0) pairs_.emplace_back(values[i], weights[i]);
    }
    std::sort(pairs_.begin(), pairs_.end());
    size_ = pairs_.size();
    levels_.reserve(size_);
    total_weight_ = 0;
    for (int64_t i = 0; i < size_; ++i) {
      values_[i] = pairs_[i].first;
      levels_[i] = total_weight_ += pairs_[i].second;
    }
    if (!(total_weight_ > 0 && total_weight_ < kInfinity<double>)) {
      return reject("_weights", "a positive, finite sum", "has none", row);
    }
    for (int64_t i = 0; i < size_; ++i) levels_[i] /= total_weight_;
    return true;
  }

  const char* name_;
  const pedra_samples& side_;
  const bool check_;
  int64_t size_ = 0;
  double total_weight_ = 0;
  Buffer<T> values_;
  Buffer<double> levels_;
  std::vector<std::pair<T, T>> pairs_;
  Sorter<T> sorter_;
};

// In units of 1 / (n m), each of the n values of `longer` has mass m, and so meets at most two of
// the m values of `shorter`. The masses are whole numbers, and no step depends on the values.
template <class T>
double uniform_distance(const Sample<T>& longer, const Sample<T>& shorter) {
  const int64_t n = longer.size(), m = shorter.size();
  double first_sum = 0, second_sum = 0;
  int64_t j = 0, left = n;
  for (int64_t i = 0; i < n; ++i) {
    const double value = longer.value(i);
    if (left > m) {
      first_sum += double(m) * std::abs(value - shorter.value(j));
      left -= m;
      continue;
    }
    first_sum += double(left) * std::abs(value - shorter.value(j++));
    if (left < m) second_sum += double(m - left) * std::abs(value - shorter.value(j));
    left += n - m;
  }
  return (first_sum + second_sum) / double(n) / double(m);
}

template <class T>
double weighted_distance(const Sample<T>& a, const Sample<T>& b) {
  double sum = 0, reached = 0;
  for (int64_t i = 0, j = 0; i < a.size() && j < b.size();) {
    const double a_level = a.level(i), b_level = b.level(j), level = std::min(a_level, b_level);
    sum += (level - reached) * std::abs(a.value(i) - b.value(j));
    reached = level;
    i += a_level <= b_level;
    j += b_level <= a_level;
  }
  return sum;
}

template <class T>
double distance_between(const Sample<T>& a, const Sample<T>& b) {
  if (a.weighted() || b.weighted()) return weighted_distance(a, b);
  return a.size() >= b.size() ? uniform_distance(a, b) : uniform_distance(b, a);
}

template <class T>
void emd(const pedra_samples& a, const pedra_samples& b, bool normalize, bool check, T* distance) {
  auto unit_of = [&](Sample<T>& sample, int64_t row) {
    if (!sample.load(row)) return kNaN<double>;
    const double unit = normalize ? sample.deviation() : 1;
    return unit > 0 ? unit : kNaN<double>;
  };
  const bool one_b = b.rows != a.rows;
  Sample<T> shared_b("b", b, check);
  const double shared_unit = one_b ? unit_of(shared_b, 0) : 1;

  const int64_t values_per_row = a.size / (a.rows + 1) + b.size / (b.rows + 1) + 16;
  parallel_for(a.rows, kValuesPerTask / values_per_row, [&](int64_t begin, int64_t end) {
    Sample<T> row_a("a", a, check), row_b("b", b, check);
    for (int64_t row = begin; row < end; ++row) {
      const bool loaded = row_a.load(row);
      const double unit = one_b ? shared_unit : unit_of(row_b, row);
      distance[row] = loaded && !std::isnan(unit)
                          ? T(distance_between(row_a, one_b ? shared_b : row_b) / unit)
                          : kNaN<T>;
    }
  });
}

}  // namespace
}  // namespace pedra

pedra_status pedra_emd(pedra_dtype dtype, const pedra_samples* a, const pedra_samples* b,
                       int normalize, int check, void* distance) {
  using namespace pedra;
  return guarded(dtype, [&](auto zero) {
    require_arrays(1, {a, b});
    require_arrays(a->size, {a->values});
    require_arrays(b->size, {b->values});
    require_offsets("a_offsets", a->offsets, a->rows, a->size);
    require_offsets("b_offsets", b->offsets, b->rows, b->size);
    require_arrays(a->rows, {distance});
    if (b->rows != a->rows && b->rows != 1) {
      throw_input_error("b: expected one row, or as many as a has (%lld), got %lld",
                        Printable(a->rows), Printable(b->rows));
    }
    emd(*a, *b, normalize, check, static_cast<decltype(zero)*>(distance));
  });
}
