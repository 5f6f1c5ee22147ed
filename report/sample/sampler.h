// Runs one block of a kernel for its addresses and branches, to let an observer count what it costs.
//
// It is no device. The block's threads move in lock step, so nothing waits, and only the values that steer
// are computed. A long loop runs a few of its trips, each of which then stands for many. Beside each value
// goes what the code generator can know of it, which decides how accesses merge.
#pragma once

#include "ir/evaluate/primitive.h"
#include "ir/launch/abi.h"
#include "ir/launch/launch.h"
#include "report/sample/flow.h"
#include "report/sample/threads.h"
#include "target/hardware.h"

namespace safecuda::report {

inline constexpr int kAllBits = 64;

// One value in every thread.
struct Lanes {
  std::vector<ir::Bits> bits = {0};  // One for all the threads, or one for each.
  int known = 0;                     // How many low bits are constants once loops are unrolled.

  bool is_uniform() const { return bits.size() == 1; }
  bool is_constant() const { return known >= kAllBits; }
  ir::Bits operator[](int thread) const { return bits[is_uniform() ? 0 : thread]; }
};

// The element of global memory at an address, if its value was given.
using ElementReader = std::function<std::optional<ir::Bits>(ir::Bits address, ir::Type)>;

// What is run.
struct Subject {
  const ir::Function& kernel;
  const ir::Launch& launch;
  ir::AlignmentNeeds aligned{};
  ElementReader read{};
  std::string_view ptx{};  // If it is at hand.
};

// A step is one operation in one thread.
struct Effort {
  int threads = kMaxBlockSize;  // Only the first so many run.
  int64_t steps = 0;            // The run stops after these.
  int whole_trips = 0;          // A loop of no more trips runs whole,
  int64_t loop_steps = 0;       // and a longer one until it has taken these steps.
  int samples = 0;  // So many trips then stand for the rest. With none, loops stop at `whole_trips`.
};

// How a run differed from the block's real one.
struct Shortcuts {
  bool sampled_loops = false;
  bool stopped = false;
  bool skipped_waits = false;
  std::vector<ir::OpId> made_up{};  // Arrays whose elements steered, and were not given.
};

class Observer {
 public:
  virtual ~Observer() = default;

  virtual void perform(ir::OpId /*op*/) {}  // After an operation that runs no region.
  virtual void enter(ir::OpId /*op*/) {}    // Around a Call, an Invoke, a Produce or a Consume.
  virtual void leave(ir::OpId /*op*/) {}
  // Of the active threads, these take an If's first side or a loop's next trip.
  virtual void choose(ir::OpId /*op*/, const Threads& /*taken*/) {}
  // Around code that the GPU jumps to: a side of an If, or a trip of a loop that is not unrolled.
  virtual void open_jump(ir::OpId /*op*/) {}
  virtual void close_jump(ir::OpId /*op*/) {}
};

class Sampler {
 public:
  Sampler(const Subject& subject, const Effort& effort) : subject_(subject), effort_(effort) {}

  void run(int64_t block, double weight, Observer& observer);

  const Subject& subject() const { return subject_; }
  const Flow& flow() const { return flow_; }
  const Shortcuts& shortcuts() const { return shortcuts_; }
  int64_t steps() const { return steps_; }  // Of the last run.
  int threads() const { return threads_; }

  // The rest are for the observer.
  const Threads& active() const { return active_; }
  const Tally& tally() const { return tally_; }
  double weight() const { return weight_; }        // How many executions in the launch this one stands for.
  bool is_repeat() const { return repeats_ > 0; }  // In a copy of an unrolled loop's body.
  // The Calls, Invokes and other scopes that are open, the outermost first.
  const std::vector<ir::OpId>& scopes() const { return scopes_; }
  const Lanes& of(ir::OpId value) const { return values_[value.index]; }
  Threads where(ir::OpId condition) const;
  // Shared memory counts from 0, and global memory has the launch's addresses.
  Lanes address_of(const ir::AccessParts& access) const;

 private:
  struct Variable {
    Threads owners;
    int undecided = 0;
  };
  struct LoopRun;

  // sampler.cpp
  void run(const ir::Region& region);
  void run_compound(ir::OpId id, const ir::Op& op);
  void run_branch(ir::OpId id, ir::OpId condition);
  void run_scope(ir::OpId id);
  void run_loop(ir::OpId id, const ir::Op& op);
  void run_for(ir::OpId id, const ir::Op& op);
  void count_trips(LoopRun& loop) const;
  void run_rolled(LoopRun& loop);
  void run_round(LoopRun& loop, int64_t round);
  void run_trip(LoopRun& loop, int64_t trip);
  void sample_rounds(LoopRun& loop, int64_t first, int64_t rounds, const std::vector<Lanes>& before);
  void begin_rolled(ir::OpId id);
  void activate(const Threads& threads);
  bool can_go_on();

  // sampler_values.cpp
  void evaluate(ir::OpId id, const ir::Op& op);
  void evaluate_primitive(ir::OpId id, const ir::Op& op);
  int known_bits(const ir::Op& op) const;
  int known_zeros(const Lanes& value) const;
  Lanes launch_value(const ir::Op& op) const;
  Lanes storage_base(const ir::Op& op);
  void assign(ir::OpId variable, const Lanes& value);
  void exchange(ir::OpId id, const ir::Op& op);
  void access(ir::OpId id, const ir::Op& op, const ElementAccess& parts);
  void take(ir::OpId id, const ir::AccessParts& parts, const Threads& taking);
  void read_result(ir::OpId id, const ir::Op& op);
  ir::Bits load(ir::OpId array, ir::Bits address);
  template <typename Compute>
  void compute_each(Lanes& result, const Compute& compute) {
    result.bits.resize(threads_);
    ir::Bits* const bits = result.bits.data();
    for (int thread = tally_.first; thread < tally_.end; thread++) bits[thread] = compute(thread);
    steps_ += tally_.end - tally_.first;
  }

  const Subject& subject_;
  Effort effort_;
  const ir::Function& kernel_ = subject_.kernel;
  const Flow flow_{kernel_};
  int threads_ = std::min(kernel_.plan.threads, effort_.threads);
  Observer* observer_ = nullptr;
  int64_t block_ = 0;

  std::vector<Lanes> values_ = std::vector<Lanes>(kernel_.ops.size());
  std::vector<ir::Evaluator> evaluators_ = std::vector<ir::Evaluator>(kernel_.ops.size());
  std::unordered_map<ir::OpId, Variable> variables_;
  std::unordered_map<ir::OpId, Threads> exited_;    // The threads that go on after each operation.
  std::unordered_map<ir::Bits, ir::Bits> written_;  // By address.
  std::vector<ir::OpId> scopes_;
  ir::Bits next_local_ = 0;

  Threads active_;
  Tally tally_;
  double weight_ = 1;
  int repeats_ = 0;
  int undecided_ = 0;  // How many branches that the code generator cannot decide lead here.
  int64_t steps_ = 0;
  Shortcuts shortcuts_;
};

}  // namespace safecuda::report
