// Runs a function on terms, for one arbitrary thread, to make its Trace.
#pragma once

#include <array>
#include <set>

#include "checker/smt/prover.h"
#include "checker/trace/bit_counts.h"
#include "checker/trace/loop_summary.h"

namespace safecuda::checker {

class Tracer {
 public:
  // It follows just the `relevant` values, and throws if it needs another.
  Tracer(const ir::Function& function, std::vector<bool> relevant, GuessInvariants guess_invariants,
         Terms& terms, Prover& prover, Trace& trace);
  void run();

 private:
  using Op = ir::Op;
  using OpId = ir::OpId;
  using Places = std::map<std::pair<size_t, int>, Term>;  // Arbitrary indices, by axis and extent.

  // Every value is an integer: a Bool is 0 or 1, a float is its bits, and a local array is its history.
  struct State {
    Term condition;
    std::vector<Term> variables{};  // The relevant ones in scope, in order of declaration.
  };
  struct Jump {
    OpId target;
    State state;
  };
  struct Variable {
    size_t index = 0;
    Term declared_under;
  };
  struct Assigned {
    std::set<OpId> variables;
    std::set<OpId> arrays;
  };

  struct TableFacts {
    std::vector<std::pair<int64_t, Wide>> nonzero;  // By offset.
    LeafId function;
  };

  struct UnusedScratch {
    Term declared_under;
    Term bytes{};
  };

  // tracer.cpp: control, variables and obligations.
  void run(const ir::Region& region);
  void run(OpId id);
  void dispatch(OpId id);
  void run_variable(OpId id);
  void run_if(const Op& op);
  void run_block(OpId id);
  void run_invoke(OpId id);
  void run_obligation(OpId id);
  void run_uniform(OpId id);
  void run_collective(OpId id);
  void run_slot_use(OpId id);
  void close_rings(const ir::Region& region);
  void skip(OpId id);
  void declare(OpId id, Term value);
  Term& held_by(OpId variable) { return state_.variables.at(variables_.at(variable).index); }
  void forget(OpId variable, OpId writer);
  void join(std::vector<State> states, Term entry, bool complete);
  std::vector<State> take_jumps(OpId target, size_t from);
  void narrow(Term condition);
  void assume(Term claim);
  bool proves(Term claim, Effort effort);
  void within(Context context, const std::function<void()>& body);
  Point here(OpId id);
  Collective here_together(OpId id, SymbolicGroup group);
  Term value(OpId id) const { return trace_.value(id); }
  Term truth(OpId id) { return t_.truth(value(id)); }
  void define(OpId id, Term value);
  Learned& learned(OpId id) { return trace_.learned[id.index]; }
  bool records() const { return !probing_ && !elements_of_; }

  // tracer_launch.cpp: parameters, the grid and the launcher's guarantees.
  void run_launch();
  void run_setup();
  void assume_arrays();
  void make_grid();
  void narrow_parameters();
  Term scalar_parameter(OpId id);
  Term unknown(OpId id);
  Term parameter(OpId id, Leaf leaf, std::vector<Term> args);

  // tracer_values.cpp: primitives and warp collectives.
  Term primitive(OpId id);
  Term product_test(const Op& op);
  Term integer_primitive(OpId id);
  Term division(OpId id);
  Term shift(OpId id);
  Term conversion(OpId id);
  Term fitted(OpId id, Term exact, Kind wrap);
  void note_wrap(OpId id);
  Term opaque_product(OpId id);
  Term opaque_function(OpId id);
  Term opaque(OpId id, Interval range, std::vector<Term> keys, Role role = Role::Opaque);
  Term as_held_by(OpId id, Term value, Term thread);
  Term shuffle(OpId id);
  Term vote(OpId id);
  static Interval range_of(ir::Type type);
  static Wide number_of(ir::Scalar scalar);

