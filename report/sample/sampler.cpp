// The sampler's control: branches, scopes and loops.
#include "report/sample/sampler.h"

#include "ir/counted_loop.h"

namespace safecuda::report {

using namespace ir;

namespace {

constexpr int kStepsPerOperation = 8;  // What it costs to begin one, beside its threads' steps.
constexpr int kStepsPerAccess = 3;     // In each thread, for the observer.
// LLVM unrolls a constant loop of so many trips, and any other innermost loop by kUnrolledBy.
constexpr int kMaxUnrolledTrips = 32;
constexpr int kUnrolledBy = 4;
constexpr int kMaxUnrolledOperations = 32;  // In a trip of a loop that is not a counted one.
// Which trip leaves a loop early depends on those before it, so such a loop is sampled later.
constexpr int kPatienceWithExits = 16;

}  // namespace

// A round is one pass through the loop's machine code: `unrolled` trips.
struct Sampler::LoopRun {
  OpId id;
  const Op& op;
  CountedLoop rule{op};
  Lanes trips{};
  int64_t most = 0;
  int unrolled = 1;
  int known = 0;  // Of the counter.
};

void Sampler::run(int64_t block, double weight, Observer& observer) {
  observer_ = &observer;
  block_ = block;
  weight_ = weight;
  steps_ = 0;
  undecided_ = 0;
  written_.clear();
  activate(Threads::first(threads_));
  for (const OpId id : kernel_.setup) evaluate(id, kernel_[id]);
  run(kernel_.body);
}

void Sampler::activate(const Threads& threads) {
  active_ = threads;
  tally_ = Tally::of(threads);
}

bool Sampler::can_go_on() {
  if (tally_.threads == 0) return false;
  shortcuts_.stopped |= steps_ > effort_.steps;
  return steps_ <= effort_.steps;
}

Threads Sampler::where(OpId condition) const {
  const Lanes& value = of(condition);
  if (value.is_uniform()) return value[0] != 0 ? active_ : Threads{};
  Threads holding;
  active_.for_each([&](int thread) {
    if (value.bits[thread] != 0) holding.add(thread);
  });
  return holding;
}

void Sampler::run(const Region& region) {
  for (const OpId id : region) {
    if (!can_go_on()) return;
    const Op& op = kernel_[id];
    steps_ += kStepsPerOperation;
    if (op.kind == OpKind::Exit) {
      exited_[op.info<ExitInfo>().target] |= active_;
      activate({});
    } else if (op.regions.empty() || is_of(op.kind, OpClass::TileValue)) {
      if (flow_.steers(id) || is_storage(op.kind)) evaluate(id, op);
      observer_->perform(id);
      const auto& access = flow_.access_of(id);
      if (op.kind == OpKind::Machine || (access && kernel_[access->root].kind != OpKind::Local))
        steps_ += kStepsPerAccess * tally_.threads;
    } else {
      run_compound(id, op);
    }
  }
}

void Sampler::run_compound(OpId id, const Op& op) {
  const int undecided = undecided_;
  if (op.kind == OpKind::If) {
    run_branch(id, op.operand());
  } else if (op.kind == OpKind::Invoke) {
    run_branch(id, invoke_parts(op).member);
  } else if (op.kind == OpKind::Loop) {
    run_loop(id, op);
  } else if (op.kind == OpKind::For) {
    run_for(id, op);
  } else {
    run_scope(id);
  }
  if (auto waiting = exited_.extract(id)) activate(waiting.mapped() |= active_);
  if (op.kind != OpKind::If || !flow_.summary_of(id).leaves) undecided_ = undecided;
}

void Sampler::run_scope(OpId id) {
  const Threads entering = active_;
  scopes_.push_back(id);
  observer_->enter(id);
  run(kernel_[id].body());
  const Threads remaining = active_;
  activate(entering);
  observer_->leave(id);
  scopes_.pop_back();
  activate(remaining);
}

// Of an If, or of an Invoke, which has one side. A side with no access becomes selects, and parts nothing.
void Sampler::run_branch(OpId id, OpId condition) {
  const Op& op = kernel_[id];
  const bool is_certain = of(condition).is_constant();
  const RegionSummary& summary = flow_.summary_of(id);
  const bool jumps =
      !is_certain && (summary.memory || summary.leaves || summary.loops || summary.collectives);
  const Threads taken = where(condition);
  const std::array sides = {taken, active_.without(taken)};
  if (!is_certain && op.kind == OpKind::If) observer_->choose(id, taken);
  undecided_ += is_certain ? 0 : 1;
  Threads after = op.kind == OpKind::Invoke ? sides.back() : Threads{};
  for (size_t side = 0; side < op.regions.size(); side++) {
    if (sides[side].empty()) continue;
    activate(sides[side]);
    if (jumps) observer_->open_jump(id);
    op.kind == OpKind::Invoke ? run_scope(id) : run(op.regions[side]);
    if (jumps) observer_->close_jump(id);
    after |= active_;
  }
  activate(after);
}

void Sampler::begin_rolled(OpId id) {
  undecided_++;
  for (const OpId variable : flow_.summary_of(id).assigned) values_[variable.index].known = 0;
}

// The blocks that a loop waits for do not run, so it is taken to find them done. A loop counts as unrolled
// for as long as constants decide whether it goes on.
void Sampler::run_loop(OpId id, const Op& op) {
  const bool waits = flow_.summary_of(id).waits_on_memory;
  shortcuts_.skipped_waits |= waits;
  const int64_t most = waits ? 1 : effort_.samples == 0 ? effort_.whole_trips : effort_.steps;
  const std::optional<int> asked = op.info<LoopInfo>().unroll;
  const bool may_unroll = asked ? asked != 1 : flow_.summary_of(id).operations <= kMaxUnrolledOperations;
  const int unrolled = may_unroll ? kMaxUnrolledTrips : 0;
  const int undecided = undecided_;
  int64_t trip = 0;
  for (; trip < std::min<int64_t>(most, unrolled) && undecided_ == undecided && can_go_on(); trip++)
    run(op.body());
  if (tally_.threads > 0) begin_rolled(id);
  for (; trip < most && can_go_on(); trip++) {
    observer_->open_jump(id);
    run(op.body());
    observer_->close_jump(id);
    steps_ += kStepsPerOperation;
  }
}

void Sampler::count_trips(LoopRun& loop) const {
  const auto trips_of = [&](int thread) {
    const auto integer = [&](OpId value) { return integer_value({kernel_[value].type, of(value)[thread]}); };
    const Wide step = integer(loop.rule.step);
    const Wide all =
        loop.rule.trips(integer(loop.rule.bound) - integer(loop.rule.start), std::max<Wide>(step, 1));
    return static_cast<int64_t>(std::min<Wide>(all, step > 0 ? kCounterLimit : 1));
  };
  if (std::ranges::all_of(loop.op.operands, [&](OpId operand) { return of(operand).is_uniform(); })) {
    loop.trips.bits[0] = loop.most = trips_of(0);
    return;
  }
  loop.trips.bits.resize(threads_);
  active_.for_each([&](int thread) {
    const int64_t trips = trips_of(thread);
    loop.trips.bits[thread] = trips;
    loop.most = std::max(loop.most, trips);
  });
}

void Sampler::run_for(OpId id, const Op& op) {
  LoopRun loop{id, op};
  count_trips(loop);
  const RegionSummary& summary = flow_.summary_of(id);
  const std::optional<int> unroll = op.info<LoopInfo>().unroll;
  const bool is_constant =
      std::ranges::all_of(op.operands, [&](OpId operand) { return of(operand).is_constant(); });
  const bool unrolls = is_constant && (unroll == 0 || loop.most <= unroll.value_or(kMaxUnrolledTrips));
  if (summary.waits_on_memory && !unrolls) {
    shortcuts_.skipped_waits = true;
    loop.most = std::min<int64_t>(loop.most, 1);
  }
  if (effort_.samples == 0) loop.most = std::min<int64_t>(loop.most, effort_.whole_trips);
  if (!unrolls) return run_rolled(loop);
  loop.known = kAllBits;
  for (int64_t trip = 0; trip < loop.most && can_go_on(); trip++) run_trip(loop, trip);
}

void Sampler::run_rolled(LoopRun& loop) {
  const RegionSummary& summary = flow_.summary_of(loop.id);
  const Lanes& step = of(loop.rule.step);
  // With an unknown step, each trip's loads must wait for the stores before them.
  const bool is_plain =
      !summary.loops && !summary.collectives && !summary.leaves && (step.is_constant() || !summary.updates);
  const int asked = loop.op.info<LoopInfo>().unroll.value_or(0);
  loop.unrolled = asked > 0 ? asked : is_plain ? kUnrolledBy : 1;
  loop.known = std::min(of(loop.rule.start).known,
                        known_zeros(step) + std::countr_zero(static_cast<unsigned>(loop.unrolled)));
  loop.known = std::min(loop.known, kAllBits - 1);
  begin_rolled(loop.id);

  const int64_t rounds = (loop.most + loop.unrolled - 1) / loop.unrolled;
  const int64_t limit = steps_ + effort_.loop_steps * (summary.leaves ? kPatienceWithExits : 1);
  const bool is_long = loop.most > effort_.whole_trips;
  for (int64_t round = 0; round < rounds && can_go_on(); round++) {
    const bool samples = is_long && steps_ >= limit && rounds - round > effort_.samples + 2;
    std::vector<Lanes> before;
    for (const OpId variable : std::span(summary.assigned).first(samples ? summary.assigned.size() : 0))
      before.push_back(values_[variable.index]);
    run_round(loop, round);
    if (samples) return sample_rounds(loop, round + 1, rounds, before);
  }
}

// Integers go on changing as in the last round. The final round is often short, so it stands for itself.
void Sampler::sample_rounds(LoopRun& loop, int64_t first, int64_t rounds, const std::vector<Lanes>& before) {
  shortcuts_.sampled_loops = true;
  const std::vector<OpId>& variables = flow_.summary_of(loop.id).assigned;
  std::vector<std::pair<OpId, Lanes>> changes;
  for (size_t i = 0; i < variables.size(); i++) {
    if (!flow_.steers(variables[i]) || !is_integer(kernel_[variables[i]].type)) continue;
    Lanes& change = changes.emplace_back(variables[i], Lanes{}).second;
    compute_each(change, [&](int thread) { return values_[variables[i].index][thread] - before[i][thread]; });
  }
  int64_t next = first;
  const auto run_at = [&](int64_t round) {
    if (!can_go_on()) return;
    for (const auto& [variable, change] : changes) {
      Lanes moved;
      compute_each(moved, [&](int thread) {
        const Bits bits = values_[variable.index][thread] + change[thread] * static_cast<Bits>(round - next);
        return integer_scalar(kernel_[variable].type, bits).bits;
      });
      assign(variable, moved);
    }
    run_round(loop, round);
    next = round + 1;
  };
  const double weight = weight_;
  const double share = static_cast<double>(rounds - 1 - first) / effort_.samples;
  weight_ *= share;
  for (int i = 0; i < effort_.samples; i++) run_at(first + static_cast<int64_t>((i + 0.5) * share));
  weight_ = weight;
  run_at(rounds - 1);
}

void Sampler::run_round(LoopRun& loop, int64_t round) {
  observer_->open_jump(loop.id);
  const int64_t end = std::min(loop.most, (round + 1) * loop.unrolled);
  for (int64_t trip = round * loop.unrolled; trip < end && can_go_on(); trip++) run_trip(loop, trip);
  observer_->close_jump(loop.id);
}

void Sampler::run_trip(LoopRun& loop, int64_t trip) {
  steps_ += kStepsPerOperation;
  if (!loop.trips.is_uniform()) {
    Threads going;
    active_.for_each([&](int thread) {
      if (loop.trips.bits[thread] > static_cast<Bits>(trip)) going.add(thread);
    });
    observer_->choose(loop.id, going);
    exited_[loop.id] |= active_.without(going);
    activate(going);
  }
  const Lanes& start = of(loop.rule.start);
  const Lanes& step = of(loop.rule.step);
  const Bits distance = loop.rule.advance() == OpKind::Sub ? -trip : trip;
  const auto counter_of = [&](int thread) {
    return integer_scalar(loop.op.type, start[thread] + step[thread] * distance).bits;
  };
  Lanes& counter = values_[loop.id.index];
  if (start.is_uniform() && step.is_uniform()) {
    counter.bits.assign(1, counter_of(0));
  } else {
    compute_each(counter, counter_of);
  }
  counter.known = loop.known;
  const int repeats = loop.known == kAllBits ? trip > 0 : trip % loop.unrolled > 0;
  repeats_ += repeats;
  run(loop.op.body());
  repeats_ -= repeats;
}

}  // namespace safecuda::report
