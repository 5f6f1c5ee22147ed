// A recursive-descent parser that recovers at the next statement or declaration.
#pragma once

#include <functional>
#include <unordered_map>

#include "frontend/syntax/lexer.h"
#include "frontend/syntax/tree.h"

namespace safecuda::frontend {

using Declarations = std::vector<const Declaration*>;

// What each name is, as far as the grammar depends on it. All the files of a program share one table.
class NameTable {
 public:
  enum class Kind : uint8_t { Unknown, Value, Template, Type, TypeTemplate };

  void declare(std::string_view name, Kind kind);
  Kind find(std::string_view name) const;
  Kind find_member(std::string_view name) const;  // After `::` or `.`.

  // Names declared while it lives are forgotten with it, except as members.
  class [[nodiscard]] Nested {
   public:
    explicit Nested(NameTable& table) : table_(table), count_(table.declared_.size()) {}
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested();

   private:
    NameTable& table_;
    size_t count_;
  };

 private:
  std::unordered_map<std::string_view, std::vector<Kind>> kinds_;
  std::unordered_map<std::string_view, Kind> members_;
  std::vector<std::string_view> declared_;
};

// Gives the declarations of a file, or of the standard library if the path is nothing.
using Importer = std::function<Declarations(const std::optional<std::string>& path, Span span)>;

class Parser {
 public:
  Parser(std::string_view text, FileId file, Tree& tree, NameTable& names, Diagnostics& diagnostics,
         Importer importer)
      : tokens_(tokenize(text, file, diagnostics)),
        tree_(tree),
        names_(names),
        diagnostics_(diagnostics),
        importer_(std::move(importer)) {}

  Declarations parse_file();
  // An entry point as the command line spells it: `gemm<128, 256>`. It does not recover from an error.
  Name parse_entry_name();

 private:
  using NameKind = NameTable::Kind;
  enum class Place : uint8_t { File, Struct, Function };

  // What may stand before a declarator.
  struct Specifiers {
    Variable variable;
    bool is_global = false;
    bool is_device = false;
    bool is_host = false;
    bool is_typedef = false;
  };

  // parser.cpp: tokens, errors and recovery.
  const Token& token_at(size_t position) const { return tokens_[std::min(position, tokens_.size() - 1)]; }
  const Token& peek(size_t ahead = 0) const { return token_at(position_ + ahead); }
  bool at(std::string_view text, size_t ahead = 0) const { return peek(ahead).text == text; }
  Token next();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  void expect_closing_angle();
  static bool is_name(const Token& token);
  Token expect_name();
  std::string_view parse_string();
  Span since(Span start) const;
  void complain(Span span, std::string message, std::string fix = {});
  [[noreturn]] void fail(Span span, std::string message, std::string fix = {});
  [[noreturn]] void fail_expecting(std::string_view what);
  Override<int> nest();
  void recover(size_t start);
  // The position after the `)` that matches the `(` here, if that comes before `end`.
  std::optional<size_t> skip_parentheses(size_t position, size_t end) const;
  void parse_list(std::string_view closer, const std::function<void()>& parse_item);
  void parse_directive(Statement& loop);

  // parse_type.cpp: names, types and declarators.
  static std::optional<LevelName> level_named(std::string_view text);
  bool at_level_specifier(size_t position) const;
  LevelSyntax parse_level();
  std::optional<size_t> skip_template_arguments(size_t position) const;
  bool takes_template_arguments(NameKind kind, size_t position) const;
  std::optional<size_t> skip_type(size_t position) const;
  bool at_whole_type(size_t position) const;
  bool at_variable_declaration() const;
  Name parse_name();
  NamePart parse_name_part(bool is_member);
  TemplateArgument parse_template_argument();
  bool parse_qualifier(Specifiers& specifiers);
  void parse_base_type(TypeSyntax& type);
  ir::Type parse_builtin_type();
  Specifiers parse_specifiers();
  void parse_indirection(TypeSyntax& type);
  void parse_extents(TypeSyntax& type);
  const TypeSyntax* parse_type();
  Variable parse_declarator(Variable variable, bool needs_name);

  // parse_expression.cpp
  const Expr* make(Expr expr);
  const Expr* parse_expression();
  const Expr* parse_enclosed(std::string_view closer);
  const Expr* parse_parenthesized();
  const Expr* parse_assignment();
  const Expr* parse_binary(int least_precedence);
  const Expr* parse_prefix();
  const Expr* parse_sizeof();
  const Expr* parse_postfix(const Expr* operand);
  const Expr* parse_primary();
  const Expr* parse_number();
  const Expr* parse_named_cast();
  const Expr* parse_construction();
  const Expr* parse_braced_list(std::string_view closer = "}");
  const Expr* parse_lambda();
  Capture parse_capture();

  // parse_statement.cpp
  const Statement* parse_statement();
  const Statement* parse_body();
  const Statement* parse_braces();
  const Statement* parse_simple_statement();
  const Statement* finish(Statement statement);
  bool parse_control(Statement& statement);
  bool parse_group_statement(Statement& statement);
  bool at_pipeline_statement() const;
  bool at_declaring_condition() const;
  void parse_condition(Statement& statement);
  void parse_if(Statement& statement);
  void parse_for(Statement& statement);
  void parse_asm(Statement& statement);

  // parse_declaration.cpp
  Declarations parse_declarations(Place place, bool in_braces);
  void parse_declaration(Place place, Declarations& into);
  const Declaration* make(Declaration declaration);
  std::vector<TemplateParameter> parse_template_parameters();
  const Declaration* parse_import();
  const Declaration* parse_namespace();
  const Declaration* parse_using(std::vector<TemplateParameter> parameters);
  const Declaration* parse_static_assert();
  void parse_name_of(Declaration& declaration);
  const Declaration* parse_struct(std::vector<TemplateParameter> parameters);
  const Declaration* parse_enum();
  bool at_type_definition() const;
  void parse_declarators(Place place, const Specifiers& specifiers,
                         const std::vector<TemplateParameter>& parameters, Declarations& into);
  const Declaration* declare_variable(Variable variable, const std::vector<TemplateParameter>& parameters);
  void parse_initializer(Variable& variable);
  bool at_function_declarator() const;
  const Declaration* parse_function(const Specifiers& specifiers, std::vector<TemplateParameter> parameters);
  void parse_parameters(FunctionSyntax& function);
  void parse_function_suffixes(FunctionSyntax& function);
  std::vector<Clause> parse_annotation();
  Clause parse_clause();

  std::vector<Token> tokens_;
  size_t position_ = 0;
  Tree& tree_;
  NameTable& names_;
  Diagnostics& diagnostics_;
  Importer importer_;
  int depth_ = 0;
  int error_count_ = 0;
  bool in_angles_ = false;  // A `>` closes a list, and compares nothing.
};

}  // namespace safecuda::frontend
