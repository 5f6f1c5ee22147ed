// Elaborates `asm`, whose operands are checked here so that no mistake in them reaches the code generator.
#include <charconv>

#include "frontend/statements/statements.h"
#include "frontend/values/constants.h"
#include "frontend/values/places.h"

namespace safecuda::frontend {
namespace {

bool suits(std::string_view letter, ir::Type type) {
  if (letter == "f" || letter == "d") return type == (letter == "f" ? ir::Type::F32 : ir::Type::F64);
  if (letter == "n") return ir::is_integer(type);
  if (letter == "h") return ir::size_of(type) == 2;
  return ir::is_integer(type) &&
         ((letter == "r" && ir::size_of(type) == 4) || (letter == "l" && ir::size_of(type) == 8));
}

// Whether each `%0` names an operand.
bool names_only(std::string_view text, size_t operands) {
  for (size_t at = text.find('%'); at != std::string_view::npos; at = text.find('%', at + 2)) {
    size_t index = 0;
    const auto [stop, error] = std::from_chars(text.data() + at + 1, text.data() + text.size(), index);
    if (error != std::errc::invalid_argument && (error != std::errc() || index >= operands)) return false;
  }
  return true;
}

}  // namespace

void execute_asm(Context& cx, const Statement& statement) {
  if (!cx.mode.is_unsafe())
    fail(cx, Code::Unproved, statement.span, "nothing can be proved of `asm`",
         Fix{"put it inside `unsafe { ... }`"});
  ir::AsmInfo info{std::string(statement.name), {}, static_cast<int>(statement.outputs.size())};
  std::vector<OpId> operands;
  const auto add = [&](const AsmOperand& operand, std::string_view letter, OpId value) {
    if (!suits(letter, cx.ir[value].type)) {
      fail(cx, operand.value->span, "the constraint \"{}\" does not take `{}`", operand.constraint,
           ir::name_of(cx.ir[value].type),
           Fix{"h, r and l take 16, 32 and 64 bits, f `float`, d `double` and n a constant"});
    }
    operands.push_back(value);
    info.constraints.emplace_back(operand.constraint);
  };
  std::vector<Value> places;
  for (const AsmOperand& output : statement.outputs) {
    const Span span = output.value->span;
    const Value& place = places.emplace_back(evaluate(cx, *output.value));
    check_assignable(cx, place, span);
    const bool is_read = output.constraint.starts_with('+');
    if (!place.type()->is_number() || !(is_read || output.constraint.starts_with('=')) ||
        output.constraint.ends_with('n')) {
      fail(cx, span, "an output of `asm` is a number, and its constraint starts with `=` or `+`");
    }
    const OpId initial = is_read ? load(cx, place, span).scalar() : cx.ir.zero(place.type()->scalar);
    add(output, output.constraint.substr(1), cx.ir.at(span).variable(quote(cx, span), initial));
  }
  for (const AsmOperand& input : statement.inputs) {
    const Span span = input.value->span;
    Value value = input.constraint == "n"
                      ? materialize(cx, evaluate_constant(cx, *input.value, nullptr), "", span)
                      : rvalue(cx, *input.value);
    while (value.is_array()) value = subscript(cx, value, cx.ir.i64(0), span);
    if (!value.is_data() || !value.type()->is_number())
      fail(cx, span, "an input of `asm` is a number, or the address of one in an array");
    add(input, input.constraint,
        value.is<View>() ? access(cx, OpKind::Address, settle(cx, value, span).view(), {}, span)
                         : value.scalar());
  }
  if (!names_only(info.text, operands.size()))
    fail(cx, statement.span, "this `asm` names an operand that it does not have");
  cx.ir.at(statement.span).add(OpKind::Asm, ir::Type::Void, operands, std::move(info));
  for (size_t i = 0; i < places.size(); i++)
    store(cx, places[i], number(cx, cx.ir.get(operands[i])), statement.outputs[i].value->span);
}

}  // namespace safecuda::frontend
