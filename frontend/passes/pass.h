// The passes, each a file of this folder. The table in passes.cpp orders them.
#pragma once

#include "frontend/passes/passes.h"

namespace safecuda::frontend {

using ir::OpId;
using ir::OpKind;
using ir::Region;

struct PassRun {
  ir::Function& function;
  const Target& target;
  int64_t largest_copy = 0;
  std::vector<Diagnostic> errors{};

  void reject(Code code, Span span, std::string message, std::vector<Note> notes = {},
              std::vector<std::string> remarks = {}) {
    errors.push_back({code, span, std::move(message), {}, std::move(notes), std::move(remarks)});
  }
};

// Replaces variables that are never assigned by their values, folds what that makes constant, and drops
// code that is unreachable or unused, and Blocks that nothing needs.
void simplify(PassRun& run);

// These two give each float operation one meaning before the proof. The checker takes equal operands to give
// equal bits, in every thread and in every copy that lowering makes of the code, so nothing later may have a
// choice. The first makes a sum and its product one Fma, where nothing needs the rounded product and both
// stand in one loop.
void fuse_products(PassRun& run);
// Arithmetic on doubles and 16-bit floats, library calls and widening conversions may each give one NaN here
// and another there. Wherever the code can see such a result's bits, this makes its NaN the canonical one.
void settle_nans(PassRun& run);

// Refuses what needs threads in a host function, and local arrays that outgrow a GPU thread's memory.
void check_host_code(PassRun& run);
void check_local_bytes(PassRun& run);

void warn_of_lost_updates(PassRun& run);

// In `int slot = take(c, 1); out[slot] = x;` two numbers may wrap to one slot, since nothing bounds how many
// are taken. This makes the access wait for a run-time check that the number fits.
void check_narrowed_takes(PassRun& run);

// Joins the invokes that a pipeline or `REGS` links into teams, and keeps jumps and nesting out of the bodies
// of pipelines.
void form_teams(PassRun& run);

}  // namespace safecuda::frontend
