#include "frontend/core/value.h"

#include <fmt/format.h>

#include "frontend/core/symbols.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {

const std::vector<OpId>& Value::scalars() const {
  static const std::vector<OpId> none;
  return is<RValue>() ? as<RValue>().scalars : none;
}

const Type* Value::type() const {
  const auto of = [](const auto& meaning) -> const Type* {
    if constexpr (requires { meaning.type; }) return meaning.type;
    return nullptr;
  };
  return is<Counter>() ? as<Counter>().cell.type : std::visit(of, meaning_);
}

std::optional<ir::Wide> Value::constant_integer() const {
  if (!is<Constant>() || !ir::is_integer(type()->scalar)) return std::nullopt;
  return ir::integer_value(as<Constant>().scalar());
}

bool Value::holds_state() const {
  if (const auto* closure = get_if<Closure>()) return !closure->captures->entries.empty();
  if (const auto* functions = get_if<Functions>()) return functions->object != nullptr;
  if (const auto* name = get_if<GroupName>()) return name->cut != nullptr;
  return is<RValue, VariableRef, Record, View, Address, Transposed, Counter, Latch, Pipeline>();
}

bool Value::is_const() const {
  const auto of = [](const auto& meaning) {
    if constexpr (requires { meaning.is_const; }) return meaning.is_const;
    return false;
  };
  return std::visit(of, meaning_);
}

void Value::add_const(bool is_const) {
  const auto add = [&](auto& meaning) {
    if constexpr (requires { meaning.is_const; }) meaning.is_const |= is_const;
  };
  std::visit(add, meaning_);
}

bool Value::is_untyped() const {
  return is<RValue>() ? as<RValue>().is_untyped : is<Constant>() && as<Constant>().is_untyped;
}

void Value::set_untyped(bool is_untyped) {
  if (auto* data = get_if<RValue>()) data->is_untyped = is_untyped;
}

std::string identity_of(const std::vector<Value>& arguments) {
  std::string identity;
  for (const Value& argument : arguments) {
    identity += fmt::format(",{}", argument.type()->id);
    if (!argument.is<Constant>()) continue;
    for (const ir::Scalar scalar : *argument.as<Constant>().scalars)
      identity += fmt::format(":{}", scalar.bits);
  }
  return identity;
}

std::string spell(const std::vector<Value>& arguments) {
  // Names that double with each level of templates must not fill the memory.
  constexpr size_t kLongest = 200;
  std::string text;
  for (const Value& argument : arguments) {
    const bool is_number = argument.is<Constant>() && argument.type()->is_number();
    text += text.empty() ? "<" : ", ";
    text += is_number ? ir::to_string(argument.as<Constant>().scalar()) : argument.type()->name;
  }
  return text.empty() ? "" : text.size() > kLongest ? "<...>" : text + ">";
}

std::string identity_of_function(const Value& value) {
  const auto* functions = value.get_if<Functions>();
  if (!functions) return {};
  std::string identity = fmt::format("({}{}", functions->is_qualified ? "::" : "", functions->name);
  for (const FunctionSymbol* symbol : functions->overloads) identity += fmt::format("@{}", fmt::ptr(symbol));
  return identity + identity_of(functions->template_arguments) + ")";
}

}  // namespace safecuda::frontend
