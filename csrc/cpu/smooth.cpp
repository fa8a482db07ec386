#include "smooth.hpp"

#include <algorithm>
#include <cmath>

#include "checks.hpp"
#include "dispatch.hpp"
#include "threads.hpp"

namespace pedra {

void require_tau(double tau) {
  if (!(tau >= 0 && tau <= 1e6)) throw_input_error("tau: expected 0 to 1e6 seconds, got %g", tau);
}

// The mean of the steps that are not gaps.
template <class T>
double Smoother<T>::sampling_interval(const T* t, const SplineTrack& track) {
  const int64_t last = track.first + track.count - 1;
  auto step_after = [t](int64_t row) { return double(t[row + 1]) - double(t[row]); };
  double shortest = kInfinity<double>, longest = 0;
  for (int64_t row = track.first; row < last; ++row) {
    const double step = step_after(row);
    if (!(step > 0)) {
      if (!check_) return kNaN<double>;
      throw_input_error(
          "t: expected times that increase within each track, got %.9g after %.9g in row %lld",
          double(t[row + 1]), double(t[row]), Printable(row + 1));
    }
    shortest = std::min(shortest, step);
    longest = std::max(longest, step);
  }
  if (longest <= kMaxRegularStep * shortest) {
    return (double(t[last]) - double(t[track.first])) / double(track.count - 1);
  }

  steps_.clear();
  for (int64_t row = track.first; row < last; ++row) steps_.push_back(step_after(row));
  const auto upper = steps_.begin() + steps_.size() / 2;
  std::nth_element(steps_.begin(), upper, steps_.end());
  const double lower = steps_.size() % 2 ? *upper : *std::max_element(steps_.begin(), upper);
  const double limit = regular_step_limit(lower, *upper);
  double sum = 0, count = 0;
  for (int64_t row = track.first; row < last; ++row) {
    if (step_after(row) <= limit) sum += step_after(row), ++count;
  }
  return sum / count;
}

template <class T>
void Smoother<T>::smooth(const SplineArrays<T>& arrays, std::vector<SplineTrack>& tracks) {
  for (SplineTrack& track : tracks) {
    track.penalty = track.count > 1 ? spline_penalty(tau_, sampling_interval(arrays.t, track)) : 0;
  }
  // Tracks of like length share a vector, so that few lanes idle.
  std::sort(tracks.begin(), tracks.end(),
            [](const SplineTrack& a, const SplineTrack& b) { return a.count > b.count; });
  const Loops& variant = loops();
  const auto loop = loops_for<T>().smooth;
  for (size_t i = 0; i < tracks.size(); i += variant.lanes) {
    scratch_.reserve((tracks[i].count + kSplinePadding) * kSplineScratch * kMaxLanes);
    const int count = int(std::min<size_t>(variant.lanes, tracks.size() - i));
    loop(arrays, &tracks[i], count, scratch_.data());
  }
}

template class Smoother<double>;

}  // namespace pedra

pedra_status pedra_smooth_tracks(pedra_dtype dtype, const void* t, const void* xy, int64_t rows,
                                 const int64_t* offsets, int64_t tracks, double tau, int check,
                                 void* position, void* velocity, void* acceleration) {
  using namespace pedra;
  constexpr int64_t kRowsPerTask = 1 << 14;
  return guarded(dtype, [&](auto zero) {
    using T = decltype(zero);
    require_tau(tau);
    require_arrays(rows, {t, xy, position, velocity, acceleration});
    require_offsets("offsets", offsets, tracks, rows);
    const SplineArrays<T> arrays{(const T*)t, (const T*)xy, (T*)position, (T*)velocity,
                                 (T*)acceleration};
    parallel_groups(offsets, tracks, kRowsPerTask, [&](int64_t begin, int64_t end) {
      if (check) {
        require_bounded("t", arrays.t, offsets[begin], offsets[end], 1, kMaxCoordinate<T>);
        require_bounded("xy", arrays.xy, offsets[begin], offsets[end], 2, kMaxCoordinate<T>);
      }
      std::vector<SplineTrack> batch;
      for (int64_t track = begin; track < end; ++track) {
        const int64_t count = offsets[track + 1] - offsets[track];
        if (count > 0) batch.push_back({offsets[track], count, 0});
      }
      Smoother<T>(tau, check).smooth(arrays, batch);
    });
  });
}
