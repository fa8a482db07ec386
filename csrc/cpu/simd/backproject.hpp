#pragma once

#include "loops.hpp"
#include "vector.hpp"

namespace pedra {
namespace {

// One vector of pixels becomes three of interleaved x, y, z. This picks the pixels of one of those.
template <int Lanes, int Part>
struct Tripled {
  static constexpr int from(int lane) { return (Part * Lanes + lane) / 3; }
};

template <class T>
PEDRA_INLINE Vec<T> interleaved(const T per_axis[3], int part) {
  return from_lanes<T>([&](int lane) { return per_axis[(part * kLanes<T> + lane) % 3]; });
}

template <class T>
PEDRA_INLINE void triple(Vec<T> pixels, Vec<T> parts[3]) {
  parts[0] = shuffle<Tripled<kLanes<T>, 0>>(pixels, pixels);
  parts[1] = shuffle<Tripled<kLanes<T>, 1>>(pixels, pixels);
  parts[2] = shuffle<Tripled<kLanes<T>, 2>>(pixels, pixels);
}

// Vectors run on across the ends of rows, so that every store is whole and aligned: a cache line
// that mixes streaming and plain stores is very slow.
template <class T, bool Stream>
void backproject_run(const Rays<T>& rays, const T* depth, int64_t width, int64_t pixel, int64_t end,
                     T* points) {
  constexpr int lanes = kLanes<T>;
  int64_t u = pixel % width, v = pixel / width;
  auto one_pixel = [&](T* world) {
    backproject_pixel(rays, T(u), T(v), depth[pixel++], world);
    if (++u == width) u = 0, ++v;
  };
  while (pixel < end && uintptr_t(points + 3 * pixel) % kVectorBytes) one_pixel(points + 3 * pixel);

  auto put = [](T* to, Vec<T> world) { Stream ? stream(to, world) : store(to, world); };
  Vec<T> per_u[3], per_v[3], base[3], origin[3], lane_u[3];
  triple<T>(lane_numbers<T>(), lane_u);
  for (int part = 0; part < 3; ++part) {
    per_u[part] = interleaved(rays.per_u, part);
    per_v[part] = interleaved(rays.per_v, part);
    base[part] = interleaved(rays.base, part);
    origin[part] = interleaved(rays.origin, part);
  }

  while (pixel + lanes <= end) {
    if (u + lanes > width) {
      T world[3 * lanes];
      T* to = points + 3 * pixel;
      for (int lane = 0; lane < lanes; ++lane) one_pixel(world + 3 * lane);
      for (int part = 0; part < 3; ++part) put(to + part * lanes, load(world + part * lanes));
      continue;
    }
    Vec<T> row_term[3];
    for (int part = 0; part < 3; ++part) row_term[part] = per_v[part] * T(v) + base[part];
    const int64_t run = lesser(width - u, end - pixel) / lanes * lanes;
    Vec<T> first_u = splat(T(u));
    for (int64_t i = pixel; i < pixel + run; i += lanes, first_u += T(lanes)) {
      Vec<T> z[3];
      triple<T>(load(depth + i), z);
      PEDRA_UNROLL
      for (int part = 0; part < 3; ++part) {
        put(points + 3 * i + part * lanes,
            along_ray(per_u[part], first_u + lane_u[part], row_term[part], z[part], origin[part]));
      }
    }
    pixel += run;
    if ((u += run) == width) u = 0, ++v;
  }
  while (pixel < end) one_pixel(points + 3 * pixel);
  if (Stream) finish_streams();
}

template <class T>
void backproject(const Rays<T>& rays, const T* depth, int64_t width, int64_t begin, int64_t end,
                 bool bypass_cache, T* points) {
  const auto run = bypass_cache ? backproject_run<T, true> : backproject_run<T, false>;
  run(rays, depth, width, begin, end, points);
}

}  // namespace
}  // namespace pedra
