#include "frontend/inquiry.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "frontend/elaborator.h"

namespace safecuda::frontend {
namespace {

// From the start of its line to its body.
std::string signature_of(const Sources& sources, const FunctionSyntax& function) {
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

void describe_array(Elaborator& elaborator, std::string_view name, const Value& array,
                    Inquiry::Answer& answer) {
  const View& view = *array.view;
  std::string level = spell(view.level);
  std::erase(level, '`');
  answer.declaration =
      fmt::format("{} {}{} {}", level, array.is_const ? "const " : "", array.type->name, name);
  for (const Axis& axis : std::span(view.axes).subspan(view.indexed)) {
    const auto extent =
        axis.extent && !axis.is_pointer ? elaborator.ir().constant_of(axis.extent) : std::nullopt;
    answer.declaration += extent ? fmt::format("[{}]", extent->bits) : "[]";
  }
  answer.remark = fmt::format(
      "It belongs to {}: {}.", spell(view.level),
      array.is_const ? "any thread may read it" : "a narrower group must lower it with `<>` to write it");
}

void ask_uniformity(Elaborator& elaborator, const Value& number, Span span) {
  const OpId value = elaborator.load(number, span).scalar();
  for (const LevelName level : {LevelName::Grid, LevelName::Block, LevelName::Warpgroup, LevelName::Warp}) {
    elaborator.require_uniform(value, elaborator.resolve_level({level, nullptr, span}), "", span);
  }
}

}  // namespace

std::optional<Span> place_of(const Sources& sources, std::string_view name) {
  FileId id{0};
  for (const SourceFile& file : sources.files()) {
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(name.data()) - reinterpret_cast<uintptr_t>(file.text.data());
    if (offset < file.text.size())
      return Span{id, static_cast<uint32_t>(offset), static_cast<uint32_t>(offset + name.size())};
    id.index++;
  }
  return std::nullopt;
}

bool Inquiry::is_asked(std::string_view name) const {
  const Span place = place_of(sources_, name).value_or(Span{});
  return place.file == FileId{0} && place.begin <= offset_ && offset_ <= place.end;
}

// A lambda declares what it captures again, at a place that is itself a use.
std::optional<Inquiry::Answer> Inquiry::answer() const {
  std::optional<Answer> answer = answer_;
  for (size_t hops = 0; answer && hops < links_.size() && links_.contains(answer->definition); hops++) {
    answer->definition = links_.at(answer->definition);
  }
  return answer;
}

void Inquiry::link(std::string_view name, std::string_view declared) {
  const std::optional<Span> use = place_of(sources_, name);
  if (use && name.data() != declared.data())
    links_.emplace(*use, place_of(sources_, declared).value_or(Span{}));
}

void Inquiry::meet(Elaborator& elaborator, std::string_view name, const Value& value) {
  if (!is_asked(name) || value.kind == ValueKind::Poison) return;
  const Span span = place_of(sources_, name).value_or(Span{});
  Answer answer{span, span, std::string(name)};
  const bool is_number =
      value.kind == ValueKind::Variable || (value.kind == ValueKind::Scalars && value.scalars.size() == 1);
  if (value.is_array()) {
    describe_array(elaborator, name, value, answer);
  } else if (!value.functions.empty()) {
    answer.declaration = signature_of(sources_, *value.functions[0]->syntax);
    if (answer_ && answer_->name == span) return;
  } else if (value.kind == ValueKind::Type) {
    answer.declaration = value.type->name;
    if (value.type->is_data()) answer.remark = fmt::format("A type of {} bytes.", value.type->bytes);
  } else if (value.kind == ValueKind::ScopeName) {
    answer.remark =
        fmt::format("A name for {}.", value.cut != nullptr ? describe(*value.cut->group) : "a group");
  } else if (value.kind == ValueKind::Functions || value.kind == ValueKind::Builtin) {
    answer.remark = "Built into the language.";
  } else if (value.type != nullptr) {
    answer.declaration = fmt::format("{} {}", value.type->name, name);
    if (value.kind == ValueKind::Constant && value.type->is_number()) {
      answer.declaration = fmt::format("constexpr {} = {}", answer.declaration, spell({value}).substr(1));
      answer.declaration.pop_back();
    }
  }
  if (is_number && elaborator.ir()[value.scalar()].is_tile()) {
    answer.remark = "A tile, spread over the registers of the group that made it.";
  } else if (is_number && value.type->is_number() && elaborator.is_in_device_code()) {
    ask_uniformity(elaborator, value, span);
    answer.asks_uniformity = true;
    answer.is_declaration = !links_.contains(span);
  }
  answer.asks_uniformity |= answer_ && answer_->asks_uniformity;
  answer_ = std::move(answer);
}

void Inquiry::meet_field(Span expression, std::string_view field, std::string_view type) {
  const Span name{expression.file, expression.end - static_cast<uint32_t>(field.size()), expression.end};
  if (name.file != FileId{0} || name.begin > offset_ || offset_ > name.end || sources_.text(name) != field)
    return;
  answer_ = {name, place_of(sources_, field).value_or(Span{}), fmt::format("{} {}", type, field)};
}

void Inquiry::meet_call(Span call, const Callee& callee, const Needs& needs) {
  if (!answer_ || !callee.symbol || call.file != FileId{0} || call.begin > offset_ || offset_ > call.end ||
      sources_.text(answer_->name) != callee.syntax->name) {
    return;
  }
  answer_ = {answer_->name, place_of(sources_, callee.syntax->name).value_or(Span{}),
             signature_of(sources_, *callee.syntax), needs_text(needs)};
}

void Inquiry::conclude(const Program& program) {
  for (const FunctionSymbol& symbol : program.functions) {
    for (const FunctionSyntax* declaration : symbol.declarations) {
      if (!is_asked(declaration->name)) continue;
      answer_ = {place_of(sources_, declaration->name).value_or(Span{}),
                 place_of(sources_, symbol.syntax->name).value_or(Span{}),
                 signature_of(sources_, *declaration), symbol.needs ? needs_text(*symbol.needs) : ""};
    }
  }
}

}  // namespace safecuda::frontend
