// Writes a random kernel.
//
// Each construct is right by construction, and offers slips: the mistakes that people make in it. A kernel
// takes one slip at most, so a wrong one is a near miss. Every thread folds all that it reads into its `x`,
// and `x` into the result. A construct that knows what a value must be says so through `expect_zero`.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <utility>

#include "tests/soundness/dice.h"
#include "tests/soundness/specimen.h"

namespace safecuda::soundness {

using Text = std::string;

// Untyped at compile time, since checking hundreds of formats would dominate the build.
template <typename... Values>
Text spell(std::string_view pattern, const Values&... values) {
  return fmt::vformat(pattern, fmt::make_format_args(values...));
}

// Elements that one group owns, numbered from 0. There are at least as many as it has threads.
struct Region {
  Text array;
  int size = 0;
  Text type = "int";
  Text row{};       // Subscripts before the last: "[i]".
  Text base{};      // Added to each number: "i + ".
  int columns = 0;  // If not 0, a number is split into a row and a column.
  Text limit{};     // If not empty, only the numbers under it exist.

  Text element(const Text& number) const;
};

// A variable that is uniform in the group, from 0 to `most`.
struct Number {
  Text name;
  int most = 0;
  bool is_power_of_two = false;
};

// A group of known size, under control that is uniform in it.
struct Scope {
  int size = 0;
  int alignment = 0;  // Of its first thread.
  bool spans_blocks = false;
  Text rank{};
  std::vector<Region> regions{};
  std::vector<Number> numbers{};
  int depth = 0;
  bool is_repeated = false;  // It is in a loop.

  bool is_warps() const;
};

// One place or one step, written through some construct, and again in plain scalars.
struct Twin {
  Text written;
  Text plain;
};

struct Closure {
  Text name;
  Text state;  // The plain scalar that stands for what a call changes.
  Text type;
  bool holds_state = false;  // Then a copy of it has its own.
};

struct Real {
  Text text;
  Text type;
  bool has_any_nan = false;  // If it is a NaN, devices may differ in its bits.
};
using Reals = std::vector<Real>;

struct Crowd;

// Groups are numbered within their team.
struct Ring {
  Text name;
  int depth = 1;
  int producer = 0;
  std::vector<int> consumers{};
};

// A place in a team's schedule.
struct Schedule {
  int members = 1;
  std::vector<Ring> rings{};     // Those that are empty, and of which no slot is held.
  std::vector<Text> counters{};  // Of the loops around it.
};

// Each member's part of a schedule.
using Scripts = std::vector<Text>;

// With its lines indented by their braces.
Text indented(const Text& code);

class Generator {
 public:
  // Takes the slip with this number, if there is one.
  Generator(uint64_t seed, int slip) : dice_(seed), slip_(slip) {}

  Specimen kernel(int most_statements);
  Specimen latch_kernel(int most_statements);
  Specimen tile_kernel(int most_statements);
  Specimen flat_kernel(int most_statements);
  Specimen pipeline_kernel(int most_statements);
  Specimen float_kernel(int most_statements);
  Specimen short_kernel(int most_statements);
  Specimen host_function(int most_statements);
  Specimen fact_kernel(int most_statements);
  int slips_offered() const { return slips_offered_; }

 private:
  using Body = std::function<void()>;
  enum class Grid : uint8_t { Fixed, Covering, Rows, Pairs, Tiles, Chosen };

  // text.cpp
  bool slip() { return slips_offered_++ == slip_; }
  bool has_slipped() const { return slip_ >= 0 && slips_offered_ > slip_; }
  Text unless_slip(const Text& right, std::initializer_list<Text> wrong);
  int about(int right);
  Text fresh(std::string_view stem);
  Text declare(std::string_view type, std::string_view stem, const Text& value);
  template <typename... Values>
  void line(std::string_view pattern, const Values&... values) {
    text_ += Text(2 * indent_, ' ') + spell(pattern, values...) + '\n';
  }
  void braces(const Text& head, const Body& body);
  void define_function(const Text& head, const Body& body);
  int divisor_of(int number);
  void expect_zero(const Text& flag);
  void expect_equal(const Text& left, const Text& right);

  // expressions.cpp
  Text permutation(const Scope& scope);
  Text any_index(const Scope& scope, int size);
  Text wild(const Scope& scope, int depth);
  Text wild_condition(const Scope& scope);
  Text uniform_condition(const Scope& scope);
  Text varying_condition(const Scope& scope);
  Text nearly_uniform_condition(const Scope& scope);

