#include "python/native/arrays.h"

#include <fmt/format.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <bit>

#include "base/error.h"

namespace safecuda::python {
namespace {

using Tensor = nb::dlpack::dltensor;
using Code = nb::dlpack::dtype_code;

// The parts of DLPack 1.3 that nanobind does not declare.
constexpr uint32_t kMajorVersion = 1;
constexpr uint64_t kReadOnlyOrCopied = 3;

struct VersionedTensor {
  uint32_t major, minor;
  void* manager;
  void* deleter;
  uint64_t flags;
  Tensor tensor;
};

struct ExchangeApi {
  uint32_t major, minor;
  const ExchangeApi* previous;
  std::array<void*, 3> owning_functions;
  int (*tensor_of)(void* object, Tensor* out);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** out);
};

struct Element {
  Code code;
  ir::Type type;
};
constexpr std::array kElements = {
    Element{Code::Float, ir::Type::F32},        Element{Code::Bfloat, ir::Type::BF16},
    Element{Code::Float, ir::Type::F16},        Element{Code::Float, ir::Type::F64},
    Element{Code::Int, ir::Type::I32},          Element{Code::Int, ir::Type::I64},
    Element{Code::Int, ir::Type::I16},          Element{Code::Int, ir::Type::I8},
    Element{Code::UInt, ir::Type::U32},         Element{Code::UInt, ir::Type::U64},
    Element{Code::UInt, ir::Type::U16},         Element{Code::UInt, ir::Type::U8},
    Element{Code::Bool, ir::Type::Bool},        Element{Code::Float8_E4M3FN, ir::Type::E4M3},
    Element{Code::Float8_E5M2, ir::Type::E5M2},
};

ir::Type element_of(nb::dlpack::dtype dtype) {
  for (const auto [code, type] : kElements) {
    if (dtype ==
        nb::dlpack::dtype{static_cast<uint8_t>(code), static_cast<uint8_t>(8 * ir::size_of(type)), 1})
      return type;
  }
  throw LaunchError(fmt::format("has a type that safecuda lacks (DLPack's code {}, of {} bits)", dtype.code,
                                dtype.bits * dtype.lanes));
}

int memory_of(nb::dlpack::device device) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return runtime::kHostMemory;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return device.device_id;
    default: throw LaunchError("is neither in host memory nor on a CUDA device");
  }
}

void point_at_numbers(ArrayView& view, size_t rank) {
  view.argument.shape = std::span(view.numbers).first(rank);
  view.argument.strides = std::span(view.numbers).subspan(rank);
}

ArrayView view_of_tensor(const Tensor& tensor) {
  ArrayView view;
  view.argument.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  view.argument.element = element_of(tensor.dtype);
  view.argument.memory = memory_of(tensor.device);
  view.numbers.reserve(size_t{2} * tensor.ndim);
  view.numbers.assign(tensor.shape, tensor.shape + tensor.ndim);
  if (tensor.strides != nullptr)
    view.numbers.insert(view.numbers.end(), tensor.strides, tensor.strides + tensor.ndim);
  point_at_numbers(view, tensor.ndim);
  return view;
}

const ExchangeApi* exchange_api_of(nb::handle array, const Hooks& hooks) {
  const nb::object capsule = nb::getattr(array.type(), hooks.exchange_attribute, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* api =
      static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (api != nullptr && api->major != kMajorVersion) api = api->previous;
  return api != nullptr && api->tensor_of != nullptr ? api : nullptr;
}

ArrayView view_through(const ExchangeApi& api, nb::handle array) {
  Tensor tensor;
  if (api.tensor_of(array.ptr(), &tensor) != 0) throw nb::python_error();
  ArrayView view = view_of_tensor(tensor);
  if (view.argument.memory != runtime::kHostMemory &&
      api.current_stream(tensor.device.device_type, tensor.device.device_id, &view.stream.emplace()) != 0) {
    throw nb::python_error();
  }
  return view;
}

// The capsule is left unconsumed, so it releases the array when it is dropped.
ArrayView view_of_capsule(const nb::capsule& capsule) {
  const auto* versioned = capsule.name() == std::string_view("dltensor_versioned")
                              ? static_cast<const VersionedTensor*>(capsule.data())
                              : nullptr;
  if (versioned != nullptr && versioned->major != kMajorVersion)
    throw LaunchError(fmt::format("uses version {} of DLPack", versioned->major));
  ArrayView view = view_of_tensor(versioned != nullptr ? versioned->tensor
                                                       : *static_cast<Tensor*>(capsule.data("dltensor")));
  // DLPack before 1.0 cannot say that an array may be written.
  view.argument.read_only = versioned == nullptr || (versioned->flags & kReadOnlyOrCopied) != 0;
  view.owner = capsule;
  return view;
}

// The fields are those of _arrays.Description.
ArrayView view_of_description(const nb::tuple& description) {
  ArrayView view;
  view.argument.data = std::bit_cast<void*>(nb::cast<uintptr_t>(description[0]));
  view.argument.element = type_named(nb::cast<std::string_view>(description[1]));
  view.argument.bytes = nb::cast<int64_t>(description[2]);
  for (const nb::handle extent : description[3]) view.numbers.push_back(nb::cast<int64_t>(extent));
  for (const nb::handle stride : description[4]) view.numbers.push_back(nb::cast<int64_t>(stride));
  point_at_numbers(view, view.numbers.size() / 2);
  view.argument.read_only = nb::cast<bool>(description[5]);
  view.argument.memory = nb::cast<int>(description[6]);
  view.stream = std::bit_cast<void*>(nb::cast<uintptr_t>(description[7]));
  return view;
}

}  // namespace

ArrayView view_of(nb::handle array, const Hooks& hooks) {
  try {
    if (const ExchangeApi* api = exchange_api_of(array, hooks)) return view_through(*api, array);
    const nb::object described = hooks.describe(array);
    return nb::isinstance<nb::capsule>(described) ? view_of_capsule(nb::borrow<nb::capsule>(described))
                                                  : view_of_description(nb::borrow<nb::tuple>(described));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const std::string cause = nb::str(error.value()).c_str();
    throw LaunchError("cannot be used as an array: " + cause.substr(0, cause.find('\n')));
  }
}

ir::Type type_named(std::string_view name) {
  for (const Element element : kElements) {
    if (ir::name_of(element.type) == name) return element.type;
  }
  return ir::Type::Void;
}

}  // namespace safecuda::python
