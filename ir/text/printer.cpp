#include "ir/text/printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "ir/nvidia/machine.h"
#include "ir/primitive.h"

namespace safecuda::ir {
namespace {

constexpr std::array kAxes = {"x", "y", "z"};
constexpr std::array kUnits = {"thread", "block", "grid"};
constexpr std::array kAtomics = {"add",      "min", "max",  "and",   "or",  "xor",
                                 "exchange", "cas", "load", "store", "take"};
constexpr std::array kOrders = {"", " acquire", " release", " acq_rel"};
constexpr std::array kStarts = {"", " zero", " overwritten"};
constexpr std::array kReaches = {"warp", "group", "block"};
constexpr std::array kShuffles = {"index", "up", "down", "xor"};
constexpr std::array kVotes = {"ballot", "all", "any", "match_any"};
constexpr std::array kMathFunctions = {
#define MATH(kind, name, operands) name,
#include "ir/math.def"
#undef MATH
};

template <typename Enum, size_t Size>
std::string spelled(const std::array<const char*, Size>& names, Enum value) {
  return names.at(static_cast<size_t>(value));
}

const char* flag(bool holds, const char* text) { return holds ? text : ""; }

std::string values(std::span<const OpId> ids) {
  std::string text;
  for (const OpId id : ids) text += fmt::format("{}%{}", flag(!text.empty(), ", "), id.index);
  return text;
}

std::string quoted(const Message& message) {
  return fmt::format("{:?}", fmt::to_string(fmt::join(message, "{}")));
}

// Each digit is its size, and then its step along an axis, or `copies`: "4:2j" moves by 2 along the second.
std::string digits_text(const std::vector<Digit>& digits) {
  std::string text;
  for (const Digit& digit : digits) {
    text += digit.axis == kCopies ? fmt::format(" {}:copies", digit.size)
                                  : fmt::format(" {}:{}{:c}", digit.size, digit.step, 'i' + digit.axis);
  }
  return text;
}

std::string layout_text(const Layout& layout) {
  return fmt::format("registers{}; threads{}", digits_text(layout.registers), digits_text(layout.threads));
}

std::string machine_text(const MachineInfo& info) {
  std::string text(name_of(info.instruction));
  if (info.count != 0) text += fmt::format(" {}", info.count);
  for (const Type type : {info.element, info.other}) {
    if (type != Type::Void) text += fmt::format(" {}", name_of(type));
  }
  if (info.instruction == Instruction::TensorLoad || info.instruction == Instruction::TensorStore) {
    text += fmt::format(" map {}", info.map);
  }
  if (info.descriptor != 0) text += fmt::format(" {:#x}", info.descriptor);
  return text + flag(info.transposed, " transposed") + flag(info.other_transposed, " other_transposed") +
         flag(info.streaming, " streaming");
}

// The text of an operation's attribute.
struct AttributeText {
  const Function& function;
  const Op& op;

  std::string operator()(None) const { return {}; }
  std::string operator()(Bits bits) const { return to_string({op.type, bits}); }
  std::string operator()(Axis axis) const { return spelled(kAxes, axis); }
  std::string operator()(MathFunction math) const { return spelled(kMathFunctions, math); }
  std::string operator()(ShuffleKind kind) const { return spelled(kShuffles, kind); }
  std::string operator()(VoteKind kind) const { return spelled(kVotes, kind); }
  std::string operator()(const Named& named) const { return named.name; }
  std::string operator()(const ExitInfo& info) const { return fmt::format("%{}", info.target.index); }
  std::string operator()(const GapInfo& info) const { return flag(info.uniform, "uniform"); }
  std::string operator()(const RequireInfo& info) const { return quoted(info.message); }
  std::string operator()(const PrintfInfo& info) const { return quoted({info.format}); }

