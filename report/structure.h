// What the compiler knows of a kernel whatever its arguments: scopes, budgets, barriers and run-time checks.
#pragma once

#include "base/io/source.h"
#include "ir/function.h"
#include "target/target.h"

namespace safecuda::report {

struct Scope {
  std::string_view kind;  // "grid", "group", "call", "shared", "pipeline", "produce" or "consume".
  std::string description;
  Span span{};
  std::vector<Scope> inside{};
};

struct Budget {
  std::string_view resource;  // "threads", "shared bytes", "registers" or "named barriers".
  std::string owner;
  Span span;
  std::optional<int64_t> used;
  int64_t limit = 0;
  bool is_declared = false;  // Or else the limit is the hardware's.
  std::string users{};
};

// Places that a call puts in several times are listed once, with a count.
struct Barrier {
  Span span;
  std::string group;  // "the block"
  std::string what;   // For one in the source: "`sync()`".
  Span after{};       // For one that was inserted: the two accesses that need it.
  Span before{};
  int count = 1;
};

struct RuntimeCheck {
  Span span;
  std::string fault;  // What it catches.
  std::string reason;
  int count = 1;
};

struct Structure {
  Scope grid;
  std::vector<Budget> budgets{};
  std::vector<Barrier> barriers{};
  std::vector<RuntimeCheck> checks{};
};

// Whether it is the Invoke around a call that each thread makes alone, which is not worth showing.
bool is_threads_call(const ir::Op& op);

Structure structure_of(const ir::Function& checked, const ir::Function& lowered, const Sources& sources,
                       const Target& target, std::optional<int> registers);

}  // namespace safecuda::report
