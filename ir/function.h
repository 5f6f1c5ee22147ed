// Functions and modules: structured control over single-assignment values, with every call inlined.
#pragma once

#include <functional>
#include <span>

#include "base/lists.h"
#include "ir/operands.h"
#include "ir/plan.h"

namespace safecuda::ir {

enum class FunctionKind : uint8_t {
  Kernel,
  // A device function under a caller that stands for all those its annotation admits. It is never run.
  Definition,
  // An entry point that runs once, on the host, as one thread with no grid. Its body holds scalar code,
  // Scratch, loads and stores of single elements, and Launches; the host functions that it calls are inlined.
  Host,
};

struct Function {
  FunctionKind kind = FunctionKind::Kernel;
  Stage stage = Stage::Source;
  std::string name;  // With its template arguments: "gemm<128, 256>".
  Span span;
  Span room_for_facts;  // Where a hint may insert a `requires` with one. Nowhere if that would not compile.
  bool is_private = false;  // A kernel that is here only because a host function launches it.
  Plan plan;
  std::optional<SharedBudget> shared_budget;

  Store<OpId, Op> ops;
  // Scalar code over the parameters, with no loop, memory access or thread id, and then the parameters'
  // arrays. The launcher runs it, and refuses a launch in which a signed or converted integer would wrap or
  // a divisor is zero, so its arithmetic is exact. The body sees its values, which a device computes again.
  Region setup;
  OpId block_size;  // An I32 of the setup: `plan.threads`, except in a Definition.
  Region body;      // Its current group is the grid.
  // While a pass rebuilds the body, which then lacks its later operations: how many there were before.
  std::optional<size_t> ops_before_rewrite;

  Op& operator[](OpId id) { return ops[id]; }
  const Op& operator[](OpId id) const { return ops[id]; }
};

struct Module {
  std::vector<Function> functions;  // Definitions come before their callers.
};

// The value of a Const.
std::optional<Scalar> constant_of(const Function& function, OpId value);
std::optional<Wide> constant_integer(const Function& function, OpId value);  // Of an integer or a Bool.

// What the region of a Map or a fold gives.
inline OpId yield_of(const Function& function, const Region& region) {
  return function[region.back()].operand();
}

// The bytes of the table of constants that an Array lies in. Empty if it lies in none.
std::string_view table_of(const Function& function, OpId array);
// For such an Array. Nothing if the coordinates are outside it.
std::optional<Scalar> table_element(const Function& function, OpId array, std::span<const Bits> coordinates);

// Visits a region's operations in program order, each before those inside it.
void walk(const Function& function, const Region& region, const std::function<void(OpId)>& visit);

std::string format_message(const Message& message, std::span<const Wide> shown);
// Of a Check, a Require or an Admit. `bits_of` is asked for each shown value in turn.
std::string message_of(const Function& function, const Op& obligation,
                       const std::function<Bits(OpId)>& bits_of);

}  // namespace safecuda::ir
