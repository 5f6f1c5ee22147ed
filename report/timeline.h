// The order of things in one block, as the source has them: who works, who waits, and who holds each slot.
#pragma once

#include "report/sample/sampler.h"

namespace safecuda::report {

// Time counts steps of the source, and not cycles.
struct Bar {
  // The last three stand around others.
  enum class Kind : uint8_t { Read, Write, Update, Copy, Compute, Barrier, Group, Produce, Consume };

  Kind kind;
  std::string label;
  Span span;
  uint32_t warps = 0;  // A bit for each.
  int start = 0;
  int end = 0;
  int pipeline = -1;  // For a Produce or a Consume: which one, and how many the group has made before.
  int item = 0;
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
