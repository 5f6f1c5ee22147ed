// The order of things in one block, as the source has them: who works, who waits, and who holds each slot.
#pragma once

#include "report/sample/sampler.h"

namespace safecuda::report {

// Time counts steps of the source, and not cycles.
struct Bar {
  // "read", "write", "update", "copy" or "compute"; "barrier"; or, around those, "group", "produce",
  // "consume".
  std::string_view kind;
  std::string label;
  Span span;
  uint32_t warps = 0;  // A bit for each.
  int start = 0;
  int end = 0;
  int pipeline = -1;  // For "produce" and "consume": which one, and the number of the turn.
  int turn = 0;
};

struct Timeline {
  std::vector<Bar> bars{};
  std::vector<ir::PipelineInfo> pipelines{};
  int length = 0;
  bool is_cut = false;
};

// The subject is a checked kernel. A loop shows its first few trips.
Timeline timeline_of(const Subject& subject);

}  // namespace safecuda::report
