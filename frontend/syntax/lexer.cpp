#include "frontend/syntax/lexer.h"

#include <algorithm>
#include <optional>

#include "base/limits.h"

namespace safecuda::frontend {
namespace {

// Longest first.
constexpr std::string_view kPunctuators[] = {
    "<<<", "<<=", ">>=", "...", "::", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=",
    "-=",  "*=",  "/=",  "%=",  "&=", "|=", "^=", "<>", "(",  ")",  "[",  "]",  "{",  "}",  "<",  ">",  ",",
    ";",   ":",   "?",   ".",   "+",  "-",  "*",  "/",  "%",  "&",  "|",  "^",  "~",  "!",  "=",  "@"};

constexpr std::pair<std::string_view, std::string_view> kOperatorWords[] = {
    {"and", "&&"},  {"or", "||"},   {"not", "!"},     {"not_eq", "!="}, {"xor", "^"},    {"bitand", "&"},
    {"bitor", "|"}, {"compl", "~"}, {"and_eq", "&="}, {"or_eq", "|="},  {"xor_eq", "^="}};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_part(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}
bool is_past_ascii(char c) { return static_cast<unsigned char>(c) >= 0x80; }

class Lexer {
 public:
  Lexer(std::string_view text, FileId file, Diagnostics& diagnostics)
      : text_(text), file_(file), diagnostics_(diagnostics) {}

  std::vector<Token> run() {
    while (position_ < text_.size()) {
      start_ = position_;
      if (!skip_blank()) read_token();
    }
    start_ = position_;
    end_line();
    push(TokenKind::End);
    return std::move(tokens_);
  }

 private:
  char peek(size_t ahead = 0) const {
    return position_ + ahead < text_.size() ? text_[position_ + ahead] : 0;
  }
  bool at(std::string_view text) const { return text_.substr(position_).starts_with(text); }
  Span span() const { return {file_, static_cast<uint32_t>(start_), static_cast<uint32_t>(position_)}; }

  void push(TokenKind kind) { tokens_.push_back({kind, text_.substr(start_, position_ - start_), span()}); }

  void push_word() {
    push(TokenKind::Word);
    for (const auto& [word, punctuator] : kOperatorWords) {
      if (tokens_.back().text == word) tokens_.back() = {TokenKind::Punctuator, punctuator, span()};
    }
  }

  // An attribute such as `[[nodiscard]]` is only a hint, so its tokens go once its last one is read.
  void drop_attribute() {
    const auto ends_in_two = [&](std::string_view text) {
      return tokens_.size() >= 2 && tokens_.back().text == text && tokens_[tokens_.size() - 2].text == text;
    };
    if (ends_in_two("[")) attribute_start_ = tokens_.size() - 2;
    if (tokens_.back().text == ";" || tokens_.back().text == "{") attribute_start_.reset();
    if (attribute_start_ && ends_in_two("]")) tokens_.resize(*std::exchange(attribute_start_, std::nullopt));
  }

  void reject(std::string message) {
    report(diagnostics_, {Code::Syntax, span(), std::move(message)});
    push(TokenKind::Invalid);
  }

  void end_line() {
    if (std::exchange(in_directive_, false)) push(TokenKind::DirectiveEnd);
  }

  bool skip_blank() {
    if (peek() == '\n') end_line();
    if (std::string_view(" \t\r\f\v\n").find(peek()) != std::string_view::npos) {
      position_++;
    } else if (at("\\\n")) {
      position_ += 2;
    } else if (at("//")) {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (at("/*")) {
      skip_block_comment();
    } else {
      return false;
    }
    return true;
  }

  void skip_block_comment() {
    position_ += 2;
    const size_t end = text_.find("*/", position_);
    if (end == std::string_view::npos) reject("this comment has no closing `*/`");
    position_ = end == std::string_view::npos ? text_.size() : end + 2;
  }

  void read_token() {
    if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) return read_number();
    if (is_word_part(peek())) {
      while (is_word_part(peek())) position_++;
      if (position_ - start_ > kMaxNameBytes)
        exceed(diagnostics_, span(), "a name has at most {} characters", kMaxNameBytes);
      return push_word();
    }
    if (peek() == '"' || peek() == '\'') return read_quoted();
    if (peek() == '#') {
      position_++;
      return push(std::exchange(in_directive_, true) ? TokenKind::Punctuator : TokenKind::Directive);
    }
    for (const std::string_view punctuator : kPunctuators) {
      if (punctuator[0] != peek() || !at(punctuator)) continue;
      position_ += punctuator.size();
      push(TokenKind::Punctuator);
      return drop_attribute();
    }
    const bool past_ascii = is_past_ascii(peek());
    position_++;
    while (past_ascii && is_past_ascii(peek())) position_++;
    reject(past_ascii ? "only comments and strings can hold characters outside ASCII"
                      : "this character has no meaning here");
  }

  void read_number() {
    const std::string_view exponents = at("0x") || at("0X") ? "pP" : "eE";
    while (is_word_part(peek()) || peek() == '.' || (peek() == '\'' && is_word_part(peek(1)))) {
      const bool has_sign =
          exponents.find(peek()) != std::string_view::npos && (peek(1) == '+' || peek(1) == '-');
      position_ += has_sign ? 2 : 1;
    }
    push(TokenKind::Number);
  }

  void read_quoted() {
    const char quote = text_[position_++];
    while (position_ < text_.size() && peek() != quote && peek() != '\n') {
      position_ += peek() == '\\' && position_ + 1 < text_.size() ? 2 : 1;
    }
    if (peek() != quote) return reject(std::string("this literal has no closing ") + quote);
    position_++;
    push(quote == '"' ? TokenKind::String : TokenKind::Character);
  }

  std::string_view text_;
  FileId file_;
  Diagnostics& diagnostics_;
  std::vector<Token> tokens_;
  size_t start_ = 0;
  size_t position_ = 0;
  std::optional<size_t> attribute_start_;
  bool in_directive_ = false;
};

}  // namespace

std::vector<Token> tokenize(std::string_view text, FileId file, Diagnostics& diagnostics) {
  return Lexer(text, file, diagnostics).run();
}

bool starts_statement(const Sources& sources, Span place) {
  Diagnostics ignored;
  std::vector<Token> tokens;
  try {
    tokens = tokenize(sources[place.file].text, place.file, ignored);
  } catch (const LimitReached&) {
    return false;
  }
  auto token = std::ranges::find(tokens, place.begin, [](const Token& each) { return each.span.begin; });
  if (token == tokens.begin() || token == tokens.end()) return false;
  const auto is_one_of = [](const Token& each, std::string_view marks) {
    return each.kind == TokenKind::Punctuator && marks.find(each.text[0]) != std::string_view::npos;
  };
  if (!is_one_of(token[-1], ";{}")) return false;
  // A loop's header ends in a parenthesis, and a list of values holds no semicolon.
  bool has_semicolon = false;
  for (int depth = 0; token != tokens.end(); ++token) {
    has_semicolon |= is_one_of(*token, ";");
    if (is_one_of(*token, "({")) depth++;
    if (is_one_of(*token, ")}") && --depth < 0) return token->text == "}" && has_semicolon;
  }
  return false;
}

}  // namespace safecuda::frontend
