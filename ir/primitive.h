// The meaning of each primitive, written once for constant folding, the launcher and the CPU device.
#pragma once

#include <span>
#include <string>

#include "ir/op.h"

namespace safecuda::ir {

// Conversions between scalars and the host's numbers. Integers wrap, and floats round to nearest even.
Scalar integer_scalar(Type type, Wide value);  // Of an integer type or Bool.
Scalar float_scalar(Type type, double value);
Wide integer_value(Scalar scalar);
double float_value(Scalar scalar);
std::string to_string(Scalar scalar);

struct Primitive {
  OpKind kind = OpKind::Add;
  Type result = Type::Void;
  Type operand = Type::Void;  // Of the last operand.
  MathFunction math = MathFunction::Fma;
};

// Operands past the primitive's own are ignored.
using Evaluator = Bits (*)(Bits, Bits, Bits);
Evaluator evaluator_of(const Primitive& primitive);

// Whether an integer primitive gives its mathematical result on these operands, with no zero divisor.
bool is_exact(const Primitive& primitive, Bits left, Bits right);

}  // namespace safecuda::ir
