#pragma once

#include <vector>

#include "buffer.hpp"
#include "simd/loops.hpp"

namespace pedra {

// Smooths sets of tracks on the calling thread, with the same scratch.
template <class T>
class Smoother {
 public:
  Smoother(double tau, bool check) : tau_(tau), check_(check) {}

  // Takes each track's `first` and `count`, which is at least 1. Reorders `tracks`.
  void smooth(const SplineArrays<T>& arrays, std::vector<SplineTrack>& tracks);

 private:
  double sampling_interval(const T* t, const SplineTrack& track);

  const double tau_;
  const bool check_;
  Buffer<double> scratch_;
  std::vector<double> steps_;
};

void require_tau(double tau);

}  // namespace pedra
