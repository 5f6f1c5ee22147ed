#include "runtime/host_function.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interruption.h"
#include "emulator/core/printf.h"
#include "ir/evaluate/interpreter.h"
#include "runtime/launch_fault.h"
#include "runtime/number.h"

namespace safecuda::runtime {
namespace {

using ir::OpId;
using ir::OpKind;

// One run of a host function.
class HostRun : ir::Interpreter {
 public:
  HostRun(const HostFunction& host, const Binding& binding, Queue& queue)
      : Interpreter(host.function()),
        host_(host),
        binding_(binding),
        queue_(queue),
        values_(function_.ops.size()) {}

  void run_all() {
    const ir::StandardRounding rounding;
    run(function_.setup);
    run(function_.body);
  }

 private:
  struct Storage {
    std::byte* data = nullptr;
    int64_t bytes = 0;
    bool read_only = false;
    Queue::Memory scratch{};
    std::vector<std::byte> local{};
  };

  ir::Bits value(OpId id) override { return values_[id.index]; }
  void define(OpId id, ir::Bits bits) override { values_[id.index] = bits; }
  void before_trip(OpId /*loop*/) override { poll_interruption(); }

  void after(const ir::Region& region) override {
    for (const OpId id : region) {
      if (function_[id].kind == OpKind::Scratch) storage_.erase(id);
    }
  }

  void declare(OpId id) {
    const ir::Op& op = function_[id];
    if (op.kind == OpKind::Buffer) {
      const int parameter = op.info<ir::ParamRef>().parameter;
      const BoundArgument& bound = binding_.launch.arguments[parameter];
      storage_[id] = {static_cast<std::byte*>(bound.data), bound.bytes,
                      !host_.parameters()[parameter].writable};
    } else if (op.kind == OpKind::Local) {
      Storage& storage = storage_[id];
      storage.bytes = op.info<ir::StorageInfo>().bytes;
      storage.local.assign(storage.bytes, std::byte{});
      storage.data = storage.local.data();
      std::ranges::copy(std::as_bytes(std::span(op.info<ir::StorageInfo>().table)), storage.data);
    } else if (op.kind == OpKind::Scratch) {
      allocate(id);
    } else if (op.kind == OpKind::Array) {
      check_fits(op);
    } else {
      cannot_run(op);
    }
  }

  void allocate(OpId id) {
    const ir::Op& op = function_[id];
    const auto& info = op.info<ir::StorageInfo>();
    const auto bytes = static_cast<int64_t>(operand(op, 0));
    if (bytes < 0 || bytes > ir::kMaxArrayBytes) refuse_size(op, info.name);
    Queue::Memory memory = queue_.allocate(bytes);
    if (info.start == ir::Start::Zero) {
      queue_.zero(memory.get(), bytes);
    } else {
      queue_.watch_unwritten(memory.get(), bytes);
    }
    storage_[id] = {
        .data = static_cast<std::byte*>(memory.get()), .bytes = bytes, .scratch = std::move(memory)};
  }

  // A size that wrapped would leave the array larger than its storage.
  void check_fits(const ir::Op& array) const {
    const ir::ArrayParts parts = ir::array_parts(array);
    if (function_[parts.storage].kind != OpKind::Scratch) return;
    const auto& info = array.info<ir::ArrayInfo>();
    std::vector<Dimension> dimensions;
    for (size_t d = 0; d < parts.extents.size(); d++) {
      dimensions.push_back({number(parts.extents[d]), number(parts.strides[d]) / ir::size_of(info.element)});
    }
    if (!lies_inside(storage_.at(parts.storage), info.offset, {dimensions, ir::size_of(info.element)})) {
      refuse_size(array, info.name);
    }
  }

  static bool lies_inside(const Storage& storage, int64_t offset, const Layout& layout) {
    const auto is_negative = [](const Dimension& d) { return d.extent < 0 || d.stride < 0; };
    const auto bytes =
        std::ranges::any_of(layout.dimensions, is_negative) ? std::nullopt : bytes_spanned(layout);
    return bytes && (*bytes == 0 || (offset >= 0 && offset <= storage.bytes - *bytes));
  }

  void perform(OpId id) override {
    const ir::Op& op = function_[id];
    if (ir::effect_of(op.kind) == ir::Effect::Declares) {
      declare(id);
    } else if (op.kind == OpKind::Param) {
      const auto [parameter, field] = op.info<ir::ParamRef>();
      define(id, binding_.launch.arguments[parameter].fields[field]);
    } else if (op.kind == OpKind::Load || op.kind == OpKind::Store) {
      values_[id.index] = access(op);
    } else if (op.kind == OpKind::Check || op.kind == OpKind::Require || op.kind == OpKind::Admit) {
      values_[id.index] = operand(op, 0);
      if (values_[id.index] == 0) fail(op);
    } else if (op.kind == OpKind::Launch) {
      launch(id);
    } else if (op.kind == OpKind::Printf) {
      std::vector<ir::Scalar> shown;
      for (const OpId value : op.operands) shown.push_back({function_[value].type, values_[value.index]});
      queue_.print(emulator::format_printf(op.info<ir::PrintfInfo>().format, shown));
    } else if (ir::effect_of(op.kind) != ir::Effect::Marker) {
      cannot_run(op);
    }
  }

