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
    case MathFunction::Fma: return std::fma(x, y, z);
    case MathFunction::Sqrt: return std::sqrt(x);
    case MathFunction::FastRsqrt:
    case MathFunction::Rsqrt: return 1 / std::sqrt(x);
    case MathFunction::Cbrt: return std::cbrt(x);
    case MathFunction::FastExp:
    case MathFunction::Exp: return std::exp(x);
    case MathFunction::FastExp2:
    case MathFunction::Exp2: return std::exp2(x);
    case MathFunction::Exp10: return std::pow(10.0, x);
    case MathFunction::Expm1: return std::expm1(x);
    case MathFunction::Log: return std::log(x);
    case MathFunction::FastLog2:
    case MathFunction::Log2: return std::log2(x);
    case MathFunction::Log10: return std::log10(x);
    case MathFunction::Log1p: return std::log1p(x);
    case MathFunction::Pow: return std::pow(x, y);
    case MathFunction::Sin: return std::sin(x);
    case MathFunction::Cos: return std::cos(x);
    case MathFunction::Tan: return std::tan(x);
    case MathFunction::Sinpi: return sine_of_half_turns(x);
    case MathFunction::Cospi: return sine_of_half_turns(0.5 - std::fabs(std::remainder(x, 2.0)));
    case MathFunction::Asin: return std::asin(x);
    case MathFunction::Acos: return std::acos(x);
    case MathFunction::Atan: return std::atan(x);
    case MathFunction::Atan2: return std::atan2(x, y);
    case MathFunction::Sinh: return std::sinh(x);
    case MathFunction::Cosh: return std::cosh(x);
    case MathFunction::FastTanh:
    case MathFunction::Tanh: return std::tanh(x);
    case MathFunction::Asinh: return std::asinh(x);
    case MathFunction::Acosh: return std::acosh(x);
    case MathFunction::Atanh: return std::atanh(x);
    case MathFunction::Erf: return std::erf(x);
    case MathFunction::Erfc: return std::erfc(x);
    case MathFunction::Tgamma: return std::tgamma(x);
    case MathFunction::Lgamma: return ::lgamma_r(x, &sign);  // std::lgamma writes a global.
    case MathFunction::Hypot: return std::hypot(x, y);
    case MathFunction::Fmod: return std::fmod(x, y);
    case MathFunction::Remainder: return std::remainder(x, y);
    case MathFunction::Copysign: return std::copysign(x, y);
    case MathFunction::Floor: return std::floor(x);
    case MathFunction::Ceil: return std::ceil(x);
    case MathFunction::Trunc: return std::trunc(x);
    case MathFunction::Round: return std::round(x);
    case MathFunction::Rint: return std::rint(x);
    case MathFunction::FastRcp: return 1 / x;
  }
  return 0;
}

}  // namespace safecuda::ir
