#include "emulator/core/trace.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "emulator/core/run.h"

namespace safecuda::emulator {
namespace {

using ir::Op;
using ir::OpKind;

constexpr size_t kShownElements = 6;

const Op* assigned_by(const ir::Function& kernel, const Op& op) {
  return op.kind == OpKind::Set ? &kernel[set_parts(op).variable] : op.kind == OpKind::Var ? &op : nullptr;
}

bool is_group_operation(const Op& op) {
  return is_tile_collective(op.kind) || (is_of(op.kind, ir::OpClass::Ring) && op.kind != OpKind::Pipeline);
}

std::string value_of(const Op& op, const Thread& thread, Register place) {
  if (!op.is_tile()) return ir::to_string({op.type, thread.registers[place]});
  const std::vector<ir::Bits>& elements = thread.tiles[place]->elements;
  std::vector<std::string> shown;
  for (const ir::Bits bits : std::span(elements).first(std::min(elements.size(), kShownElements))) {
    shown.push_back(ir::to_string({op.type, bits}));
  }
  if (elements.size() > kShownElements) shown.emplace_back("...");
  return fmt::format("tile<{}, {}>{{{}}}", ir::name_of(op.type), fmt::join(op.shape, ", "),
                     fmt::join(shown, ", "));
}

std::string describe_access(const Site& site, const Thread& thread, Register result) {
  if (thread.registers[site.guard] == 0) return {};
  const auto value = [&](Register place) {
    return ir::to_string({site.array->element, thread.registers[place]});
  };
  const std::string element = element_of(site, thread);
  if (site.kind == AccessKind::Write) return fmt::format("writes {} = {}", element, value(site.values[0]));
  if (site.kind != AccessKind::AtomicWrite) return fmt::format("reads {} = {}", element, value(result));
  const ir::Bits next = site.combine(thread.registers[result], thread.registers[site.values[0]],
                                     thread.registers[site.values[1]]);
  return fmt::format("changes {} from {} to {}, atomically", element, value(result),
                     ir::to_string({site.array->element, next}));
}

std::string describe_group_operation(const Bytecode& bytecode, const Thread& thread,
                                     const Instruction& trace) {
  const Op& op = *trace.op;
  std::string text(ir::traits_of(op.kind).name);
  for (const BoxCode& box : bytecode.group_codes[trace.index].boxes) {
    const Site& site = bytecode.sites[box.site];
    text += fmt::format(" {} {}", site.kind == AccessKind::Read ? "from" : "to", site.array->name);
    for (const ir::OpId origin : box.parts.origin)
      text += fmt::format("[{}]", static_cast<int64_t>(thread.registers[bytecode.of(origin)]));
  }
  return op.type == ir::Type::Void ? text : text + " gives " + value_of(op, thread, trace.a);
}

// Empty if nothing happened, as where an access is skipped.
std::string describe_step(const ir::Function& kernel, const Bytecode& bytecode, const Thread& thread,
                          const Instruction& trace) {
  const Op& op = *trace.op;
  if (ir::is_access(op.kind)) return describe_access(bytecode.sites[trace.index], thread, trace.a);
  if (const Op* const variable = assigned_by(kernel, op))
    return variable->info<ir::Named>().name + " = " + value_of(*variable, thread, trace.a);
  if (const auto* loop = std::get_if<ir::LoopInfo>(&op.attribute))
    return (loop->counter.empty() ? "the counter" : loop->counter) + " = " + value_of(op, thread, trace.a);
  if (op.kind == OpKind::Call) return fmt::format("calls `{}`", op.info<ir::CallInfo>().name);
  if (op.kind == OpKind::Invoke) return "enters " + bytecode.name_of(op);
  if (op.kind == OpKind::Barrier) return "passes " + bytecode.name_of(op);
  if (op.kind == OpKind::Produce || op.kind == OpKind::Consume) {
    return fmt::format("is lent a {} slot of `{}`", op.kind == OpKind::Produce ? "free" : "full",
                       kernel[op.operand()].info<ir::PipelineInfo>().name);
  }
  if (is_group_operation(op)) return describe_group_operation(bytecode, thread, trace);
  return fmt::format("{} gives {}", ir::traits_of(op.kind).name, value_of(op, thread, trace.a));
}

}  // namespace

bool has_body(const Op& op) {
  return op.kind == OpKind::For || op.kind == OpKind::Invoke || op.kind == OpKind::Call ||
         op.kind == OpKind::Produce || op.kind == OpKind::Consume;
}

bool is_traced(const ir::Function& kernel, const Op& op) {
  // The compiler's own variables have descriptions for names.
  if (const Op* const variable = assigned_by(kernel, op)) {
    const std::string& name = variable->info<ir::Named>().name;
    return !name.empty() && name.find_first_of(" `") == std::string::npos;
  }
  return has_body(op) || ir::is_access(op.kind) || is_group_operation(op) || op.kind == OpKind::Barrier ||
         op.kind == OpKind::Arrive || is_of(op.kind, ir::OpClass::Exchange);
}

// In the trace of a whole block, a group's first thread speaks for what the group performs as one.
void trace_step(const Run& run, const Thread& thread, const Instruction& trace) {
  const Register speaker =
      is_group_operation(*trace.op) ? run.bytecode.group_codes[trace.index].first_thread : kThreadId;
  const auto [block, only] = run.settings.traced.value_or(Traced{});
  if (thread.block() != block || thread.id != only.value_or(thread.registers[speaker])) return;
  const std::string step = describe_step(run.kernel, run.bytecode, thread, trace);
  if (!step.empty()) run.settings.trace(trace.op->span, thread.id, step);
}

}  // namespace safecuda::emulator
