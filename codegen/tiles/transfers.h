// Arranges an exchange's elements in its scratch, so that accesses are wide and do not meet in a bank.
#pragma once

#include "codegen/tiles/exchange.h"

namespace safecuda::codegen {

// One access of a thread to the scratch.
struct Transfer {
  std::vector<int> numbers;  // Of its registers.
  Registers values;          // Of a write.
  ir::OpId guard;
  ir::OpId base;  // An I32, in elements like the rest.
  int offset = 0;
  ir::Range places;  // Over all threads.
};

struct Transfers {
  int size = 0;
  std::vector<Transfer> writes{};
  std::vector<Transfer> reads{};
};

Transfers plan_transfers(ThreadCode& code, const Exchange& exchange);

}  // namespace safecuda::codegen
