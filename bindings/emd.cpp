#include "arrays.hpp"

void pedra::bindings::register_emd(py::module_& module) {
  module.def("emd",
             [](Array a, MaybeArray a_weights, Array a_offsets, Array b, MaybeArray b_weights,
                Array b_offsets, bool normalize, bool check, Array distance) {
               const Floats floats(a);
               auto side = [&](const Array& values, const MaybeArray& weights, Offsets rows) {
                 const int64_t size = values.size();
                 return pedra_samples{floats.in(values, size), floats.maybe(weights, size), size,
                                      rows.data, rows.groups};
               };
               const pedra_samples first = side(a, a_weights, Offsets(a_offsets));
               const pedra_samples second = side(b, b_weights, Offsets(b_offsets));
               call(pedra_emd, floats.dtype, &first, &second, normalize, check,
                    floats.out(distance, first.rows));
             });
}
