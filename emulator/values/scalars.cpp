#include "emulator/values/scalars.h"

#include <fmt/args.h>
#include <fmt/printf.h>

#include <algorithm>

#include "base/error.h"

namespace safecuda::emulator {

using ir::AtomicKind;
using ir::OpKind;

ir::Bits add_flushing(ir::Bits old, ir::Bits value, ir::Bits) {
  static const ir::Evaluator add = ir::evaluator_of({OpKind::Add, ir::Type::F32, ir::Type::F32});
  const auto flushed = [](ir::Bits bits) { return (bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits; };
  return flushed(add(flushed(old), flushed(value), 0));
}

ir::Evaluator arithmetic_of(AtomicKind atomic, ir::Type type) {
  const auto primitive = [type](OpKind kind) { return ir::evaluator_of({kind, type, type}); };
  switch (atomic) {
    case AtomicKind::Add: return primitive(OpKind::Add);
    case AtomicKind::Min: return primitive(OpKind::Min);
    case AtomicKind::Max: return primitive(OpKind::Max);
    case AtomicKind::And: return primitive(OpKind::And);
    case AtomicKind::Or: return primitive(OpKind::Or);
    case AtomicKind::Xor: return primitive(OpKind::Xor);
    case AtomicKind::Exchange:
    case AtomicKind::Store: return [](ir::Bits, ir::Bits value, ir::Bits) { return value; };
    case AtomicKind::Load: return [](ir::Bits old, ir::Bits, ir::Bits) { return old; };
    case AtomicKind::Cas:
      return
          [](ir::Bits old, ir::Bits expected, ir::Bits desired) { return old == expected ? desired : old; };
    case AtomicKind::Take:
      return [](ir::Bits old, ir::Bits count, ir::Bits) {
        return std::min<ir::Bits>(old + count, ir::kCounterLimit);
      };
  }
  return nullptr;
}

std::string format_printf(const std::string& format, std::span<const ir::Scalar> values) {
  fmt::dynamic_format_arg_store<fmt::printf_context> arguments;
  for (const ir::Scalar value : values) {
    if (value.type == ir::Type::I32) arguments.push_back(static_cast<int32_t>(value.bits));
    if (value.type == ir::Type::U32) arguments.push_back(static_cast<uint32_t>(value.bits));
    if (value.type == ir::Type::I64) arguments.push_back(static_cast<int64_t>(value.bits));
    if (value.type == ir::Type::U64) arguments.push_back(value.bits);
    if (value.type == ir::Type::F64) arguments.push_back(ir::float_value(value));
  }
  try {
    return fmt::vsprintf(fmt::string_view(format), fmt::printf_args(arguments));
  } catch (const fmt::format_error& error) {
    throw LaunchError(fmt::format("`printf` cannot format {:?}: {}", format, error.what()));
  }
}

}  // namespace safecuda::emulator
