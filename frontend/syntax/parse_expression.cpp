// Parses expressions, by precedence climbing.

#include "frontend/syntax/parser.h"

namespace safecuda::frontend {
namespace {

bool is_prefix(Operator op) {
  using enum Operator;
  return op == Increment || op == Decrement || op == Plus || op == Minus || op == Not || op == Tilde ||
         op == Star || op == Ampersand;
}

bool is_assignment(const Token& token) {
  return token.kind == TokenKind::Punctuator && token.text.ends_with('=') &&
         operator_spelled(token.text) == Operator::None;
}

}  // namespace

const Expr* Parser::make(Expr expr) {
  expr.span = since(expr.span);
  return &tree_.expressions.emplace_back(std::move(expr));
}

const Expr* Parser::parse_expression() {
  const Span start = peek().span;
  const Expr* left = parse_assignment();
  while (accept(",")) left = make({ExprKind::Binary, start, Operator::Comma, {left, parse_assignment()}});
  return left;
}

const Expr* Parser::parse_enclosed(std::string_view closer) {
  const Override enclosed(in_angles_, false);
  const Expr* expr = parse_expression();
  expect(closer);
  return expr;
}

const Expr* Parser::parse_parenthesized() {
  expect("(");
  return parse_enclosed(")");
}

const Expr* Parser::parse_assignment() {
  const auto nested = nest();
  const Span start = peek().span;
  const Expr* left = parse_binary(1);
  if (accept("?")) {
    const Expr* chosen = parse_enclosed(":");
    return make({ExprKind::Conditional, start, {}, {left, chosen, parse_assignment()}});
  }
  if (!is_assignment(peek())) return left;
  const std::string_view text = next().text;
  const Operator op = operator_spelled(text.substr(0, text.size() - 1));
  return make({ExprKind::Assign, start, op, {left, parse_assignment()}});
}

const Expr* Parser::parse_binary(int least_precedence) {
  const Span start = peek().span;
  const Expr* left = parse_prefix();
  while (true) {
    const Operator op = operator_spelled(peek().text);
    const int precedence = traits_of(op).precedence;
    if (precedence < least_precedence || (in_angles_ && (at(">") || at(">>")))) return left;
    next();
    left = make({ExprKind::Binary, start, op, {left, parse_binary(precedence + 1)}});
  }
}

const Expr* Parser::parse_prefix() {
  const Span start = peek().span;
  if (const Operator op = operator_spelled(peek().text); is_prefix(op)) {
    next();
    const auto nested = nest();
    return make({ExprKind::Prefix, start, op, {parse_prefix()}});
  }
  if (at("sizeof") || at("alignof")) return parse_sizeof();
  if (at("(") && at_whole_type(position_ + 1)) {
    next();
    const auto nested = nest();
    const TypeSyntax* type = parse_type();
    expect(")");
    return make({.kind = ExprKind::Cast, .span = start, .operands = {parse_prefix()}, .type = type});
  }
  if (at("(") && is_name(peek(1)) && at("*", 2) && at(")", 3)) {
    fail(peek(1).span, "memory cannot be seen as another type",
         "access the elements one by one: adjacent accesses merge, up to 16 bytes");
  }
  return parse_postfix(parse_primary());
}

const Expr* Parser::parse_sizeof() {
  const auto nested = nest();
  const ExprKind kind = at("sizeof") ? ExprKind::Sizeof : ExprKind::Alignof;
  const Span start = next().span;
  if (!at("(") || !at_whole_type(position_ + 1)) return make({kind, start, {}, {parse_prefix()}});
  next();
  const TypeSyntax* type = parse_type();
  expect(")");
  return make({.kind = kind, .span = start, .type = type});
}

const Expr* Parser::parse_postfix(const Expr* operand) {
  const Span start = operand->span;
  while (true) {
    if (accept("[")) {
      operand = make({ExprKind::Index, start, {}, {operand, parse_enclosed("]")}});
    } else if (accept("(")) {
      std::vector<const Expr*> operands = {operand};
      parse_list(")", [&] { operands.push_back(parse_assignment()); });
      operand = make({ExprKind::Call, start, {}, std::move(operands)});
    } else if (at(".") || at("->")) {
      if (next().text == "->") operand = make({ExprKind::Prefix, start, Operator::Star, {operand}});
      const Span name_span = peek().span;
      Name name{{parse_name_part(true)}, name_span};
      operand =
          make({.kind = ExprKind::Member, .span = start, .operands = {operand}, .name = std::move(name)});
    } else if (at("++") || at("--")) {
      operand = make({ExprKind::Postfix, start, operator_spelled(next().text), {operand}});
    } else if (at("<<<")) {
      fail(peek().span, "a launch has no `<<<...>>>`",
           "the kernel states its own grid: `@ {block == ceil_div(n, 256), thread == 256}`");
    } else {
      return operand;
    }
  }
}

const Expr* Parser::parse_primary() {
  const Token token = peek();
  if (token.kind == TokenKind::String) return make({ExprKind::String, token.span, {}, {}, parse_string()});
  if (token.kind == TokenKind::Number || token.kind == TokenKind::Character || at("true") || at("false"))
    return parse_number();
  if (accept("(")) {
    Expr inner = *parse_enclosed(")");
    inner.span = token.span;
    return make(std::move(inner));
  }
  if (at("{")) return parse_braced_list();
  if (at("[")) return parse_lambda();
  if (at("static_cast") || at("reinterpret_cast") || at("const_cast")) return parse_named_cast();
  if ((at("rank") || at("size")) && at("(", 1) && level_named(peek(2).text) && (at(")", 3) || at(":", 3))) {
    position_ += 2;
    const LevelSyntax level = parse_level();
    expect(")");
    return make(
        {.kind = token.text == "rank" ? ExprKind::Rank : ExprKind::Size, .span = token.span, .level = level});
  }
  if (at("new") || at("delete")) fail(token.span, "there is no heap", "declare a local or `SHARED` array");
  if (skip_type(position_) && !at_whole_type(position_)) return parse_construction();
  if (!is_name(token) && !at("::")) fail_expecting("an expression");
  return make({.kind = ExprKind::Name, .span = token.span, .name = parse_name()});
}

const Expr* Parser::parse_number() {
  const Token token = peek();
  std::optional<Number> number;
  if (token.kind == TokenKind::Number) {
    number = read_number(token.text);
  } else if (token.kind == TokenKind::Word) {
    number = Number{{ir::Type::Bool, at("true") ? 1U : 0U}};
  } else if (const std::optional<std::string> text = read_quoted(token.text); text && text->size() == 1) {
    number = Number{ir::integer_scalar(ir::Type::I8, text->front())};
  }
  if (!number) fail(token.span, "this literal is malformed, or fits no type");
  next();
  return make({.kind = ExprKind::Number, .span = token.span, .number = *number});
}

const Expr* Parser::parse_named_cast() {
  const Token word = next();
  if (word.text != "static_cast") {
    fail(word.span, "there is no `" + std::string(word.text) + "`",
         "`bit_cast<T>(x)` gives a value's bits as another type, and adjacent accesses merge without a cast");
  }
  expect("<");
  const TypeSyntax* type = parse_type();
  expect_closing_angle();
  return make({.kind = ExprKind::Cast, .span = word.span, .operands = {parse_parenthesized()}, .type = type});
}

// `T(x)`, `T()` and `T{...}`.
const Expr* Parser::parse_construction() {
  const Span start = peek().span;
  TypeSyntax type;
  parse_base_type(type);
  if (!at("(") && !at("{")) fail_expecting("`(` or `{`");
  const bool is_call = at("(");
  const Expr* list = parse_braced_list(is_call ? ")" : "}");
  return make({.kind = ExprKind::Cast,
               .span = start,
               .operands = {is_call && list->operands.size() == 1 ? list->operands[0] : list},
               .type = &tree_.types.emplace_back(std::move(type))});
}

const Expr* Parser::parse_braced_list(std::string_view closer) {
  Expr list{ExprKind::List, next().span};
  parse_list(closer, [&] {
    if (!at(".")) return list.operands.push_back(parse_assignment());
    const Span start = next().span;
    const std::string_view field = expect_name().text;
    if (!at("{")) expect("=");
    list.operands.push_back(make({ExprKind::Designated, start, {}, {parse_assignment()}, field}));
  });
  return make(std::move(list));
}

Capture Parser::parse_capture() {
  Capture capture{.span = peek().span};
  if (accept("=")) return capture;
  capture.by_reference = accept("&");
  if (capture.by_reference && !is_name(peek())) return capture;
  capture.span = peek().span;
  capture.kind = at("this") ? Capture::Kind::This : Capture::Kind::Named;
  capture.name = expect_name().text;
  if (accept("=")) capture.initializer = parse_assignment();
  names_.declare(capture.name, NameKind::Value);
  return capture;
}

const Expr* Parser::parse_lambda() {
  const NameTable::Nested scope(names_);
  const Override enclosed(in_angles_, false);
  const size_t first = position_;
  FunctionSyntax lambda{
      .role = FunctionRole::Lambda, .name = "the lambda", .span = next().span, .is_const = true};
  lambda.result.kind = TypeSyntax::Kind::Auto;
  parse_list("]", [&] { lambda.captures.push_back(parse_capture()); });
  lambda.span = since(lambda.span);
  if (at("<")) lambda.template_parameters = parse_template_parameters();
  accept("__device__");
  if (at("(")) parse_parameters(lambda);
  parse_function_suffixes(lambda);
  lambda.body = parse_braces();
  for (size_t i = first + 1; i < position_; i++) {
    if (is_name(tokens_[i]) && tokens_[i - 1].text != ".") lambda.mentioned.insert(tokens_[i].text);
  }
  for (const Variable& parameter : lambda.parameters) lambda.mentioned.erase(parameter.name);
  return make({.kind = ExprKind::Lambda,
               .span = tokens_[first].span,
               .lambda = &tree_.functions.emplace_back(std::move(lambda))});
}

}  // namespace safecuda::frontend
