#include "arrays.hpp"

void pedra::bindings::register_neighbors(py::module_& module) {
  module.def("nearest_neighbors", [](Array xy, Array offsets, bool check, Array distance,
                                     Array index) {
    const Floats floats(xy);
    const Offsets frames(offsets);
    const int64_t rows = distance.shape(0), k = distance.shape(1);
    call(pedra_nearest_neighbors, floats.dtype, floats.in(xy, 2 * rows), rows, frames.data,
         frames.groups, k, check, floats.out(distance, rows * k), output<int64_t>(index, rows * k));
  });

  module.def("close_pairs", [](Array xy, Array offsets, double radius, bool check, Array pairs) {
    const Floats floats(xy);
    const Offsets frames(offsets);
    const int64_t rows = xy.shape(0), capacity = pairs.shape(0);
    int64_t count = 0;
    call(pedra_close_pairs, floats.dtype, floats.in(xy, 2 * rows), rows, frames.data, frames.groups,
         radius, check, capacity, output<int64_t>(pairs, 2 * capacity), &count);
    return count;
  });
}