  std::string operator()(const ParamRef& ref) const {
    const Parameter& parameter = function.plan.parameters.at(ref.parameter);
    const std::string field = op.kind == OpKind::Param ? parameter.fields.at(ref.field).name : "";
    return parameter.name + flag(!field.empty(), ".") + field;
  }
  std::string operator()(const StorageInfo& info) const {
    return fmt::format("{} {}B at {}{}{}{}{}", info.name, info.bytes, info.offset,
                       spelled(kStarts, info.start), flag(!info.table.empty(), " table"),
                       flag(info.internal, " internal"), flag(!info.budgeted, " unbudgeted"));
  }
  std::string operator()(const ArrayInfo& info) const {
    return fmt::format("{} of {} at {}{}", info.name, name_of(info.element), info.offset,
                       info.swizzle != 0 ? fmt::format(" swizzle {}", info.swizzle) : "");
  }
  std::string operator()(const AccessInfo& info) const {
    const bool is_atomic =
        op.kind == OpKind::Atomic || op.kind == OpKind::AtomicTile || op.kind == OpKind::Scatter;
    const std::string atomic = is_atomic ? " " + spelled(kAtomics, info.atomic) : "";
    const std::string text = atomic + spelled(kOrders, info.order) + flag(info.unsafe, " unsafe") +
                             flag(info.streaming, " streaming");
    return text.empty() ? text : text.substr(1);
  }
  std::string operator()(const LoopInfo& info) const {
    return fmt::format("{}{}{}{}", info.counter, flag(info.down, " down"), flag(info.inclusive, " inclusive"),
                       info.unroll ? fmt::format(" unroll {}", *info.unroll) : "");
  }
  std::string operator()(const CallInfo& info) const {
    return info.name + (info.shared_budget ? fmt::format(" SMEM {}B", info.shared_budget->bytes) : "") +
           flag(!info.has_body, " prototype");
  }
  std::string operator()(const InvokeInfo& info) const {
    return fmt::format("{}:{} from {} of each {}, pattern {}{}", spelled(kUnits, info.unit), info.size,
                       info.offset, info.period, info.pattern,
                       info.shared_stride != 0 ? fmt::format(", {}B apart", info.shared_stride) : "");
  }
  std::string operator()(const BarrierInfo& info) const {
    return spelled(kReaches, info.reach) + flag(info.after != Span{} || info.before != Span{}, " inserted");
  }
  std::string operator()(const CheckInfo& info) const {
    return flag(info.proved, "proved ") + quoted(info.message);
  }
  std::string operator()(const UniformInfo& info) const {
    return fmt::format("{}:{} {}", spelled(kUnits, info.level.unit), info.level.count, info.what);
  }
  std::string operator()(const Index& index) const { return fmt::to_string(index.value); }
  std::string operator()(const AxisOrder& order) const { return fmt::to_string(fmt::join(order.axes, " ")); }
  std::string operator()(const Layout& layout) const { return layout_text(layout); }
  std::string operator()(const MachineInfo& info) const { return machine_text(info); }
  std::string operator()(const ConsumeInfo& info) const { return flag(info.keeps_slot, "keeps the slot"); }
  std::string operator()(const CopyInfo& info) const { return flag(info.multicast, "multicast"); }
  std::string operator()(const FoldInfo& info) const {
    return (info.axis ? fmt::format("axis {}", *info.axis) : "all") + flag(info.commutes, " commutes");
  }
  std::string operator()(const MmaInfo& info) const {
    return fmt::format("a{} b{}{}", flag(info.a_transposed, "'"), flag(info.b_transposed, "'"),
                       flag(info.tf32, " tf32"));
  }
  std::string operator()(const PipelineInfo& info) const {
    return fmt::format("{} {} x {}B{}{}", info.name, info.depth, info.slot_bytes,
                       info.blocks > 1 ? fmt::format(" block:{}", info.blocks) : "",
                       flag(info.may_lag, " may lag"));
  }
  std::string operator()(const LaunchInfo& info) const { return info.kernel; }
  std::string operator()(const AsmInfo& info) const {
    return fmt::format("{} {}", quoted({info.text}), fmt::join(info.constraints, " "));
  }
};

class Printer {
 public:
  explicit Printer(const Function& function) : function_(function) {}

  std::string print() {
    const char* kind = function_.kind == FunctionKind::Kernel ? "kernel" : "definition";
    text_ = fmt::format("{} {} {{\n", kind, function_.name);
    print_plan();
    text_ += "  setup";
    print_region(function_.setup, 1);
    text_ += "\n  body";
    print_region(function_.body, 1);
    return text_ + "\n}\n";
  }

