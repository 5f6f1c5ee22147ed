#include "report/json.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/io/render.h"
#include "base/lists.h"
#include "report/words.h"

namespace safecuda::report {
namespace {

Json located(Json object, Span span, const Sources& sources) {
  const Position position = sources.position(span);
  object["file"] = sources[span.file ? span.file : FileId{0}].name;
  object["line"] = position.line;
  object["column"] = position.column;
  return object;
}

class JsonWriter {
 public:
  JsonWriter(const Report& report, bool for_page)
      : report_(report), sources_(report.sources), for_page_(for_page) {}

  Json write() {
    Json object = {{"arch", report_.target.name},
                   {"gpu", report_.gpu.name},
                   {"diagnostics", list(report_.diagnostics)},
                   {"kernels", Json::array()}};
    for (const EntryReport& entry : report_.entries) {
      for (const KernelReport& kernel : entry.kernels) object["kernels"].push_back(of(kernel, entry));
    }
    if (!for_page_) return object;
    files_.insert(FileId{0});
    for (const FileId file : files_) {
      object["sources"].push_back(
          {{"id", file.index}, {"name", sources_[file].name}, {"text", sources_[file].text}});
    }
    return object;
  }

 private:
  template <typename Items>
  Json list(const Items& items) {
    return mapped(items, [&](const auto& item) { return of(item); });
  }

  Json at(Span span, Json object = Json::object()) {
    if (!span.file) return object.empty() ? Json() : object;
    object = located(std::move(object), span, sources_);
    object["text"] = excerpt(span, sources_);
    if (for_page_) object["span"] = {span.file.index, span.begin, span.end};
    files_.insert(span.file);
    return object;
  }

  Json of(const Diagnostic& diagnostic) {
    Json object = json_of(diagnostic, sources_);
    if (!for_page_) return object;
    object = at(diagnostic.span, std::move(object));
    for (size_t i = 0; i < diagnostic.notes.size(); i++)
      object["notes"][i] = at(diagnostic.notes[i].span, object["notes"][i]);
    if (const auto& example = diagnostic.example)
      object["example"] = {{"threads", example->threads}, {"touches", list(example->touches)}};
    return object;
  }

  // JavaScript's numbers do not hold every coordinate.
  Json of(const Example::Touch& touch) {
    const auto coordinates = mapped(touch.coordinates, [](int64_t value) { return std::to_string(value); });
    return at(touch.span, {{"block", touch.block},
                           {"thread", touch.thread},
                           {"writes", touch.writes},
                           {"array", touch.array},
                           {"coordinates", coordinates}});
  }

  Json of(const KernelReport& kernel, const EntryReport& entry) {
    const auto& registers = kernel.registers;
    Json object =
        at(kernel.span, {{"name", kernel.name},
                         {"entry", entry.name},
                         {"launches", kernel.launches},
                         {"arguments", kernel.arguments},
                         {"defaults", entry.defaults},
                         {"variant", kernel.variant == ir::Variant::Aligned ? "aligned" : "general"},
                         {"grid", kernel.grid},
                         {"threads", kernel.threads}});
    object["scopes"] = of(kernel.structure.grid);
    object["budgets"] = list(kernel.structure.budgets);
    object["registers"] = registers ? Json{{"count", registers->count},
                                           {"spilled_bytes", registers->spilled_bytes},
                                           {"local_bytes", registers->local_bytes}}
                                    : Json();
    object["occupancy"] = of(kernel.occupancy);
    object["barriers"] = list(kernel.structure.barriers);
    object["runtime_checks"] = list(kernel.structure.checks);
    object["accesses"] = list(kernel.profile.accesses);
    object["divergent_branches"] = list(kernel.profile.branches);
    object["work"] = of(kernel.profile.work);
    object["time"] = of(kernel.estimate);
    object["sampled_blocks"] = kernel.profile.blocks;
    object["complete"] = !kernel.profile.shortcuts.stopped && !entry.is_cut;
    object["remarks"] = kernel.remarks;
    if (for_page_) object["timeline"] = of(kernel.timeline);
    return object;
  }

  Json of(const Scope& scope) {
    Json object = at(scope.span, {{"kind", scope.kind}, {"description", scope.description}});
    object["inside"] = list(scope.inside);
    return object;
  }

  Json of(const Budget& budget) {
    return at(budget.span, {{"resource", budget.resource},
                            {"owner", budget.owner},
                            {"used", budget.used ? Json(*budget.used) : Json()},
                            {"limit", budget.limit},
                            {"declared", budget.is_declared},
                            {"users", budget.users}});
  }

  static Json of(const Occupancy& occupancy) {
    Json object = {{"blocks", occupancy.blocks()},
                   {"warps", occupancy.warps},
                   {"most_warps", occupancy.most_warps},
                   {"limited_by", occupancy.limits[0].resource}};
    for (const auto& [resource, blocks] : occupancy.limits) object["limits"][resource] = blocks;
    return object;
  }

