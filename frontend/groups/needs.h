// Reads or infers what a function needs of its group, and gives each call such a group.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// Only what stands in the function's own group says anything of that group.
void infer(Context& cx, const Needs& needs);
void infer_level(Context& cx, const Level& level, Span span);
void infer_block_local(Context& cx, Span span);
Needs needs_of_clauses(Context& cx, const std::vector<Clause>& clauses);
Needs declared_needs(Context& cx, const Callee& callee);  // Inferred needs if it has no clause on its group.
[[noreturn]] void fail_differing(Context& cx, const FunctionSyntax& later, const FunctionSyntax& earlier);
// A `SMEM` or `REGS` clause, which may depend on the size of the function's group.
std::optional<ir::SharedBudget> declared_amount(Context& cx, const Callee& callee, Clause::Kind kind);
void check_registers(Context& cx, Frame& frame);
// Each block of a wide group has its own tiles, so a function that needs nothing else can stay in that group.
// It does where it is to write an array that no one block holds.
bool keeps_wide_group(Context& cx, const Needs& needs, const Callee& callee, const Arguments& arguments);
// Runs `body` in the current group, or once in each group of the needed size.
void in_needed_group(Context& cx, const Needs& needs, const Callee& callee, Span span,
                     const std::function<void()>& body);
void require_one_block(Context& cx, std::string_view what, Span span);
void use_tiles(Context& cx, Span span);

}  // namespace safecuda::frontend
