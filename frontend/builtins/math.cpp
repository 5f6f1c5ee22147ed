// The built-in functions on numbers.
#include <cmath>

#include "frontend/builtins/builtins.h"
#include "frontend/values/arithmetic.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {
namespace {

using enum ir::Type;

std::vector<OpId> converted(Context& cx, const BuiltinCall& call, ir::Type type) {
  auto operands = mapped(call.arguments, [&](const Argument& given) { return convert(cx, given, type); });
  cx.ir.at(call.span);
  return operands;
}

// As in C++, integers alone are taken as doubles.
ir::Type float_type(Context& cx, const BuiltinCall& call) {
  const ir::Type type = arithmetic_type(cx, call.arguments);
  return ir::is_float(type) ? type : F64;
}

// `rule` gives the result, which is a number too.
Builtin on_numbers(size_t operands, const std::function<OpId(Context&, const BuiltinCall&)>& rule) {
  const auto run = [=](Context& cx, const BuiltinCall& call) { return number(cx, rule(cx, call)); };
  return {operands, operands, run, BuiltinKind::OnNumbers};
}

// A Void type means the arguments' own. The narrow types compute in `float`.
Builtin math(ir::MathFunction function, size_t operands, ir::Type forced) {
  return on_numbers(operands, [=](Context& cx, const BuiltinCall& call) {
    const ir::Type own = float_type(cx, call);
    const bool is_fast = function >= ir::MathFunction::FastExp;
    const ir::Type result = forced != Void ? forced : is_fast && own == F64 ? F32 : own;
    const ir::Type type = result == F64 || function == ir::MathFunction::Fma ? result : F32;
    const OpId value = cx.ir.primitive(OpKind::Math, type, converted(cx, call, type), function);
    return cx.ir.convert(value, result);
  });
}

enum class Takes : uint8_t { Numbers, Integers, Longs, Floats, Float32 };

Builtin arithmetic(OpKind kind, size_t operands, Takes takes) {
  return on_numbers(operands, [=](Context& cx, const BuiltinCall& call) {
    ir::Type type = takes == Takes::Floats ? float_type(cx, call) : operation_type(cx, kind, call.arguments);
    if (takes == Takes::Float32) type = F32;
    if (takes == Takes::Longs) type = I64;
    if (takes == Takes::Integers || takes == Takes::Longs) {
      for (const Argument& argument : call.arguments)
        to_integer(cx, argument, fmt::format("an argument of `{}`", call.name));
    }
    if (!call.template_arguments.empty()) {
      const Value& stated = call.template_arguments[0];
      if (!stated.is<TypeName>() || stated.type()->kind != TypeKind::Scalar || takes != Takes::Numbers ||
          ir::size_of(stated.type()->scalar) < 2) {
        fail(cx, call, "`{}` does not take this template argument", call.name);
      }
      type = stated.type()->scalar;
    }
    return compute(cx, kind, type, converted(cx, call, type), call.span);
  });
}

using Operands = const std::vector<OpId>&;

// `rule` gets the arguments in their common type, which is a float's.
Builtin derived(size_t operands, const std::function<OpId(ir::Builder&, Operands, ir::Type)>& rule) {
  return on_numbers(operands, [=](Context& cx, const BuiltinCall& call) {
    const ir::Type type = float_type(cx, call);
    return rule(cx.ir, converted(cx, call, type), type);
  });
}

// As a fused multiply-add with a neutral operand, which rounds alike and which nothing fuses further.
Builtin never_fused(OpKind kind, ir::Type type) {
  return on_numbers(2, [=](Context& cx, const BuiltinCall& call) {
    std::vector<OpId> x = converted(cx, call, type);
    if (kind == OpKind::Sub) x[1] = cx.ir.primitive(OpKind::Neg, type, {x[1]});
    const OpId neutral = cx.ir.constant(ir::float_scalar(type, kind == OpKind::Mul ? -0.0 : 1.0));
    x.insert(kind == OpKind::Mul ? x.end() : x.begin() + 1, neutral);
    return cx.ir.primitive(OpKind::Math, type, x, ir::MathFunction::Fma);
  });
}

// The form with the suffix `f`.
Builtin in_float(Builtin builtin) {
  builtin.run = [run = builtin.run](Context& cx, const BuiltinCall& call) {
    Arguments floats = call.arguments;
    for (Argument& argument : floats) argument.value = number(cx, convert(cx, argument, F32));
    return run(cx, {call.name, call.template_arguments, floats, call.span});
  };
  return builtin;
}

// Counts within the argument's own width, unless `forced` gives one.
Builtin bit_count(OpKind kind, ir::Type forced) {
  return on_numbers(1, [=](Context& cx, const BuiltinCall& call) {
    const OpId value = to_integer(cx, call.arguments[0], fmt::format("the argument of `{}`", call.name));
    return cx.ir.at(call.span).primitive(kind, I32, {forced == Void ? value : cx.ir.convert(value, forced)});
  });
}

Builtin conversion(ir::Type from, ir::Type to, OpKind kind) {
  return on_numbers(1, [=](Context& cx, const BuiltinCall& call) {
    return cx.ir.primitive(kind, to, converted(cx, call, from));
  });
}

// To or from the unsigned integer of the same size.
OpId reinterpret(ir::Builder& ir, OpId value, ir::Type type) {
  const bool converts = type == Bool || ir[value].type == Bool || ir[value].type == type;
  return converts ? ir.convert(value, type) : ir.primitive(OpKind::BitCast, type, {value});
}

// The bits of `value`, which has `offset`, where they fall in an unsigned integer of type `word` at `start`.
OpId place_bits(ir::Builder& ir, OpId value, int64_t offset, ir::Type word, int64_t start) {
  const OpId raw = reinterpret(ir, value, ir::unsigned_like(ir[value].type));
  if (offset < start) return ir.convert(ir.binary(OpKind::Shr, raw, 8 * (start - offset)), word);
  const OpId widened = ir.convert(raw, word);
  return offset == start ? widened : ir.binary(OpKind::Shl, widened, ir.integer(word, 8 * (offset - start)));
}

Value bit_cast(Context& cx, const BuiltinCall& call) {
  ir::Builder& ir = cx.ir;
  const Value& from = call.arguments[0].value;
  const bool has_type = call.template_arguments.size() == 1 && call.template_arguments[0].is<TypeName>();
  const Type* to = has_type ? call.template_arguments[0].type() : nullptr;
  if (!to || !to->is_data() || to->kind == TypeKind::Array || !from.is<RValue>() ||
      from.type()->bytes != to->bytes) {
    fail(cx, call, "`bit_cast<T>(x)` needs a number or struct `T` of the size of `x`");
  }
  check_copyable(cx, to, call.span);
  const std::vector<ir::Field> sources = scalar_fields(*from.type());
  RValue result{to};
  size_t first = 0;
  for (const ir::Field& field : scalar_fields(*to)) {
    const int bytes = ir::size_of(field.type);
    const ir::Type word = ir::unsigned_like(field.type);
    while (first < sources.size() && sources[first].offset + ir::size_of(sources[first].type) <= field.offset)
      first++;
    OpId bits = ir.zero(word);
    for (size_t i = first; i < sources.size() && sources[i].offset < field.offset + bytes; i++)
      bits = ir.either(bits, place_bits(ir, from.scalars()[i], sources[i].offset, word, field.offset));
    result.scalars.push_back(reinterpret(ir, bits, field.type));
  }
  return result;
}

// Among the axes that have no index yet.
size_t axis_asked(Context& cx, const BuiltinCall& call) {
  const Value& array = call.arguments[0].value;
  const std::optional<ir::Wide> dimension =
      call.arguments.size() == 1 ? 0 : cx.ir.integer_of(to_integer(cx, call.arguments[1], "a dimension"));
  if (!array.is_array() || !dimension || *dimension < 0 || *dimension >= array.view().rank()) {
    fail(cx, call, "`{}(a, d)` takes an array, and a constant that numbers one of its dimensions from 0",
         call.name);
  }
  return static_cast<size_t>(*dimension);
}

Value stride(Context& cx, const BuiltinCall& call) {
  const size_t axis = axis_asked(cx, call);
  const View& view = call.arguments[0].value.view();
  if (view.is_member || view.arrays().empty())
    fail(cx, call, "a member of an array's elements has no stride of its own");
  const OpId bytes = array_parts(cx.ir[view.arrays()[0]]).strides[view.indexed() + axis];
  return number(cx, cx.ir.binary(OpKind::Div, bytes, view.type->bytes));
}

Value extent(Context& cx, const BuiltinCall& call) {
  const size_t index = axis_asked(cx, call);
  const View::Axis& axis = call.arguments[0].value.view().open_axes()[index];
  if (axis.is_pointer) fail(cx, call, "a pointer has no extent", Fix{"declare it as a window: `name[n]`"});
  return number(cx, axis.extent);
}

Builtin magnitude_test(OpKind against_infinity) {
  return derived(1, [=](ir::Builder& ir, Operands x, ir::Type type) {
    const OpId infinity = ir.constant(ir::float_scalar(type, INFINITY));
    return ir.binary(against_infinity, ir.primitive(OpKind::Abs, type, x), infinity);
  });
}

// For an I64 exponent from -1022 to 1023.
OpId power_of_two(ir::Builder& ir, OpId exponent) {
  const OpId biased = ir.plus(exponent, ir.i64(1023));
  return ir.primitive(OpKind::BitCast, F64, {ir.binary(OpKind::Shl, biased, ir.i64(52))});
}

// It rounds once. One factor spans the range of any narrower type, and a `double` takes up to three.
Builtin ldexp(ir::Type forced) {
  return on_numbers(2, [=](Context& cx, const BuiltinCall& call) {
    ir::Builder& ir = cx.ir;
    const ir::Type own = arithmetic_type(cx, std::span(call.arguments).first(1));
    const ir::Type type = forced != Void ? forced : ir::is_float(own) ? own : F64;
    OpId value = ir.convert(convert(cx, call.arguments[0], type), F64);
    OpId rest = convert(cx, call.arguments[1], arithmetic_type(cx, std::span(call.arguments).last(1)));
    if (ir[rest].type == U64) rest = ir.binary(OpKind::Min, rest, ir.integer(U64, INT64_MAX));
    rest = ir.at(call.span).convert(rest, I64);
    for (int factor = 0; type == F64 && factor < 2; factor++) {
      // Going down, this leaves a product that is either exact or too small to count.
      const OpId down = ir.select(ir.binary(OpKind::Lt, rest, ir.i64(-1022)), ir.i64(-1022 + 53), ir.i64(0));
      const OpId part = ir.select(ir.binary(OpKind::Lt, ir.i64(1023), rest), ir.i64(1023), down);
      value = ir.binary(OpKind::Mul, value, power_of_two(ir, part));
      rest = ir.binary(OpKind::Sub, rest, part);
    }
    rest = ir.binary(OpKind::Max, ir.binary(OpKind::Min, rest, ir.i64(1023)), ir.i64(-1022));
    return ir.convert(ir.binary(OpKind::Mul, value, power_of_two(ir, rest)), type);
  });
}

void add_derived(Builtins& builtins) {
  builtins["isnan"] =
      derived(1, [](ir::Builder& ir, Operands x, ir::Type) { return ir.binary(OpKind::Ne, x[0], x[0]); });
  builtins["isinf"] = magnitude_test(OpKind::Eq);
  builtins["isfinite"] = magnitude_test(OpKind::Lt);
  builtins["signbit"] = derived(1, [](ir::Builder& ir, Operands x, ir::Type type) {
    const ir::Type bits = type == F64 ? I64 : type == F32 ? I32 : I16;
    return ir.binary(OpKind::Lt, ir.primitive(OpKind::BitCast, bits, {x[0]}), ir.zero(bits));
  });
  builtins["clamp"] = on_numbers(3, [](Context& cx, const BuiltinCall& call) {
    const std::vector<OpId> x = converted(cx, call, arithmetic_type(cx, call.arguments));
    return cx.ir.binary(OpKind::Min, cx.ir.binary(OpKind::Max, x[0], x[1]), x[2]);
  });
  builtins["fdim"] = derived(2, [](ir::Builder& ir, Operands x, ir::Type type) {
    const OpId is_below = ir.binary(OpKind::Le, x[0], x[1]);
    return ir.select(is_below, ir.zero(type), ir.binary(OpKind::Sub, x[0], x[1]));
  });
  builtins["fdimf"] = in_float(builtins["fdim"]);
  for (const auto& [name, function] :
       {std::pair{"lround", ir::MathFunction::Round}, {"lrint", ir::MathFunction::Rint}}) {
    const Builtin rounding = derived(1, [function](ir::Builder& ir, Operands x, ir::Type type) {
      const ir::Type wide = type == F64 ? F64 : F32;
      return ir.convert(ir.primitive(OpKind::Math, wide, {ir.convert(x[0], wide)}, function), I64);
    });
    builtins[name] = builtins[fmt::format("l{}", name)] = rounding;
    builtins[fmt::format("{}f", name)] = builtins[fmt::format("l{}f", name)] = in_float(rounding);
  }
  builtins["ldexp"] = ldexp(Void);
  builtins["ldexpf"] = ldexp(F32);
}

Value sine_and_cosine(const std::array<Builtin, 2>& parts, Context& cx, const BuiltinCall& call) {
  for (size_t i = 0; i < parts.size(); i++) {
    const Argument& target = call.arguments[1 + i];
    if (!target.value.is<Address>() && !target.value.is_array())
      fail(cx, target.span, "this must be an address, such as `&s`");
    const Value place = subscript(cx, target.value, cx.ir.i64(0), target.span);
    check_assignable(cx, place, target.span);
    const Value result = call_builtin(cx, parts.at(i), {call.name}, {call.arguments[0]}, call.span);
    store(cx, place, convert(cx, result, place.type(), target.span), target.span);
  }
  return {};
}

}  // namespace

