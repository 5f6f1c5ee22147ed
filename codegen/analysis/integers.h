// What is known of integer values, from their shape and from the facts that the checker recorded.
#pragma once

#include <map>
#include <optional>

#include "ir/function.h"

namespace safecuda::codegen {

std::optional<ir::Wide> integer_of(const ir::Function& kernel, ir::OpId value);

bool is_non_negative(const ir::Function& kernel, ir::OpId value);

// A constant plus multiples of values, each extended as its own type asks. It is right modulo 2^64, as an
// address needs.
struct LinearForm {
  std::map<ir::OpId, ir::Bits> terms;
  ir::Bits constant = 0;

  void add(const LinearForm& other, ir::Bits factor);
};

enum class Expansion : uint8_t {
  Whole,
  // Only as far as sets apart constants and loop counters, which unrolling turns into constants. The rest
  // keeps its narrow arithmetic.
  Offsets,
};

LinearForm linear_form(const ir::Function& kernel, ir::OpId value, Expansion expansion);

// Whether two I64s are known to be the same.
bool are_equal(const ir::Function& kernel, ir::OpId a, ir::OpId b);

bool has_positive_step(const ir::Function& kernel, const ir::Op& loop);

// How often a For runs its body when nothing leaves early. If a 64-bit bound has wrapped past the
// start, it does not run at all.
std::optional<ir::Wide> constant_trips(const ir::Function& kernel, const ir::Op& loop);

}  // namespace safecuda::codegen
