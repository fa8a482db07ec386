// W1 is the area between two quantile functions. Both sides are sorted, and a block sums each row.
// With PEDRA_WEIGHTED every value carries a weight, which is 1 on a side that has none.
#include "collective.h"
#include "group_sort.h"

namespace pedra {

// A bad value or weight is sorted first, as -inf. A value with no weight is sorted last, as +inf.
struct Mass {
#if PEDRA_WEIGHTED
  Real value, weight;
#else
  Real value;
  static constexpr int weight = 1;
#endif
};

PEDRA_DEVICE bool precedes(const Mass& a, const Mass& b) {
  return a.value < b.value || (a.value == b.value && a.weight < b.weight);
}

PEDRA_DEVICE Mass mass_of(const Real* values, const Real* weights, Index i) {
  const Real weight = weights ? weights[i] : 1;
  const bool is_valid = is_finite(values[i]) && is_finite(weight) && weight >= 0;
  Mass mass{};
  mass.value = !is_valid ? -infinity() : weight > 0 ? values[i] : infinity();
#if PEDRA_WEIGHTED
  mass.weight = is_valid ? weight : 0;
#endif
  return mass;
}

// One sorted side. `sums` are the running sums of the weights, and `deviations` may be null.
struct Side {
  Groups rows;
  const Mass* sorted;
  double *sums, *deviations;
};

// One row of it, without the values that have no weight. A bad row has a size of 0.
struct Sample {
  const Mass* masses;
  double* sums;
  Index size;

  PEDRA_DEVICE Sample(const Side& side, Index row)
      : masses(side.sorted + side.rows.offsets[row]),
        sums(side.sums ? side.sums + side.rows.offsets[row] : side.sums),
        size(side.rows.size(row)) {
    if (size > 0 && !is_finite(masses[0].value)) size = 0;
    if (size > 0 && !is_finite(masses[size - 1].value)) {
      const Mass* all = masses;
      size = first_where(Index(0), size, [=](Index i) { return !is_finite(all[i].value); });
    }
  }

  PEDRA_DEVICE double value(Index i) const { return masses[i].value; }
  PEDRA_DEVICE double total() const { return sums ? sums[size - 1] : double(size); }
  PEDRA_DEVICE bool is_valid() const { return size > 0 && is_finite(total()); }
};

template <class Term>
PEDRA_DEVICE double weighted_mean(const Sample& sample, Term term) {
  double sum = 0;
  for (Index i = threadIdx.x; i < sample.size; i += kThreads) {
    sum += term(sample.value(i) - sample.value(0)) * double(sample.masses[i].weight);
  }
  return block_reduce(sum, Sum()) / sample.total();
}

// In units of 1 / (n m), each of the n values of `longer` has mass m, and so meets at most two of
// the m values of `shorter`.
PEDRA_DEVICE double uniform_partial_area(const Sample& longer, const Sample& shorter) {
  const Index n = longer.size, m = shorter.size;
  double sum = 0;
  for (Index i = threadIdx.x; i < n; i += kThreads) {
    const Index j = i * m / n, before_next = lesser(m, (j + 1) * n - i * m);
    sum += double(before_next) * magnitude(longer.value(i) - shorter.value(j));
    if (before_next < m) {
      sum += double(m - before_next) * magnitude(longer.value(i) - shorter.value(j + 1));
    }
  }
  return sum / double(n) / double(m);
}

// Each thread walks a segment of the merged levels of both sides.
PEDRA_DEVICE double weighted_partial_area(const Sample& a, const Sample& b) {
  const double a_total = a.total(), b_total = b.total();
  auto a_level = [&](Index i) { return i < 0 ? 0 : a.sums[i] / a_total; };
  auto b_level = [&](Index j) { return j < 0 ? 0 : b.sums[j] / b_total; };
  const Index steps = a.size + b.size, steps_per_thread = (steps + kThreads - 1) / kThreads;
  const Index rank = lesser(steps, threadIdx.x * steps_per_thread);
  Index i = first_where(greater<Index>(0, rank - b.size), lesser(rank, a.size),
                        [&](Index left) { return b_level(rank - 1 - left) < a_level(left); });
  Index j = rank - i;
  double sum = 0, reached = greater(a_level(i - 1), b_level(j - 1));
  while (i + j < rank + steps_per_thread && i < a.size && j < b.size) {
    const double first = a_level(i), second = b_level(j), level = lesser(first, second);
    if (level > reached) sum += (level - reached) * magnitude(a.value(i) - b.value(j));
    reached = greater(reached, level);
    ++(second < first ? j : i);
  }
  return sum;
}

}  // namespace pedra

using namespace pedra;

PEDRA_KERNEL sort_tiles(const Real* values, const Real* weights, Groups rows, Mass* sorted,
                        Mass* spare) {
  sort_tiles_of(rows, sorted, spare, [=](Index i) { return mass_of(values, weights, i); });
}

PEDRA_KERNEL merge_runs(Groups rows, Index pass, Mass* sorted, Mass* spare) {
  merge_runs_of(rows, int(pass), sorted, spare);
}

// Fills those of `sums` and `deviations` that the side has.
PEDRA_KERNEL summarize(Side side) {
  if (side.rows.broken()) return;
  for (Index row = blockIdx.x; row < side.rows.count; row += gridDim.x) {
    const Sample sample(side, row);
    double before = 0;
    for (Index begin = 0; sample.sums && begin < sample.size; begin += kThreads) {
      const Index i = begin + threadIdx.x;
      const Scan<double> scan = block_scan(i < sample.size ? double(sample.masses[i].weight) : 0);
      if (i < sample.size) sample.sums[i] = before + scan.through;
      before += scan.total;
    }
    if (!side.deviations || sample.size == 0) continue;
    __syncthreads();
    const double mean = weighted_mean(sample, [](double x) { return x; });
    const double variance =
        weighted_mean(sample, [=](double x) { return (x - mean) * (x - mean); });
    if (threadIdx.x == 0) side.deviations[row] = sqrt(variance);
  }
}

// `b` has as many rows as `a`, or one.
PEDRA_KERNEL distances(Side a, Side b, int* fault, Real* distance) {
  if (a.rows.broken() || b.rows.broken()) return;
  for (Index row = blockIdx.x; row < a.rows.count; row += gridDim.x) {
    const Index b_row = b.rows.count == 1 ? 0 : row;
    const Sample first(a, row), second(b, b_row);
    double result = not_a_number();
    if (first.is_valid() && second.is_valid()) {
      const double partial_area = PEDRA_WEIGHTED              ? weighted_partial_area(first, second)
                                  : first.size >= second.size ? uniform_partial_area(first, second)
                                                              : uniform_partial_area(second, first);
      const double area = block_reduce(partial_area, Sum()),
                   unit = b.deviations ? b.deviations[b_row] : 1;
      if (unit > 0) result = area / unit;
    } else if (threadIdx.x == 0) {
      report(fault);
    }
    if (threadIdx.x == 0) distance[row] = Real(result);
  }
}