void add_math(Builtins& builtins) {
  const auto add = [&](ir::MathFunction function, const std::string& name, size_t operands) {
    builtins[name] = math(function, operands, Void);
    builtins[name + "f"] = math(function, operands, F32);
  };
#define MATH(kind, name, operands, meaning) add(ir::MathFunction::kind, name, operands);
#include "ir/math.def"
  add(ir::MathFunction::Rint, "nearbyint", 1);
  for (const auto& [name, kind, operands] :
       {std::tuple{"min", OpKind::Min, 2U}, {"max", OpKind::Max, 2U}, {"abs", OpKind::Abs, 1U}}) {
    builtins[name] = arithmetic(kind, operands, Takes::Numbers);
    builtins[fmt::format("f{}", name)] = arithmetic(kind, operands, Takes::Floats);
    builtins[fmt::format("f{}f", name)] = arithmetic(kind, operands, Takes::Float32);
  }
  builtins["labs"] = builtins["llabs"] = arithmetic(OpKind::Abs, 1, Takes::Longs);
  builtins["ceil_div"] = arithmetic(OpKind::CeilDiv, 2, Takes::Integers);
  builtins["popcount"] = bit_count(OpKind::Popcount, Void);
  builtins["countl_zero"] = bit_count(OpKind::CountlZero, Void);
  builtins["countr_zero"] = bit_count(OpKind::CountrZero, Void);
  builtins["bit_cast"] = {1, 1, bit_cast, BuiltinKind::OnBits};
  builtins["extent"] = {1, 2, extent};
  builtins["stride"] = {2, 2, stride};
  for (const std::string suffix : {"", "f", "pi", "pif"})
    builtins["sincos" + suffix] = {3, 3,
                                   std::bind_front(sine_and_cosine, std::array{builtins.at("sin" + suffix),
                                                                               builtins.at("cos" + suffix)})};
  add_derived(builtins);

  // CUDA's spellings, where they mean the same.
  for (const auto& [name, kind] :
       {std::pair{"add", OpKind::Add}, {"sub", OpKind::Sub}, {"mul", OpKind::Mul}}) {
    builtins[fmt::format("__f{}_rn", name)] = never_fused(kind, F32);
    builtins[fmt::format("__d{}_rn", name)] = never_fused(kind, F64);
  }
  builtins["__expf"] = math(ir::MathFunction::FastExp, 1, F32);
  builtins["__log2f"] = math(ir::MathFunction::FastLog2, 1, F32);
  builtins["__popc"] = bit_count(OpKind::Popcount, U32);
  builtins["__popcll"] = bit_count(OpKind::Popcount, U64);
  builtins["__clz"] = bit_count(OpKind::CountlZero, U32);
  builtins["__clzll"] = bit_count(OpKind::CountlZero, U64);
  builtins["__half2float"] = conversion(F16, F32, OpKind::Convert);
  builtins["__float2half"] = conversion(F32, F16, OpKind::Convert);
  builtins["__bfloat162float"] = conversion(BF16, F32, OpKind::Convert);
  builtins["__float2bfloat16"] = conversion(F32, BF16, OpKind::Convert);
  builtins["__float_as_int"] = conversion(F32, I32, OpKind::BitCast);
  builtins["__float_as_uint"] = conversion(F32, U32, OpKind::BitCast);
  builtins["__int_as_float"] = conversion(I32, F32, OpKind::BitCast);
  builtins["__uint_as_float"] = conversion(U32, F32, OpKind::BitCast);
}

}  // namespace safecuda::frontend