  // tracer_memory.cpp
  void run_storage(OpId id);
  void run_array(OpId id);
  Term result_of_access(OpId id);
  void trace_access(OpId id, const ir::MemoryAccess& memory);
  void note_scratch_use(OpId id, OpId storage);
  Term byte_offset(OpId array, const std::vector<Term>& coordinates);
  std::vector<Term> owner_of(OpId storage);
  LeafId declare_contents(OpId array);
  Term loaded(OpId id, OpId array, const std::vector<Term>& coordinates);
  Term happens(const ir::MemoryAccess& memory, const std::vector<Term>& coordinates);
  Term taken(OpId id, const ir::AccessParts& parts);
  std::vector<OpId> arrays_reached_by(const ir::MemoryAccess& memory) const;
  void renew(OpId array, int site);

  // tracer_latches.cpp
  void find_stretches();
  void run_arrival(OpId id);
  void add_viewer(OpId load, OpId storage, std::vector<Term>& version);

  // tracer_locals.cpp
  Term load_local(OpId id, const ir::AccessParts& parts);
  void write_local(OpId id, const ir::MemoryAccess& memory);
  Term local_element(Term history, Term offset, const Op& load, int& budget);
  Term load_table(OpId array, Term offset);

  // tracer_structs.cpp
  void merge_copies();
  std::optional<Access> as_one_access(std::span<const Access* const> parts);

  // tracer_tiles.cpp
  void run_tile(OpId id);
  void run_elements(OpId id);
  std::optional<Interval> range_of_sums(const Op& fold) const;
  std::vector<Term> element_of_box(const ir::MemoryAccess& memory);
  SymbolicGroup tile_holder() { return trace_.within_block(t_, context_->scope); }
  std::vector<Term> place_among(Places& places, const ir::Shape& shape);
  std::vector<Term> place_in(const ir::Shape& shape) { return place_among(tile_places_, shape); }
  Term tile_value(OpId id);
  Term loaded_element(OpId id);
  Term opaque_tile(OpId id, Interval range);
  Term element(OpId id);
  Term element_at(OpId tile, const std::vector<Term>& place);
  Term moved_element(const Op& op);

  // tracer_loops.cpp
  void run_loop(OpId id);
  std::optional<Counter> counter_of(OpId id);
  const Assigned& assigned_in(OpId loop);
  void run_iteration(OpId id, Term iteration, const std::optional<Counter>& counter);
  std::vector<Term> iterations() const { return trace_.iterations(*context_); }

  const ir::Function& function_;
  Terms& t_;
  Prover& prover_;
  Trace& trace_;
  std::vector<bool> relevant_;
  GuessInvariants guess_invariants_;
  Recurrences recurrences_{t_};
  BitCounts bit_counts_{t_};

  State state_;
  std::vector<Jump> jumps_;  // Exits whose targets have not been reached.
  std::unordered_map<OpId, Variable> variables_;
  FactId facts_;
  const Context* context_ = nullptr;
  int position_ = 0;
  bool in_setup_ = false;
  // While a loop is probed nothing is recorded or proved, and conditions are relative to its top.
  bool probing_ = false;

  std::array<Term, 3> grid_;
  std::array<Term, 3> block_index_;
  std::map<std::pair<int, int>, Term> parameters_;
  std::map<OpId, Interval> parameter_ranges_;

  // Loads with one version, which names the last write before them in program order, see the same memory.
  std::map<OpId, std::vector<Term>> versions_;
  std::map<OpId, int> stretches_;  // Of the loads between two arrivals.
  std::map<OpId, const Context*> storage_contexts_;
  std::map<OpId, UnusedScratch> unused_scratch_;
  std::map<OpId, Assigned> assigned_;
  std::map<std::pair<OpId, Role>, LeafId> leaves_;
  std::map<std::array<int, 4>, LeafId> functions_;
  LeafId local_store_;
  std::map<OpId, TableFacts> tables_;  // By Array.

  Places tile_places_;
  Places member_places_;
  // The tile operation whose region is being run. A device may run that on padding too, so what is learned
  // there is not recorded.
  OpId elements_of_;
};

}  // namespace safecuda::checker
