// The built-in functions that unpack and pack 4-bit numbers, for threads and tiles, and those for their
// scales.
#include "frontend/tiles/bits.h"
#include "frontend/tiles/elements.h"
#include "frontend/tiles/four_bit_codes.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"

namespace safecuda::frontend {
namespace {

using enum ir::Type;

// The first template argument, if it is a type of numbers.
ir::Type stated_type(const BuiltinCall& call) {
  const std::vector<Value>& stated = call.template_arguments;
  const bool is_type =
      !stated.empty() && stated[0].is<TypeName>() && stated[0].type()->kind == TypeKind::Scalar;
  return is_type ? stated[0].type()->scalar : Void;
}

// The second, which only a tile takes. It is the last axis unless it is given.
int packed_axis(Context& cx, const BuiltinCall& call) {
  const Value& value = call.arguments[0].value;
  const size_t rank = value.is_tile() ? cx.ir[tile_argument(cx, call, 0)].shape.size() : 0;
  const std::vector<Value>& stated = call.template_arguments;
  if (stated.size() > (rank > 0 ? 2U : 1U))
    fail(cx, call, "`{}` takes a type, and for a tile perhaps an axis", call.name);
  return stated.size() > 1 ? axis_of(cx, call, stated[1], rank) : static_cast<int>(rank) - 1;
}

int codes_in(ir::Type word) { return 2 * ir::size_of(word); }

Value unpack(FourBits format, Context& cx, const BuiltinCall& call) {
  const ir::Type type = stated_type(call);
  if (type == Void || type == Bool)
    fail(cx, call, "`{0}` needs the type of the numbers, as in `{0}<half>(words)`", call.name);
  const int axis = packed_axis(cx, call);
  const Argument& words = call.arguments[0];
  const ir::Type word = words.value.is<RValue>() ? words.value.type()->leaf_scalar() : Void;
  if (!ir::is_integer(word))
    fail(cx, words.span, "`{}` takes an integer or a tile of them, and this is {}", call.name, words.value);
  const auto rule = [&](const Arguments& x) {
    return [&cx, format, type, own = x[0].value.scalar()](OpId place) {
      return decode_four_bits(cx.ir, format, own, place, type);
    };
  };
  return by_parts(cx, call.arguments, codes_in(word), axis, rule, call.span);
}

// The code at its I32 place in a word, as a U32 or a U64.
OpId placed_code(ir::Builder& ir, FourBits format, OpId value, OpId place, ir::Type word) {
  const ir::Type wide = std::max(ir::unsigned_like(word), U32);
  const OpId code = ir.convert(encode_four_bits(ir, format, value), wide);
  return ir.binary(OpKind::Shl, code, ir.convert(ir.times(place, 4), wide));
}

Value pack_array(Context& cx, const BuiltinCall& call, FourBits format, ir::Type word) {
  const auto& [value, span, code] = call.arguments[0];
  const Type* type = value.is_array() ? array_type_of(cx, value.view(), span) : type_of(cx, value);
  if (type->kind != TypeKind::Array || type->element->kind != TypeKind::Scalar ||
      type->count != codes_in(word)) {
    fail(cx, span, "`{}<{}>` takes a tile, or an array of {} numbers, and this is {}", call.name,
         ir::name_of(word), codes_in(word), value);
  }
  const std::vector<OpId> numbers = value.is_array() ? load_scalars(cx, value, span) : value.scalars();
  ir::Builder& ir = cx.ir.at(call.span);
  OpId bits;
  for (int i = 0; i < codes_in(word); i++) {
    const OpId own = placed_code(ir, format, numbers[i], ir.i32(i), word);
    bits = bits ? ir.either(bits, own) : own;
  }
  return number(cx, from_bits(ir, bits, word));
}

Value pack(FourBits format, Context& cx, const BuiltinCall& call) {
  ir::Builder& ir = cx.ir;
  const ir::Type word = stated_type(call);
  if (!ir::is_integer(word))
    fail(cx, call, "`{0}` needs the integer type of the words, as in `{0}<uint8_t>(t)`", call.name);
  const int axis = packed_axis(cx, call);
  const Value& tile = call.arguments[0].value;
  if (!tile.is_tile()) return pack_array(cx, call, format, word);
  Shape packed = tile.type()->shape;
  if (packed[axis] % codes_in(word) != 0) {
    fail(cx, call, "each `{}` holds {} numbers, and axis {} of this tile has {}", ir::name_of(word),
         codes_in(word), axis, packed[axis], Fix{"make that extent a multiple of theirs"});
  }
  packed[axis] /= codes_in(word);
  Shape cut = packed;
  cut.insert(cut.begin() + axis + 1, codes_in(word));
  const auto encode = [&](const Arguments& x) {
    const OpId place = ir.add(OpKind::Coordinate, I32, {}, ir::Index{axis + 1});
    return number(cx, placed_code(ir, format, x[0].value.scalar(), place, word));
  };
  const Value codes = by_element(cx, {{reshape(cx, tile, cut, call.span), call.span}}, encode, call.span);
  const Value words =
      fold(cx, OpKind::Reduce, codes, {axis + 1, true}, primitive_rule(cx, OpKind::Or), call.span);
  const auto narrow = [&](const Arguments& x) {
    return number(cx, from_bits(ir, x[0].value.scalar(), word));
  };
  return by_element(cx, {{reshape(cx, words, packed, call.span), call.span}}, narrow, call.span);
}

Value from_e8m0(Context& cx, const BuiltinCall& call) {
  const ir::Type type = call.template_arguments.empty() ? F32 : stated_type(call);
  if (!ir::is_float(type) || call.template_arguments.size() > 1)
    fail(cx, call, "`from_e8m0` gives a float, as in `from_e8m0<bfloat16>(byte)`");
  return number(cx,
                decode_e8m0(cx.ir, to_integer(cx, call.arguments[0], "the argument of `from_e8m0`"), type));
}

Value to_e8m0(Context& cx, const BuiltinCall& call) {
  check_no_template_arguments(cx, call);
  const Argument& given = call.arguments[0];
  const bool is_float = given.value.is_number() && ir::is_float(given.value.type()->scalar);
  return number(cx, encode_e8m0(cx.ir, is_float ? given.value.scalar() : convert(cx, given, F64)));
}

}  // namespace

void add_four_bit_numbers(Builtins& builtins) {
  for (const auto& [name, format] :
       {std::pair{"int4", FourBits::Signed}, {"uint4", FourBits::Unsigned}, {"fp4", FourBits::Float}}) {
    builtins[fmt::format("unpack_{}", name)] = {1, 1, std::bind_front(unpack, format)};
    builtins[fmt::format("pack_{}", name)] = {1, 1, std::bind_front(pack, format)};
  }
  builtins["from_e8m0"] = {1, 1, from_e8m0, BuiltinKind::OnBits};
  builtins["to_e8m0"] = {1, 1, to_e8m0, BuiltinKind::OnBits};
}

}  // namespace safecuda::frontend
