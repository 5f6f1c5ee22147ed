// The meaning of each primitive, written once for constant folding, the launcher and the CPU device.
#pragma once

#include <cfenv>
#include <span>
#include <string>

#include "ir/function.h"

namespace safecuda::ir {

Scalar float_scalar(Type type, double value);  // Rounds to nearest even.
double float_value(Scalar scalar);
std::string to_string(Scalar scalar);
// The NaN that arithmetic on a `float` gives, and its like in the other float types.
Scalar canonical_nan(Type type);

struct Primitive {
  OpKind kind = OpKind::Add;
  Type result = Type::Void;
  Type operand = Type::Void;  // Of the last operand.
  MathFunction math = MathFunction::Fma;
};

Primitive primitive_of(const Function& function, const Op& op);

// Operands past the primitive's own are ignored.
using Evaluator = Bits (*)(Bits, Bits, Bits);
Evaluator evaluator_of(const Primitive& primitive);

// Whether an integer primitive gives its mathematical result on these operands, with no zero divisor.
bool is_exact(const Primitive& primitive, Bits left, Bits right);

// The evaluators use the host's floats. While this lives, the thread rounds to nearest and keeps subnormals,
// whatever the program around us has asked for.
class StandardRounding {
 public:
  StandardRounding() {
    std::fegetenv(&outer_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardRounding() { std::fesetenv(&outer_); }
  StandardRounding(const StandardRounding&) = delete;
  StandardRounding& operator=(const StandardRounding&) = delete;

 private:
  std::fenv_t outer_{};
};

// The unsigned integer of the same size, which a BitCast gives a value's bits as.
inline Type unsigned_like(Type type) {
  const int bytes = size_of(type);
  return bytes == 1 ? Type::U8 : bytes == 2 ? Type::U16 : bytes == 4 ? Type::U32 : Type::U64;
}

}  // namespace safecuda::ir