  // accesses.cpp
  void access(const Region& region, const Text& number, std::string_view statement);
  void order(const Scope& scope);
  void order_rounds(const Scope& scope);
  void touch_memory(const Scope& scope);
  void write_each(const Scope& scope, const Region& region);
  void write_all(const Scope& scope, const Region& region);
  void write_chunks(const Scope& scope, const Region& region);
  void write_by_one(const Scope& scope, const Region& region);
  void write_on_both_sides(const Scope& scope, const Region& region);
  void write_at_parameter(const Scope& scope, const Region& region);
  void read_any(const Scope& scope, const Region& region);
  void read_guarded(const Scope& scope, const Region& region);
  void read_in_a_loop(const Scope& scope, const Region& region);
  void shift(const Scope& scope, const Region& region);
  void reduce(const Scope& scope, const Region& region);
  void alternate(const Scope& scope, const Region& region);
  void accumulate(const Scope& scope, const Region& region);
  void access_wildly(const Scope& scope, const Region& region);

  // tiles.cpp
  Text tile_of_positions(int count);
  void touch_by_tile(const Scope& scope, const Region& region);
  std::pair<Text, Text> order_of_work();
  void write_matrix_by_tiles();
  void run_tiles();

  // facts.cpp
  Text index_array(const Text& extents);
  void state_fact(const Text& kind, const Text& indices);
  void state_bounds(const Text& indices, int low, const Text& high);
  void deal(std::string_view level, const Text& count, const std::function<void(const Text&)>& body);
  void walk_rows();
  void scatter_by_threads();
  Text tile_of_indices(const Text& indices, const Text& first, int count);
  void scatter_by_tiles();
  void scatter_computed_lanes();
  void write_ragged_tiles();
  void index_within_bounds();
  void pass_facts_to_function();
  void count_slots_by_offsets();
  Specimen host_function_with_facts();

  // twins.cpp
  void define_structs();
  Twin member_of(const Twin& object, bool is_fixed);
  Text type_of(const Twin& member) const;
  Twin step_of_structs(const std::vector<Twin>& objects, const Text& k);
  Twin step_of_scalars(const Text& k);
  void declare_closure(std::vector<Closure>& closures, const Twin& object);
  Twin call_of(const Closure& closure, const Text& k);
  void compute_twice(const Scope& scope);
  void steer_indirectly(const Scope& scope);
  void share_structs(const Scope& scope);

  // flat.cpp
  void take_id_apart(const Text& type, const std::vector<Text>& counts,
                     const std::function<void(std::vector<Text>)>& body);
  void loop_over_axes(const Text& type, const std::vector<Text>& counts,
                      const std::function<void(std::vector<Text>)>& body);
  Text flat_index(const std::vector<Text>& coordinates, std::vector<Text> extents);
  void touch_flat_arrays(const std::vector<Text>& counts, std::vector<Text> coordinates);

  // floats.cpp
  Real real_leaf(const Reals& leaves, const Text& type);
  Real real(const Reals& leaves, const Text& type, int depth);
  Real declare_real(Real value);
  Real definite(const Real& value);
  Real real_parameter(const Text& type);
  Real sum_in_copied_loop(const Reals& leaves, const Text& first, int end);
  void call_twice(const Scope& scope);
  Text condition_on_float(const Text& name);
  void require_of_floats();
  void steer_by_floats(const Scope& scope);
  void map_real_tiles(const Reals& arrays, const Reals& uniform, const Text& extent);
  void compute_with_reals();

  // edges.cpp
  void try_edge(const Scope& scope);
  void spin_in_a_round(const Scope& scope);
  void step_by_parameter(const Scope& scope);
  void shrink_an_index(const Scope& scope);
  void require_exactly(const Scope& scope);
  void move_widely(const Scope& scope);
  void share_in_part(const Scope& scope);
  void share_after_another(const Scope& scope);
  void share_in_rounds(const Scope& scope);
  void invoke_some_groups(const Scope& scope);
  void place_tile_far(const Scope& scope);

  // latches.cpp
  Text declare_latch(std::string_view stem, const Text& extents);
  Text crowd_array(const Crowd& crowd, const Text& extents);
  void in_crowd(const Crowd& crowd, const Body& body);
  void write_part(const Crowd& crowd, const Text& part);
  Text add_parts(const Crowd& crowd, const Text& part, const Text& end);
  void add_when_last(const Crowd& crowd);
  void add_in_two_levels(const Crowd& crowd);
  void climb_a_tree(const Crowd& crowd);
  void add_runs_of_steps(const Crowd& crowd);
  void arrive_by_proxy(Crowd crowd);
  void change_between_reads(const Crowd& crowd);
  void change_through_teams(const Crowd& crowd);
  void stall_before_arriving(const Crowd& crowd);

