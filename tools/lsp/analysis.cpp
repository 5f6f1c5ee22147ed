#include "tools/lsp/analysis.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/io/files.h"
#include "base/io/utf8.h"
#include "driver/editor.h"
#include "report/warnings.h"
#include "tools/lsp/uri.h"

namespace safecuda::lsp {
namespace {

constexpr int kError = 1;
constexpr int kWarning = 2;

// The protocol counts a line in UTF-16 units, of which a character of four bytes takes two.
int units_of(char byte) {
  return is_continuation_byte(byte) ? 0 : static_cast<unsigned char>(byte) >= 0xF0 ? 2 : 1;
}

uint32_t offset_of(const SourceFile& file, const Json& position) {
  const size_t line = position.at("line");
  if (line >= file.line_starts.size()) return file.text.size();
  uint32_t offset = file.line_starts[line];
  for (int left = position.at("character"); offset < file.text.size() && file.text[offset] != '\n';
       offset++) {
    left -= units_of(file.text[offset]);
    if (left < 0) break;
  }
  return offset;
}

// For each file, where its characters of two units start.
std::vector<std::vector<uint32_t>> wide_characters(const Sources& sources) {
  std::vector<std::vector<uint32_t>> files;
  for (const SourceFile& file : sources.files()) {
    files.emplace_back();
    for (const uint32_t offset : file.continuations) {
      if (units_of(file.text[offset - 1]) == 2) files.back().push_back(offset - 1);
    }
  }
  return files;
}

// Translates the places of one compilation.
struct Places {
  const Sources& sources;
  const Document& document;
  const Settings& settings;
  std::vector<std::vector<uint32_t>> wide = wide_characters(sources);

  static bool is_here(Span span) { return span.file == FileId{0}; }

  Json position(FileId file, uint32_t offset) const {
    const auto [line, column] = sources.position({file, offset, offset});
    const auto wide_from = [&](uint32_t start) { return std::ranges::lower_bound(wide[file.index], start); };
    const auto extra_units = wide_from(offset) - wide_from(sources[file].line_starts[line - 1]);
    return {{"line", line - 1}, {"character", column - 1 + extra_units}};
  }

  Json range(Span span) const {
    return {{"start", position(span.file, span.begin)}, {"end", position(span.file, span.end)}};
  }

  std::filesystem::path copy_of(const SourceFile& file) const {
    return settings.library_folder / file.name.substr(kLibraryPrefix.size());
  }

  // A file of the library needs those that it imports beside it.
  std::string uri(FileId id) const {
    if (id == FileId{0}) return document.uri;
    if (!is_in_library(sources[id])) return uri_of(sources[id].name);
    for (const SourceFile& file : sources.files()) {
      if (is_in_library(file) && !std::filesystem::exists(copy_of(file)))
        write_file(copy_of(file), file.text);
    }
    return uri_of(copy_of(sources[id]));
  }

