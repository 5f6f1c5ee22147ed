// The syntax tree. A `Tree` owns the nodes, which never change once parsed, and their names point into the
// source text.
#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/io/source.h"
#include "frontend/syntax/literal.h"
#include "frontend/syntax/operators.h"

namespace safecuda::frontend {

struct Declaration;
struct Expr;
struct FunctionSyntax;
struct Statement;
struct TypeSyntax;

enum class LevelName : uint8_t { Thread, Warp, Warpgroup, Block, Grid };

struct LevelSyntax {
  LevelName name = LevelName::Thread;
  const Expr* count = nullptr;
  Span span;
};

// Exactly one of the two is set.
struct TemplateArgument {
  const TypeSyntax* type = nullptr;
  const Expr* value = nullptr;
};

struct NamePart {
  std::string_view text;
  std::optional<std::vector<TemplateArgument>> arguments{};
};

struct Name {
  std::vector<NamePart> parts;
  Span span;
  bool from_top = false;  // It starts with `::`.

  bool is_plain() const { return parts.size() == 1 && !parts[0].arguments && !from_top; }
};

// A type's specifiers and one declarator.
struct TypeSyntax {
  enum class Kind : uint8_t { Builtin, Named, Auto, Decltype };

  Kind kind = Kind::Builtin;
  Span span;
  ir::Type builtin = ir::Type::Void;
  Name name;
  const Expr* operand = nullptr;  // Of decltype.
  std::optional<LevelSyntax> level;
  bool is_const = false;
  bool is_pointer = false;
  bool is_reference = false;
  std::vector<const Expr*> extents;  // Null stands for `[]`.

  bool is_array_or_pointer() const { return is_pointer || !extents.empty(); }
};

// A variable, a parameter or a struct's field.
struct Variable {
  TypeSyntax type;
  std::string_view name;
  Span span;
  bool is_shared = false;
  bool is_constexpr = false;
  bool is_static = false;
  bool is_streaming = false;
  bool is_view = false;  // The initializer follows `<>`.
  std::vector<const Expr*> strides;
  const Expr* initializer = nullptr;
};

enum class ExprKind : uint8_t {
  Number,
  String,
  Name,
  Prefix,       // op operand
  Postfix,      // operand op
  Binary,       // operand op operand, for `&&`, `||` and `,` too
  Assign,       // operand op= operand
  Conditional,  // operand ? operand : operand
  Call,         // operand(operands...)
  Index,        // operand[operand]
  Member,       // operand.name
  Cast,         // type(operand), in any spelling; the operand of type{...} is a List
  List,         // {operands...}
  Designated,   // .text = operand
  Sizeof,       // sizeof(type) or sizeof(operand)
  Alignof,
  Rank,  // rank(level)
  Size,
  Lambda,
};

struct Expr {
  ExprKind kind = ExprKind::Number;
  Span span;
  Operator op = Operator::None;
  std::vector<const Expr*> operands{};
  std::string_view text{};
  Number number{};
  Name name{};
  LevelSyntax level{};
  const TypeSyntax* type = nullptr;
  const FunctionSyntax* lambda = nullptr;
};

// One entry of an `@` annotation.
struct Clause {
  enum class Kind : uint8_t { Exactly, AtLeast, SharedMemory, Registers };

  Kind kind = Kind::Exactly;
  LevelName level = LevelName::Thread;
  const Expr* value = nullptr;
  Span span;

  bool is_on_group() const { return kind == Kind::Exactly || kind == Kind::AtLeast; }
};

struct Capture {
  enum class Kind : uint8_t { Named, Default, This };  // The default is `[=]` or `[&]`.

  Kind kind = Kind::Default;
  std::string_view name{};
  Span span;
  bool by_reference = false;
  const Expr* initializer = nullptr;
};

struct TemplateParameter {
  std::string_view name;
  const TypeSyntax* type = nullptr;  // Null for `typename`.
  TemplateArgument fallback{};
};

enum class FunctionRole : uint8_t { Device, Kernel, Host, Lambda };

struct FunctionSyntax {
  FunctionRole role = FunctionRole::Device;
  std::string_view name;
  Operator overloaded = Operator::None;
  Span span;
  std::vector<TemplateParameter> template_parameters;
  TypeSyntax result;
  std::vector<Variable> parameters;
  std::vector<Clause> clauses;
  std::vector<const Expr*> requirements;
  const Statement* body = nullptr;
  bool is_constexpr = false;
  bool says_device = false;
  bool is_static = false;
  bool is_const = false;   // A member function that leaves its object alone, or a lambda without `mutable`.
  bool is_broken = false;  // Its body has a syntax error.

