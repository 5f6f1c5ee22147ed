// A report as text for a terminal.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "report/report.h"
#include "report/words.h"

namespace safecuda::report {
namespace {

using Row = std::vector<std::string>;
using Rows = std::vector<Row>;

std::string table(const Rows& rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); i++) widths[i] = std::max(widths[i], characters(row[i]));
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); i++) {
      if (widths[i] > 0) text += "  " + row[i] + std::string(widths[i] - characters(row[i]), ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string times(int count) { return count > 1 ? fmt::format(" ({} times)", count) : ""; }

class TextWriter {
 public:
  explicit TextWriter(const Report& report) : report_(report), sources_(report.sources) {}

  std::string of_entry(const EntryReport& entry) const {
    std::string text;
    if (!entry.defaults.empty()) {
      text += fmt::format("For `{}`, taking {}. Give NAME=VALUE for others.\n\n", entry.name,
                          fmt::join(entry.defaults, ", "));
    }
    for (const KernelReport& kernel : entry.kernels) text += of_kernel(kernel) + "\n";
    if (entry.kernels.empty()) {
      text += fmt::format("`{}` launches no blocks {}.\n\n", entry.name,
                          entry.is_cut ? "as far as it can be followed" : "with these values");
    } else if (entry.is_host) {
      text += fmt::format("`{}`{}: bound {}, predicted {}\n\n", entry.name,
                          entry.is_cut ? " launches more than these, which together have" : " in all",
                          duration(entry.bound_seconds), duration(entry.predicted_seconds));
    }
    return text;
  }

 private:
  std::string of_kernel(const KernelReport& kernel) const {
    std::string text = fmt::format("`{}` for {} on {}: {} of {}{}\n", kernel.name, report_.target.name,
                                   report_.gpu.name, counted(kernel.blocks(), "block"),
                                   counted(kernel.threads, "thread"), times(kernel.launches));
    if (!kernel.arguments.empty()) text += fmt::format("  with {}\n", fmt::join(kernel.arguments, ", "));
    const auto section = [&](std::string_view title, const Rows& rows) {
      text += fmt::format("\n{}\n{}", title, rows.empty() ? "  none\n" : table(rows));
    };
    section("Scopes", rows_of(std::span(&kernel.structure.grid, 1)));
    section("Budgets", rows_of(kernel.structure.budgets));
    section("Occupancy", occupancy(kernel));
    section("Barriers", rows_of(kernel.structure.barriers));
    section("Run-time checks", rows_of(kernel.structure.checks));
    section("Accesses", rows_of(kernel.profile.accesses));
    section("Branches that diverge", rows_of(kernel.profile.branches));
    section("Time", time(kernel));
    return text + fmt::format("\n{}\n", fmt::join(kernel.remarks, "\n"));
  }

  std::string place(Span span) const {
    if (!span.file) return "";
    const Position position = sources_.position(span);
    const std::string file = span.file == FileId{0} ? "" : sources_[span.file].name + ":";
    return fmt::format("{}{}:{}", file, position.line, position.column);
  }

  template <typename Items>
  Rows rows_of(const Items& items) const {
    Rows rows;
    for (const auto& item : items) add(rows, item);
    return rows;
  }

  void add(Rows& rows, const Scope& scope, const std::string& indent = "") const {
    rows.push_back({place(scope.span), indent + scope.description});
    for (const Scope& inner : scope.inside) add(rows, inner, indent + "  ");
  }

  static void add(Rows& rows, const Budget& budget) {
    const std::string used = budget.used ? std::to_string(*budget.used) : "?";
    rows.push_back({fmt::format("{} of {}", budget.resource, budget.owner),
                    fmt::format("{} of {}{}", used, budget.limit, budget.is_declared ? " declared" : ""),
                    budget.users});
  }

  static Rows occupancy(const KernelReport& kernel) {
    const Occupancy& occupancy = kernel.occupancy;
    std::vector<std::string_view> tightest;
    std::vector<std::string> others;
    for (const auto& [resource, blocks] : occupancy.limits) {
      if (blocks == occupancy.blocks()) {
        tightest.push_back(resource);
      } else {
        others.push_back(fmt::format("{} {}", resource, blocks));
      }
    }
    Rows rows = {
        {fmt::format("{} of {} warps ({}%): a multiprocessor holds {}, limited by {}", occupancy.warps,
                     occupancy.most_warps, 100 * occupancy.warps / occupancy.most_warps,
                     counted(occupancy.blocks(), "block"), fmt::join(tightest, " and "))}};
    if (!others.empty())
      rows.push_back({fmt::format("the other limits, in blocks: {}", fmt::join(others, ", "))});
    if (const auto& registers = kernel.registers) {
      rows.push_back(
          {fmt::format("{} a thread, {} spilled, {} of local memory", counted(registers->count, "register"),
                       counted(registers->spilled_bytes, "byte"), counted(registers->local_bytes, "byte"))});
    }
    return rows;
  }

  void add(Rows& rows, const Barrier& barrier) const {
    const std::string how = barrier.after.file ? "inserted" : barrier.what;
    rows.push_back(
        {place(barrier.span), fmt::format("{}, for {}{}", how, barrier.group, times(barrier.count))});
    if (!barrier.after.file) return;
    for (const auto& [side, span] : {std::pair("after", barrier.after), {"before", barrier.before}})
      rows.push_back({"", fmt::format("  {:6} `{}` at {}", side, excerpt(span, sources_), place(span))});
  }

  void add(Rows& rows, const RuntimeCheck& check) const {
    rows.push_back({place(check.span), excerpt(check.span, sources_),
                    "not proved: " + check.reason + times(check.count)});
  }

  static std::string cost_of(const Access& access) {
    const std::string each = rounded(access.transactions / access.requests);
    const double waste = access.transactions / access.ideal;
    if (access.space == Space::Shared)
      return waste < 1.005 ? "no bank conflict" : rounded(waste) + "-way bank conflict";
    const std::string sectors = each + (each == "1" ? " sector" : " sectors");
    return waste < 1.005
               ? sectors
               : fmt::format("{}, for {} at best", sectors, rounded(access.ideal / access.requests));
  }

  void add(Rows& rows, const Access& access) const {
    if (rows.empty()) rows.push_back({"", "", "", "width", "a warp's request", "requests"});
    std::vector<std::string> notes;
    if (!access.engine.empty()) notes.push_back(fmt::format("by {}", access.engine));
    if (!access.data.empty()) notes.push_back(fmt::format("follows `{}`", access.data));
    if (access.caller.file) notes.push_back("called at " + place(access.caller));
    notes.insert(notes.end(), access.missed.begin(), access.missed.end());
    rows.push_back(
        {place(access.span), excerpt(access.span, sources_),
         fmt::format("{} {} {}", name_of(access.action), name_of(access.space), quoted_name(access.array)),
         fmt::format("{} B", access.width()), cost_of(access), with_prefix(access.requests, ""),
         fmt::to_string(fmt::join(notes, access.missed.empty() ? ", " : "; "))});
  }

  void add(Rows& rows, const Branch& branch) const {
    const std::string share = rounded(100 * branch.divergent / branch.decisions);
    rows.push_back({place(branch.span), excerpt(branch.span, sources_),
                    fmt::format("splits the warp {}% of the time", share)});
  }

  static Rows time(const KernelReport& kernel) {
    const Work& work = kernel.profile.work;
    const Estimate& estimate = kernel.estimate;
    std::vector<std::string> operations;
    double all = 0;
    for (const auto& [count, unit] : {std::pair(work.tensor_operations, "on tensor cores"),
                                      {work.half_operations, "in 16 bits"},
                                      {work.float_operations, "in float"},
                                      {work.double_operations, "in double"}}) {
      if (count > 0) operations.push_back(fmt::format("{} {}", with_prefix(count, "FLOP"), unit));
      all += count;
    }
    const double bytes = work.read_bytes + work.written_bytes;
    if (all > 0 && bytes > 0) operations.push_back(rounded(all / bytes) + " for each byte");
    std::vector<std::string> demands;
    for (const auto& [resource, seconds] : estimate.demands)
      demands.push_back(fmt::format("{} {}", resource, duration(seconds)));
    return {
        {"bytes", fmt::format("{} read, {} written", with_prefix(work.read_bytes, "B"),
                              with_prefix(work.written_bytes, "B"))},
        {"operations", operations.empty() ? "none on floats" : fmt::to_string(fmt::join(operations, ", "))},
        {"roofline bound",
         fmt::format("{}, set by {}", duration(estimate.bound.seconds), estimate.bound.resource)},
        {"predicted",
         fmt::format("{}, mostly for {}", duration(estimate.seconds), estimate.demands[0].resource)},
        {"each alone", fmt::to_string(fmt::join(demands, ", "))}};
  }

  const Report& report_;
  const Sources& sources_;
};

}  // namespace

std::string text_of(const Report& report) {
  std::string text;
  for (const EntryReport& entry : report.entries) text += TextWriter(report).of_entry(entry);
  if (!text.empty()) text.pop_back();
  return text;
}

}  // namespace safecuda::report
