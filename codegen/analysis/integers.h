// What is known of integer values, from their shape and from the facts that the checker recorded.
#pragma once

#include <map>
#include <optional>

#include "codegen/analysis/vocabulary.h"

namespace safecuda::codegen {

// An extent or a stride of a shared array, which is always a constant.
inline int known_integer(const Function& kernel, OpId value) {
  return static_cast<int>(kernel[value].info<Bits>());
}

// The I32 that a value was converted from, if any.
OpId narrow_source(const Function& kernel, OpId value);

// The two sides of a sum whose second is a constant. Nothing for any other value.
std::optional<std::pair<OpId, OpId>> sum_with_constant(const Function& kernel, OpId value);

bool is_non_negative(const Function& kernel, OpId value);

// A constant plus multiples of values, each extended as its own type asks. It is right modulo 2^64, as an
// address needs.
struct LinearForm {
  std::map<OpId, Bits> terms;
  Bits constant = 0;

  void add(const LinearForm& other, Bits factor);
};

enum class Expansion : uint8_t {
  Whole,
  // Only as far as sets apart constants and loop counters, which unrolling turns into constants. The rest
  // keeps its narrow arithmetic.
  Offsets,
};

LinearForm linear_form(const Function& kernel, OpId value, Expansion expansion);

LinearForm difference_of(const Function& kernel, OpId minuend, OpId subtrahend);

// Whether two I64s are known to be the same.
bool are_equal(const Function& kernel, OpId a, OpId b);

bool has_positive_step(const Function& kernel, const Op& loop);

// How often a For runs its body when nothing leaves early. If a 64-bit bound has wrapped past the
// start, it does not run at all.
std::optional<Wide> constant_trips(const Function& kernel, const CountedLoop& loop);

}  // namespace safecuda::codegen