  std::vector<Capture> captures;
  std::set<std::string_view> mentioned;  // The names in a lambda's body.
};

struct AsmOperand {
  std::string_view constraint;
  const Expr* value = nullptr;
};

enum class StatementKind : uint8_t {
  Expression,    // value, which is null for `;`
  Declarations,  // declarations
  Braces,        // {statements}
  If,            // if (setup; value) body else otherwise
  Do,            // do body while (value)
  For,           // for (setup; value; step) body, or while (value) body
  ForEach,       // for (declarations : value) body
  Switch,        // switch (setup; value) {statements}
  Case,          // case value:, or default: if it is null
  Break,
  Continue,
  Return,   // return value
  At,       // at(level) name @ clauses
  Invoke,   // invoke(name) body, or invoke(level) body
  Produce,  // produce(value) name body
  Consume,  // consume(value) name body
  Unsafe,   // unsafe body
  Asm,      // asm(name : outputs : inputs)
};

struct Statement {
  StatementKind kind = StatementKind::Expression;
  Span span;   // Of a statement with a body, only its head.
  Span end{};  // Its last token.
  const Expr* value = nullptr;
  const Expr* step = nullptr;
  const Statement* setup = nullptr;
  const Statement* body = nullptr;
  const Statement* otherwise = nullptr;
  std::vector<const Statement*> statements{};
  std::vector<const Declaration*> declarations{};
  std::string_view name{};
  LevelSyntax level{};
  std::vector<Clause> clauses{};
  std::vector<AsmOperand> outputs{};
  std::vector<AsmOperand> inputs{};
  bool is_constexpr = false;
  bool is_unrolled = false;
  bool is_pingpong = false;
  const Expr* unroll_count = nullptr;
};

enum class DeclarationKind : uint8_t {
  Variable,        // variable
  Function,        // function
  Struct,          // struct alignas(value) name {members}
  Enum,            // enum name : type {members}, which are Variables with a name and an initializer
  Alias,           // using name = type
  Namespace,       // namespace name {members}; with no name, an imported file
  UsingNamespace,  // using namespace target
  UsingName,       // using target
  StaticAssert,    // static_assert(value, name)
};

struct Declaration {
  DeclarationKind kind = DeclarationKind::Variable;
  std::string_view name{};
  Span span{};
  std::vector<TemplateParameter> template_parameters{};
  const Variable* variable = nullptr;
  const FunctionSyntax* function = nullptr;
  const TypeSyntax* type = nullptr;
  const Expr* value = nullptr;
  Name target{};
  std::vector<const Declaration*> members{};
  bool is_scoped = false;  // `enum class`
};

struct Tree {
  std::deque<Expr> expressions;
  std::deque<Statement> statements;
  std::deque<Declaration> declarations;
  std::deque<Variable> variables;
  std::deque<FunctionSyntax> functions;
  std::deque<TypeSyntax> types;
  std::deque<std::string> strings;
  // Words of declarations that did not parse. That one of them is unknown is no news.
  std::set<std::string_view> skipped_words;
};

// The operands of a chain of one binary operator, such as `a && b && c`, from left to right.
std::vector<const Expr*> chain_of(const Expr& expr, Operator op);
inline bool is_comma(const Expr& expr) { return expr.op == Operator::Comma; }
bool is_name(const Expr& expr, std::string_view name);
bool mentions(const Expr& expr, std::string_view name);

bool is_template(const FunctionSyntax& function);
bool needs_arguments(const FunctionSyntax& function);  // A template that its defaults do not settle.

// A name is a view of the text that it was read from, so it knows its own place. A built-in one has none.
Span place_of(const Sources& sources, std::string_view name);

}  // namespace safecuda::frontend