  // hosts.cpp
  Twin function_for_kernel();
  void pass_through_scratch();
  void overwrite_scratch();
  void guard_by_float();
  void size_scratch_widely();
  void host_statement();

  // pipelines.cpp
  Text fill_slot(const Schedule& schedule, const Text& slot);
  Text read_slot(const Text& slot);
  Scripts produce(const Schedule& schedule, const Ring& ring);
  Scripts consume(const Ring& ring, Scripts inside);
  Scripts guarded(const Text& condition, Scripts body);
  Text counted_loop(const Text& counter, const Text& first, const Text& end, const Text& body);
  Scripts repeated(const Text& counter, const Text& first, const Text& end, Scripts body);
  Text trips_in(const Schedule& schedule);
  Text condition_in(const Schedule& schedule);
  Scripts prefetch(Schedule schedule, const Ring& ring);
  Scripts one_step_apart(Schedule schedule, const Ring& keys, const Ring& values);
  Scripts by_step(Schedule schedule);
  Scripts uneven_items(Schedule schedule, const Ring& ring);
  Scripts schedule_step(Schedule schedule);
  Scripts schedule_steps(const Schedule& schedule);
  Schedule choose_rings();
  Text team_of(const Schedule& schedule, const Scripts& scripts);
  Text neighbour_of_rings();

  // counts.cpp
  std::pair<Text, Text> two_counts(bool has_cluster);
  Specimen counting_kernel();

  // statements.cpp
  void statements(Scope scope);
  void statement(Scope& scope);
  void compute(Scope& scope);
  void exchange(Scope& scope);
  void share(Scope scope);
  void branch(const Scope& scope);
  void loop(Scope scope);
  void loop_body(const Scope& scope);
  void take(const Scope& scope);

  // idioms.cpp
  void use_idiom(const Scope& scope);
  void with_cells(const Scope& scope, int count, const std::function<void(const Text&)>& body);
  void loop_until_equal(const Scope& scope);
  void move_under_guard(const Scope& scope);
  void halve_under_guard(const Scope& scope);
  void flag_last_trip(const Scope& scope);
  void count_known_bits(const Scope& scope);
  void vote_alike(const Scope& scope);
  void place_by_votes(const Scope& scope);
  void draw_tickets(const Scope& scope);
  void relay_through_cell(const Scope& scope);
  Text relay_through_slot();
  Specimen idiom_kernel();

  // tracked.cpp
  void try_corner(const Scope& scope);
  void track_value(const Scope& scope);
  Text carry_through_loop(const Scope& scope);
  Text carry_through_local(const Scope& scope);
  Text carry_through_memory(const Scope& scope);
  Text carry_between_threads(const Scope& scope);
  Text carry_out_of_groups(const Scope& scope);
  Text carry_through_branches(const Scope& scope);

  // scopes.cpp
  Region lower(const Region& source, const Text& level, const Text& first, int size, bool is_uniform);
  void enter(const Text& head, Scope inner);
  Scope part_of(const Scope& scope, int size, int offset, int period);
  void split(const Scope& scope);
  void split_in_a_pattern(const Scope& scope);
  void call_group_function(const Scope& scope);
  void call_thread_function(const Scope& scope);
  void call_generic_function(const Scope& scope);

  // kernel.cpp
  Specimen kernel_around(const std::function<Text()>& body);
  Scope whole_block() const;
  Text choose_grid();
  Text array(std::string_view type, const Text& extents);
  void grid_statement();
  void map_elements();
  void stride_over_grid();
  void write_matrix();
  void write_once();
  void run_blocks();
  void run_blocks_over_rows();
  void run_pairs();

  Dice dice_;
  int slip_;
  int slips_offered_ = 0;
  int names_ = 0;
  int statements_left_ = 0;
  size_t indent_ = 0;
  Text text_;
  Text functions_;
  Text parameters_;
  Text pitches_;  // Parameters that come before the arrays.
  Text counters_;
  Text
      atomic_;  // One for the kernel: atomics get no barrier between them, and different ones do not commute.
  std::vector<Text> requirements_;
  std::vector<Text> member_types_;  // Of the structs, once they are defined.
  bool favours_tiles_ = false;
  bool has_tiles_ = false;
  bool has_reals_ = false;
  bool has_expectations_ = false;
  bool in_function_ = false;
  bool auto_sync_ = true;
  bool is_wild_ = false;
  bool is_deterministic_ = true;
  Grid grid_ = Grid::Fixed;
  Text blocks_;  // Their number, as an extent. Empty where the launcher chooses.
  int threads_ = 0;
  int tile_width_ = 0;
};

}  // namespace safecuda::soundness
