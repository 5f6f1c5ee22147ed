// The meaning of atomics, shuffles, votes and `printf` on values. Host functions and the report use it too.
#pragma once

#include "ir/evaluate/primitive.h"

namespace safecuda::emulator {

// Both take an element's old value and then the atomic's own, and give its new one.
ir::Evaluator arithmetic_of(ir::AtomicKind atomic, ir::Type type);
// A GPU adds floats in global memory with its cache's adder, to which a subnormal number is a signed zero.
ir::Bits add_flushing(ir::Bits old, ir::Bits value, ir::Bits /*unused*/);

std::string format_printf(const std::string& format, std::span<const ir::Scalar> values);

// What one lane gets. `value_of` gives the operand of any lane of its warp.
template <typename ValueOf>
ir::Bits shuffled(ir::ShuffleKind kind, int lane, int lanes, int64_t argument, const ValueOf& value_of) {
  int64_t source = argument;
  switch (kind) {
    case ir::ShuffleKind::Index: break;
    case ir::ShuffleKind::Up: source = lane - argument; break;
    case ir::ShuffleKind::Down: source = lane + argument; break;
    case ir::ShuffleKind::Xor: source = lane ^ argument; break;
  }
  return value_of(source >= 0 && source < lanes ? static_cast<int>(source) : lane);
}

// Only a MatchAny differs between the lanes.
template <typename ValueOf>
ir::Bits voted(ir::VoteKind kind, int lane, int lanes, const ValueOf& value_of) {
  const ir::Bits wanted = kind == ir::VoteKind::MatchAny ? value_of(lane) : 1;
  ir::Bits ayes = 0;
  for (int other = 0; other < lanes; other++) ayes |= ir::Bits{value_of(other) == wanted} << other;
  if (kind == ir::VoteKind::All) return ayes + 1 == ir::Bits{1} << lanes ? 1 : 0;
  return kind == ir::VoteKind::Any ? ir::Bits{ayes != 0} : ayes;
}

}  // namespace safecuda::emulator
