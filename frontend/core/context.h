// The state of elaborating one function. It holds no logic: that is in free functions that take it as `cx`.
#pragma once

#include "frontend/core/program.h"

namespace safecuda::frontend {

// Thrown when a function that is checked alone uses the size of its group as a constant.
struct SizeMakesTemplate {};

// Where `break` or `continue` goes.
struct JumpTarget {
  OpId exit{};
  const StaticGroup* group = nullptr;
};

// A function whose body is being elaborated.
struct Frame {
  const Callee* callee = nullptr;
  Span call{};  // Nowhere for a kernel, and for a function that is checked alone.
  Frame* caller = nullptr;
  int depth = caller ? caller->depth + 1 : 0;
  const StaticGroup* lender = nullptr;  // The caller's group, in which the arguments are evaluated.
  const StaticGroup* group = nullptr;
  Needs* inferred = nullptr;  // Collects what the body needs.
  bool needs_nothing = false;
  bool checked_alone = false;
  std::optional<int64_t> registers{};

  OpId exit{};
  JumpTarget on_break{};
  JumpTarget on_continue{};
  const Type* result_type = nullptr;  // Null while it is still to be deduced.
  std::optional<Level> result_level{};
  // While all that a deduced result was given is untyped: the Block of each `return`, and its number.
  std::vector<std::pair<OpId, OpId>> untyped_results{};
  std::optional<Value> result{};  // From the first `return` on: a reference, a lambda, or an RValue of Vars.
  Region result_variables{};
};

// The code and its errors are kept, or else thrown away, perhaps to learn what a function needs.
enum class Purpose : uint8_t { Keep, Try, InferNeeds };

// Who computes it: a device or the host, the interpreter of constants, or the launcher as well.
struct AtRunTime {};
struct AtCompileTime {};
struct Exactly {  // For extents, the grid and `requires`: straight-line code in which integers have 64 bits.
  OpId path{};    // The condition under which the expression counts, if any.
};
using Evaluation = std::variant<AtRunTime, AtCompileTime, Exactly>;

enum class Safety : uint8_t { Checked, Unsafe };

enum class Setting : uint8_t {
  Body,
  TileElement,  // In the region of a tile operation.
  Contract,     // Among the arguments of a launch or a host function, whose bounds are to be proved.
};

// How expressions are elaborated, as four independent choices.
struct Mode {
  Purpose purpose = Purpose::Keep;
  Evaluation evaluation{};
  Safety safety = Safety::Checked;
  Setting setting = Setting::Body;

  bool is_muted() const { return purpose != Purpose::Keep; }
  bool is_inferring() const { return purpose == Purpose::InferNeeds; }
  bool is_constant() const { return std::holds_alternative<AtCompileTime>(evaluation); }
  bool is_exact() const { return std::holds_alternative<Exactly>(evaluation); }
  bool is_unsafe() const { return safety == Safety::Unsafe; }
  bool is_per_element() const { return setting == Setting::TileElement; }
  bool is_contract() const { return setting == Setting::Contract; }
  OpId exact_path() const { return is_exact() ? std::get<Exactly>(evaluation).path : OpId{}; }
  // For an expression that means the same wherever it stands.
  Mode apart(Evaluation own) const { return {is_muted() ? Purpose::Try : Purpose::Keep, own}; }
};

struct Context {
  explicit Context(Program& program);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  Program& program;
  ir::Function function;
  ir::ConstantPool constants;  // They go to the start of the setup, where they are visible everywhere.
  Region table_code;           // Declares the tables of constants, at the start of the body.
  ir::Builder ir{function, function.body, {}, &constants};

  // Where elaboration is. An Override changes these, so that an error restores them.
  Scope scope = program.top->scope;
  Scope block_start = scope;  // The bindings since this one are of the innermost braces.
  Frame* frame = nullptr;
  const StaticGroup* group = nullptr;
  Mode mode;

  bool failed = false;
  std::string last_muted_error;
  int64_t counted_operations = 0;

  Count block;  // The threads of a block.
  StaticGroup* grid = nullptr;
  std::deque<StaticGroup> groups;
  std::deque<Cut> cuts;
  std::map<const StaticGroup*, Span> entered_at;
  int pattern_count = 0;
  const Arguments* launch_arguments = nullptr;  // Of a kernel that a host function launches: for their types.
  bool launcher_picks_grid = false;

  // What the code so far has done.
  bool uses_unfixed_size = false;
  bool uses_grid_size = false;
  std::optional<Span> uses_block_id;
  int64_t largest_copy = 0;          // In bytes, of the structs that are read whole.
  std::map<OpId, OpId> exact_paths;  // Each operation of exact arithmetic, and its path.
  std::map<std::shared_ptr<const std::vector<ir::Scalar>>, Value> tables;
};

const Type* type_of(Context& cx, ir::Type scalar);
const Type* type_of(Context& cx, const Value& value);  // An array's is a handle.
Value number(Context& cx, OpId scalar);
// The value, with its code set aside until it is known where that belongs.
Argument deferred(Context& cx, Span span, const std::function<Value()>& produce);
bool is_known_number(Context& cx, const Value& value);
bool is_in_host_function(Context& cx);
// Whether running the code where it is not needed changes nothing.
bool is_speculable(Context& cx, const Region& code);

}  // namespace safecuda::frontend