  ir::Bits access(const ir::Op& op) {
    const ir::AccessParts parts = ir::access_parts(function_, op);
    if (values_[parts.guard.index] == 0) return 0;
    const auto& array = function_[parts.array].info<ir::ArrayInfo>();
    const bool on_host = function_[parts.storage].kind == OpKind::Local;
    const int size = ir::size_of(array.element);
    std::byte* const element = address_of(op, parts);
    if (op.kind == OpKind::Store) {
      const ir::Bits& value = values_[parts.values[0].index];
      on_host ? ir::store_scalar({array.element, value}, element) : queue_.write(element, &value, size);
      return 0;
    }
    if (on_host) return ir::load_scalar(array.element, element).bits;

    ir::Bits bits = 0;
    queue_.read(&bits, element, size);
    // What a kernel left after a failed check should not steer what follows.
    host_.throw_failed_check();
    queue_.warn_if_unwritten(
        element,
        {.span = op.span,
         .message = fmt::format("an element of `{}` is read, but nothing has written it", array.name),
         .severity = Severity::Warning},
        *host_.sources());
    return ir::load_scalar(array.element, &bits).bits;
  }

  // Only `unsafe` can get past the Check that guards an access.
  std::byte* address_of(const ir::Op& access, const ir::AccessParts& parts) const {
    const ir::Op& array = function_[parts.array];
    const ir::ArrayParts shape = ir::array_parts(array);
    int64_t offset = array.info<ir::ArrayInfo>().offset;
    for (size_t d = 0; d < parts.coordinates.size(); d++) {
      const int64_t coordinate = number(parts.coordinates[d]);
      if (coordinate < 0 || coordinate >= number(shape.extents[d])) {
        fail(access.span,
             fmt::format("index {} is outside `{}`", coordinate, array.info<ir::ArrayInfo>().name));
      }
      offset += coordinate * number(shape.strides[d]);
    }
    return storage_.at(parts.storage).data + offset;
  }

  void launch(OpId id) {
    const ir::Op& op = function_[id];
    const Entry& callee = host_.callee(id);
    // Arguments point into these, which therefore never grow.
    std::vector<int64_t> numbers(op.operands.size());
    std::ranges::transform(op.operands, numbers.begin(), [&](OpId value) { return number(value); });
    std::vector<std::string> scalars(callee.parameters().size());

    std::vector<Argument> arguments;
    arguments.reserve(scalars.size());
    size_t next = 0;
    for (const ir::Parameter& parameter : callee.parameters()) {
      if (parameter.is_array()) {
        const size_t count = 2 + 2 * parameter.extents.size();
        arguments.push_back(array_argument(op, parameter, op.operands[next],
                                           std::span(numbers).subspan(next + 1, count - 1)));
        next += count;
      } else {
        std::string& bytes = scalars[arguments.size()].assign(parameter.element_bytes, '\0');
        for (const ir::Field& field : parameter.fields)
          ir::store_scalar({field.type, operand(op, next++)}, &bytes[field.offset]);
        arguments.push_back(
            {.kind = Argument::Kind::Bytes, .data = bytes.data(), .bytes = parameter.element_bytes});
      }
    }
    try {
      callee.launch(arguments, queue_);
    } catch (const LaunchFault& fault) {
      throw fault.with_note({op.span, fmt::format("`{}` launches it here", function_.name)});
    }
  }

  // `numbers` are the offset, the extents and the strides.
  Argument array_argument(const ir::Op& launch, const ir::Parameter& parameter, OpId storage_id,
                          std::span<const int64_t> numbers) const {
    const Storage& storage = storage_.at(storage_id);
    const size_t rank = parameter.extents.size();
    std::vector<Dimension> dimensions(rank);
    for (size_t d = 0; d < rank; d++) dimensions[d] = {numbers[1 + d], numbers[1 + rank + d]};
    const Layout layout{dimensions, parameter.element_bytes};
    if (!lies_inside(storage, numbers[0], layout)) {
      host_.launcher().refuse(launch.span,
                              fmt::format("the argument for `{}` lies outside its array", parameter.name),
                              &binding_);
    }
    return {.kind = Argument::Kind::Array,
            .data = element_count(layout) == 0 ? nullptr : storage.data + numbers[0],
            .bytes = parameter.element_bytes,
            .element = is_struct(parameter) ? ir::Type::Void : parameter.fields[0].type,
            .shape = numbers.subspan(1, rank),
            .strides = numbers.subspan(1 + rank),
            .read_only = storage.read_only,
            .memory = queue_.memory()};
  }

  [[noreturn]] void fail(const ir::Op& obligation) {
    if (obligation.kind == OpKind::Check) fail(obligation.span, message_of(obligation));
    host_.launcher().refuse(obligation.span, message_of(obligation), &binding_);
  }

  [[noreturn]] void fail(Span span, const std::string& message) const {
    throw LaunchFault({{.span = span,
                        .message = "run-time check failed: " + message,
                        .remarks = {fmt::format("on the host, in `{}`", function_.name)}}},
                      host_.sources());
  }

  [[noreturn]] void refuse_size(const ir::Op& op, std::string_view name) const {
    host_.launcher().refuse(
        op.span, fmt::format("`{}` would have a negative extent, or more than 2^40 bytes", name), &binding_);
  }

  [[noreturn]] void cannot_run(const ir::Op& op) const {
    throw InternalError(
        fmt::format("the host function `{}` holds `{}`", function_.name, ir::traits_of(op.kind).name));
  }

  ir::Bits operand(const ir::Op& op, size_t index) const { return values_[op.operands[index].index]; }
  int64_t number(OpId value) const { return static_cast<int64_t>(values_[value.index]); }

  const HostFunction& host_;
  const Binding& binding_;
  Queue& queue_;
  std::vector<ir::Bits> values_;  // By operation.
  std::map<OpId, Storage> storage_;
};

}  // namespace

void HostFunction::launch(std::span<const Argument> arguments, Queue& queue) const {
  HostRun(*this, launcher().bind(arguments, queue), queue).run_all();
}

void HostFunction::throw_failed_check() const {
  for (const auto& [launch, callee] : callees_) callee->throw_failed_check();
}

}  // namespace safecuda::runtime
