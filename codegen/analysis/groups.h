// The group that performs an operation, within one block.
#pragma once

#include <functional>

#include "codegen/analysis/vocabulary.h"

namespace safecuda::codegen {

struct ThreadGroup {
  int threads = 0;
  // Every such group starts at a multiple of this many threads: a power of two, at most kMaxBlockSize.
  int alignment = 1;
  OpId invoke{};                   // The innermost Invoke of threads, if any.
  std::optional<int> registers{};  // For each thread, from the innermost `REGS`.

  // Whether it is made of whole, aligned units of that many threads, such as warps.
  bool is_made_of(int unit) const { return threads % unit == 0 && alignment % unit == 0; }
};

ThreadGroup block_of(const Function& kernel);

// The group that runs the regions of an operation: its own, unless it is an Invoke of threads.
ThreadGroup group_inside(const Function& kernel, OpId id, const ThreadGroup& outer);

// Visits the body's operations in program order, each before those inside it.
void walk_groups(const Function& kernel, const std::function<void(OpId, const ThreadGroup&)>& visit);

// Whether it is an Invoke whose region every thread runs, as around a call to a function of one thread.
bool is_invoke_of_all(const Function& kernel, const Op& op);

}  // namespace safecuda::codegen
