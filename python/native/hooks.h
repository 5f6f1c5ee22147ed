// The Python half of the package, as the native half calls it.
#pragma once

#include <nanobind/nanobind.h>

namespace safecuda::python {

namespace nb = nanobind;

// The functions are those of safecuda/_arrays.py.
struct Hooks {
  nb::module_ arrays = nb::module_::import_("safecuda._arrays");
  nb::object describe = arrays.attr("describe");
  nb::object fields_of = arrays.attr("fields_of");
  nb::object order_before = arrays.attr("order_before");
  nb::object current_stream = arrays.attr("current_stream");
  nb::object exchange_attribute = nb::steal(PyUnicode_InternFromString("__dlpack_c_exchange_api__"));
};

}  // namespace safecuda::python
