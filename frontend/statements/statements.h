// Elaborates statements, with the Gaps between them.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// The body of a control statement, whose region bounds its storage.
void execute_body(Context& cx, const Statement& body);

// These two have files of their own.
void execute_loop(Context& cx, const Statement& statement);
void execute_asm(Context& cx, const Statement& statement);

}  // namespace safecuda::frontend
