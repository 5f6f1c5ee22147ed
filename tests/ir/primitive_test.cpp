#include "ir/evaluate/primitive.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/error.h"

namespace safecuda::ir {
namespace {

using enum OpKind;
using enum Type;

int64_t apply(OpKind kind, Type type, Wide a, Wide b = 0) {
  return static_cast<int64_t>(
      evaluator_of({kind, type, type})(integer_scalar(type, a).bits, integer_scalar(type, b).bits, 0));
}

double apply_float(OpKind kind, Type type, double a, double b) {
  return float_value(
      {type, evaluator_of({kind, type, type})(float_scalar(type, a).bits, float_scalar(type, b).bits, 0)});
}

double math(MathFunction function, Type type, double a, double b = 0, double c = 0) {
  const Evaluator evaluator = evaluator_of({Math, type, type, function});
  return float_value(
      {type, evaluator(float_scalar(type, a).bits, float_scalar(type, b).bits, float_scalar(type, c).bits)});
}

Scalar convert(Scalar value, Type to) {
  return {to, evaluator_of({Convert, to, value.type})(value.bits, 0, 0)};
}

bool exact(OpKind kind, Type type, Wide a, Wide b) {
  return is_exact({kind, type, type}, integer_scalar(type, a).bits, integer_scalar(type, b).bits);
}

TEST(Primitive, IntegersWrapInEveryWidth) {
  for (const Type type : {I8, U8, I16, U16, I32, U32, I64, U64}) {
    const auto low = static_cast<int64_t>(min_of(type));
    EXPECT_EQ(apply(Add, type, max_of(type), 1), low);
    EXPECT_EQ(apply(Neg, type, low), low);
    EXPECT_EQ(apply(Abs, type, low), low);
    EXPECT_EQ(apply(Mul, type, max_of(type), max_of(type)), 1);
    EXPECT_EQ(apply(Shl, type, 1, 8 * size_of(type) + 1), 2);
    EXPECT_EQ(apply(CountlZero, type, 1), 8 * size_of(type) - 1);
    EXPECT_EQ(apply(CountrZero, type, 0), 8 * size_of(type));
    EXPECT_EQ(apply(Popcount, type, -1), 8 * size_of(type));
    EXPECT_EQ(apply(Lt, type, -1, 0), is_signed_integer(type));
  }
}

TEST(Primitive, DivisionHasNoUndefinedCorner) {
  for (const Type type : {I32, I64}) {
    EXPECT_EQ(apply(Div, type, min_of(type), -1), static_cast<int64_t>(min_of(type)));
    EXPECT_EQ(apply(Rem, type, min_of(type), -1), 0);
    for (const OpKind kind : {Div, Rem, CeilDiv}) EXPECT_EQ(apply(kind, type, 7, 0), 0);
  }
  EXPECT_EQ(apply(Div, I32, -7, 2), -3);
  EXPECT_EQ(apply(Rem, I32, -7, 2), -1);
  EXPECT_EQ(apply(CeilDiv, I32, -7, 2), -3);
  EXPECT_EQ(apply(CeilDiv, I32, -7, -2), 4);
  EXPECT_EQ(apply(CeilDiv, I32, max_of(I32), 2), 1 << 30);
  EXPECT_EQ(apply(Shr, I32, min_of(I32), 33), -(1 << 30));
  EXPECT_EQ(apply(Not, Bool, 1), 0);
}

TEST(Primitive, ExactMeansNoWrapAndNoZeroDivisor) {
  EXPECT_TRUE(exact(Add, I32, max_of(I32) - 1, 1));
  EXPECT_FALSE(exact(Add, I32, max_of(I32), 1));
  EXPECT_FALSE(exact(Sub, U32, 0, 1));
  EXPECT_FALSE(exact(Mul, U64, max_of(U64), max_of(U64)));
  EXPECT_FALSE(exact(Div, I64, min_of(I64), -1));
  EXPECT_FALSE(exact(Rem, I32, 1, 0));
  EXPECT_FALSE(exact(Shl, I32, 1, 31));
  EXPECT_FALSE(is_exact({Convert, U64, I32}, integer_scalar(I32, -1).bits, 0));
}

TEST(Primitive, FloatsSaturateOnTheWayToIntegers) {
  EXPECT_EQ(convert(float_scalar(F32, 3e10), I32), integer_scalar(I32, max_of(I32)));
  EXPECT_EQ(convert(float_scalar(F64, -INFINITY), I64), integer_scalar(I64, min_of(I64)));
  EXPECT_EQ(convert(float_scalar(F64, 1e30), U64), integer_scalar(U64, max_of(U64)));
  EXPECT_EQ(convert(float_scalar(F16, -2.75), U8).bits, 0U);
  EXPECT_EQ(convert(float_scalar(F32, NAN), I32).bits, 0U);
  EXPECT_EQ(convert(float_scalar(F32, NAN), Bool).bits, 1U);
  EXPECT_EQ(convert(integer_scalar(I32, 256), Bool).bits, 1U);
}

TEST(Primitive, NarrowFloatsRoundToNearestEvenBetweenEveryPair) {
  for (const auto& [type, largest] :
       {std::pair{E4M3, 0x7eU}, {E5M2, 0x7bU}, {F16, 0x7bffU}, {BF16, 0x7f7fU}}) {
    for (Bits low = 0; low < largest; low++) {
      const double middle = (float_value({type, low}) + float_value({type, low + 1})) / 2;
      ASSERT_EQ(float_scalar(type, std::nextafter(middle, 0)).bits, low);
      ASSERT_EQ(float_scalar(type, middle).bits, low + low % 2);
      ASSERT_EQ(float_scalar(type, std::nextafter(middle, INFINITY)).bits, low + 1);
    }
  }
}

TEST(Primitive, NarrowFloatsHaveTheirKnownLimits) {
  EXPECT_EQ(float_value(float_scalar(E4M3, INFINITY)), 448);
  EXPECT_EQ(float_value(float_scalar(E5M2, -1e9)), -57344);
  EXPECT_EQ(float_value(float_scalar(F16, 65519)), 65504);
  EXPECT_EQ(float_value(float_scalar(F16, 65520)), INFINITY);
  EXPECT_EQ(float_value({F16, 1}), 0x1p-24);
  EXPECT_EQ(float_scalar(BF16, 1).bits, 0x3f80U);
  EXPECT_TRUE(std::isnan(float_value(float_scalar(E4M3, NAN))));
}

TEST(Primitive, NothingIsRoundedTwice) {
  const Wide just_past_a_tie = (Wide{1} << 60) + (Wide{1} << 52) + 1;
  EXPECT_EQ(float_value(convert(integer_scalar(I64, just_past_a_tie), BF16)), 0x1.02p60);
  EXPECT_EQ(math(MathFunction::Fma, BF16, 1.5, 1 + 0x3p-7, 0x1p-100), 1.5 + 0x5p-7);
  EXPECT_EQ(math(MathFunction::Fma, F32, 1 + 0x1p-12, 1 + 0x1p-12, 0x1p-100), 1 + 0x1p-11 + 0x1p-23);
}

TEST(Primitive, MinAndMaxIgnoreNanAndOrderZeros) {
  EXPECT_EQ(apply_float(Min, F32, NAN, 2), 2);
  EXPECT_EQ(apply_float(Max, F16, 2, NAN), 2);
  for (const double zero : {0.0, -0.0}) {
    EXPECT_TRUE(std::signbit(apply_float(Min, F32, zero, -zero)));
    EXPECT_FALSE(std::signbit(apply_float(Max, F64, zero, -zero)));
  }
}

TEST(Primitive, HalfTurnsAreReducedExactly) {
  EXPECT_EQ(math(MathFunction::Sinpi, F64, 1e15), 0);
  EXPECT_EQ(math(MathFunction::Sinpi, F64, -2.5), -1);
  EXPECT_EQ(math(MathFunction::Cospi, F32, 7), -1);
  EXPECT_EQ(math(MathFunction::Cospi, F32, 1.5), 0);
}

TEST(Primitive, AMeaninglessOneIsABug) { EXPECT_THROW(evaluator_of({Shl, F32, F32}), InternalError); }

}  // namespace
}  // namespace safecuda::ir
