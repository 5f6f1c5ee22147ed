#include "frontend/syntax/parser.h"

#include <algorithm>

#include "base/limits.h"

namespace safecuda::frontend {
namespace {

// In the order of `<`.
constexpr std::string_view kKeywords[] = {
    "SHARED",    "__device__",    "__global__", "__host__", "__shared__", "alignof", "asm",       "auto",
    "bool",      "break",         "case",       "char",     "class",      "const",   "constexpr", "continue",
    "decltype",  "default",       "delete",     "do",       "double",     "else",    "enum",      "extern",
    "false",     "float",         "for",        "goto",     "if",         "inline",  "int",       "long",
    "namespace", "new",           "operator",   "requires", "return",     "short",   "signed",    "sizeof",
    "static",    "static_assert", "struct",     "switch",   "template",   "true",    "typedef",   "typename",
    "union",     "unsigned",      "using",      "void",     "volatile",   "while"};
static_assert(std::ranges::is_sorted(kKeywords));

}  // namespace

void NameTable::declare(std::string_view name, Kind kind) {
  kinds_[name].push_back(kind);
  declared_.push_back(name);
  if (kind != Kind::Value) members_[name] = kind;
}

NameTable::Kind NameTable::find(std::string_view name) const {
  const auto found = kinds_.find(name);
  return found == kinds_.end() || found->second.empty() ? find_member(name) : found->second.back();
}

NameTable::Kind NameTable::find_member(std::string_view name) const {
  const auto found = members_.find(name);
  return found == members_.end() ? Kind::Unknown : found->second;
}

NameTable::Nested::~Nested() {
  for (; table_.declared_.size() > count_; table_.declared_.pop_back()) {
    table_.kinds_[table_.declared_.back()].pop_back();
  }
}

Declarations Parser::parse_file() { return parse_declarations(Place::File, false); }

Name Parser::parse_entry_name() {
  Name name = parse_name();
  if (peek().kind != TokenKind::End) fail_expecting("the end of the name");
  return name;
}

Token Parser::next() {
  const Token token = peek();
  if (token.kind != TokenKind::End) position_++;
  return token;
}

bool Parser::accept(std::string_view text) {
  if (!at(text)) return false;
  position_++;
  return true;
}

void Parser::expect(std::string_view text) {
  if (accept(text)) return;
  if (text == ";" && position_ > 0 && peek().kind != TokenKind::Invalid) {
    const Span last = tokens_[position_ - 1].span;
    Diagnostic error{Code::Syntax, last, "expected `;` after this"};
    error.repair = Repair{"add `;`", {{{last.file, last.end, last.end}, ";"}}};
    error_count_++;
    report(diagnostics_, std::move(error));
    throw Abandon{};
  }
  fail_expecting("`" + std::string(text) + "`");
}

// Takes one `>` from the front of `>>` too.
void Parser::expect_closing_angle() {
  if (peek().text.size() < 2 || peek().text[0] != '>') return expect(">");
  tokens_[position_].text.remove_prefix(1);
  tokens_[position_].span.begin++;
}

bool Parser::is_name(const Token& token) {
  return token.kind == TokenKind::Word && !std::ranges::binary_search(kKeywords, token.text);
}

Token Parser::expect_name() {
  if (!is_name(peek())) fail_expecting("a name");
  return next();
}

// Adjacent strings are one.
std::string_view Parser::parse_string() {
  if (peek().kind != TokenKind::String) fail_expecting("a string");
  std::string& text = tree_.strings.emplace_back();
  while (peek().kind == TokenKind::String) {
    const std::optional<std::string> piece = read_quoted(peek().text);
    if (!piece || piece->find('\0') != std::string::npos) fail(peek().span, "this string has a bad escape");
    text += *piece;
    next();
  }
  return text;
}

Span Parser::since(Span start) const {
  return {start.file, start.begin, std::max(start.end, tokens_[std::max<size_t>(position_, 1) - 1].span.end)};
}

void Parser::complain(Span span, std::string message, std::string fix) {
  error_count_++;
  Diagnostic error{Code::Syntax, span, std::move(message)};
  if (!fix.empty()) error.remarks.push_back(std::move(fix));
  report(diagnostics_, std::move(error));
}

void Parser::fail(Span span, std::string message, std::string fix) {
  complain(span, std::move(message), std::move(fix));
  throw Abandon{};
}

void Parser::fail_expecting(std::string_view what) {
  const Token& token = peek();
  if (token.kind == TokenKind::Invalid) {
    error_count_++;
    throw Abandon{};
  }
  if (token.kind == TokenKind::End && position_ > 0)
    fail(tokens_[position_ - 1].span, "expected " + std::string(what) + ", but the file ends here");
  const std::string found = token.text.empty() ? "the end of the line" : "`" + std::string(token.text) + "`";
  fail(token.span, "expected " + std::string(what) + ", but found " + found);
}

Override<int> Parser::nest() {
  if (depth_ >= kMaxNesting)
    exceed(diagnostics_, peek().span, "this is nested more than {} deep", kMaxNesting);
  return {depth_, depth_ + 1};
}

// Moves past the statement or declaration that began at `start`, and at least to where it failed.
void Parser::recover(size_t start) {
  const size_t failed = position_;
  const bool is_loop = token_at(start).text == "for";
  int braces = 0;
  int parentheses = 0;
  for (position_ = start; peek().kind != TokenKind::End;) {
    if (at("}") && braces == 0 && position_ > start && position_ >= failed) return;
    const Token token = next();
    braces += token.text == "{" ? 1 : token.text == "}" && braces > 0 ? -1 : 0;
    parentheses += token.text == "(" ? 1 : token.text == ")" ? -1 : 0;
    if (position_ <= failed || braces > 0 || at("else")) continue;
    if (token.text == ";" && (!is_loop || parentheses <= 0)) return;
    if (token.text == "}" && !at("{") && !at(")") && !at(",") && !at(";") && !at("requires")) return;
  }
}

std::optional<size_t> Parser::skip_parentheses(size_t position, size_t end) const {
  for (int open = 0; position < end; position++) {
    open += token_at(position).text == "(" ? 1 : token_at(position).text == ")" ? -1 : 0;
    if (open <= 0) return position + 1;
  }
  return std::nullopt;
}

// Items with commas between them, and the closing bracket.
void Parser::parse_list(std::string_view closer, const std::function<void()>& parse_item) {
  const bool angles = closer == ">";
  const Override enclosed(in_angles_, angles);
  if (!at(closer)) {
    parse_item();
    while (accept(",") && !(closer == "}" && at("}"))) parse_item();
  }
  angles ? expect_closing_angle() : expect(closer);
}

// Notes `#pragma unroll` and `#pragma pingpong` on `loop`. Other pragmas are hints, and are ignored.
void Parser::parse_directive(Statement& loop) {
  const Span start = next().span;
  if (at("pragma") && at("unroll", 1)) {
    position_ += 2;
    loop.is_unrolled = true;
    if (peek().kind != TokenKind::DirectiveEnd) loop.unroll_count = parse_assignment();
    if (peek().kind != TokenKind::DirectiveEnd) fail_expecting("the end of the line");
  } else if (at("pragma") && at("pingpong", 1)) {
    loop.is_pingpong = true;
  } else if (!at("pragma")) {
    const std::string_view directive = peek().text;
    if (directive == "define") tree_.skipped_words.insert(peek(1).text);
    complain({start.file, start.begin, peek().span.end}, "there is no preprocessor",
             directive == "include"
                 ? "write `import \"file.scu\";` or `import std;`; CUDA's own names need no header"
             : directive == "define" ? "write a `constexpr` variable or a function"
                                     : "choose between pieces of code with `if constexpr`");
  }
  while (peek().kind != TokenKind::End && next().kind != TokenKind::DirectiveEnd) {
  }
}

}  // namespace safecuda::frontend
