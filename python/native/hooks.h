// The Python half of the package, as the native half calls it.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string>
#include <vector>

namespace safecuda::python {

namespace nb = nanobind;

struct ExchangeApi;
class Tensors;

struct ArrayType {
  nb::object type;
  const ExchangeApi* api = nullptr;
  bool is_tensor = false;
};

// The GIL guards it.
struct Hooks {
  nb::module_ arrays = nb::module_::import_("safecuda._arrays");
  nb::object describe = arrays.attr("describe");
  nb::object fields_of = arrays.attr("fields_of");
  nb::object order_before = arrays.attr("order_before");
  nb::object current_stream = arrays.attr("current_stream");
  nb::object is_tensor_type = arrays.attr("is_tensor_type");
  nb::object allocator_of = nb::module_::import_("safecuda._allocators").attr("allocator_of");

  // Both are filled as arrays are met.
  mutable std::vector<ArrayType> known_types;
  mutable std::shared_ptr<const Tensors> tensors;  // Making it imports PyTorch.
};

inline nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

// The first line of what a library raised. What is not the library's to explain is thrown on: Ctrl-C, and the
// failed check of an earlier launch. Call it only in the handler of `error`.
inline std::string cause_of(const nb::python_error& error) {
  if (!error.matches(PyExc_Exception) || nb::hasattr(error.value(), "_is_late")) throw;
  const std::string cause = nb::str(error.value()).c_str();
  return cause.substr(0, cause.find('\n'));
}

}  // namespace safecuda::python
