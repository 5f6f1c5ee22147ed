// Parses statements.
#include "frontend/syntax/parser.h"

namespace safecuda::frontend {

const Statement* Parser::finish(Statement statement) {
  if (!statement.body && statement.kind != StatementKind::Braces) statement.span = since(statement.span);
  statement.end = tokens_[position_ - 1].span;
  return &tree_.statements.emplace_back(std::move(statement));
}

const Statement* Parser::parse_statement() {
  const auto nested = nest();
  Statement statement;
  while (peek().kind == TokenKind::Directive) parse_directive(statement);
  statement.span = peek().span;
  if (statement.is_unrolled && !at("for") && !at("while") && !at("do")) {
    complain(peek().span, "`#pragma unroll` must stand before a loop");
  }
  if (at("}") && tokens_[position_ - 1].kind == TokenKind::DirectiveEnd) return finish(std::move(statement));
  if (at("{")) return parse_braces();
  if (parse_control(statement) || parse_group_statement(statement)) return finish(std::move(statement));
  return parse_simple_statement();
}

const Statement* Parser::parse_body() {
  const NameTable::Nested scope(names_);
  return parse_statement();
}

const Statement* Parser::parse_braces() {
  const NameTable::Nested scope(names_);
  Statement braces{StatementKind::Braces, peek().span};
  expect("{");
  while (!at("}")) {
    if (peek().kind == TokenKind::End || at("__global__")) fail(braces.span, "this `{` has no closing `}`");
    const size_t start = position_;
    try {
      braces.statements.push_back(parse_statement());
    } catch (const Abandon&) {
      if (peek().kind == TokenKind::End || at("__global__")) throw;
      recover(start);
    }
  }
  next();
  return finish(std::move(braces));
}

// A declaration or an expression, with its `;`.
const Statement* Parser::parse_simple_statement() {
  Statement statement{.span = peek().span};
  if (at("using") || at("static_assert") || at_type_definition() || at_variable_declaration()) {
    statement.kind = StatementKind::Declarations;
    parse_declaration(Place::Function, statement.declarations);
  } else {
    if (!at(";")) statement.value = parse_expression();
    expect(";");
  }
  return finish(std::move(statement));
}

bool Parser::at_declaring_condition() const {
  const std::optional<size_t> end = skip_type(position_);
  if (!end) return false;
  const size_t name = *end + (token_at(*end).text == "&" ? 1 : 0);
  return is_name(token_at(name)) && token_at(name + 1).text == "=";
}

// The parenthesis of an `if` or a `switch`.
void Parser::parse_condition(Statement& statement) {
  expect("(");
  int open = 1;
  size_t ahead = 0;
  for (; open > 0 && !at(";", ahead) && !at("{", ahead) && peek(ahead).kind != TokenKind::End; ahead++) {
    open += at("(", ahead) ? 1 : at(")", ahead) ? -1 : 0;
  }
  if (open == 1 && at(";", ahead)) statement.setup = parse_simple_statement();
  if (!statement.setup && at_declaring_condition()) {
    Statement setup{StatementKind::Declarations, peek().span};
    Variable variable = parse_declarator(parse_specifiers().variable, true);
    parse_initializer(variable);
    statement.value =
        make({.kind = ExprKind::Name, .span = variable.span, .name = {{{variable.name}}, variable.span}});
    setup.declarations = {declare_variable(std::move(variable), {})};
    statement.setup = finish(std::move(setup));
    expect(")");
  } else {
    statement.value = parse_enclosed(")");
  }
  statement.span = since(statement.span);
}

// A chain of `else if` is read in a loop, so it does not count as nesting.
void Parser::parse_if(Statement& statement) {
  std::vector<Statement> chain;
  const Statement* otherwise = nullptr;
  while (true) {
    Statement& link = chain.emplace_back(Statement{StatementKind::If, next().span});
    link.is_constexpr = accept("constexpr");
    parse_condition(link);
    link.body = parse_body();
    if (!accept("else")) break;
    if (at("if")) continue;
    otherwise = parse_body();
    break;
  }
  for (; chain.size() > 1; chain.pop_back()) {
    chain.back().otherwise = otherwise;
    otherwise = finish(std::move(chain.back()));
  }
  statement = std::move(chain.front());
  statement.otherwise = otherwise;
}

void Parser::parse_for(Statement& statement) {
  statement.kind = StatementKind::For;
  expect("(");
  size_t ahead = at("const") ? 1 : 0;
  if (const std::optional<size_t> end = skip_type(position_)) ahead = *end - position_;
  if (at("&", ahead) || at("&&", ahead)) ahead++;
  if (ahead > 0 && is_name(peek(ahead)) && at(":", ahead + 1) && !at_level_specifier(position_ + ahead)) {
    statement.kind = StatementKind::ForEach;
    statement.declarations = {declare_variable(parse_declarator(parse_specifiers().variable, true), {})};
    expect(":");
    statement.value = parse_enclosed(")");
  } else {
    statement.setup = parse_simple_statement();
    if (!accept(";")) statement.value = parse_enclosed(";");
    if (!accept(")")) statement.step = parse_enclosed(")");
  }
  statement.span = since(statement.span);
  statement.body = parse_body();
}

bool Parser::parse_control(Statement& statement) {
  const NameTable::Nested scope(names_);
  if (at("if")) {
    parse_if(statement);
  } else if (accept("for")) {
    parse_for(statement);
  } else if (accept("while")) {
    statement.kind = StatementKind::For;
    expect("(");
    if (at_declaring_condition())
      fail(peek().span, "a declaration in the condition of `while` is not supported",
           "declare it before the loop");
    statement.value = parse_enclosed(")");
    statement.span = since(statement.span);
    statement.body = parse_body();
  } else if (accept("do")) {
    statement.kind = StatementKind::Do;
    statement.body = parse_body();
    expect("while");
    statement.value = parse_parenthesized();
    expect(";");
  } else if (accept("switch")) {
    statement.kind = StatementKind::Switch;
    parse_condition(statement);
    statement.body = parse_braces();
  } else if (at("case") || at("default")) {
    statement.kind = StatementKind::Case;
    if (next().text == "case") statement.value = parse_assignment();
    expect(":");
  } else if (at("break") || at("continue")) {
    statement.kind = next().text == "break" ? StatementKind::Break : StatementKind::Continue;
    expect(";");
  } else if (accept("return")) {
    statement.kind = StatementKind::Return;
    if (!at(";")) statement.value = parse_expression();
    expect(";");
  } else if (at("goto")) {
    fail(peek().span, "there is no `goto`", "use `break`, `continue` or `return`");
  } else {
    return false;
  }
  return true;
}

// A call to a function of such a name is followed by neither a name nor a brace.
bool Parser::at_pipeline_statement() const {
  if (!(at("produce") || at("consume")) || !at("(", 1)) return false;
  size_t ahead = 2;
  for (int open = 1; open > 0; ahead++) {
    if (at(";", ahead) || peek(ahead).kind == TokenKind::End) return false;
    open += at("(", ahead) ? 1 : at(")", ahead) ? -1 : 0;
  }
  return is_name(peek(ahead)) || at("{", ahead);
}

bool Parser::parse_group_statement(Statement& statement) {
  const bool is_unclaimed = names_.find(peek().text) == NameKind::Unknown;
  if (at("at") && at("(", 1) &&
      (at(":", 3) || (level_named(peek(2).text) && (is_name(peek(4)) || is_unclaimed)))) {
    statement.kind = StatementKind::At;
    position_ += 2;
    statement.level = parse_level();
    expect(")");
    statement.name = expect_name().text;
    if (at("@")) statement.clauses = parse_annotation();
    expect(";");
  } else if (at("invoke") && at("(", 1) && (at(":", 3) || at("{", 4) || is_unclaimed)) {
    statement.kind = StatementKind::Invoke;
    position_ += 2;
    // A bare level may be a scope's name too, which elaboration decides.
    if (!at(":", 1)) statement.name = peek().text;
    if (level_named(peek().text) || at(":", 1)) {
      statement.level = parse_level();
    } else {
      expect_name();
    }
    expect(")");
    statement.span = since(statement.span);
    statement.body = parse_body();
  } else if (at("unsafe") && at("{", 1)) {
    statement.kind = StatementKind::Unsafe;
    next();
    statement.body = parse_braces();
  } else if (at("asm") || at("__asm__")) {
    parse_asm(statement);
  } else if (at_pipeline_statement()) {
    statement.kind = next().text == "produce" ? StatementKind::Produce : StatementKind::Consume;
    statement.value = parse_parenthesized();
    if (!at("{")) statement.name = next().text;
    statement.span = since(statement.span);
    const NameTable::Nested scope(names_);
    if (!statement.name.empty()) names_.declare(statement.name, NameKind::Value);
    statement.body = parse_braces();
  } else {
    return false;
  }
  return true;
}

void Parser::parse_asm(Statement& statement) {
  statement.kind = StatementKind::Asm;
  next();
  if (at("volatile") || at("__volatile__")) next();
  expect("(");
  statement.name = parse_string();
  for (int section = 0; at(":") || at("::");) {
    section += static_cast<int>(next().text.size());
    while (peek().kind == TokenKind::String) {
      const std::string_view constraint = parse_string();
      std::vector<AsmOperand>& operands = section == 1 ? statement.outputs : statement.inputs;
      if (section <= 2) operands.push_back({constraint, parse_parenthesized()});
      if (!accept(",")) break;
    }
  }
  expect(")");
  expect(";");
}

}  // namespace safecuda::frontend
