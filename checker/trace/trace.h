// What one arbitrary thread does in a function, as terms over its ids, the parameters and its loops' counts.
// The rest of the checker asks its questions of this, and never walks the ir's control again.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "checker/logic/terms.h"
#include "ir/effects.h"

namespace safecuda::checker {

using LoopId = Id<struct LoopTag>;
using ScopeId = Id<struct ScopeTag>;
using FactId = Id<struct FactTag>;

// Something true of every thread that has come this far, on whatever path.
struct Fact {
  Term claim;
  FactId previous;
};

struct Loop {
  Term iteration;  // A symbol that counts from 0.
  Term entry;      // The thread reaches the loop.
  Term latch;      // It finishes this iteration.
  Term top{};      // It begins this iteration.
  Term counter{};  // Of a For, in this iteration.
  FactId latch_facts{};
  Term last{};             // The first iteration that does not finish, or does not begin.
  Term is_left{};          // That one begins.
  Term admits{};           // Where only the header ends the loop: it lets this iteration begin.
  size_t calls = 0;        // How many it stands in.
  bool may_stall = false;  // It holds a loop that may never end.
  int position = 0;        // Of its first point.
};

// A variable that a loop assigns.
struct Carried {
  ir::Type type = ir::Type::Void;  // Void for a local array.
  Interval range;
  Term start;
  Term placeholder;
  Term next{};
};

// A variable with no closed form is an Opaque leaf of (outer iterations..., `iteration`, `inputs`...).
struct VariableRule {
  Term own;  // Its placeholder.
  Term iteration;
  std::vector<Term> inputs;
  std::vector<Carried> variables;  // It, and those that it is computed from.
  bool is_closed = true;           // They read no other thread's variables.
};

// `size` threads of one block, or blocks of the grid, from `first`; or the grid.
struct SymbolicGroup {
  ir::Unit unit = ir::Unit::Grid;
  Term first{};
  Term size{};
};

// What lies around an operation, outermost first.
struct Context {
  std::vector<LoopId> loops;
  std::vector<ir::OpId> calls;
  ScopeId scope;
  int branches = 0;
};

struct Point {
  ir::OpId op{};
  int position = 0;  // In program order.
  // True exactly when the thread runs the operation in the current iteration of each loop. Other terms
  // that were computed on the way mean something only where it is true.
  Term condition{};
  FactId facts{};
  const Context* context = nullptr;
};

struct Scope {
  ir::OpId invoke;
  ScopeId parent;
  SymbolicGroup group;
  Term id;
  Term entry;  // The thread runs this scope.
  // In the parent: just before the Invoke, and where a thread of this scope has come to its end.
  Point start{};
  Point end{};
};

// An access as the ir states it, to any storage. A box stands for an arbitrary one of its elements.
struct Touch {
  Point at;
  ir::MemoryAccess memory;
  std::vector<Term> coordinates;
};

// One to shared or global memory, as the race proof sees it.
struct Access {
  Point at;  // Its condition includes the guard.
  ir::OpId array;
  ir::OpId storage;
  bool writes = false;
  bool atomic = false;
  std::vector<Term> coordinates;
  Term offset{};  // In bytes, within a Shared storage.
  // Of a box or a clearing: the threads that make it together, and in one run of it do not race.
  std::optional<SymbolicGroup> holder{};
  ir::OpId slot{};  // If it is in a Slot, `storage` is the ring's, and any byte of that may be meant.
  // It is the declaration of a Shared, which writes any byte if it has to clear them. `array` is the Shared.
  bool clears = false;
  // Of a Scatter: which of its elements this is. Two of them race even in one run, and in one thread.
  std::vector<Term> lane{};
};

// A Check or a Require.
struct Obligation {
  Point at;
  Term claim;
  std::vector<Term> shown;
};

struct UniformClaim {
  Point at;
  Term value;
  Term key;
  Term since;  // Of an assignment: the thread reaches the variable's declaration.
};

// An operation that all of a group must reach together, or a Gap, where one could stand.
struct Collective {
  Point at;
  SymbolicGroup group;
  Term agreed;  // Conjuncts of the condition on which the group is known to agree.
};

// An Arrive.
struct Arrival {
  Collective place;
  ir::OpId latch;
  std::vector<Term> row;
  Term seat;
  Term end;  // Just past the last that it takes.
  Term seats;
  Term takes;  // It names a seat or more, and the latch has them.
  // What tells one run from any other: the operation, its group's first thread, the block and the iterations.
  std::vector<Term> run;
  // Of (i, row...): element i of the `run` of the arrival that fills the row, or -1 if none does.
  LeafId filler;