  Json location(Span span) const { return {{"uri", uri(span.file)}, {"range", range(span)}}; }
};

// An error in an imported file is shown at the first place in this one that takes part in it.
Json diagnostic_of(const Diagnostic& diagnostic, const Places& places) {
  std::vector<Note> notes = diagnostic.notes;
  Span span = diagnostic.span;
  if (!Places::is_here(span)) {
    const auto near =
        std::ranges::find_if(notes, [](const Note& note) { return Places::is_here(note.span); });
    span = near == notes.end() ? Span{FileId{0}} : near->span;
    notes.insert(notes.begin(), {diagnostic.span, "the error is here"});
  }
  std::string message = diagnostic.message;
  if (!diagnostic.label.empty()) message += "\n" + diagnostic.label;
  for (const std::string& remark : diagnostic.remarks) message += "\n" + remark;
  Json related = Json::array();
  for (const Note& note : notes) {
    if (note.span.file)
      related.push_back({{"location", places.location(note.span)}, {"message", note.message}});
  }
  return {{"range", places.range(span)},
          {"severity", diagnostic.severity == Severity::Error ? kError : kWarning},
          {"code", name_of(diagnostic.code)},
          {"source", "safecuda"},
          {"message", message},
          {"relatedInformation", related}};
}

Json action_of(const Repair& repair, const Json& range, const Json& diagnostics, const Places& places) {
  Json changes = Json::object();
  for (const Repair::Edit& edit : repair.edits) {
    changes[places.uri(edit.span.file)].push_back(
        {{"range", places.range(edit.span)}, {"newText", edit.text}});
  }
  return {{"title", repair.title},
          {"kind", "quickfix"},
          {"diagnostics", diagnostics},
          {"edit", {{"changes", changes}}},
          {"range", range}};
}

// A run-time check is no fault, so its action has no diagnostic.
void add_remedies_of_checks(const runtime::Image& image, const Places& places, Json& actions) {
  std::set<std::pair<Span, std::string>> offered;
  for (const runtime::EntryImage& entry : image.entries) {
    ir::walk(entry.checked, entry.checked.body, [&](ir::OpId id) {
      const ir::Op& op = entry.checked[id];
      const auto* check = std::get_if<ir::CheckInfo>(&op.attribute);
      if (check == nullptr || !check->remedy || !Places::is_here(op.span)) return;
      const Repair repair{check->remedy->title + " to remove this run-time check", check->remedy->edits};
      if (offered.emplace(op.span, repair.title).second)
        actions.push_back(action_of(repair, places.range(op.span), Json::array(), places));
    });
  }
}

Json hints_of(const runtime::Image& image, const Places& places) {
  std::map<Span, const ir::BarrierInfo*> barriers;
  for (const runtime::EntryImage& entry : image.entries) {
    ir::walk(entry.checked, entry.checked.body, [&](ir::OpId id) {
      const auto* info = std::get_if<ir::BarrierInfo>(&entry.checked[id].attribute);
      if (info != nullptr && info->after.file && Places::is_here(entry.checked[id].span))
        barriers.emplace(entry.checked[id].span, info);
    });
  }
  const auto access = [&](Span span) {
    return fmt::format("`{}` on line {}", image.sources.text(span), image.sources.position(span).line);
  };
  Json hints = Json::array();
  for (const auto& [span, info] : barriers) {
    hints.push_back(
        {{"position", places.position(span.file, span.begin)},
         {"label", info->reach == ir::BarrierReach::Warp ? "warp barrier;" : "barrier;"},
         {"tooltip", fmt::format("Inserted between {} and {}.", access(info->after), access(info->before))},
         {"paddingRight", true}});
  }
  return hints;
}

Json review_of(const Json& diagnostics, const Json& hints = Json::array(),
               const Json& actions = Json::array()) {
  return {{"diagnostics", diagnostics}, {"hints", hints}, {"actions", actions}};
}

}  // namespace

Json review(const Document& document, const Settings& settings) {
  // A copy of one of the library's files is no program by itself.
  std::error_code missing;
  const std::filesystem::path folder = std::filesystem::path(path_of(document.uri)).parent_path();
  if (std::filesystem::equivalent(folder, settings.library_folder, missing)) return review_of(Json::array());

  Options options = settings.options;
  options.explain_checks = true;
  driver::Compilation compilation =
      driver::compile({path_of(document.uri), document.text}, options, driver::Goal::Check);
  report::warn_of_slow_accesses(compilation.image, compilation.diagnostics);
  const Places places{compilation.image.sources, document, settings};
  Json diagnostics = Json::array();
  Json actions = Json::array();
  for (const Diagnostic& diagnostic : compilation.diagnostics.all()) {
    diagnostics.push_back(diagnostic_of(diagnostic, places));
    if (driver::can_be_repaired(diagnostic, places.sources))
      actions.push_back(action_of(*diagnostic.repair, diagnostics.back()["range"],
                                  Json::array({diagnostics.back()}), places));
  }
  add_remedies_of_checks(compilation.image, places, actions);
  return review_of(diagnostics, hints_of(compilation.image, places), actions);
}

Json look_up(const Document& document, const Json& position, const Settings& settings) {
  Json found = {{"hover", nullptr}, {"definition", nullptr}};
  const std::optional<driver::NameFacts> facts =
      driver::explain_name({path_of(document.uri), document.text}, settings.options,
                           [&](const SourceFile& file) { return offset_of(file, position); });
  if (!facts) return found;
  const Places places{facts->sources, document, settings};
  // An indented block cannot be ended by anything that the source holds.
  std::string text = "    ";
  for (const char c : facts->declaration) text += c == '\n' ? "\n    " : std::string(1, c);
  found["hover"] = {{"contents", {{"kind", "markdown"}, {"value", text + "\n\n" + facts->remarks}}},
                    {"range", places.range(facts->name)}};
  if (facts->definition.file) found["definition"] = places.location(facts->definition);
  return found;
}

Json failed_review(std::string_view reason) {
  const Json start = {{"line", 0}, {"character", 0}};
  const Json diagnostic = {{"range", {{"start", start}, {"end", start}}},
                           {"severity", kError},
                           {"source", "safecuda"},
                           {"message", reason}};
  return review_of(Json::array({diagnostic}));
}

}  // namespace safecuda::lsp
