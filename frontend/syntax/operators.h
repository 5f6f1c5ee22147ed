// The operators, each named for its token: `Star` multiplies, and as a prefix it follows a pointer.
#pragma once

#include "ir/op.h"

namespace safecuda::frontend {

// Its name, its text, its precedence between two operands if it has one, and then its operation on numbers.
#define SAFECUDA_OPERATORS(X)              \
  X(None, "")                              \
  X(Comma, ",")                            \
  X(LogicalOr, "||", 1)                    \
  X(LogicalAnd, "&&", 2)                   \
  X(Bar, "|", 3, ir::OpKind::Or)           \
  X(Caret, "^", 4, ir::OpKind::Xor)        \
  X(Ampersand, "&", 5, ir::OpKind::And)    \
  X(Equal, "==", 6, ir::OpKind::Eq)        \
  X(NotEqual, "!=", 6, ir::OpKind::Ne)     \
  X(Less, "<", 7, ir::OpKind::Lt)          \
  X(Greater, ">", 7, ir::OpKind::Lt)       \
  X(LessEqual, "<=", 7, ir::OpKind::Le)    \
  X(GreaterEqual, ">=", 7, ir::OpKind::Le) \
  X(ShiftLeft, "<<", 8, ir::OpKind::Shl)   \
  X(ShiftRight, ">>", 8, ir::OpKind::Shr)  \
  X(Plus, "+", 9, ir::OpKind::Add)         \
  X(Minus, "-", 9, ir::OpKind::Sub)        \
  X(Star, "*", 10, ir::OpKind::Mul)        \
  X(Slash, "/", 10, ir::OpKind::Div)       \
  X(Percent, "%", 10, ir::OpKind::Rem)     \
  X(Not, "!")                              \
  X(Tilde, "~")                            \
  X(Increment, "++")                       \
  X(Decrement, "--")

struct OperatorTraits {
  std::string_view text;
  int precedence = 0;                // A higher one binds first.
  std::optional<ir::OpKind> kind{};  // `>` and `>=` swap its operands.
};

#define SAFECUDA_NAME(name, ...) name,
#define SAFECUDA_TRAITS(name, ...) {__VA_ARGS__},
enum class Operator : uint8_t { SAFECUDA_OPERATORS(SAFECUDA_NAME) };
inline constexpr OperatorTraits kOperators[] = {SAFECUDA_OPERATORS(SAFECUDA_TRAITS)};

constexpr const OperatorTraits& traits_of(Operator op) { return kOperators[static_cast<size_t>(op)]; }
constexpr std::string_view spell(Operator op) { return traits_of(op).text; }

constexpr Operator operator_spelled(std::string_view text) {
  for (const OperatorTraits& entry : kOperators) {
    if (entry.text == text) return static_cast<Operator>(&entry - kOperators);
  }
  return Operator::None;
}

}  // namespace safecuda::frontend