  Json of(const Barrier& barrier) {
    return at(barrier.span, {{"inserted", static_cast<bool>(barrier.after.file)},
                             {"what", barrier.what},
                             {"group", barrier.group},
                             {"count", barrier.count},
                             {"after", at(barrier.after)},
                             {"before", at(barrier.before)}});
  }

  Json of(const RuntimeCheck& check) {
    return at(check.span, {{"fault", check.fault}, {"reason", check.reason}, {"count", check.count}});
  }

  Json of(const Access& access) {
    Json object = at(access.span, {{"array", access.array},
                                   {"memory", name_of(access.space)},
                                   {"action", name_of(access.action)},
                                   {"engine", access.engine},
                                   {"width", access.width()},
                                   {"requests", access.requests}});
    if (access.space == Space::Global) {
      object["sectors"] = access.transactions / access.requests;
      object["least_sectors"] = access.ideal / access.requests;
    } else {
      object["passes"] = access.transactions / access.requests;
      object["bank_conflicts"] = (access.transactions - access.ideal) / access.requests;
    }
    object["follows"] = access.data;
    object["missed"] = access.missed;
    object["caller"] = at(access.caller);
    if (!for_page_) return object;
    const Geometry& array = access.geometry;
    object["geometry"] = {
        {"element", array.element_bytes}, {"extents", array.extents}, {"strides", array.strides}};
    object["snapshots"] = list(access.snapshots);
    return object;
  }

  static Json of(const Snapshot& snapshot) {
    return {{"block", snapshot.block},
            {"bytes", snapshot.bytes},
            {"skew", snapshot.skew},
            {"offsets", snapshot.offsets},
            {"box", snapshot.box}};
  }

  Json of(const Branch& branch) {
    return at(branch.span, {{"decisions", branch.decisions}, {"divergent", branch.divergent}});
  }

  static Json of(const Work& work) {
    return {{"read_bytes", work.read_bytes},
            {"written_bytes", work.written_bytes},
            {"evicted_bytes", work.evicted_bytes},
            {"cache_bytes", work.cache_bytes},
            {"written_lines", work.written_lines},
            {"half_operations", work.half_operations},
            {"float_operations", work.float_operations},
            {"double_operations", work.double_operations},
            {"tensor_operations", work.tensor_operations},
            {"instructions", work.instructions},
            {"passes", work.passes},
            {"memory_waits", work.memory_waits},
            {"other_cycles", work.other_cycles}};
  }

  static Json of(const Estimate& estimate) {
    constexpr double kMicroseconds = 1e6;
    Json object = {{"bound_us", estimate.bound.seconds * kMicroseconds},
                   {"bound_by", estimate.bound.resource},
                   {"predicted_us", estimate.seconds * kMicroseconds}};
    for (const auto& [resource, seconds] : estimate.demands)
      object["demands_us"][resource] = seconds * kMicroseconds;
    return object;
  }

  Json of(const Timeline& timeline) {
    return {{"length", timeline.length},
            {"cut", timeline.is_cut},
            {"pipelines", list(timeline.pipelines)},
            {"bars", list(timeline.bars)}};
  }

  static Json of(const ir::PipelineInfo& pipeline) {
    return {{"name", pipeline.name}, {"depth", pipeline.depth}};
  }

  Json of(const Bar& bar) {
    constexpr std::array kKinds = {"read",    "write", "update",  "copy",   "compute",
                                   "barrier", "group", "produce", "consume"};
    return at(bar.span, {{"kind", kKinds.at(static_cast<size_t>(bar.kind))},
                         {"label", bar.label},
                         {"warps", bar.warps},
                         {"start", bar.start},
                         {"end", bar.end},
                         {"pipeline", bar.pipeline},
                         {"turn", bar.item}});
  }

  const Report& report_;
  const Sources& sources_;
  bool for_page_;
  std::set<FileId> files_;
};

}  // namespace

// A file's name need not be UTF-8.
std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json json_of(const Diagnostic& diagnostic, const Sources& sources) {
  Json object = located({{"severity", safecuda::name_of(diagnostic.severity)},
                         {"code", safecuda::name_of(diagnostic.code)},
                         {"message", diagnostic.message}},
                        diagnostic.span, sources);
  object["notes"] = Json::array();
  for (const Note& note : diagnostic.notes) {
    object["notes"].push_back(
        located({{"message", note.message}}, note.span.file ? note.span : diagnostic.span, sources));
  }
  object["label"] = diagnostic.label;
  object["remarks"] = diagnostic.remarks;
  return object;
}

std::string json_of(const Report& report) { return dump(JsonWriter(report, false).write()); }

std::string json_for_page(const Report& report) { return dump(JsonWriter(report, true).write()); }

}  // namespace safecuda::report
