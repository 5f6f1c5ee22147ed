#include "emulator/core/trace.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "emulator/core/memory.h"

namespace safecuda::emulator {
namespace {

using ir::Op;
using ir::OpKind;

constexpr size_t kShownElements = 6;

const std::string& variable_of(const ir::Function& kernel, const Op& op) {
  return (op.kind == OpKind::Set ? kernel[set_parts(op).variable] : op).info<ir::Named>().name;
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

std::string or_else(const std::string& text, std::string_view otherwise) {
  return text.empty() ? std::string(otherwise) : text;
}

}  // namespace

bool has_body(const Op& op) {
  return op.kind == OpKind::For || op.kind == OpKind::Invoke || op.kind == OpKind::Call ||
         op.kind == OpKind::Produce || op.kind == OpKind::Consume;
}

bool is_traced(const ir::Function& kernel, const Op& op) {
  // The compiler's own variables have descriptions for names.
  if (op.kind == OpKind::Var || op.kind == OpKind::Set) {
    const std::string& name = variable_of(kernel, op);
    return !name.empty() && name.find_first_of(" `") == std::string::npos;
  }
  return has_body(op) || ir::is_access(op.kind) || is_group_operation(op) || op.kind == OpKind::Barrier ||
         is_of(op.kind, ir::OpClass::Exchange);
}

std::string describe_step(const ir::Function& kernel, const Bytecode& bytecode, const Thread& thread,
                          const Instruction& trace) {
  const Op& op = *trace.op;
  if (ir::is_access(op.kind)) return describe_access(bytecode.sites[trace.index], thread, trace.a);
  if (op.kind == OpKind::Var || op.kind == OpKind::Set) {
    return variable_of(kernel, op) + " = " +
           value_of(op.kind == OpKind::Set ? kernel[set_parts(op).value] : op, thread, trace.a);
  }
  if (op.kind == OpKind::For) {
    return or_else(op.info<ir::LoopInfo>().counter, "the counter") + " = " + value_of(op, thread, trace.a);
  }
  if (op.kind == OpKind::Call) return fmt::format("calls `{}`", op.info<ir::CallInfo>().name);
  if (op.kind == OpKind::Invoke) return "enters " + or_else(op.info<ir::InvokeInfo>().what, "an invoke");
  if (op.kind == OpKind::Barrier) return "passes " + or_else(op.info<ir::BarrierInfo>().what, "a barrier");
  if (op.kind == OpKind::Produce || op.kind == OpKind::Consume) {
    return fmt::format("is lent a {} slot of `{}`", op.kind == OpKind::Produce ? "free" : "full",
                       kernel[op.operand()].info<ir::PipelineInfo>().name);
  }
  if (is_group_operation(op)) return describe_group_operation(bytecode, thread, trace);
  return fmt::format("{} gives {}", ir::traits_of(op.kind).name, value_of(op, thread, trace.a));
}

int speaker_of(const Bytecode& bytecode, const Thread& thread, const Instruction& trace) {
  if (!is_group_operation(*trace.op)) return thread.id;
  return static_cast<int>(thread.registers[bytecode.group_codes[trace.index].first_thread]);
}

}  // namespace safecuda::emulator
