// What the functions of one program share while they are elaborated.
#pragma once

#include <set>

#include "base/limits.h"
#include "base/options.h"
#include "frontend/reporter.h"
#include "frontend/value.h"

namespace safecuda::frontend {

class Inquiry;

struct KernelInstance {
  std::optional<size_t> position;  // In the module. Nothing if it has an error.
};

struct Program {
  Program(const Sources& sources, const Options& options, Reporter& reporter)
      : sources(sources), options(options), reporter(reporter) {}

  Namespace& add_namespace(std::string prefix, Scope outer) {
    Namespace& space = namespaces.emplace_back(Namespace{std::move(prefix)});
    space.scope = &bindings.emplace_back(Binding{.outer = outer, .space = &space});
    return space;
  }

  const Sources& sources;
  const Options& options;
  Reporter& reporter;
  Tree tree;
  Inquiry* inquiry = nullptr;  // Only for an editor.
  std::set<FileId> library_files;
  bool has_missing_import = false;  // Then that a name is unknown is no news.

  Types types;
  std::map<const Type*, std::vector<Value>> template_arguments;  // Of each instance of a struct.
  std::map<std::string, const Type*> pipeline_types;             // By the identity of their arguments.
  std::deque<Binding> bindings;
  std::deque<Namespace> namespaces;
  std::deque<LazySymbol> lazy_symbols;
  std::deque<FunctionSymbol> functions;
  Namespace* prelude = nullptr;
  Namespace* top = nullptr;
  ir::Module module;
  std::map<std::pair<const FunctionSymbol*, std::string>, KernelInstance> kernels;
  std::map<std::string, int> kernel_names;
  bool has_left_out = false;  // Some function has failed.

  // What is left of the limits.
  int64_t steps_left = kMaxElaborationSteps;
  int64_t constant_steps_left = kMaxConstantSteps;
  int64_t operations_left = kMaxOperations;
  int nesting = 0;
  int call_depth = 0;
};

// Makes `prelude` and `top`, with the built-in types, constants and functions.
void declare_prelude(Program& program, const Target& target);

}  // namespace safecuda::frontend
