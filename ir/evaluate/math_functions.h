// The meaning of the functions of ir/math.def, on the host's doubles.
#pragma once

#include <cmath>
#include <numbers>

#include "ir/attributes.h"

namespace safecuda::ir {

// The argument is reduced exactly, so that whole numbers give zero.
inline double sine_of_half_turns(double x) {
  const double reduced = std::remainder(x, 2.0);
  const double size = std::fabs(reduced);
  if (size == 0 || size == 1) return std::copysign(0.0, x);
  return std::copysign(std::sin(std::numbers::pi * std::fmin(size, 1 - size)), reduced);
}

inline double evaluate_math(MathFunction function, double x, double y, double z) {
  int sign = 0;
  switch (function) {
#define MATH(kind, name, operands, meaning) \
  case MathFunction::kind: return meaning;
#include "ir/math.def"
  }
  return 0;
}

}  // namespace safecuda::ir
