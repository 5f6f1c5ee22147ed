// A report on an entry point, as data. A Recorder makes one, and text.h, json.h and page.h show it.
#pragma once

#include "report/estimate.h"
#include "report/structure.h"
#include "report/timeline.h"

namespace safecuda::report {

// From ptxas, for one thread.
struct Registers {
  int count = 0;
  int spilled_bytes = 0;
  int local_bytes = 0;  // Spills, and arrays that could not stay in registers.
};

struct KernelReport {
  std::string name;
  Span span;
  std::vector<std::string> arguments{};  // The scalars: "n = 8192".
  std::array<int64_t, 3> grid{};
  int threads = 0;
  ir::Variant variant = ir::Variant::Aligned;
  int launches = 1;  // With these arguments, by a host function.

  Structure structure{};
  std::optional<Registers> registers{};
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

  bool is_whole() const;  // Its totals are those of a real run.
  double bound_seconds() const;
  double predicted_seconds() const;
};

struct Report {
  const Target& target;
  const Gpu& gpu;
  const Sources& sources;
  std::span<const Diagnostic> diagnostics{};
  std::vector<EntryReport> entries{};
};

}  // namespace safecuda::report