 private:
  static std::string expressions(const std::vector<Expression>& list) {
    std::vector<OpId> ids;
    ids.reserve(list.size());
    for (const Expression& expression : list) ids.push_back(expression.value);
    return values(ids);
  }

  void print_plan() {
    const Plan& plan = function_.plan;
    for (const Parameter& parameter : plan.parameters) {
      text_ += fmt::format("  parameter {}{} {}", flag(parameter.is_array() && !parameter.writable, "const "),
                           parameter.type_name, parameter.name);
      if (parameter.is_array()) text_ += fmt::format("[{}]", expressions(parameter.extents));
      if (!parameter.strides.empty()) text_ += fmt::format(" stride({})", expressions(parameter.strides));
      text_ += '\n';
    }
    text_ += plan.grid.empty() ? fmt::format("  blocks >= {} by {}", plan.min_blocks, plan.block_multiple)
                               : fmt::format("  blocks ({})", expressions(plan.grid));
    text_ += fmt::format(", threads {}, shared {}B", plan.threads, plan.shared_bytes);
    if (plan.cluster_size > 1) text_ += fmt::format(", clusters of {}", plan.cluster_size);
    text_ += flag(plan.cooperative, ", cooperative");
    text_ += '\n';
  }

  void print_region(const Region& region, size_t depth) {
    text_ += " {\n";
    for (const OpId id : region) print_op(id, depth + 1);
    text_ += std::string(2 * depth, ' ') + '}';
  }

  void print_op(OpId id, size_t depth) {
    const Op& op = function_[id];
    text_.append(2 * depth, ' ');
    if (op.type != Type::Void) {
      text_ += fmt::format("%{}: {}{} = ", id.index, name_of(op.type),
                           op.is_tile() ? fmt::format("[{}]", fmt::join(op.shape, " x ")) : "");
    } else if (effect_of(op.kind) == Effect::Declares || op.regions.size() == 1 || op.kind == OpKind::Split ||
               op.kind == OpKind::Machine) {
      text_ += fmt::format("%{} = ", id.index);
    }
    text_ += traits_of(op.kind).name;
    print_operands(op);
    const std::string attribute = std::visit(AttributeText{function_, op}, op.attribute);
    if (!attribute.empty()) text_ += fmt::format(" <{}>", attribute);
    if (op.layout != Layout{}) text_ += fmt::format(" ({})", layout_text(op.layout));
    text_ += flag(op.exact, " exact");
    if (op.range) text_ += fmt::format(" in {}..{}", op.range->low, op.range->high);
    for (size_t i = 0; i < op.regions.size(); i++) {
      if (i > 0 && op.regions[i].empty()) continue;
      text_ += flag(i > 0, " else");
      print_region(op.regions[i], depth);
    }
    text_ += '\n';
  }

  void print_operands(const Op& op) {
    if (is_access(op.kind)) {
      const AccessParts parts = access_parts(function_, op);
      text_ += fmt::format(" %{}[{}]", parts.array.index, values(parts.coordinates));
      if (!parts.values.empty()) text_ += ", " + values(parts.values);
      if (constant_of(function_, parts.guard) != Scalar{Type::Bool, 1}) {
        text_ += fmt::format(" if %{}", parts.guard.index);
      }
    } else if (op.kind == OpKind::Box) {
      const BoxParts parts = box_parts(function_, op);
      text_ += fmt::format(" {} at %{}[{}] within [{}] to [{}] if %{}", fmt::join(op.shape, " x "),
                           parts.array.index, values(parts.origin), values(parts.low), values(parts.high),
                           parts.guard.index);
    } else if (op.kind == OpKind::Array) {
      const ArrayParts parts = array_parts(op);
      text_ += fmt::format(" %{}[{}] stride({})", parts.storage.index, values(parts.extents),
                           values(parts.strides));
    } else if (!op.operands.empty()) {
      text_ += ' ' + values(op.operands);
    }
  }

  const Function& function_;
  std::string text_;
};

}  // namespace

std::string print(const Function& function) { return Printer(function).print(); }

}  // namespace safecuda::ir
