// The group that performs an operation, within one block.
#pragma once

#include <functional>

#include "ir/build/builder.h"

namespace safecuda::codegen {

struct Group {
  int threads = 0;
  // Every such group starts at a multiple of this many threads: a power of two, at most kMaxBlockSize.
  int alignment = 1;
  ir::OpId invoke{};  // The innermost Invoke of threads, if any.

  // Whether it is made of whole, aligned units of that many threads, such as warps.
  bool is_made_of(int unit) const { return threads % unit == 0 && alignment % unit == 0; }
};

Group block_of(const ir::Function& kernel);

// The group that runs the regions of an operation: its own, unless it is an Invoke of threads.
Group group_inside(const ir::Function& kernel, ir::OpId id, const Group& outer);

// Visits the body's operations in program order, each before those inside it.
void walk_groups(const ir::Function& kernel, const std::function<void(ir::OpId, const Group&)>& visit);

// Appends the I32 number of the thread in its group.
ir::OpId add_rank(ir::Builder& builder, const Group& group);

// Appends a barrier of the group.
void add_barrier(ir::Builder& builder, const Group& group);

}  // namespace safecuda::codegen
