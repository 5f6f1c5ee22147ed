#include "report/warnings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <exception>
#include <set>
#include <utility>

#include "report/cost/traffic.h"
#include "report/defaults.h"
#include "report/recorder.h"
#include "report/words.h"

namespace safecuda::report {
namespace {

constexpr Sampling kWarningSample{
    .effort = {.threads = kWarpSize, .steps = 1'000'000, .whole_trips = 8, .samples = 1},
    .pictured_blocks = 1};
constexpr int64_t kChosenBlocks = 1024;
constexpr size_t kMaxJudgedOperations = 100'000;

constexpr double kHeavyConflict = 8;
constexpr int kMildConflict = 2;
constexpr double kBadWaste = 4;
constexpr double kScatteredLines = 24;  // Nearly one for each lane.
constexpr double kManySectors = 16;
// Of the kernel's transactions in that memory. A halo or an epilogue has less, and does not matter.
constexpr double kLeastShare = 0.2;

// In bytes, between the first neighbours that differ.
int64_t distance_of(const Access& access) {
  for (const Snapshot& snapshot : access.snapshots) {
    const auto pair = std::ranges::adjacent_find(
        snapshot.offsets, [](int64_t a, int64_t b) { return a >= 0 && b >= 0 && a != b; });
    if (pair != snapshot.offsets.end()) return std::abs(pair[1] - pair[0]);
  }
  return 0;
}

// 0 in an array of one dimension.
int64_t row_bytes_of(const Geometry& array) { return array.strides.size() > 1 ? array.strides.end()[-2] : 0; }

// A wavefront's threads lie on a diagonal, which no order of the indices mends.
bool is_diagonal(const Access& access) {
  const int64_t row = row_bytes_of(access.geometry);
  const int64_t distance = distance_of(access);
  return access.space == Space::Global && row > 0 && distance > row / 2 && distance % row != 0;
}

// An access that follows data may be as good as it can be. A warp that comes back for the rest of each sector
// finds it in the cache, which helps unless each lane has its own line.
bool is_slow(const Access& access) {
  if (!access.data.empty() || is_diagonal(access)) return false;
  const double waste = access.transactions / access.ideal;
  if (access.space == Space::Shared) return waste >= kHeavyConflict && access.action != Action::Atomic;
  return access.lines >= kScatteredLines * access.requests ||
         (waste >= kBadWaste && access.fresh >= kManySectors * access.requests &&
          access.lines > kBadWaste * access.requests);
}

// Whether the accesses that were seen would be rid of their conflict, if the array had these extents.
bool is_mended_by(const Access& access, const std::vector<int64_t>& extents) {
  const std::vector<int64_t>& strides = access.geometry.strides;
  return std::ranges::all_of(access.snapshots, [&](const Snapshot& snapshot) {
    std::array<ir::Bits, kWarpSize> addresses{};
    uint32_t lanes = 0;
    for (size_t lane = 0; lane < std::min(snapshot.offsets.size(), addresses.size()); lane++) {
      int64_t rest = snapshot.offsets[lane];
      if (rest < 0) continue;
      int64_t element = 0;
      for (size_t d = 0; d < extents.size(); rest %= strides[d++])
        element = element * extents[d] + rest / strides[d];
      addresses[lane] = element * strides.back() + rest;
      lanes |= 1U << lane;
    }
    const auto [passes, least] = passes_of(addresses.data(), lanes, snapshot.bytes, false, false);
    return passes <= kMildConflict * least;
  });
}

// Longer rows are tried first. Threads that differ in an outer index may need odd extents between as well.
std::optional<std::string> padding_for(const Access& access) {
  const Geometry& array = access.geometry;
  if (std::ranges::min(array.strides) <= 0) return std::nullopt;
  std::vector<int64_t> extents = array.extents;
  extents.back() += (std::max(access.width(), kBankBytes) + array.strides.back() - 1) / array.strides.back();
  if (is_mended_by(access, extents)) {
    return fmt::format(
        "pad the rows of `{}` from {} elements to {}, so that a column's elements lie in different banks",
        access.array, array.extents.back(), extents.back());
  }
  for (size_t d = extents.size() - 2; d > 0; d--) {
    extents[d] |= 1;
    if (!is_mended_by(access, extents)) continue;
    return fmt::format("pad `{}` from [{}] to [{}], so that the threads' elements lie in different banks",
                       access.array, fmt::join(array.extents, "]["), fmt::join(extents, "]["));
  }
  return std::nullopt;
}

std::string fix_for(const Access& access, int64_t distance) {
  const int64_t row = row_bytes_of(access.geometry);
  const bool crosses_rows = row > 0 && distance >= row;
  if (access.space == Space::Global) {
    return crosses_rows
               ? "let neighbouring threads differ in the last index: swap the indices, give a row to a warp, "
                 "or transpose through a `SHARED` tile"
               : "let neighbouring threads take neighbouring elements, as in `i = first + thread` stepping "
                 "by the number of threads, or regroup them through `SHARED` memory";
  }
  if (crosses_rows)
    return padding_for(access).value_or("let neighbouring threads differ by 1 in the last index");
  return "let neighbouring threads take neighbouring elements, or leave a gap after every 32, as in "
         "`i + i / 32`";
}

Diagnostic warning_of(const Access& access, const std::vector<std::string>& values) {
  const int64_t distance = distance_of(access);
  Diagnostic warning{.code = Code::Performance, .span = access.span, .severity = Severity::Warning};
  const std::string what = fmt::format("this {} of `{}`", name_of(access.action), access.array);
  if (access.space == Space::Global) {
    warning.message =
        fmt::format("{} is not coalesced: a warp touches {} sectors, where {} would do", what,
                    rounded(access.transactions / access.requests), rounded(access.ideal / access.requests));
    if (!values.empty())
      warning.remarks.push_back(fmt::format("for example with {}", fmt::join(values, ", ")));
  } else {
    const std::string ways = rounded(access.transactions / access.ideal);
    const bool has_vowel_first = ways.starts_with('8') || ways.starts_with("11") || ways.starts_with("18");
    warning.message = fmt::format("{} has {} {}-way bank conflict", what, has_vowel_first ? "an" : "a", ways);
  }
  if (distance > 0) warning.label = fmt::format("neighbouring threads are {} bytes apart", distance);
  warning.remarks.push_back(fix_for(access, distance));
  return warning;
}

// The accesses that the program's author can mend. Those of tiles are the compiler's choice.
std::set<Span> own_accesses(const ir::Function& checked, const Sources& sources) {
  std::set<Span> spans;
  for (const ir::Op& op : checked.ops) {
    if (ir::is_access(op.kind) && !is_in_library(op.span, sources)) spans.insert(op.span);
  }
  return spans;
}

void warn_of(const runtime::EntryImage& entry, const Sources& sources, Diagnostics& diagnostics) {
  const std::set<Span> own = own_accesses(entry.checked, sources);
  if (own.empty() || entry.lowered.ops.size() > kMaxJudgedOperations) return;
  std::vector<runtime::Argument> arguments(entry.checked.plan.parameters.size());
  std::optional<std::vector<Default>> defaults = choose_defaults(entry.checked, arguments);
  if (!defaults) return;
  std::vector<std::string> values;
  for (Default& chosen : *defaults) {
    arguments[chosen.parameter] = chosen.argument();
    const auto& fields = entry.checked.plan.parameters[chosen.parameter].fields;
    if (std::ranges::any_of(fields, [](const ir::Field& field) { return ir::is_integer(field.type); }))
      values.push_back(chosen.text);
  }
  const runtime::Launcher launcher(entry.checked, {std::shared_ptr<void>(), &sources});
  ir::Launch launch = launcher.measure(arguments).launch;
  if (entry.checked.plan.grid.empty()) launch.grid[0] = launcher.choose_blocks(kChosenBlocks);
  for (size_t i = 0; i < launch.arguments.size(); i++) launch.arguments[i].data = imaginary_address(i);
  if (std::ranges::count(launch.grid, 0) != 0) return;

  const Profile profile = profile_of({entry.lowered, launch, entry.alignment}, sources, kWarningSample);
  std::map<Space, double> totals;
  for (const Access& access : profile.accesses) totals[access.space] += access.transactions;
  std::map<Span, double> slow;
  for (const Access& access : profile.accesses)
    slow[access.span] += is_slow(access) ? access.transactions : 0;
  for (const Access& access : profile.accesses) {
    if (!is_slow(access) || !own.contains(access.span)) continue;
    if (std::exchange(slow[access.span], 0) >= kLeastShare * totals[access.space])
      diagnostics.report(warning_of(access, values));
  }
}

void warn_of_shortfalls(const ir::Plan& plan, const Sources& sources, Diagnostics& diagnostics) {
  for (const auto& [span, reason, fix, is_costly] : plan.shortfalls) {
    if (!is_costly || is_in_library(span, sources)) continue;
    diagnostics.report({.code = Code::Performance,
                        .span = span,
                        .message = "the loop waits for this load: " + reason,
                        .remarks = {fix},
                        .severity = Severity::Warning});
  }
}

}  // namespace

void warn_of_slow_accesses(const runtime::Image& image, Diagnostics& diagnostics) {
  for (const runtime::EntryImage& entry : image.entries) {
    if (entry.lowered.body.empty() || is_in_library(entry.checked.span, image.sources)) continue;
    warn_of_shortfalls(entry.lowered.plan, image.sources, diagnostics);
    // Advice is no reason to refuse a program. The launcher may refuse the defaults, and `report` shows any
    // other failure.
    try {
      warn_of(entry, image.sources, diagnostics);
    } catch (const std::exception&) {
      continue;
    }
  }
}

}  // namespace safecuda::report
