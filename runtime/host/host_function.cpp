#include "runtime/host/host_function.h"

#include <fmt/format.h>

#include "base/interruption.h"
#include "emulator/values/scalars.h"
#include "ir/evaluate/interpreter.h"
#include "runtime/host/host_memory.h"
#include "runtime/launch/launch_fault.h"

namespace safecuda::runtime {
namespace {

using ir::OpId;
using ir::OpKind;

// One run of a host function.
class HostRun : ir::Interpreter {
 public:
  HostRun(const HostFunction& host, std::span<const Argument> arguments, const Binding& binding, Queue& queue)
      : Interpreter(host.function()), host_(host), call_{host,
                                                         arguments,
                                                         binding,
                                                         queue,
                                                         std::vector<ir::Bits>(function_.ops.size()),
                                                         {arguments, queue}} {}

  void run_all() {
    const ir::StandardRounding rounding;
    // A GPU's test is put off, since a kernel with the same facts often makes it needless.
    if (call_.queue.memory() == kHostMemory) call_.require_facts();
    run(function_.setup);
    run(function_.body);
    call_.require_facts();
  }

 private:
  ir::Bits value(OpId id) override { return call_.values[id.index]; }
  void define(OpId id, ir::Bits bits) override { call_.values[id.index] = bits; }
  void before_trip(OpId /*loop*/) override { poll_interruption(); }
  void after(const ir::Region& region) override {
    for (const OpId id : region) {
      if (function_[id].kind == OpKind::Scratch) memory_.release(id);
    }
  }

  void perform(OpId id) override {
    using enum ir::OpClass;
    const ir::Op& op = function_[id];
    const ir::Memory touches = ir::traits_of(op.kind).memory;
    if (is_of(op.kind, Storage) || op.kind == OpKind::Array) {
      memory_.declare(id);
    } else if (op.kind == OpKind::Param) {
      const auto [parameter, field] = op.info<ir::ParamRef>();
      define(id, call_.binding.launch.arguments[parameter].fields[field]);
    } else if (is_of(op.kind, Access) && (touches == ir::Memory::Reads || touches == ir::Memory::Writes)) {
      define(id, memory_.access(op));
    } else if (is_of(op.kind, Obligation) && op.kind != OpKind::Uniform) {
      define(id, value(obligation_parts(op).condition));
      if (value(id) != 0) return;
      call_.fail_if_a_fact_is_false();
      if (op.kind == OpKind::Check) call_.fail_check(op.span, message_of(op));
      call_.refuse(op.span, message_of(op));
    } else if (op.kind == OpKind::Launch) {
      launch(op, host_.callee(id));
    } else if (op.kind == OpKind::Printf) {
      const auto shown = mapped(op.operands, [&](OpId operand) { return scalar(operand); });
      call_.queue.print(emulator::format_printf(op.info<ir::PrintfInfo>().format, shown));
    } else if (ir::effect_of(op.kind) != ir::Effect::Marker) {
      throw InternalError(
          fmt::format("the host function `{}` holds `{}`", function_.name, ir::traits_of(op.kind).name));
    }
  }

  void launch(const ir::Op& op, const Kernel& callee) {
    // Arguments point into these, which therefore never move.
    std::vector<int64_t> numbers;
    numbers.reserve(op.operands.size());
    std::vector<std::string> scalars(callee.parameters().size());
    std::vector<Argument> arguments;
    arguments.reserve(scalars.size());
    for (const ir::LaunchArgument& given : launch_parts(op, callee.parameters())) {
      const ir::Parameter& parameter = callee.parameters()[arguments.size()];
      if (parameter.is_array()) {
        const size_t first = numbers.size();
        for (const OpId extent : given.extents) numbers.push_back(call_.number(extent));
        for (const OpId stride : given.strides) numbers.push_back(call_.number(stride));
        arguments.push_back(memory_.array_argument(op, parameter, given, std::span(numbers).subspan(first)));
        continue;
      }
      std::string& bytes = scalars[arguments.size()].assign(parameter.element_bytes, '\0');
      for (size_t i = 0; const ir::Field& field : parameter.fields)
        ir::store_scalar({field.type, value(given.operands[i++])}, &bytes[field.offset]);
      arguments.push_back(Argument::of_bytes(bytes));
    }
    try {
      callee.launch(arguments, call_.known);
    } catch (const LaunchFault& fault) {
      throw fault.with_note({op.span, fmt::format("`{}` launches it here", function_.name)});
    }
  }

  const HostFunction& host_;
  HostCall call_;
  HostMemory memory_{call_};
};

}  // namespace

void HostFunction::launch(std::span<const Argument> arguments, Queue& queue) const {
  HostRun(*this, arguments, launcher().bind(arguments, queue), queue).run_all();
}

void HostFunction::throw_failed_check() const {
  for (const auto& [launch, callee] : callees_) callee->throw_failed_check();
  if (const Kernel* gate = fact_testers().gate) gate->throw_failed_check();
}

}  // namespace safecuda::runtime
