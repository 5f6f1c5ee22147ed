#include "frontend/editor/editor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "frontend/frontend.h"
#include "frontend/groups/hierarchy.h"
#include "frontend/syntax/lexer.h"
#include "frontend/values/places.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {
namespace {

// From the start of its line to its body.
std::string heading_of(const Sources& sources, const FunctionSyntax& function) {
  const SourceFile& file = sources[function.span.file];
  const uint32_t begin = file.line_starts[sources.position(function.span).line - 1];
  const size_t end = function.body ? function.body->span.begin : file.text.find(';', begin);
  std::string text = file.text.substr(begin, end - begin);
  text.erase(text.find_last_not_of(" \t\n") + 1);
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

std::string needs_text(const Needs& needs) {
  std::vector<std::string> clauses;
  if (needs.grid) clauses.emplace_back("grid == 1");
  for (const auto& [unit, need] : {std::pair{"block", needs.blocks}, std::pair{"thread", needs.threads}}) {
    if (!need) continue;
    clauses.push_back(fmt::format("{} {} {}", unit, need->is_exact ? "==" : ">=", need->least));
    if (!need->is_exact && need->multiple > 1)
      clauses.back() += fmt::format(" in multiples of {}", need->multiple);
  }
  if (clauses.empty()) return "It needs no group: each thread runs it alone.";
  return fmt::format("It needs {}{}.", fmt::join(clauses, ", "),
                     needs.is_inferred ? ", as its body shows" : "");
}

void describe_array(Context& cx, std::string_view name, const View& view, NameAnswer& answer) {
  std::string level = spell(view.level);
  std::erase(level, '`');
  answer.declaration = fmt::format("{} {}{} {}", level, view.is_const ? "const " : "", view.type->name, name);
  for (const View::Axis& axis : view.open_axes()) {
    const auto extent = axis.own_extent() ? cx.ir.constant_of(axis.extent) : std::nullopt;
    answer.declaration += extent ? fmt::format("[{}]", extent->bits) : "[]";
  }
  answer.remark = fmt::format(
      "It belongs to {}: {}.", spell(view.level),
      view.is_const ? "any thread may read it" : "a narrower group must lower it with `<>` to write it");
}

void ask_uniformity(Context& cx, const Value& number, Span span) {
  const OpId value = load(cx, number, span).scalar();
  for (const LevelName level : {LevelName::Grid, LevelName::Block, LevelName::Warpgroup, LevelName::Warp})
    require_uniform(cx, value, resolve_level(cx, {level, nullptr, span}), "", span);
}

bool is_in_device_code(Context& cx) {
  return cx.frame && !cx.mode.is_constant() && !cx.mode.is_exact() && !is_in_host_function(cx);
}

class NameFinder : public Listener {
 public:
  NameFinder(const Sources& sources, uint32_t offset) : sources_(sources), offset_(offset) {}

  // A lambda declares what it captures again, at a place that is itself a use.
  std::optional<NameAnswer> answer() {
    for (size_t hops = 0; answer_ && hops < links_.size() && links_.contains(answer_->definition); hops++)
      answer_->definition = links_.at(answer_->definition);
    return answer_;
  }

  void link(std::string_view name, std::string_view declared) override {
    if (place(name).file && name.data() != declared.data()) links_.emplace(place(name), place(declared));
  }

  void meet(Context& cx, std::string_view name, const Value& value) override {
    const Span span = place(name);
    if (!is_asked(span) || value.is<Poison>()) return;
    NameAnswer answer{span, span, std::string(name)};
    const Type* type = value.type();
    if (value.is_array()) {
      describe_array(cx, name, value.view(), answer);
    } else if (value.is<Functions>() && !value.as<Functions>().overloads.empty()) {
      answer.declaration = heading_of(sources_, *value.as<Functions>().overloads[0]->syntax);
      if (answer_ && answer_->name == span) return;
    } else if (value.is<TypeName>()) {
      answer.declaration = type->name;
      if (type->is_data()) answer.remark = fmt::format("A type of {} bytes.", type->bytes);
    } else if (const auto* group = value.get_if<GroupName>()) {
      answer.remark = fmt::format("A name for {}.", group->cut ? describe(*group->cut->group) : "a group");
    } else if (value.is<Functions, BuiltinVariable, BuiltinTemplate>()) {
      answer.remark = "Built into the language.";
    } else if (value.is<Constant>() && type->is_number()) {
      answer.declaration =
          fmt::format("constexpr {} {} = {}", type->name, name, ir::to_string(value.as<Constant>().scalar()));
    } else if (type) {
      answer.declaration = fmt::format("{} {}", type->name, name);
    }
    if (value.is_tile() || (value.is<VariableRef, RValue>() && type->has_tile && type->scalar_count == 1)) {
      answer.remark = "A tile, spread over the registers of the group that made it.";
    } else if (value.is<VariableRef, RValue>() && type->is_number() && is_in_device_code(cx)) {
      ask_uniformity(cx, value, span);
      answer.asks_uniformity = true;
      answer.is_declaration = !links_.contains(span);
    }
    answer.asks_uniformity |= answer_ && answer_->asks_uniformity;
    answer_ = std::move(answer);
  }

  void meet_field(Span expression, const Field& field) override {
    const Span name{expression.file, expression.end - static_cast<uint32_t>(field.name.size()),
                    expression.end};
    if (is_asked(name) && sources_.text(name) == field.name)
      answer_ = {name, place(field.name), fmt::format("{} {}", field.type->name, field.name)};
  }

  void meet_call(Span call, const Callee& callee, const Needs& needs) override {
    const FunctionSyntax& function = *callee.syntax;
    if (answer_ && callee.symbol && is_asked(call) && sources_.text(answer_->name) == function.name)
      answer_ = {answer_->name, place(function.name), heading_of(sources_, function), needs_text(needs)};
  }

  void conclude(const Program& program) override {
    for (const FunctionSymbol& symbol : program.functions) {
      for (const FunctionSyntax* declaration : symbol.declarations) {
        if (!is_asked(place(declaration->name))) continue;
        answer_ = {place(declaration->name), place(symbol.syntax->name), heading_of(sources_, *declaration),
                   symbol.needs ? needs_text(*symbol.needs) : ""};
      }
    }
  }

 private:
  Span place(std::string_view name) const { return place_of(sources_, name); }
  bool is_asked(Span span) const {
    return span.file == FileId{0} && span.begin <= offset_ && offset_ <= span.end;
  }

  const Sources& sources_;
  uint32_t offset_;
  std::optional<NameAnswer> answer_;
  std::map<Span, Span> links_;
};

}  // namespace

Inquiry inquire(Sources& sources, FileId file, uint32_t offset, const Options& options) {
  NameFinder finder(sources, offset);
  Diagnostics ignored;
  return {elaborate(sources, file, options, ignored, &finder), finder.answer()};
}

// The checker may ask for a barrier between two steps of one expression, where no statement can be written.
bool can_be_repaired(const Diagnostic& diagnostic, const Sources& sources) {
  if (!diagnostic.repair) return false;
  const Repair::Edit& edit = diagnostic.repair->edits[0];
  const bool adds_barrier = diagnostic.code == Code::Race && edit.text.ends_with("; ");
  return !adds_barrier || starts_statement(sources, edit.span);
}

}  // namespace safecuda::frontend
