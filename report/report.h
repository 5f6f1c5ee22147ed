// A report on an entry point, as data. A Recorder makes one.
#pragma once

#include "driver/ptxas.h"
#include "report/cost/estimate.h"
#include "report/structure.h"
#include "report/timeline.h"

namespace safecuda::report {

struct KernelReport {
  std::string name;
  Span span;
  std::vector<std::string> arguments{};  // The scalars: "n = 8192".
  std::array<int64_t, 3> grid{};
  int threads = 0;
  ir::Variant variant = ir::Variant::Aligned;
  int launches = 1;  // With these arguments, by a host function.

  Structure structure{};
  std::optional<driver::RegisterUse> registers{};
  Occupancy occupancy{};
  Profile profile{};
  Estimate estimate{};
  Timeline timeline{};
  std::vector<std::string> remarks{};  // How the figures were made.

  int64_t blocks() const { return grid[0] * grid[1] * grid[2]; }
};

struct EntryReport {
  std::string name;
  bool is_host = false;
  std::vector<std::string> defaults{};  // The values that were chosen: "n = 8192".
  std::vector<KernelReport> kernels{};
  bool is_cut = false;      // A host function launches more than is reported.
  bool is_guessed = false;  // It reads elements that are not known.
  double bound_seconds = 0;
  double predicted_seconds = 0;

  bool is_whole() const;  // Its totals are those of a real run.
};

struct Report {
  const Target& target;
  const Gpu& gpu;
  const Sources& sources;
  std::span<const Diagnostic> diagnostics{};
  std::vector<EntryReport> entries{};
};

std::string text_of(const Report& report);  // For a terminal, and without the diagnostics.
std::string page_of(const Report& report);  // One HTML page, which needs no other file.

}  // namespace safecuda::report
