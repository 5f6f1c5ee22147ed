// Parses names, types and declarators, and looks ahead to tell them from expressions.
#include <algorithm>

#include "base/limits.h"
#include "frontend/syntax/parser.h"

namespace safecuda::frontend {
namespace {

// In the order of LevelName.
constexpr std::string_view kLevels[] = {"thread", "warp", "warpgroup", "block", "grid"};

// How far a look ahead for the end of a type goes, which keeps parsing linear.
constexpr size_t kMaxLookahead = 256;

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

bool is_builtin_type_word(std::string_view text) {
  return is_one_of(text,
                   {"void", "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double"});
}

bool is_ignored_qualifier(std::string_view text) {
  return is_one_of(text, {"inline", "__inline__", "__forceinline__", "__noinline__", "__restrict__",
                          "__restrict", "__grid_constant__"});
}

bool is_storage_word(std::string_view text) {
  return is_ignored_qualifier(text) ||
         is_one_of(text, {"SHARED", "__shared__", "constexpr", "static", "extern", "volatile", "typedef",
                          "alignas", "__align__", "__constant__", "__device__", "__global__", "__host__"});
}

}  // namespace

std::optional<LevelName> Parser::level_named(std::string_view text) {
  const auto* found = std::ranges::find(kLevels, text);
  return found == std::end(kLevels) ? std::nullopt : std::optional(static_cast<LevelName>(found - kLevels));
}

// The names of levels are not reserved: `int warp = 0;` is fine.
bool Parser::at_level_specifier(size_t position) const {
  const Token& after = token_at(position + 1);
  return level_named(token_at(position).text) && (after.text == ":" || after.kind == TokenKind::Word);
}

LevelSyntax Parser::parse_level() {
  const std::optional<LevelName> name = level_named(peek().text);
  if (!name) fail_expecting("`thread`, `warp`, `warpgroup`, `block` or `grid`");
  const Span start = next().span;
  if (!accept(":")) return {*name, nullptr, start};
  const auto nested = nest();
  // The count ends before a comparison or a type.
  const Expr* count = parse_binary(traits_of(Operator::ShiftLeft).precedence);
  return {*name, count, since(start)};
}

// The position after the `>` that matches the `<` here.
std::optional<size_t> Parser::skip_template_arguments(size_t position) const {
  int angles = 0;
  int brackets = 0;
  for (const size_t end = position + kMaxLookahead; position < end; position++) {
    const std::string_view text = token_at(position).text;
    if (text == ";" || text.empty()) break;
    brackets += is_one_of(text, {"(", "[", "{"}) ? 1 : is_one_of(text, {")", "]", "}"}) ? -1 : 0;
    if (brackets < 0) break;
    if (brackets > 0) continue;
    angles += text == "<" ? 1 : text == ">" ? -1 : text == ">>" ? -2 : 0;
    // The second half of a `>>` may close an outer list.
    if (angles <= 0) return angles == 0 ? position + 1 : position;
  }
  return std::nullopt;
}

bool Parser::takes_template_arguments(NameKind kind, size_t position) const {
  const std::string_view opener = token_at(position).text;
  if (opener != "<" && opener != "<>") return false;
  if (kind != NameKind::Unknown) return kind == NameKind::Template || kind == NameKind::TypeTemplate;
  const std::optional<size_t> end = skip_template_arguments(position);
  if (!end || !is_one_of(token_at(*end).text, {"(", "::"})) return false;
  return std::none_of(&tokens_[position], &tokens_[*end],
                      [](const Token& token) { return token.text == "&&" || token.text == "||"; });
}

// The position after the type's specifiers, if a type starts here.
std::optional<size_t> Parser::skip_type(size_t position) const {
  if (token_at(position).text == "const") position++;
  if (is_builtin_type_word(token_at(position).text) || token_at(position).text == "auto") {
    do position++;
    while (is_builtin_type_word(token_at(position).text));
    return position;
  }
  if (token_at(position).text == "decltype") return skip_parentheses(position + 1, position + kMaxLookahead);
  const bool is_announced = is_one_of(token_at(position).text, {"typename", "struct", "enum"});
  if (is_announced) position++;
  if (token_at(position).text == "::") position++;
  for (bool is_member = false; is_name(token_at(position)); is_member = true, position++) {
    const std::string_view text = token_at(position++).text;
    const NameKind kind = is_member ? names_.find_member(text) : names_.find(text);
    if (takes_template_arguments(kind, position)) {
      const std::optional<size_t> end = skip_template_arguments(position);
      if (!end) return kind == NameKind::TypeTemplate ? std::optional(position) : std::nullopt;
      position = *end;
    }
    if (token_at(position).text == "::") continue;
    if (is_announced || kind == NameKind::Type || kind == NameKind::TypeTemplate) return position;
    break;
  }
  return std::nullopt;
}

// A type that is not the start of an expression such as `float(x)`.
bool Parser::at_whole_type(size_t position) const {
  const std::optional<size_t> end = skip_type(position);
  return end && !is_one_of(token_at(*end).text, {"(", "{"});
}

bool Parser::at_variable_declaration() const {
  if (is_storage_word(peek().text) || at("const") || at_level_specifier(position_)) return true;
  if (const std::optional<size_t> end = skip_type(position_)) {
    const std::string_view after = token_at(*end).text;
    if (after == "(") return token_at(*end + 1).text == "&" || token_at(*end + 1).text == "*";
    return after != "{" && after != "=" && after != ".";
  }
  // A type that nothing declared, which elaboration will say.
  if (!is_name(peek()) || names_.find(peek().text) == NameKind::Value) return false;
  return is_name(peek(1)) || (at("*", 1) && is_name(peek(2)) && (at("=", 3) || at("<>", 3)));
}

Name Parser::parse_name() {
  const Span start = peek().span;
  Name name{.from_top = accept("::")};
  do name.parts.push_back(parse_name_part(!name.parts.empty()));
  while (accept("::"));
  name.span = since(start);
  return name;
}

NamePart Parser::parse_name_part(bool is_member) {
  const bool is_announced = is_member && accept("template");
  NamePart part{expect_name().text};
  NameKind kind = is_member ? names_.find_member(part.text) : names_.find(part.text);
  // Members of unrelated types share the table, so `p.x < 3` must not rest on it.
  if (is_member && position_ >= 2 && tokens_[position_ - 2].text != "::") kind = NameKind::Unknown;
  if (!takes_template_arguments(is_announced ? NameKind::Template : kind, position_)) return part;
  const auto nested = nest();
  part.arguments.emplace();
  if (next().text == "<") parse_list(">", [&] { part.arguments->push_back(parse_template_argument()); });
  return part;
}

TemplateArgument Parser::parse_template_argument() {
  if (at_whole_type(position_)) return {.type = parse_type()};
  return {.value = parse_assignment()};
}

bool Parser::parse_qualifier(Specifiers& specifiers) {
  Variable& variable = specifiers.variable;
  const std::pair<std::string_view, bool*> flags[] = {
      {"const", &variable.type.is_const},      {"constexpr", &variable.is_constexpr},
      {"SHARED", &variable.is_shared},         {"__shared__", &variable.is_shared},
      {"static", &variable.is_static},         {"typedef", &specifiers.is_typedef},
      {"__global__", &specifiers.is_global},   {"__device__", &specifiers.is_device},
      {"__constant__", &specifiers.is_device}, {"__host__", &specifiers.is_host}};
  for (const auto& [word, flag] : flags) {
    if (accept(word)) return *flag = true;
  }
  if (at("streaming") && peek(1).kind == TokenKind::Word) {
    variable.is_streaming = true;
  } else if (at("extern") && (at("__shared__", 1) || at("SHARED", 1))) {
    fail(peek().span, "shared memory is not sized at the launch",
         "write `SHARED float name[SIZE];` with a constant size, which may pass 48 KB");
  } else if (at("extern") && peek(1).kind == TokenKind::String) {
    next();
  } else if (at("volatile")) {
    fail(peek().span, "there is no `volatile`",
         "remove it: barriers are inserted, and `atomic_load` and `atomic_store` serve for flags");
  } else if (at("friend") && peek(1).kind == TokenKind::Word) {
    fail(peek().span, "`friend` is not supported",
         "define the function after the struct: every member is public");
  } else if (at("__launch_bounds__")) {
    fail(peek().span, "there is no `__launch_bounds__`",
         "write `@ {thread == 256, REGS: 64}` after the parameters");
  } else if (at("alignas") || at("__align__")) {
    next();
    expect("(");
    position_ = skip_parentheses(position_ - 1, tokens_.size()).value_or(tokens_.size() - 1);
    return true;
  } else if (!is_ignored_qualifier(peek().text) && !at("extern")) {
    return false;
  }
  next();
  return true;
}

ir::Type Parser::parse_builtin_type() {
  const Span start = peek().span;
  std::multiset<std::string_view> words;
  while (is_builtin_type_word(peek().text)) words.insert(next().text);
  const auto is_only = [&](std::string_view word) { return words.size() == 1 && words.contains(word); };
  if (is_only("void")) return ir::Type::Void;
  if (is_only("bool")) return ir::Type::Bool;
  if (is_only("float")) return ir::Type::F32;
  if (is_only("double")) return ir::Type::F64;
  const bool is_unsigned = words.contains("unsigned");
  words.extract(is_unsigned ? "unsigned" : "signed");
  if (is_only("char")) return is_unsigned ? ir::Type::U8 : ir::Type::I8;
  words.extract("int");
  if (words.empty()) return is_unsigned ? ir::Type::U32 : ir::Type::I32;
  if (is_only("short")) return is_unsigned ? ir::Type::U16 : ir::Type::I16;
  if (words.size() > 2 || words.count("long") != words.size()) fail(since(start), "these words name no type");
  return is_unsigned ? ir::Type::U64 : ir::Type::I64;
}

void Parser::parse_base_type(TypeSyntax& type) {
  const Span start = peek().span;
  if (is_builtin_type_word(peek().text)) {
    type.builtin = parse_builtin_type();
  } else if (accept("auto")) {
    type.kind = TypeSyntax::Kind::Auto;
  } else if (accept("decltype")) {
    type.kind = TypeSyntax::Kind::Decltype;
    type.operand = parse_parenthesized();
  } else {
    if (is_one_of(peek().text, {"typename", "struct", "enum"})) next();
    if (at("operator") || (at("explicit") && (at("operator", 1) || at("__device__", 1))))
      fail(start, "conversion operators and `explicit` are not supported",
           "write a member function with a name");
    if (at("union"))
      fail(start, "there are no unions", "use `bit_cast` to see a value's bits as another type");
    if (!is_name(peek()) && !at("::")) fail_expecting("a type");
    type.kind = TypeSyntax::Kind::Named;
    type.name = parse_name();
  }
  type.span = since(start);
}

Parser::Specifiers Parser::parse_specifiers() {
  Specifiers specifiers;
  TypeSyntax& type = specifiers.variable.type;
  while (true) {
    if (at_level_specifier(position_) && !type.level) {
      type.level = parse_level();
    } else if (!parse_qualifier(specifiers)) {
      break;
    }
  }
  parse_base_type(type);
  while (parse_qualifier(specifiers)) {
  }
  return specifiers;
}

void Parser::parse_indirection(TypeSyntax& type) {
  type.is_pointer = accept("*");
  while (type.is_pointer && (at("const") || is_ignored_qualifier(peek().text))) next();
  if (at("*")) fail(peek().span, "a pointer cannot be kept in memory", "use an array of two dimensions");
  type.is_reference = accept("&") || accept("&&");
}

void Parser::parse_extents(TypeSyntax& type) {
  while (accept("[")) {
    if (type.extents.size() >= kMaxArrayRank)
      exceed(diagnostics_, peek().span, "an array has at most {} dimensions", kMaxArrayRank);
    const Expr* extent = type.extents.emplace_back(accept("]") ? nullptr : parse_enclosed("]"));
    if (extent && is_comma(*extent)) fail(extent->span, "an extent is one number", "write `a[m][n]`");
  }
}

const TypeSyntax* Parser::parse_type() {
  const auto nested = nest();
  TypeSyntax type = parse_specifiers().variable.type;
  parse_indirection(type);
  parse_extents(type);
  return &tree_.types.emplace_back(std::move(type));
}

Variable Parser::parse_declarator(Variable variable, bool needs_name) {
  TypeSyntax& type = variable.type;
  const bool is_grouped = at("(") && (at("&", 1) || at("*", 1)) && accept("(");
  parse_indirection(type);
  variable.span = type.span;
  if (needs_name || is_name(peek())) {
    const Token name = expect_name();
    variable.name = name.text;
    variable.span = name.span;
  }
  if (is_grouped) {
    expect(")");
    if (at("("))
      fail(variable.span, "there are no function pointers", "take a lambda as an `auto` parameter");
    if (std::exchange(type.is_pointer, false)) type.extents.push_back(nullptr);
  }
  parse_extents(type);
  if (type.is_pointer && !type.extents.empty())
    fail(variable.span, "a pointer cannot be kept in memory", "use an array of two dimensions");
  while (at("streaming") || (at("stride") && at("(", 1))) {
    if (next().text == "streaming") {
      variable.is_streaming = true;
    } else {
      next();
      parse_list(")", [&] { variable.strides.push_back(parse_assignment()); });
    }
  }
  return variable;
}

}  // namespace safecuda::frontend
