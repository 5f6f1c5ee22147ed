#include "ir/text/printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "ir/evaluate/primitive.h"
#include "ir/text/spelling.h"

namespace safecuda::ir {
namespace text {
namespace {

std::string spell(const std::string& name) {
  if (!name.empty() && std::ranges::all_of(name, is_word_byte)) return name;
  std::string quoted = "\"";
  for (const char c : name) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c >= ' ' && c <= '~' ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
  }
  return quoted + '"';
}

std::string spell(OpId id) { return fmt::format("%{}", id.index); }
std::string spell(const Expression& expression) { return spell(expression.value); }
std::string spell(Span span) { return span.file ? "true" : "false"; }

// Its size, and then its step along an axis: "4:2j" moves by 2 along the second.
std::string spell(const Digit& digit) {
  return digit.axis == kCopies ? fmt::format("{}:copies", digit.size)
                               : fmt::format("{}:{}{:c}", digit.size, digit.step, 'i' + digit.axis);
}

template <typename Value>
std::string spell(const Value& value);

template <typename Items>
std::string list(const Items& items) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const auto& item : items) texts.push_back(spell(item));
  return fmt::to_string(fmt::join(texts, ", "));
}

template <typename Struct>
std::string members(const Struct& value, const Struct& usual = {}) {
  std::vector<std::string> items;
  visit_members(value, usual, [&](std::string_view name, const auto& member, const auto& usual_member) {
    const std::string text = spell(member);
    if (name == "head") return items.push_back(text);
    if (text == spell(usual_member)) return;
    using Member = std::decay_t<decltype(member)>;
    const bool is_flag = (std::is_same_v<Member, bool> || std::is_same_v<Member, Span>) && text == "true";
    items.push_back(is_flag ? std::string(name) : fmt::format("{}={}", name, text));
  });
  return fmt::format("<{}>", fmt::join(items, ", "));
}

template <typename Value>
std::string spell(const Value& value) {
  if constexpr (std::is_integral_v<Value>) {
    return fmt::to_string(value);
  } else if constexpr (std::is_enum_v<Value>) {
    return spell(std::string(word_for(value)));
  } else if constexpr (requires { value.has_value(); }) {
    return value ? spell(*value) : "none";
  } else if constexpr (requires { value.size(); }) {
    return '[' + list(value) + ']';
  } else {
    return members(value);
  }
}

// What follows a name, unless there is nothing to say.
std::string after_name(const std::string& members) { return members == "<>" ? "" : ' ' + members; }

std::string attribute_text(const Function& function, const Op& op) {
  return std::visit(
      [&]<typename Info>(const Info& info) -> std::string {
        if constexpr (std::is_same_v<Info, None>) {
          return "<>";
        } else if constexpr (std::is_same_v<Info, Bits>) {
          const bool is_nan = is_float(op.type) && std::isnan(float_value({op.type, info}));
          return is_nan ? fmt::format("<{:#x}>", info) : fmt::format("<{}>", to_string({op.type, info}));
        } else if constexpr (std::is_same_v<Info, ParamRef>) {
          const std::vector<Parameter>& all = function.plan.parameters;
          const std::string& name = all.at(info.parameter).name;
          const bool is_its_own = !name.empty() && std::ranges::count(all, name, &Parameter::name) == 1;
          return fmt::format("<{}{}>", is_its_own ? spell(name) : spell(info.parameter),
                             info.field != 0 ? fmt::format(", field={}", info.field) : "");
        } else if constexpr (std::is_enum_v<Info>) {
          return '<' + spell(info) + '>';
        } else {
          return members(info);
        }
      },
      op.attribute);
}

std::string operands_text(const Function& function, const Op& op) {
  if (is_access(op.kind)) {
    const AccessParts parts = access_parts(function, op);
    return fmt::format(" {}[{}]{}{} if {}", spell(parts.array), list(parts.coordinates),
                       parts.values.empty() ? "" : ", ", list(parts.values), spell(parts.guard));
  }
  if (op.kind == OpKind::Box) {
    const BoxParts parts = box_parts(function, op);
    return fmt::format(" {}[{}] within [{}] to [{}] if {}", spell(parts.array), list(parts.origin),
                       list(parts.low), list(parts.high), spell(parts.guard));
  }
  if (op.kind == OpKind::Array) {
    const ArrayParts parts = array_parts(op);
    return fmt::format(" {}[{}] stride [{}]", spell(parts.storage), list(parts.extents), list(parts.strides));
  }
  return op.operands.empty() ? "" : ' ' + list(op.operands);
}

std::string result_text(const Op& op, OpId id) {
  if (op.type != Type::Void || !op.shape.empty()) {
    return fmt::format("{}: {}{} = ", spell(id), op.type == Type::Void ? "" : name_of(op.type),
                       op.shape.empty() ? "" : fmt::format("[{}]", fmt::join(op.shape, " x ")));
  }
  const bool is_named = effect_of(op.kind) == Effect::Declares || op.regions.size() == 1 ||
                        op.kind == OpKind::Split || op.kind == OpKind::Machine;
  return is_named ? spell(id) + " = " : "";
}

void print_region(const Function& function, const Region& region, size_t depth, std::string& text) {
  text += " {\n";
  for (const OpId id : region) {
    const Op& op = function[id];
    text += fmt::format("{:{}}{}{}{}{}", "", 2 * depth + 2, result_text(op, id), traits_of(op.kind).name,
                        operands_text(function, op), after_name(attribute_text(function, op)));
    if (op.layout != Layout{}) text += " layout " + spell(op.layout);
    if (op.exact) text += " exact";
    if (op.range) text += fmt::format(" in [{}, {}]", op.range->low, op.range->high);
    for (size_t i = 0; i < op.regions.size(); i++) {
      if (i > 0 && op.regions[i].empty()) continue;
      if (i > 0) text += " else";
      print_region(function, op.regions[i], depth + 1, text);
    }
    text += '\n';
  }
  text += std::string(2 * depth, ' ') + '}';
}

}  // namespace
}  // namespace text

std::string print(const Function& function) {
  using namespace text;
  std::string out = fmt::format("{} {} {} {{\n", spell(function.kind), spell(function.name), spell(function));
  for (const Parameter& parameter : function.plan.parameters) {
    out += fmt::format("  parameter {}: {}{}\n", spell(parameter.name), spell(parameter.type_name),
                       after_name(members(parameter, usual_parameter(parameter.name, parameter.type_name))));
  }
  out += fmt::format("  plan {}\n  setup", spell(function.plan));
  print_region(function, function.setup, 1, out);
  out += "\n  body";
  print_region(function, function.body, 1, out);
  return out + "\n}\n";
}

}  // namespace safecuda::ir
