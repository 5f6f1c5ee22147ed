// Edits that several passes make.
#pragma once

#include "codegen/analysis/groups.h"
#include "codegen/analysis/uses.h"

namespace safecuda::codegen {

// Rebuilds the body in program order. `rewrite` appends what is to stand for an operation, and gives the
// value that its uses take, if any. It gives the operation itself to keep it, after what it appended, and its
// regions are then rewritten too. Operands are already replaced, and the builder has the operation's span.
using Rewrite = std::function<OpId(Builder&, OpId, const ThreadGroup&)>;
void rewrite_ops(Function& kernel, const Rewrite& rewrite);

// Removes the operations that pass the test, and that nothing which stays uses.
void erase_unused(Function& kernel, const OpTest& may_go);

using Insertion = std::function<void(Builder&)>;

// Puts what it writes into a region, before the operation at `position` or else at its end.
void insert_at(Function& kernel, Region& region, size_t position, Span span, const Insertion& write);

// The same, before each operation at any depth for which the test holds, and before each of some operations.
void insert_before_each(Function& kernel, Region& region, const OpTest& test, const Insertion& write);
void insert_before_each(Function& kernel, Region& region, Operands ops, const Insertion& write);

// Appends code that takes effect only if the condition holds. Straight code gets no branch, so its loads can
// be in flight with those around it.
void add_predicated(Builder& b, OpId condition, const Region& code);

// Whether the loop is small, and may stand on both sides of a branch that threads take differently.
bool can_copy_loop(const Function& kernel, OpId loop);

size_t position_of(const Region& region, OpId op);

}  // namespace safecuda::codegen
