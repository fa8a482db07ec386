#include "arrays.hpp"

void pedra::bindings::register_dtw(py::module_& module) {
  module.def("dtw", [](Array a, Array a_offsets, Array b, Array b_offsets, MaybeArray pairs,
                       bool check, Array cost) {
    const Floats floats(a);
    auto side = [&](const Array& xy, Offsets paths) {
      const int64_t rows = xy.size() / 2;
      return pedra_paths{floats.in(xy, 2 * rows), rows, paths.data, paths.groups};
    };
    const pedra_paths first = side(a, Offsets(a_offsets)), second = side(b, Offsets(b_offsets));
    const int64_t count = cost.size();
    call(pedra_dtw, floats.dtype, &first, &second,
         pairs ? input<int64_t>(*pairs, 2 * count) : nullptr, count, check,
         floats.out(cost, count));
  });
}
