#include "arrays.hpp"

namespace pedra::bindings {

void raise(pedra_status status) {
  py::object kind = py::reinterpret_borrow<py::object>(
      status == PEDRA_NO_MEMORY ? PyExc_MemoryError : PyExc_RuntimeError);
  if (status == PEDRA_BAD_INPUT) kind = py::module_::import("pedra_fast.errors").attr("InputError");
  py::set_error(kind, pedra_last_error());
  throw py::error_already_set();
}

}  // namespace pedra::bindings

PYBIND11_MODULE(_core, module) {
  using namespace pedra::bindings;
  register_addresses(module);
  register_runtime(module);
  register_backproject(module);
  register_fit_scale(module);
  register_neighbors(module);
  register_emd(module);
  register_dtw(module);
  register_bootstrap(module);
  register_smooth(module);
  register_measure(module);
  register_tracking(module);
}
