// Groups of threads, the levels that memory and values belong to, and what a function needs of its group.
#pragma once

#include <optional>
#include <string>

#include "ir/op.h"

namespace safecuda::frontend {

using ir::OpId;
using ir::OpKind;
using ir::Region;
using ir::Unit;

// A number of threads or blocks, and what is known of it while compiling.
struct Count {
  OpId value;  // I32
  int64_t least = 1;
  int64_t most = 1;
  int64_t multiple = 1;

  bool is_fixed() const { return least == most; }
};

// A group as the type system sees it: `size` threads of a block, or blocks of the grid, from `first`.
struct StaticGroup {
  Unit unit = Unit::Grid;
  OpId first;
  Count size;
  int64_t alignment = 0;  // `first` is a multiple of it, so 0 means that `first` is 0.
  const StaticGroup* parent = nullptr;
  std::optional<int> registers{};  // From `REGS` on its name, or on one around it.

  bool may_span_blocks() const { return unit != Unit::Thread && size.most > 1; }
  bool is_one_thread() const { return unit == Unit::Thread && size.most == 1; }
};

// One name of a pattern, ready to be invoked.
struct Cut {
  const StaticGroup* group = nullptr;
  OpId member;
  OpId id;
  OpId count;
  ir::InvokeInfo info;
};

struct Level {
  Unit unit = Unit::Thread;
  int64_t least = 1;  // The two differ only for a group whose size is not fixed.
  int64_t most = 1;
  OpId key{};  // Tells the level's groups apart, within a block if it is under `block`.
  const StaticGroup* group = nullptr;  // Set where the level is "whatever group runs the function",
  int depth = 0;                       // and then how many calls deep that function is.
};

// One clause on a number of threads or blocks.
struct Need {
  int64_t least = 1;
  int64_t multiple = 1;
  int64_t alignment = 1;
  bool is_exact = false;
  Span span{};

  bool operator==(const Need& other) const {
    return least == other.least && multiple == other.multiple && is_exact == other.is_exact;
  }
};

struct Needs {
  std::optional<Need> threads;  // Of each block, if there is a need for blocks.
  std::optional<Need> blocks;
  bool grid = false;
  bool is_inferred = false;
  bool stays_in_block = false;  // Inferred: it has something, such as SHARED, that no wider group can have.
  std::optional<int> writes_from;  // Inferred: it writes an array of the group of the function at this depth.
  bool uses_tiles = false;
  bool counts_group = false;  // Inferred: it uses `rank` or `size`.
  bool is_of_warps = false;   // Inferred: only its shuffles and votes need a group.

  bool any() const { return threads || blocks || grid; }
  void add(const Needs& other);
};

// What a call to a function with these needs asks of its caller.
Needs needs_of_caller(Needs callee);

// As the language spells it: "warp:2", "thread:48", "block:1", "grid".
std::string spell(Unit unit, int64_t count);
std::string spell(const Level& level);
// "a group of 48 threads", "the grid".
std::string describe(const StaticGroup& group);

}  // namespace safecuda::frontend
