// Chooses which loads of a loop of products are made some trips ahead.
#pragma once

#include "codegen/analysis/groups.h"
#include "codegen/interfaces/lowering.h"
#include "codegen/nvidia/pipelines/look_ahead.h"

namespace safecuda::codegen {

struct Prefetch {
  enum class Way : uint8_t {
    Operand,    // Through the ring, where the Mmas read it.
    Slot,       // Through the ring, from which it is loaded.
    Registers,  // A small one, a trip ahead.
  };

  OpId load;  // A LoadTile or a Gather.
  OpId tile;  // The same, or the Reshape of it that is an Operand.
  Way way = Way::Operand;
  std::vector<std::pair<OpId, bool>> conditions{};  // Of the Ifs around it, with the value that leads to it.
  bool is_certain = true;                           // Every trip of the count makes it.
};

// Notes a Shortfall for each other load that serves a product.
std::vector<Prefetch> choose_prefetches(const Lowering& lowering, const Nesting& nesting, const Users& users,
                                        LookAhead& ahead, OpId loop, const ThreadGroup& group);

}  // namespace safecuda::codegen
