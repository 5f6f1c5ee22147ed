#include "runtime/host/host_memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "runtime/launch/launch_fault.h"

namespace safecuda::runtime {

using ir::OpKind;

void HostCall::fail_check(Span span, std::string_view message) const {
  throw LaunchFault::of_check(span, message, fmt::format("on the host, in `{}`", host.function().name),
                              host.sources());
}

void HostCall::require_facts() {
  if (!host.function().plan.facts.empty() && !std::exchange(has_required_facts, true))
    known.require(host, binding, arguments);
}

void HostCall::fail_if_a_fact_is_false() {
  const auto* gpu = dynamic_cast<const GpuQueue*>(&queue);
  if (host.function().plan.facts.empty() || gpu == nullptr || gpu->lane().capture != 0) return;
  require_facts();
  queue.wait();
  host.throw_failed_check();
}

bool HostMemory::Storage::holds(int64_t offset, const ArrayLayout& layout) const {
  const auto is_negative = [](const Dimension& d) { return d.extent < 0 || d.stride < 0; };
  const auto reach =
      std::ranges::any_of(layout.dimensions, is_negative) ? std::nullopt : bytes_spanned(layout);
  return reach && (*reach == 0 || (offset >= 0 && offset <= bytes - *reach));
}

void HostMemory::declare(ir::OpId id) {
  const ir::Op& op = function_[id];
  if (op.kind == OpKind::Array) return check_fits(op);
  Storage& storage = storage_[id];
  if (op.kind == OpKind::Buffer) {
    const int parameter = op.info<ir::ParamRef>().parameter;
    const ir::BoundArgument& bound = call_.binding.launch.arguments[parameter];
    storage = {static_cast<std::byte*>(bound.data), bound.bytes,
               !call_.host.parameters()[parameter].writable};
  } else if (op.kind == OpKind::Scratch) {
    storage = allocate(op);
  } else {
    storage.bytes = op.info<ir::StorageInfo>().bytes;
    storage.local.assign(storage.bytes, std::byte{});
    storage.data = storage.local.data();
    std::ranges::copy(std::as_bytes(std::span(op.info<ir::StorageInfo>().table)), storage.data);
  }
}

HostMemory::Storage HostMemory::allocate(const ir::Op& scratch) const {
  const auto& info = scratch.info<ir::StorageInfo>();
  const int64_t bytes = call_.number(scratch.operand());
  if (bytes < 0 || bytes > ir::kMaxArrayBytes) refuse_size(scratch, info.name);
  Storage storage{.bytes = bytes, .scratch = call_.queue.allocate(bytes)};
  storage.data = static_cast<std::byte*>(storage.scratch.get());
  call_.known.forget(storage.data, bytes);  // Earlier scratch may have been there.
  info.start == ir::Start::Zero ? call_.queue.zero(storage.data, bytes)
                                : call_.queue.watch_unwritten(storage.data, bytes);
  return storage;
}

// A size that wrapped would leave the array larger than its storage.
void HostMemory::check_fits(const ir::Op& array) const {
  const ir::ArrayParts parts = ir::array_parts(array);
  if (function_[parts.storage].kind != OpKind::Scratch) return;
  const auto& info = array.info<ir::ArrayInfo>();
  const int size = ir::size_of(info.element);
  std::vector<Dimension> dimensions(parts.extents.size());
  for (size_t d = 0; d < dimensions.size(); d++)
    dimensions[d] = {call_.number(parts.extents[d]), call_.number(parts.strides[d]) / size};
  if (!storage_.at(parts.storage).holds(info.offset, {dimensions, size})) refuse_size(array, info.name);
}

ir::Bits HostMemory::access(const ir::Op& op) {
  const ir::AccessParts parts = ir::access_parts(function_, op);
  if (call_.number(parts.guard) == 0) return 0;
  const auto& array = function_[parts.array].info<ir::ArrayInfo>();
  const bool on_host = function_[parts.storage].kind == OpKind::Local;
  const int size = ir::size_of(array.element);
  std::byte* const element = address_of(op, parts);
  if (ir::traits_of(op.kind).memory == ir::Memory::Writes) {
    const ir::Bits& value = call_.values[parts.values.front().index];
    call_.known.forget(element, size);
    on_host ? ir::store_scalar({array.element, value}, element) : call_.queue.write(element, &value, size);
    return 0;
  }
  if (on_host) return ir::load_scalar(array.element, element).bits;
  ir::Bits bits = 0;
  call_.require_facts();
  call_.queue.read(&bits, element, size);
  // What a kernel left after a failed check should not steer what follows.
  call_.host.throw_failed_check();
  call_.known.throw_if_reported_elsewhere();
  const std::string message =
      fmt::format("an element of `{}` is read, but nothing has written it", array.name);
  call_.queue.warn_if_unwritten(element, {.span = op.span, .message = message, .severity = Severity::Warning},
                                *call_.host.sources());
  return ir::load_scalar(array.element, &bits).bits;
}

// Only `unsafe` can get past the Check that guards an access.
std::byte* HostMemory::address_of(const ir::Op& access, const ir::AccessParts& parts) const {
  const auto& info = function_[parts.array].info<ir::ArrayInfo>();
  const ir::ArrayParts shape = ir::array_parts(function_[parts.array]);
  int64_t offset = info.offset;
  for (size_t d = 0; d < parts.coordinates.size(); d++) {
    const int64_t coordinate = call_.number(parts.coordinates[d]);
    if (coordinate < 0 || coordinate >= call_.number(shape.extents[d]))
      call_.fail_check(access.span, fmt::format("index {} is outside `{}`", coordinate, info.name));
    offset += coordinate * call_.number(shape.strides[d]);
  }
  return storage_.at(parts.storage).data + offset;
}

Argument HostMemory::array_argument(const ir::Op& launch, const ir::Parameter& parameter,
                                    const ir::LaunchArgument& given, std::span<const int64_t> numbers) const {
  const Storage& storage = storage_.at(given.storage);
  const size_t rank = given.extents.size();
  std::vector<Dimension> dimensions(rank);
  for (size_t d = 0; d < rank; d++) dimensions[d] = {numbers[d], numbers[rank + d]};
  const ArrayLayout layout{dimensions, parameter.element_bytes};
  const int64_t offset = call_.number(given.offset);
  if (!storage.holds(offset, layout))
    call_.refuse(launch.span, fmt::format("the argument for `{}` lies outside its array", parameter.name));
  return {.kind = Argument::Kind::Array,
          .data = element_count(layout) == 0 ? nullptr : storage.data + offset,
          .bytes = parameter.element_bytes,
          .element = is_struct(parameter) ? ir::Type::Void : parameter.fields[0].type,
          .shape = numbers.first(rank),
          .strides = numbers.last(rank),
          .read_only = storage.read_only,
          .memory = call_.queue.memory()};
}

void HostMemory::refuse_size(const ir::Op& op, std::string_view name) const {
  call_.refuse(op.span, fmt::format("`{}` would have a negative extent, or more than 2^40 bytes", name));
}

}  // namespace safecuda::runtime
