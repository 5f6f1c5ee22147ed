// The terms in which the whole code generator is written: the ir's, and the hardware's sizes.
#pragma once

#include "base/numbers.h"
#include "ir/build/builder.h"
#include "ir/build/edit.h"
#include "ir/counted_loop.h"
#include "ir/effects.h"
#include "ir/launch/abi.h"
#include "target/hardware.h"
#include "target/target.h"

namespace safecuda::codegen {

using namespace ir;

using Registers = std::vector<OpId>;  // Some of one thread's scalars.

inline void append(std::vector<OpId>& list, Operands more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace safecuda::codegen
