#include "arrays.hpp"

void pedra::bindings::register_backproject(py::module_& module) {
  module.def("backproject", [](Array depth, Array intrinsics, MaybeArray extrinsics,
                               bool bypass_cache, bool check, Array points) {
    const Floats floats(depth);
    const int64_t frames = depth.shape(0), height = depth.shape(1), width = depth.shape(2);
    call(pedra_backproject, floats.dtype, floats.in(depth, frames * height * width), frames, height,
         width, floats.in(intrinsics, 9 * frames), floats.maybe(extrinsics, 12 * frames),
         bypass_cache, check, floats.out(points, 3 * depth.size()));
  });

  module.def("backproject_points", [](Array uv, Array depth, Array frame, Array intrinsics,
                                      MaybeArray extrinsics, bool check, Array points) {
    const Floats floats(uv);
    const int64_t rows = depth.size(), frames = intrinsics.shape(0);
    call(pedra_backproject_points, floats.dtype, floats.in(uv, 2 * rows), floats.in(depth, rows),
         input<int64_t>(frame, rows), rows, floats.in(intrinsics, 9 * frames),
         floats.maybe(extrinsics, 12 * frames), frames, check, floats.out(points, 3 * rows));
  });
}
