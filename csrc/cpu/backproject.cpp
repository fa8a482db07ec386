#include <vector>

#include "checks.hpp"
#include "dispatch.hpp"
#include "threads.hpp"

namespace pedra {
namespace {

constexpr int64_t kPixelsPerTask = 1 << 17;
constexpr int64_t kRunsPerThread = 4;
constexpr int64_t kPointsPerTask = 1 << 15;
// float32 counts pixels exactly up to here.
constexpr int64_t kMaxSide = 1 << 24;

template <class T>
std::vector<Rays<T>> rays_of_frames(const T* intrinsics, const T* extrinsics, int64_t frames,
                                    bool check) {
  require_arrays(frames, {intrinsics});
  std::vector<Rays<T>> rays(frames);
  for (int64_t frame = 0; frame < frames; ++frame) {
    const T* k = intrinsics + 9 * frame;
    rays[frame] = camera_rays(k, extrinsics ? extrinsics + 12 * frame : nullptr);
    if (check && !finite_rays(rays[frame])) {
      throw_input_error("%s: expected finite, invertible matrices, but that of frame %lld is not",
                        finite_rays(camera_rays<T>(k, nullptr)) ? "extrinsics" : "intrinsics",
                        Printable(frame));
    }
  }
  return rays;
}

template <class T>
void backproject(const T* depth, const std::vector<Rays<T>>& rays, int64_t height, int64_t width,
                 bool bypass_cache, T* points) {
  const int64_t pixels = height * width;
  const auto loop = loops_for<T>().backproject;
  // Long runs keep the threads from faulting in the same huge page of a new array.
  const int64_t total = rays.size() * pixels, runs = kRunsPerThread * pedra_get_num_threads();
  parallel_for(total, std::max(kPixelsPerTask, total / runs + 1), [&](int64_t begin, int64_t end) {
    for (int64_t frame = begin / pixels; frame * pixels < end; ++frame) {
      const int64_t first = frame * pixels;
      loop(rays[frame], depth + first, width, std::max<int64_t>(begin - first, 0),
           std::min(end - first, pixels), bypass_cache, points + 3 * first);
    }
  });
}

template <class T>
void backproject_points(const T* uv, const T* depth, const int64_t* frame, int64_t rows,
                        const std::vector<Rays<T>>& rays, bool check, T* points) {
  require_indices("frame", frame, rows, rays.size());
  parallel_for(rows, kPointsPerTask, [&](int64_t begin, int64_t end) {
    if (check) require_bounded("uv", uv, begin, end, 2, kLargest<T>);
    for (int64_t row = begin; row < end; ++row) {
      backproject_pixel(rays[frame[row]], uv[2 * row], uv[2 * row + 1], depth[row],
                        points + 3 * row);
    }
  });
}

}  // namespace
}  // namespace pedra

using namespace pedra;

pedra_status pedra_backproject(pedra_dtype dtype, const void* depth, int64_t frames, int64_t height,
                               int64_t width, const void* intrinsics, const void* extrinsics,
                               int bypass_cache, int check, void* points) {
  return guarded(dtype, [&](auto zero) {
    using T = decltype(zero);
    if (std::min(height, width) < 0 || std::max(height, width) > kMaxSide) {
      throw_input_error("depth: expected a height and a width of at most %lld",
                        Printable(kMaxSide));
    }
    const auto rays = rays_of_frames((const T*)intrinsics, (const T*)extrinsics, frames, check);
    require_arrays(std::min(frames, height * width), {depth, points});
    backproject((const T*)depth, rays, height, width, bypass_cache, (T*)points);
  });
}

pedra_status pedra_backproject_points(pedra_dtype dtype, const void* uv, const void* depth,
                                      const int64_t* frame, int64_t rows, const void* intrinsics,
                                      const void* extrinsics, int64_t frames, int check,
                                      void* points) {
  return guarded(dtype, [&](auto zero) {
    using T = decltype(zero);
    require_arrays(rows, {uv, depth, frame, points});
    const auto rays = rays_of_frames((const T*)intrinsics, (const T*)extrinsics, frames, check);
    backproject_points((const T*)uv, (const T*)depth, frame, rows, rays, check, (T*)points);
  });
}
