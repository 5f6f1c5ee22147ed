// Declares the names that every program has.
#include <cfloat>
#include <cmath>
#include <numbers>

#include "frontend/builtins/builtins.h"
#include "frontend/tiles/values.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {
namespace {

using enum ir::Type;

constexpr std::pair<std::string_view, ir::Type> kTypes[] = {
    {"int8_t", I8},     {"uint8_t", U8},   {"int16_t", I16},  {"uint16_t", U16},  {"int32_t", I32},
    {"uint32_t", U32},  {"int64_t", I64},  {"uint64_t", U64}, {"size_t", U64},    {"ptrdiff_t", I64},
    {"uint", U32},      {"half", F16},     {"__half", F16},   {"bfloat16", BF16}, {"__nv_bfloat16", BF16},
    {"fp8_e4m3", E4M3}, {"fp8_e5m2", E5M2}};

// Each gives NAME_MAX, and NAME_MIN if it is signed.
constexpr std::pair<std::string_view, ir::Type> kLimits[] = {
    {"INT8", I8},    {"CHAR", I8},    {"INT16", I16},  {"SHRT", I16},   {"INT32", I32},
    {"INT", I32},    {"INT64", I64},  {"LONG", I64},   {"LLONG", I64},  {"UINT8", U8},
    {"UCHAR", U8},   {"UINT16", U16}, {"USHRT", U16},  {"UINT32", U32}, {"UINT", U32},
    {"UINT64", U64}, {"ULONG", U64},  {"ULLONG", U64}, {"SIZE", U64}};

// The constants of mathematics are untyped, as a literal with no suffix is.
using namespace std::numbers;
constexpr std::pair<std::string_view, double> kMathematics[] = {{"M_PI", pi},
                                                                {"M_PI_2", pi / 2},
                                                                {"M_PI_4", pi / 4},
                                                                {"M_1_PI", inv_pi},
                                                                {"M_2_PI", 2 * inv_pi},
                                                                {"M_2_SQRTPI", 2 * inv_sqrtpi},
                                                                {"M_E", e},
                                                                {"M_LOG2E", log2e},
                                                                {"M_LOG10E", log10e},
                                                                {"M_LN2", ln2},
                                                                {"M_LN10", ln10},
                                                                {"M_SQRT2", sqrt2},
                                                                {"M_SQRT1_2", sqrt2 / 2}};

void declare_constants(Program& program, Namespace& prelude) {
  const auto add_integer = [&](const std::string& name, ir::Type type, ir::Wide value) {
    prelude.names[program.tree.strings.emplace_back(name)] = Constant(program.types.of(type), value);
  };
  add_integer("warpSize", I32, kWarpSize);
  add_integer("CHAR_BIT", I32, 8);
  for (const auto& [name, type] : kLimits) {
    if (ir::is_signed_integer(type))
      add_integer(fmt::format("{}_MIN", name), promoted(type), ir::min_of(type));
    add_integer(fmt::format("{}_MAX", name), promoted(type), ir::max_of(type));
  }
  const auto add_float = [&](std::string_view name, ir::Type type, double value) -> Constant& {
    prelude.names[name] = Constant(program.types.of(type), {ir::float_scalar(type, value)});
    return *prelude.names[name].get_if<Constant>();
  };
  for (const auto& [name, value] : kMathematics) add_float(name, F64, value).is_untyped = true;
  add_float("INFINITY", F32, INFINITY).is_untyped = true;
  add_float("NAN", F32, NAN).is_untyped = true;
  add_float("HUGE_VALF", F32, INFINITY);
  add_float("HUGE_VAL", F64, INFINITY);
  add_float("FLT_MAX", F32, FLT_MAX);
  add_float("FLT_MIN", F32, FLT_MIN);
  add_float("FLT_EPSILON", F32, FLT_EPSILON);
  add_float("DBL_MAX", F64, DBL_MAX);
  add_float("DBL_MIN", F64, DBL_MIN);
  add_float("DBL_EPSILON", F64, DBL_EPSILON);
  const Type* order =
      &program.types.add({.kind = TypeKind::Enum, .name = "memory_order", .scalar = I32, .is_scoped = true});
  prelude.names["memory_order"] = TypeName{order};
  int next = 0;
  for (const std::string_view name : {"relaxed", "acquire", "release", "acq_rel"})
    prelude.names[name] = Constant(order, next++);
}

}  // namespace

void declare_prelude(Program& program) {
  Namespace& prelude = program.add_namespace("", nullptr);
  program.prelude = &prelude;
  program.top = &program.add_namespace("", prelude.scope);
  Namespace& fast = program.add_namespace("fast::", program.top->scope);
  // The library sees none of the user's names, and `std::min` is `min`.
  Namespace& library = program.add_namespace("std::", prelude.scope);
  library.used.push_back(&prelude);
  fast.is_built_in = library.is_built_in = true;
  prelude.names["fast"] = &fast;
  prelude.names["std"] = &library;

  const auto add = [&](std::string_view name, NameTable::Kind kind, Value meaning) {
    program.names.declare(name, kind);
    prelude.names[name] = std::move(meaning);
  };
  for (const auto& [name, type] : kTypes) add(name, NameTable::Kind::Type, TypeName{program.types.of(type)});
  add("counter", NameTable::Kind::Type, TypeName{program.types.of(Handle::Counter)});
  add("latch", NameTable::Kind::Type, TypeName{program.types.of(Handle::Latch)});
  declare_constants(program, prelude);
  library.names["target_capability"] = Constant(program.types.of(I32), program.options.target->capability);
  library.names["target_shared_bytes"] =
      Constant(program.types.of(I32), program.options.target->shared_bytes);
  prelude.names["__threadId"] = prelude.names["__thread_id"] = BuiltinVariable{OpKind::ThreadId};
  prelude.names["__blockId"] = prelude.names["__block_id"] = BuiltinVariable{OpKind::BlockId};
  prelude.names["threadIdx"] = BuiltinVariable{OpKind::ThreadId, true};
  prelude.names["blockIdx"] = BuiltinVariable{OpKind::BlockIndex, true};
  prelude.names["blockDim"] = BuiltinVariable{std::nullopt, true};
  prelude.names["gridDim"] = BuiltinVariable{OpKind::GridDim, true};
  add("is_same_v", NameTable::Kind::Template, BuiltinTemplate::IsSame);
  add("pipeline", NameTable::Kind::TypeTemplate, BuiltinTemplate::Pipeline);
  program.names.declare("tile", NameTable::Kind::TypeTemplate);
  program.tile_names.names["tile"] = BuiltinTemplate::Tile;
  for (const auto& [name, builtin] : tile_functions()) program.tile_names.names[name] = Functions{name};
  for (const auto& [spelled, builtin] : builtin_functions()) {
    const std::string_view name = spelled;
    const bool is_fast = name.starts_with(fast.prefix);
    (is_fast ? fast : prelude).names[name.substr(is_fast ? fast.prefix.size() : 0)] = Functions{name};
  }
}

}  // namespace safecuda::frontend
