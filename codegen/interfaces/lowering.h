// A pass, and what the passes that lower one variant of one kernel have in common.
#pragma once

#include "codegen/analysis/vocabulary.h"

namespace safecuda::codegen {

class Backend;

// What one attempt at lowering may spend. Where the result does not fit, lowering starts again with less.
struct Allowance {
  int deepest_ring = 6;  // The most slots of a ring that the compiler makes. More hide no more latency.
  bool may_add_parameters = true;  // To the launch, such as tensor maps.
};

struct Lowering {
  Function& kernel;
  const Target& target;
  const Backend& backend;
  Variant variant;
  Diagnostics& diagnostics;  // An error ends the lowering after the pass that reports it.
  Allowance allowance{};

  // Whether every pass must do with as little shared memory as it can.
  bool is_short_of_memory() const { return allowance.deepest_ring == 0; }
};

// Rewrites a kernel's body. It leaves the setup alone, since the plan refers to that.
struct Pass {
  enum class Applies : uint8_t { Always, ToTiles };  // Or to pipelines and teams.

  std::string_view name;
  void (*run)(const Lowering&);
  Stage needs;
  Stage leaves;
  Applies applies = Applies::ToTiles;
  std::string_view (*refuses)(OpKind) =
      nullptr;  // The pass that must first remove such an operation, if any.
};

}  // namespace safecuda::codegen
