// Cuts a source file into tokens.
#pragma once

#include <string_view>
#include <vector>

#include "base/io/source.h"
#include "frontend/syntax/reporter.h"

namespace safecuda::frontend {

enum class TokenKind : uint8_t {
  Word,  // A name or a keyword.
  Number,
  String,
  Character,
  Punctuator,
  Directive,  // The `#` that starts a line. Its tokens follow, and then a DirectiveEnd.
  DirectiveEnd,
  Invalid,  // Its error is already reported.
  End,
};

struct Token {
  TokenKind kind = TokenKind::End;
  std::string_view text;
  Span span;
};

// The last token is an End.
std::vector<Token> tokenize(std::string_view text, FileId file, Diagnostics& diagnostics);

// Whether `place` starts a statement of a braced block, so that another can be written before it.
bool starts_statement(const Sources& sources, Span place);

}  // namespace safecuda::frontend
