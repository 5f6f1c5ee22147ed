#include "python/native/call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "ir/evaluate/primitive.h"
#include "python/native/frozen.h"
#include "runtime/cpu/cpu_queue.h"
#include "runtime/devices.h"
#include "runtime/launch/argument.h"
#include "target/hardware.h"

namespace safecuda::python {
namespace {

using runtime::Argument;

ir::Scalar integer_of(nb::handle value) {
  int64_t small = 0;
  if (nb::try_cast(value, small)) return ir::integer_scalar(ir::Type::I64, small);
  uint64_t large = 0;
  if (nb::try_cast(value, large)) return ir::integer_scalar(ir::Type::U64, large);
  throw LaunchError("was given an integer of more than 64 bits");
}

std::string type_name_of(nb::handle value) { return nb::inst_name(value).c_str(); }

// Members may have other names than the struct's, but not each other's.
void check_record(const ir::Parameter& parameter, const nb::object& fields) {
  if (nb::len(fields) != parameter.fields.size()) {
    throw LaunchError(fmt::format("holds {}, which has {} numbers, but was given records of {}",
                                  parameter.type_name, parameter.fields.size(), nb::len(fields)));
  }
  for (size_t i = 0; i < parameter.fields.size(); i++) {
    const ir::Field& wanted = parameter.fields[i];
    const auto [offset, name, type] = nb::cast<std::tuple<int64_t, std::string, std::string>>(fields[i]);
    const bool is_misplaced =
        name != wanted.name && std::ranges::count(parameter.fields, name, &ir::Field::name) != 0;
    if (offset == wanted.offset && type == ir::name_of(wanted.type) && !is_misplaced) continue;
    throw LaunchError(fmt::format(
        "holds {}, with the {} `{}` at byte {}, but was given the {} `{}` at byte {}", parameter.type_name,
        ir::name_of(wanted.type), wanted.name, wanted.offset, type, name, offset));
  }
}

}  // namespace

std::optional<ir::Scalar> number_of(nb::handle value) {
  if (PyLong_Check(value.ptr())) return integer_of(nb::int_(value));
  if (PyFloat_Check(value.ptr())) return ir::float_scalar(ir::Type::F64, PyFloat_AS_DOUBLE(value.ptr()));
  // NumPy's scalars are numbers. An array of one element is not, since reading it could wait for a GPU.
  if (!nb::hasattr(value, "item") || nb::hasattr(value, "__dlpack__")) return std::nullopt;
  const nb::object item = value.attr("item")();
  return PyLong_Check(item.ptr()) || PyFloat_Check(item.ptr()) ? number_of(item) : std::nullopt;
}

Call::Call(const Signature& signature, const Hooks& hooks, const Passed& passed)
    : entry_(signature.entry()), hooks_(hooks) {
  const std::pmr::vector<nb::handle> values = signature.match(passed, heap_);
  arguments_.resize(values.size());
  arrays_.reserve(values.size());
  for (size_t i = 0; i < values.size(); i++) {
    if (!values[i] || values[i].is_none()) continue;
    const ir::Parameter& parameter = entry_.parameters()[i];
    try {
      arguments_[i] = read(parameter, values[i]);
    } catch (const LaunchError& problem) {
      entry_.launcher().refuse(parameter.span, fmt::format("`{}` {}", parameter.name, problem.what()));
    }
  }
}

Argument Call::read(const ir::Parameter& parameter, nb::handle value) {
  if (parameter.is_array()) {
    const ArrayView& view = arrays_.emplace_back(value, view_of(value, hooks_, heap_)).view;
    const Argument& array = view.argument;
    if (array.frozen != nullptr) {
      if (parameter.writable) throw LaunchError("is written, but was given a frozen array");
      has_frozen_ = true;
    }
    if (view.is_tensor) (parameter.writable ? written_tensors_ : read_tensors_).push_back(value);
    if (array.element == ir::Type::Void && runtime::is_struct(parameter))
      check_record(parameter, hooks_.fields_of(value.attr("dtype")));
    return array;
  }
  if (runtime::is_struct(parameter)) return read_struct(parameter, value);
  if (const std::optional<ir::Scalar> number = number_of(value)) return Argument::of(*number);
  throw LaunchError(fmt::format("is one {}, but was given a `{}`", parameter.type_name, type_name_of(value)));
}

Argument Call::read_struct(const ir::Parameter& parameter, nb::handle value) {
  std::vector<char>& bytes = structs_.emplace_back(parameter.element_bytes);
  if (nb::isinstance<nb::bytes>(value)) {
    const auto given = nb::borrow<nb::bytes>(value);
    bytes.assign(given.c_str(), given.c_str() + given.size());
  } else if (PySequence_Check(value.ptr()) != 0 && nb::len(value) == parameter.fields.size()) {
    for (size_t i = 0; i < parameter.fields.size(); i++) {
      const ir::Field& field = parameter.fields[i];
      std::optional<ir::Scalar> number = number_of(nb::object(value[i]));
      if (number) number = runtime::convert_checked(*number, field.type);
      if (!number) {
        throw LaunchError(fmt::format("has the {} `{}`, which cannot hold {}", ir::name_of(field.type),
                                      field.name, nb::repr(nb::object(value[i])).c_str()));
      }
      ir::store_scalar(*number, bytes.data() + field.offset);
    }
  } else {
    throw LaunchError(fmt::format("is one {}: give its bytes, or a tuple of its {} numbers",
                                  parameter.type_name, parameter.fields.size()));
  }
  return Argument::of_bytes(bytes);
}

CallDevice Call::find_gpu() const {
  CallDevice found;
  bool wants_a_gpu = arrays_.empty();
  for (const auto& [object, view] : arrays_) {
    wants_a_gpu |= view.argument.memory == runtime::kManagedMemory;
    if (found.memory < 0 && view.argument.memory >= 0) found = {view.argument.memory, nullptr, object};
    if (found.memory < 0 || view.argument.memory != found.memory) continue;
    if (const std::optional<void*> stream = view.current_stream()) return {found.memory, *stream, object};
  }
  if (found.memory >= 0 || !wants_a_gpu || runtime::present_target() == nullptr) return found;
  const nb::object current = hooks_.current_stream();
  return {nb::cast<int>(current[0]), std::bit_cast<void*>(nb::cast<uintptr_t>(current[1]))};
}

CallDevice Call::destination() const {
  const CallDevice to = find_gpu();
  if (to.memory < 0) return to;
  for (const auto& [object, view] : arrays_) {
    if (view.argument.frozen != nullptr) continue;  // It has no library, and orders itself.
    const bool is_there = view.argument.memory == to.memory;
    // Arrays of one type have one library, and so one stream.
    if (is_there && (view.api != nullptr || view.stream) && object.type().is(to.array.type())) continue;
    if (view.argument.memory == runtime::kManagedMemory || (is_there && view.current_stream() != to.stream))
      hooks_.order_before(object, std::bit_cast<uintptr_t>(to.stream));
  }
  return to;
}

bool Call::is_accepted(const CallDevice& to) const {
  bool accepted = true;
  const auto ask = [&](const runtime::Queue& queue) {
    try {
      entry_.launcher().bind(arguments_, queue);
    } catch (const std::runtime_error&) {
      accepted = false;
    }
  };
  to.memory == runtime::kHostMemory ? ask(runtime::CpuQueue())
                                    : runtime::with_gpu_queue({to.stream, to.memory}, ask);
  return accepted;
}

void Call::ask_leave() {
  if (read_tensors_.empty() && written_tensors_.empty()) return;
  loses_gradient_ = hooks_.tensors->admit(entry_.function().name, read_tensors_, written_tensors_);
}

void Call::note_writes() const {
  if (written_tensors_.empty()) return;
  hooks_.tensors->note_writes(entry_.function().name, read_tensors_, written_tensors_, loses_gradient_);
}

std::string layouts_of(const Hooks& hooks, const nb::args& positional, const nb::kwargs& named) {
  std::pmr::monotonic_buffer_resource heap;
  std::vector<std::string> layouts;
  const auto add = [&](std::string_view name, nb::handle value) {
    if (!nb::hasattr(value, "__dlpack__") && !nb::isinstance<FrozenArray>(value)) return;
    try {
      const ArrayView view = view_of(value, hooks, heap);
      const Argument& array = view.argument;
      layouts.push_back(fmt::format("{} {} {} {} {} {}", name, ir::name_of(array.element), array.shape,
                                    array.strides, array.memory,
                                    std::bit_cast<uintptr_t>(array.data) % kWideAccessBytes));
    } catch (const LaunchError&) {
      layouts.emplace_back("unreadable");  // The launch says why.
    }
  };
  for (const auto [name, value] : named) add(nb::borrow<nb::str>(name).c_str(), value);
  std::ranges::sort(layouts);
  for (const nb::handle value : positional) add("", value);
  return fmt::to_string(fmt::join(layouts, ";"));
}

}  // namespace safecuda::python