  Term filler_of(Terms& terms, size_t i, std::vector<Term> of_row) const {
    of_row.insert(of_row.begin(), terms.constant(static_cast<Wide>(i)));
    return terms.apply(filler, std::move(of_row));
  }
};

// The places on both sides of the declaration of Shared storage that starts as zero.
struct Clearing {
  Collective before;
  Collective after;
};

// The life of a Pipeline. A thread that left it by a jump counts as having come to its end.
struct Ring {
  Point at;
  Point end{};
  std::vector<Collective> barriers{};  // Of its cluster, if it has one: at the declaration, and at the end.
};

// A Produce or a Consume.
struct SlotUse {
  Point at;
  ir::OpId ring;
  int end = 0;  // The position of the end of its body.

  bool holds(const Point& point) const { return at.position < point.position && point.position < end; }
};

// The first use of a host function's scratch, where that is a launch which always happens.
struct FirstUse {
  ir::OpId scratch;
  ir::OpId launch;
  Term bytes;  // Of the scratch.
};

// What the tracer has proved of an operation, true wherever it runs.
struct Learned {
  bool exact = false;  // These two are as in ir::Op.
  std::optional<ir::Range> range{};
  bool passes = false;  // Of a Check.
};

struct Overflow {
  ir::OpId op;
  Term term;  // Of kind Overflow.
};

// A listed loop variable's first overflow, which its Table no longer shows.
struct ListedOverflow {
  ir::OpId op;
  Term iteration;
  Wide from = 0;  // The first iteration that sees it.
  Wide exact = 0;
};

struct Trace {
  Term thread;
  std::vector<Term> block;  // The symbols that tell blocks apart: none if there is one block.
  Term block_id;
  Term block_count;
  Term block_exists;                                     // They are within the grid.
  Term chosen_blocks;                                    // Under `block >= n`.
  std::vector<std::pair<std::string, Term>> parameters;  // The integer ones.

  std::vector<Term> values;      // By operation, of those that are relevant and reached.
  std::vector<Learned> learned;  // By operation.

  Store<FactId, Fact> facts;
  Store<LoopId, Loop> loops;
  Store<ScopeId, Scope> scopes;
  std::deque<Context> contexts;
  std::map<LeafId, VariableRule> opaque_variables;

  std::vector<Touch> touches;           // All that are not `unsafe`.
  std::set<ir::OpId> written_unsafely;  // Storage that is written in ways that those leave out.
  std::vector<Access> accesses;
  std::map<ir::OpId, const Context*> declarations;  // Of Shared storage, and of Slots.
  std::vector<Obligation> obligations;              // The Checks and Requires that are not yet proved.
  std::vector<Point> admissions;                    // After each Admit, and after the launcher's own checks.
  std::vector<UniformClaim> uniform_claims;
  std::vector<Collective> collectives;
  std::vector<Collective> gaps;
  std::vector<Arrival> arrivals;
  bool has_narrow_arrivals = false;  // Of less than a block.
  std::map<ir::OpId, Ring> rings;
  std::vector<SlotUse> slot_uses;
  std::set<ir::OpId> may_wrap;  // Signed operations and narrowing conversions that are not proved to fit.
  bool has_folded_overflows = false;  // Some term holds the result of a wrap as a plain constant.

  // For what starts as zero.
  std::vector<Clearing> clearings;
  std::set<ir::OpId> read_unsafely;  // Storage that is read in ways that `accesses` leaves out.
  std::vector<FirstUse> first_uses;

  // For messages.
  std::vector<Overflow> overflows;
  std::vector<ListedOverflow> listed_overflows;

  Term value(ir::OpId id) const;  // Throws if it has none.
  std::vector<Term> values_of(ir::Operands ids) const;
  std::vector<Term> iterations(const Context& context) const;
  bool is_inside(ScopeId inner, ScopeId outer) const;             // Or the same.
  SymbolicGroup within_block(Terms& terms, ScopeId scope) const;  // Its group, or the block in a wider one.
  std::vector<Term> facts_at(FactId last) const;
};

// The loops that both are in.
size_t common_depth(const Point& a, const Point& b);

// The ring's Shared, for a Slot. Other storage gives itself.
ir::OpId backing_storage(const ir::Function& function, ir::OpId storage);

// The kind of storage that an Array or a Box lies in.
ir::OpKind space_of(const ir::Function& function, ir::OpId view);

// Whether the access drops the elements of a Box that lie outside its bounds. Otherwise there must be none.
bool is_clipped(const ir::Op& op, const ir::MemoryAccess& memory);

// One of the ir's tile operations, or a use of a tile's variable.
bool is_tile_operation(const ir::Function& function, const ir::Op& op);

// Whether the tracer may derive what it knows of this tile operation's result from its operands.
bool follows_elements(const ir::Op& op);

bool is_zeroed_scratch(const ir::Op& op);

// Those of the plan that are about this Array.
std::vector<ir::ArrayFact> facts_about(const ir::Function& function, ir::OpId array);

}  // namespace safecuda::checker
