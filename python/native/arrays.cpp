#include "python/native/arrays.h"

#include <fmt/format.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <bit>

#include "base/error.h"
#include "python/native/frozen.h"

namespace safecuda::python {

// DLPack 1.3's C interface to a library's arrays.
struct ExchangeApi {
  uint32_t major, minor;
  const ExchangeApi* previous;
  std::array<void*, 3> owning_functions;
  int (*tensor_of)(void* object, nb::dlpack::dltensor* out);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** out);
};

namespace {

using Tensor = nb::dlpack::dltensor;
using Code = nb::dlpack::dtype_code;

constexpr size_t kMaxKnownTypes = 16;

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

// DLPack gives pinned and managed memory the device number 0, whichever GPU they were allocated for.
int memory_of(nb::dlpack::device device) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return runtime::kHostMemory;
    case nb::device::cuda::value:
      if (device.device_id < 0) throw LaunchError(fmt::format("claims to be on GPU {}", device.device_id));
      return device.device_id;
    case nb::device::cuda_managed::value: return runtime::kManagedMemory;
    default: throw LaunchError("is neither in host memory nor on a CUDA device");
  }
}

// A library's own shape and strides may change once the GIL is released.
template <typename Numbers>
std::span<const int64_t> copy_to(std::pmr::memory_resource& heap, const Numbers& numbers) {
  auto* copy = std::pmr::polymorphic_allocator<int64_t>(&heap).allocate(numbers.size());
  std::ranges::copy(numbers, copy);
  return {copy, numbers.size()};
}

ArrayView view_of_tensor(const Tensor& tensor, std::pmr::memory_resource& heap) {
  ArrayView view;
  view.argument.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  view.argument.element = element_of(tensor.dtype);
  view.argument.memory = memory_of(tensor.device);
  view.argument.shape = copy_to(heap, std::span(tensor.shape, tensor.ndim));
  if (tensor.strides != nullptr)
    view.argument.strides = copy_to(heap, std::span(tensor.strides, tensor.ndim));
  return view;
}

const ExchangeApi* exchange_api_of(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* api =
      static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (api != nullptr && api->major != kMajorVersion) api = api->previous;
  return api != nullptr && api->tensor_of != nullptr ? api : nullptr;
}

ArrayView view_through(const ExchangeApi& api, nb::handle array, std::pmr::memory_resource& heap) {
  Tensor tensor;
  if (api.tensor_of(array.ptr(), &tensor) != 0) throw nb::python_error();
  ArrayView view = view_of_tensor(tensor, heap);
  view.api = &api;
  return view;
}

// The capsule is left unconsumed, so it releases the array when it is dropped.
ArrayView view_of_capsule(const nb::capsule& capsule, std::pmr::memory_resource& heap) {
  const auto* versioned = capsule.name() == std::string_view("dltensor_versioned")
                              ? static_cast<const VersionedTensor*>(capsule.data())
                              : nullptr;
  if (versioned != nullptr && versioned->major != kMajorVersion)
    throw LaunchError(fmt::format("uses version {} of DLPack", versioned->major));
  ArrayView view = view_of_tensor(
      versioned != nullptr ? versioned->tensor : *static_cast<Tensor*>(capsule.data("dltensor")), heap);
  // DLPack before 1.0 cannot say that an array may be written.
  view.argument.read_only = versioned == nullptr || (versioned->flags & kReadOnlyOrCopied) != 0;
  view.owner = capsule;
  return view;
}

// The fields are those of _arrays.Description.
ArrayView view_of_description(const nb::tuple& description, std::pmr::memory_resource& heap) {
  ArrayView view;
  view.argument.data = std::bit_cast<void*>(nb::cast<uintptr_t>(description[0]));
  view.argument.element = ir::type_named(nb::cast<std::string_view>(description[1]));
  view.argument.bytes = nb::cast<int64_t>(description[2]);
  view.argument.shape = copy_to(heap, nb::cast<std::vector<int64_t>>(description[3]));
  view.argument.strides = copy_to(heap, nb::cast<std::vector<int64_t>>(description[4]));
  view.argument.read_only = nb::cast<bool>(description[5]);
  view.argument.memory = nb::cast<int>(description[6]);
  view.stream = std::bit_cast<void*>(nb::cast<uintptr_t>(description[7]));
  return view;
}

ArrayView view_by_hook(const Hooks& hooks, nb::handle array, std::pmr::memory_resource& heap) {
  if (nb::isinstance<FrozenArray>(array) && nb::inst_ready(array)) {
    ArrayView view;
    view.argument = nb::inst_ptr<FrozenArray>(array)->argument();
    return view;
  }
  const nb::object described = hooks.describe(array);
  return nb::isinstance<nb::capsule>(described) ? view_of_capsule(nb::borrow<nb::capsule>(described), heap)
                                                : view_of_description(nb::borrow<nb::tuple>(described), heap);
}

const ArrayType& type_of(nb::handle array, const Hooks& hooks) {
  const nb::handle type = array.type();
  for (const ArrayType& known : hooks.known_types) {
    if (known.type.is(type)) return known;
  }
  ArrayType met{nb::borrow(type), exchange_api_of(type), nb::cast<bool>(hooks.is_tensor_type(type))};
  if (met.is_tensor) {
    // Another thread may make one while this one imports.
    if (auto made = hooks.tensors ? nullptr : std::make_shared<Tensors>(); !hooks.tensors)
      hooks.tensors = std::move(made);
    hooks.tensors->screen_type(type);
  }
  if (hooks.known_types.size() >= kMaxKnownTypes) std::exchange(hooks.known_types, {});
  return hooks.known_types.emplace_back(std::move(met));
}

}  // namespace

std::optional<void*> ArrayView::current_stream() const {
  if (api == nullptr || argument.memory < 0) return stream;
  void* current = nullptr;
  if (api->current_stream(nb::device::cuda::value, argument.memory, &current) != 0) throw nb::python_error();
  return current;
}

ArrayView view_of(nb::handle array, const Hooks& hooks, std::pmr::memory_resource& heap) {
  const ArrayType& type = type_of(array, hooks);
  // Another thread may forget the type while a hook runs.
  const ExchangeApi* api = type.api;
  const bool is_tensor = type.is_tensor;
  try {
    ArrayView view = api != nullptr ? view_through(*api, array, heap) : view_by_hook(hooks, array, heap);
    view.is_tensor = is_tensor;
    if (is_tensor) hooks.tensors->screen(array, view.argument);
    return view;
  } catch (const nb::python_error& error) {
    const std::string cause = cause_of(error);
    if (is_tensor) hooks.tensors->explain_unreadable(array);
    throw LaunchError("cannot be used as an array: " + cause);
  }
}

}  // namespace safecuda::python
