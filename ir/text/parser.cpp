#include "ir/text/parser.h"

#include <algorithm>

#include "base/limits.h"
#include "ir/text/values.h"

namespace safecuda::ir {
namespace text {
namespace {

// Lowering puts a few regions round what the front end's limit let through.
constexpr int kMostNesting = 2 * kMaxInlinedNesting;

template <size_t... kIndices>
Attribute default_attribute(size_t index, std::index_sequence<kIndices...> /*indices*/) {
  Attribute attribute;
  ((index == kIndices ? void(attribute = std::variant_alternative_t<kIndices, Attribute>{}) : void()), ...);
  return attribute;
}

class FunctionParser {
 public:
  FunctionParser(Tokens& tokens, Function& function)
      : tokens_(tokens), function_(function), names_(function, tokens), values_(tokens, names_) {}

  void parse() {
    const Span start = tokens_.span();
    values_.read(function_.kind);
    values_.read(function_.name);
    values_.read(function_);
    tokens_.expect("{");
    tokens_.end_line();
    while (tokens_.accept("parameter")) parse_parameter();
    tokens_.expect("plan");
    values_.read(function_.plan);
    tokens_.end_line();
    for (const auto& [word, region] : {std::pair{"setup", &function_.setup}, {"body", &function_.body}}) {
      tokens_.expect(word);
      parse_region(*region, 0);
      tokens_.end_line();
    }
    tokens_.expect("}");
    function_.span = tokens_.span_from(start);
    tokens_.end_line();
    names_.require_all_defined();
  }

 private:
  void parse_parameter() {
    const Span span = tokens_.span();
    std::string name = tokens_.take_name();
    tokens_.expect(":");
    Parameter parameter = usual_parameter(std::move(name), tokens_.take_name());
    parameter.span = span;
    if (tokens_.peek() == "<") values_.read(parameter);
    function_.plan.parameters.push_back(std::move(parameter));
    tokens_.end_line();
  }

  void parse_region(Region& region, int depth) {
    if (depth > kMostNesting)
      fail(Code::Limit, tokens_.span(), fmt::format("regions nest more than {} deep", kMostNesting));
    tokens_.expect("{");
    tokens_.end_line();
    while (!tokens_.accept("}")) {
      region.push_back(parse_operation(depth));
      tokens_.end_line();
    }
  }

  OpId parse_operation(int depth) {
    const Span start = tokens_.span();
    const bool is_named = tokens_.peek().starts_with('%');
    const OpId id = is_named ? names_.define(tokens_) : names_.unnamed();
    Op& op = function_[id];
    if (is_named) parse_result(op);
    const auto row = std::ranges::find(op_table(), tokens_.peek(), &OpTraits::name);
    if (row == op_table().end()) tokens_.fail_to_find("an operation");
    tokens_.take();
    op.kind = static_cast<OpKind>(row - op_table().begin());
    parse_operands(op);
    op.attribute =
        default_attribute(row->attribute, std::make_index_sequence<std::variant_size_v<Attribute>>());
    std::visit([&](auto& info) { parse_attribute(op, info); }, op.attribute);
    if (op.kind == OpKind::Array) op.info<ArrayInfo>().rank = static_cast<int>(op.operands.size() / 2);
    parse_facts(op);
    op.span = tokens_.span_from(start);
    op.regions.resize(row->regions);
    for (size_t i = 0; i < op.regions.size() && (i == 0 || tokens_.accept("else")); i++)
      parse_region(op.regions[i], depth + 1);
    return id;
  }

  void parse_result(Op& op) {
    if (tokens_.accept(":")) {
      if (tokens_.peek() != "[") values_.read(op.type);
      if (tokens_.accept("[")) {
        do {
          values_.read(op.shape.emplace_back());
        } while (tokens_.accept("x"));
        tokens_.expect("]");
      }
    }
    tokens_.expect("=");
  }

  void parse_operands(Op& op) {
    if (!tokens_.peek().starts_with('%')) return;
    values_.read(op.operands.emplace_back());
    const bool is_guarded = is_access(op.kind) || op.kind == OpKind::Box;
    std::optional<size_t> rank;
    const auto list = [&] {
      const Span start = tokens_.span();
      std::vector<OpId> ids;
      values_.read(ids);
      if (rank.value_or(ids.size()) != ids.size())
        fail(Code::Syntax, tokens_.span_from(start), "this list is not as long as the one before it");
      rank = ids.size();
      op.operands.insert(op.operands.end(), ids.begin(), ids.end());
    };
    const auto list_after = [&](std::string_view word) {
      tokens_.expect(word);
      list();
    };
    if (is_guarded || op.kind == OpKind::Array) list();
    if (op.kind == OpKind::Array) return list_after("stride");
    if (op.kind == OpKind::Box) {
      list_after("within");
      list_after("to");
    }
    while (tokens_.accept(",")) values_.read(op.operands.emplace_back());
    if (!is_guarded) return;
    tokens_.expect("if");
    op.operands.insert(op.operands.begin() + 1, names_.use(tokens_));
  }

  template <typename Info>
  void parse_attribute(const Op& op, Info& info) {
    if constexpr (std::is_same_v<Info, Bits> || std::is_same_v<Info, ParamRef> || std::is_enum_v<Info>) {
      tokens_.expect("<");
      if constexpr (std::is_same_v<Info, Bits>) {
        info = values_.read_constant(op.type);
      } else if constexpr (std::is_same_v<Info, ParamRef>) {
        parse_reference(info);
      } else {
        values_.read(info);
      }
      tokens_.expect(">");
    } else if constexpr (!std::is_same_v<Info, None>) {
      if (tokens_.peek() == "<") values_.read(info);
    }
  }

  // By its name, or by its position.
  void parse_reference(ParamRef& reference) {
    const std::vector<Parameter>& all = function_.plan.parameters;
    if (const auto found = std::ranges::find(all, Tokens(tokens_).take_name(), &Parameter::name);
        found != all.end()) {
      reference.parameter = static_cast<int>(found - all.begin());
      tokens_.take();
    } else if (tokens_.peek().find_first_not_of("0123456789") == std::string_view::npos) {
      values_.read(reference.parameter);
    } else {
      tokens_.fail_to_find("a parameter");
    }
    if (!tokens_.accept(",")) return;
    tokens_.expect("field");
    tokens_.expect("=");
    values_.read(reference.field);
  }

  void parse_facts(Op& op) {
    if (tokens_.accept("layout")) values_.read(op.layout);
    op.exact = tokens_.accept("exact");
    if (!tokens_.accept("in")) return;
    tokens_.expect("[");
    op.range = Range{tokens_.take_number<int64_t>()};
    tokens_.expect(",");
    values_.read(op.range->high);
    tokens_.expect("]");
  }

  Tokens& tokens_;
  Function& function_;
  Names names_;
  ValueReader values_;
};

}  // namespace
}  // namespace text

std::optional<Module> parse(const Sources& sources, FileId file, Diagnostics& diagnostics) {
  try {
    text::Tokens tokens(sources[file].text, file);
    tokens.skip_blank_lines();
    Module module;
    while (!tokens.peek().empty()) text::FunctionParser(tokens, module.functions.emplace_back()).parse();
    return module;
  } catch (const Diagnostic& error) {
    diagnostics.report(error);
    return std::nullopt;
  }
}

}  // namespace safecuda::ir
