// Parses declarations: variables, functions and their annotations, types, namespaces and imports.
#include "frontend/syntax/parser.h"

namespace safecuda::frontend {

const Declaration* Parser::make(Declaration declaration) {
  return &tree_.declarations.emplace_back(std::move(declaration));
}

Declarations Parser::parse_declarations(Place place, bool in_braces) {
  const auto nested = nest();
  Declarations declarations;
  if (in_braces) expect("{");
  while (peek().kind != TokenKind::End && !(in_braces && at("}"))) {
    const size_t start = position_;
    try {
      parse_declaration(place, declarations);
    } catch (const Abandon&) {
      if (position_ == start || !at("__global__")) recover(start);
      for (size_t i = start; i < position_; i++) tree_.skipped_words.insert(tokens_[i].text);
    }
  }
  if (in_braces) expect("}");
  return declarations;
}

bool Parser::at_type_definition() const {
  const size_t ahead = at("typedef") ? 1 : 0;
  if (!at("struct", ahead) && !at("class", ahead) && !at("enum", ahead)) return false;
  return !is_name(peek(ahead + 1)) || !(is_name(peek(ahead + 2)) || at("*", ahead + 2) || at("&", ahead + 2));
}

void Parser::parse_declaration(Place place, Declarations& into) {
  if (peek().kind == TokenKind::Directive) {
    Statement no_loop;
    return parse_directive(no_loop);
  }
  if (accept(";")) return;
  if (place == Place::Struct && at("public") && at(":", 1)) {
    position_ += 2;
    return;
  }
  if (place == Place::File && at("import")) return into.push_back(parse_import());
  if (place == Place::File && at("namespace")) return into.push_back(parse_namespace());
  if (at("static_assert")) return into.push_back(parse_static_assert());

  std::vector<TemplateParameter> parameters;
  std::optional<NameTable::Nested> template_scope;
  if (accept("template")) {
    template_scope.emplace(names_);
    parameters = parse_template_parameters();
  }
  if (at("using")) {
    into.push_back(parse_using(parameters));
  } else if (at_type_definition()) {
    Specifiers specifiers{.is_typedef = accept("typedef")};
    const Declaration* type = at("enum") ? parse_enum() : parse_struct(parameters);
    if (type) into.push_back(type);
    if (!type || !is_name(peek()) || at_variable_declaration()) {
      expect(";");
    } else if (specifiers.is_typedef && at(type->name)) {
      next();
      expect(";");
    } else {
      specifiers.variable.type = {TypeSyntax::Kind::Named, type->span, {}, {{{type->name}}, type->span}};
      parse_declarators(place, specifiers, {}, into);
    }
  } else {
    const Specifiers specifiers = parse_specifiers();
    const size_t name = position_ + (at("&") ? 1 : 0);
    const std::optional<size_t> after =
        token_at(name + 1).text == "<" ? skip_template_arguments(name + 1) : name + 1;
    if (place == Place::File && is_name(token_at(name)) && after && token_at(*after).text == "::") {
      fail(token_at(name).span, "defining a member outside its struct or namespace is not supported",
           "move the definition inside");
    }
    if (place != Place::Function && at_function_declarator()) {
      into.push_back(parse_function(specifiers, parameters));
    } else {
      parse_declarators(place, specifiers, parameters, into);
    }
  }
  if (!template_scope || into.empty()) return;
  template_scope.reset();
  const DeclarationKind kind = into.back()->kind;
  const bool is_type = kind == DeclarationKind::Struct || kind == DeclarationKind::Alias;
  names_.declare(into.back()->name, is_type ? NameKind::TypeTemplate : NameKind::Template);
}

std::vector<TemplateParameter> Parser::parse_template_parameters() {
  if (!at("<") || at(">", 1))
    fail(peek().span, "templates have no specialisations", "write an overload, or use `if constexpr`");
  next();
  std::vector<TemplateParameter> parameters;
  parse_list(">", [&] {
    TemplateParameter parameter;
    if (!accept("typename") && !accept("class")) parameter.type = parse_type();
    if (at("...")) fail(peek().span, "there are no parameter packs");
    parameter.name = expect_name().text;
    if (accept("=")) parameter.fallback = parse_template_argument();
    names_.declare(parameter.name, parameter.type ? NameKind::Value : NameKind::Type);
    parameters.push_back(parameter);
  });
  return parameters;
}

const Declaration* Parser::parse_import() {
  const Span start = next().span;
  std::optional<std::string> path;
  if (!accept("std")) {
    if (peek().kind != TokenKind::String) fail_expecting("`std` or a file's name in quotes");
    path = parse_string();
  }
  const Span span = since(start);
  expect(";");
  return make({.kind = DeclarationKind::Namespace, .span = span, .members = importer_(path, span)});
}

void Parser::parse_name_of(Declaration& declaration) {
  declaration.span = peek().span;
  declaration.name = expect_name().text;
}

const Declaration* Parser::parse_namespace() {
  Declaration space{.kind = DeclarationKind::Namespace, .span = next().span};
  if (!at("{")) parse_name_of(space);
  if (at("::")) {
    const auto nested = nest();
    space.members = {parse_namespace()};
  } else {
    const NameTable::Nested scope(names_);
    space.members = parse_declarations(Place::File, true);
  }
  return make(std::move(space));
}

const Declaration* Parser::parse_using(std::vector<TemplateParameter> parameters) {
  next();
  Declaration declaration{.template_parameters = std::move(parameters)};
  if (at("=", 1)) {
    declaration.kind = DeclarationKind::Alias;
    parse_name_of(declaration);
    next();
    declaration.type = parse_type();
    names_.declare(declaration.name, NameKind::Type);
  } else {
    declaration.kind = accept("namespace") ? DeclarationKind::UsingNamespace : DeclarationKind::UsingName;
    declaration.target = parse_name();
    declaration.name = declaration.target.parts.back().text;
    declaration.span = declaration.target.span;
  }
  expect(";");
  return make(std::move(declaration));
}

const Declaration* Parser::parse_static_assert() {
  Declaration assertion{.kind = DeclarationKind::StaticAssert, .span = next().span};
  expect("(");
  assertion.value = parse_assignment();
  if (accept(",")) assertion.name = parse_string();
  expect(")");
  expect(";");
  return make(std::move(assertion));
}

// Gives null for `struct Name;`, which only announces one.
const Declaration* Parser::parse_struct(std::vector<TemplateParameter> parameters) {
  Declaration type{DeclarationKind::Struct, {}, next().span, std::move(parameters)};
  if (accept("alignas") || accept("__align__")) type.value = parse_parenthesized();
  type.name = tree_.strings.emplace_back(fmt::format("(struct {})", tree_.declarations.size()));
  if (!at("{")) parse_name_of(type);
  if (at("<")) fail(peek().span, "templates have no specialisations", "use `if constexpr` in the members");
  if (at(":")) fail(peek().span, "a struct has no base", "make the base a field");
  names_.declare(type.name, type.template_parameters.empty() ? NameKind::Type : NameKind::TypeTemplate);
  if (at(";")) return nullptr;
  const NameTable::Nested scope(names_);
  type.members = parse_declarations(Place::Struct, true);
  return make(std::move(type));
}

const Declaration* Parser::parse_enum() {
  Declaration type{.kind = DeclarationKind::Enum, .span = next().span};
  type.is_scoped = accept("class") || accept("struct");
  type.name = tree_.strings.emplace_back(fmt::format("(enum {})", tree_.declarations.size()));
  if (is_name(peek())) parse_name_of(type);
  names_.declare(type.name, NameKind::Type);
  if (accept(":")) type.type = parse_type();
  expect("{");
  parse_list("}", [&] {
    const Token name = expect_name();
    const Expr* value = accept("=") ? parse_assignment() : nullptr;
    type.members.push_back(make({.name = name.text, .span = name.span, .value = value}));
    if (!type.is_scoped) names_.declare(name.text, NameKind::Value);
  });
  return make(std::move(type));
}

void Parser::parse_declarators(Place place, const Specifiers& specifiers,
                               const std::vector<TemplateParameter>& parameters, Declarations& into) {
  if (place == Place::Struct && at("(") && !at("&", 1) && !at("*", 1)) {
    fail(specifiers.variable.type.span, "a struct has no constructors",
         "initialise it with braces, or write a function that returns one");
  }
  if (at("[") || (at("&") && at("[", 1)))
    fail(peek().span, "there are no structured bindings", "name the struct");
  do {
    Variable variable = parse_declarator(specifiers.variable, true);
    if (specifiers.is_typedef) {
      names_.declare(variable.name, NameKind::Type);
      into.push_back(make({.kind = DeclarationKind::Alias,
                           .name = variable.name,
                           .span = variable.span,
                           .type = &tree_.types.emplace_back(std::move(variable.type))}));
      continue;
    }
    parse_initializer(variable);
    into.push_back(declare_variable(std::move(variable), parameters));
  } while (accept(","));
  expect(";");
}

const Declaration* Parser::declare_variable(Variable variable,
                                            const std::vector<TemplateParameter>& parameters) {
  names_.declare(variable.name, NameKind::Value);
  const Variable& stored = tree_.variables.emplace_back(std::move(variable));
  return make({DeclarationKind::Variable, stored.name, stored.span, parameters, &stored});
}

void Parser::parse_initializer(Variable& variable) {
  variable.is_view = at("<>");
  if (accept("=") || accept("<>")) {
    variable.initializer = parse_assignment();
  } else if (at("{")) {
    variable.initializer = parse_braced_list();
  } else if (at("(")) {
    const Expr* list = parse_braced_list(")");
    variable.initializer = list->operands.size() == 1 ? list->operands[0] : list;
  }
}

bool Parser::at_function_declarator() const {
  const size_t ahead = at("*") || at("&") ? 1 : 0;
  return at("operator", ahead) || (is_name(peek(ahead)) && at("(", ahead + 1));
}

const Declaration* Parser::parse_function(const Specifiers& specifiers,
                                          std::vector<TemplateParameter> parameters) {
  FunctionSyntax function{.template_parameters = std::move(parameters),
                          .result = specifiers.variable.type,
                          .is_constexpr = specifiers.variable.is_constexpr,
                          .says_device = specifiers.is_device,
                          .is_static = specifiers.variable.is_static};
  if (specifiers.is_host && !specifiers.is_device) function.role = FunctionRole::Host;
  if (specifiers.is_global) function.role = FunctionRole::Kernel;
  parse_indirection(function.result);
  function.span = peek().span;
  function.name = next().text;
  if (function.name == "operator") {
    if (peek().kind != TokenKind::Punctuator) fail_expecting("an operator");
    function.overloaded = operator_spelled(peek().text);
    std::string name = "operator" + std::string(next().text);
    if (name.ends_with('(') || name.ends_with('[')) name += next().text;
    function.name = tree_.strings.emplace_back(std::move(name));
    function.span = since(function.span);
  }
  if (!function.template_parameters.empty()) {
    names_.declare(function.name, NameKind::Template);
  } else if (names_.find(function.name) != NameKind::Template) {
    names_.declare(function.name, NameKind::Value);
  }
  const NameTable::Nested scope(names_);
  parse_parameters(function);
  for (const Variable& parameter : function.parameters) {
    if (function.role != FunctionRole::Kernel || !parameter.initializer) continue;
    complain(parameter.initializer->span,
             "a kernel's parameter has no default: each launch gives every value",
             "remove it, or make it a template parameter with a default");
  }
  parse_function_suffixes(function);
  if (!accept(";")) {
    const int errors_before = error_count_;
    function.body = parse_braces();
    function.is_broken = error_count_ > errors_before;
  }
  const FunctionSyntax& stored = tree_.functions.emplace_back(std::move(function));
  return make(
      {.kind = DeclarationKind::Function, .name = stored.name, .span = stored.span, .function = &stored});
}

void Parser::parse_parameters(FunctionSyntax& function) {
  expect("(");
  if (at("void") && at(")", 1)) next();
  parse_list(")", [&] {
    Variable parameter = parse_declarator(parse_specifiers().variable, false);
    if (accept("=")) parameter.initializer = parse_assignment();
    names_.declare(parameter.name, NameKind::Value);
    function.parameters.push_back(std::move(parameter));
  });
}

void Parser::parse_function_suffixes(FunctionSyntax& function) {
  while (true) {
    if (at("const") || at("mutable")) {
      function.is_const = next().text == "const";
    } else if (accept("->")) {
      function.result = *parse_type();
    } else if (at("@") && function.clauses.empty()) {
      function.clauses = parse_annotation();
    } else if (accept("requires")) {
      const Expr* condition = function.requirements.emplace_back(parse_parenthesized());
      if (is_comma(*condition))
        fail(condition->span, "`requires` takes one condition", "join them with `&&`");
    } else if (!accept("noexcept") && !accept("constexpr")) {
      return;
    }
  }
}

std::vector<Clause> Parser::parse_annotation() {
  expect("@");
  std::vector<Clause> clauses;
  if (accept("<>")) return clauses;
  if (!at("{") && !at("<")) fail_expecting("`{` or `<`");
  parse_list(next().text == "{" ? "}" : ">", [&] { clauses.push_back(parse_clause()); });
  return clauses;
}

Clause Parser::parse_clause() {
  Clause clause{.span = peek().span};
  if (at("SMEM") || at("REGS")) {
    clause.kind = next().text == "SMEM" ? Clause::Kind::SharedMemory : Clause::Kind::Registers;
    expect(":");
  } else {
    const std::optional<LevelName> level = level_named(peek().text);
    if (!level) fail_expecting("a level, `SMEM` or `REGS`");
    next();
    if (!at("==") && !at(">=")) fail_expecting("`==` or `>=`");
    clause.level = *level;
    clause.kind = next().text == "==" ? Clause::Kind::Exactly : Clause::Kind::AtLeast;
  }
  clause.value = parse_assignment();
  clause.span = since(clause.span);
  if (is_comma(*clause.value) && (clause.level != LevelName::Block || clause.kind != Clause::Kind::Exactly)) {
    fail(clause.value->span, "this clause takes one number: only `block ==` has several dimensions",
         "write their product, as in `thread == 16 * 16`");
  }
  return clause;
}

}  // namespace safecuda::frontend
