// What the functions of one program share while they are elaborated.
#pragma once

#include <set>

#include "base/limits.h"
#include "base/options.h"
#include "frontend/core/symbols.h"
#include "frontend/syntax/parser.h"

namespace safecuda::frontend {

struct Program;

// What elaboration tells an editor on its way.
class Listener {
 public:
  virtual ~Listener() = default;

  // `name` has been found to mean what was declared as `declared`.
  virtual void link(std::string_view name, std::string_view declared) = 0;
  // `name` is being declared or used, where `cx` now is.
  virtual void meet(Context& cx, std::string_view name, const Value& value) = 0;
  virtual void meet_field(Span expression, const Field& field) = 0;
  virtual void meet_call(Span call, const Callee& callee, const Needs& needs) = 0;
  // For a name in a declaration that nothing elaborates.
  virtual void conclude(const Program& program) = 0;
};

struct Program {
  Namespace& add_namespace(std::string prefix, Scope outer) {
    Namespace& space = namespaces.emplace_back(Namespace{std::move(prefix)});
    space.scope = &bindings.emplace_back(Binding{outer, Binding::Kind::Namespace, {}, &space});
    return space;
  }

  Sources& sources;
  const Options& options;
  Diagnostics& diagnostics;
  Listener* listener = nullptr;  // Only for an editor.
  Tree tree;
  NameTable names;
  std::set<FileId> library_files;
  bool has_missing_import = false;  // Then that a name is unknown is no news.

  Types types;
  std::map<const Type*, std::vector<Value>> template_arguments;  // Of each instance of a type template.
  std::map<std::string, const Type*> pipeline_types;             // By the identity of their arguments.
  std::map<const Type*, const Type*> top_types;  // What `topk` gives, by the type of its values.
  std::deque<Binding> bindings;
  std::deque<Namespace> namespaces;
  std::deque<LazySymbol> lazy_symbols;
  std::deque<FunctionSymbol> functions;
  Namespace* prelude = nullptr;
  Namespace* top = nullptr;
  Namespace tile_names;  // In no scope: a plain name is looked for here last.
  ir::Module module;
  // Each instance's position in the module, or nothing if it has an error.
  std::map<std::pair<const FunctionSymbol*, std::string>, std::optional<size_t>> entry_points;
  std::map<std::string, int> entry_names;
  bool has_left_out = false;  // Some function has failed.

  // What is left of the limits.
  int64_t steps_left = kMaxElaborationSteps;
  int64_t constant_steps_left = kMaxConstantSteps;
  int64_t operations_left = kMaxOperations;
  int nesting = 0;
  int call_depth = 0;
};

}  // namespace safecuda::frontend
