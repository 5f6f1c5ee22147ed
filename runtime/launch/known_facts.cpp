#include "runtime/launch/known_facts.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/numbers.h"
#include "runtime/launch/fact_kernels.h"
#include "runtime/launch/frozen.h"

namespace safecuda::runtime {
namespace {

// A host function's loop may meet any number of facts, and each launch searches them.
constexpr size_t kMaxKnownFacts = 64;

// A kernel of its own costs a test over a microsecond. The blocks do it for less if their threads make at
// most so many trips one after another, and so many in all.
constexpr int64_t kMaxTripsInARow = 8;
constexpr int64_t kMaxTripsInBlocks = int64_t{1} << 16;

int64_t parts_of(int64_t whole, int64_t part) { return round_up(whole, part) / part; }

}  // namespace

// Tests the facts of one launch, and submits it.
class KnownFacts::GpuLaunch {
 public:
  GpuLaunch(KnownFacts& call, const Kernel& kernel, Binding& binding, GpuQueue& queue)
      : call_(call), kernel_(kernel), binding_(binding), queue_(queue), facts_(facts_of(kernel, binding)) {}

  // Waits for other streams come before the tests, and all else after the kernel, so that it can start early.
  void submit() {
    for (const BoundFact& fact : facts_) given_.push_back(recall(fact));
    for (size_t i = 0; i < facts_.size(); i++) {
      if (!given_[i]) test(i);
    }
    // A block that waits for the test empties its multiprocessor's cache, which would slow those under way.
    binding_.follows_a_test = !scratch_.empty() && waves() <= 1;
    std::vector<ir::FactArguments> arguments;
    for (size_t i = 0; i < facts_.size(); i++) {
      arguments.push_back({given_[i]->verdict, given_[i]->count, facts_[i].low, facts_[i].high});
      if (!call_.find(facts_[i])) call_.known_.push_back({facts_[i], arguments.back()});
      if (binding_.follows_a_test && given_[i]->verdict != nullptr) arguments.back().count = ir::kStillTested;
    }
    binding_.facts = arguments;
    queue_.submit(kernel_, binding_);
    binding_.facts = {};
    for (const auto& [frozen, fact, verdict] : to_remember_) frozen->remember(fact, verdict, queue_);
  }

 private:
  struct Remembered {
    Frozen* frozen;
    BoundFact fact;
    const ir::Verdict* verdict;
  };

  // Nothing if the fact needs a kernel of its own.
  std::optional<ir::FactArguments> recall(const BoundFact& fact) {
    if (fact.holds_for_any_values()) return ir::FactArguments{};
    if (const Known* known = call_.find(fact); known != nullptr && known->given.count == 0)
      return known->given;
    if (Frozen* frozen = call_.frozen_of(fact.elements)) {
      if (const auto verdict = frozen->recall(fact, queue_)) return ir::FactArguments{*verdict};
      if (frozen->can_remember(queue_)) return std::nullopt;
    }
    if (is_cheaper_in_blocks(fact)) return ir::FactArguments{.count = fact.elements.count};
    return std::nullopt;
  }

  bool is_cheaper_in_blocks(const BoundFact& fact) {
    const int64_t threads = kernel_.image().lowered.plan.threads;
    const int64_t trips = parts_of(
        fact.elements.count, threads * ir::kPiecesInATrip * ir::elements_in_a_piece(fact.elements.type));
    if (fact.kind == ir::FactKind::Distinct || !fact.elements.are_packed() || trips > kMaxTripsInARow)
      return false;
    return trips * waves() <= kMaxTripsInARow && trips * threads * blocks() <= kMaxTripsInBlocks;
  }

  int64_t blocks() const {
    const auto [x, y, z] = binding_.launch.grid;
    return x * y * z;
  }

  // This settles a grid that the launcher chooses.
  int64_t waves() {
    if (resident_blocks_ == 0) resident_blocks_ = std::max<int64_t>(queue_.size_grid(kernel_, binding_), 1);
    return parts_of(blocks(), resident_blocks_);
  }

  // One pass serves a `within` and an `ascending`, in that order.
  std::vector<BoundFact> tested_with(const BoundFact& fact) const {
    for (size_t j = 0; j < facts_.size() && fact.kind != ir::FactKind::Distinct; j++) {
      const BoundFact& other = facts_[j];
      if (given_[j] || other.elements != fact.elements) continue;
      if (fact.kind == ir::FactKind::Within && other.kind == ir::FactKind::Ascending) return {fact, other};
      if (fact.kind == ir::FactKind::Ascending && other.kind == ir::FactKind::Within) return {other, fact};
    }
    return {fact};
  }

  void test(size_t index) {
    const std::vector<BoundFact> facts = tested_with(facts_[index]);
    Frozen* frozen = call_.frozen_of(facts_[index].elements);
    ir::Verdict* verdicts = frozen != nullptr ? frozen->reserve(facts.size(), queue_) : nullptr;
    std::shared_ptr<void> memory;
    if (verdicts == nullptr) {
      memory = queue_.allocate(static_cast<int64_t>(facts.size() * sizeof(ir::Verdict)));
      verdicts = static_cast<ir::Verdict*>(memory.get());
    }
    const ir::Plan& plan = kernel_.function().plan;
    const size_t rank = plan.parameters[plan.facts[index].parameter].extents.size();
    scratch_.push_back(kernel_.fact_testers().kernels->test(facts, rank, verdicts, queue_));
    for (const BoundFact& fact : facts) {
      const ir::FactArguments given{verdicts++};
      std::erase_if(call_.known_, [&](const Known& known) { return known.fact == fact; });
      call_.known_.push_back({fact, given, memory});
      if (!memory) to_remember_.push_back({frozen, fact, given.verdict});
      for (size_t j = 0; j < facts_.size(); j++) {
        if (facts_[j] == fact) given_[j] = given;
      }
    }
  }

  KnownFacts& call_;
  const Kernel& kernel_;
  Binding& binding_;
  GpuQueue& queue_;
  std::vector<BoundFact> facts_;
  std::vector<std::optional<ir::FactArguments>> given_;  // For each of those.
  int64_t resident_blocks_ = 0;
  std::vector<Queue::Memory> scratch_;
  std::vector<Remembered> to_remember_;
};

void KnownFacts::submit(const Kernel& kernel, Binding& binding) {
  const ir::Plan& plan = kernel.function().plan;
  if (plan.facts.empty()) {
    queue_.submit(kernel, binding);
  } else if (auto* gpu = dynamic_cast<GpuQueue*>(&queue_)) {
    if (std::ranges::count(launched_, &kernel, &decltype(launched_)::value_type::first) == 0)
      launched_.emplace_back(&kernel, kernel.on_gpu().failures_taken());
    GpuLaunch(*this, kernel, binding, *gpu).submit();
  } else {
    test_on_host(kernel, binding);
    queue_.submit(kernel, binding);
  }
  if (known_.empty()) return;
  for (size_t i = 0; i < plan.parameters.size(); i++) {
    if (plan.parameters[i].writable)
      forget(binding.launch.arguments[i].data, binding.launch.arguments[i].bytes);
  }
  if (known_.size() > kMaxKnownFacts) known_.erase(known_.begin(), known_.end() - kMaxKnownFacts);
}

void KnownFacts::require(const Entry& entry, const Binding& binding, std::span<const Argument> arguments) {
  if (dynamic_cast<GpuQueue*>(&queue_) == nullptr) return test_on_host(entry, binding);
  const auto is_settled = [&](const BoundFact& fact) {
    Frozen* frozen = frozen_of(fact.elements);
    return fact.holds_for_any_values() || (frozen != nullptr && frozen->knows(fact)) ||
           std::ranges::any_of(known_, [&](const Known& known) { return known.fact.implies(fact); });
  };
  if (!std::ranges::all_of(facts_of(entry, binding), is_settled))
    entry.fact_testers().gate->launch(arguments, *this);
}

void KnownFacts::throw_if_reported_elsewhere() const {
  for (const auto& [kernel, taken] : launched_) {
    if (kernel->on_gpu().failures_taken() == taken) continue;
    throw LaunchError(fmt::format("a launch of `{}` has failed, and another thread has been told why",
                                  kernel->function().name));
  }
}

void KnownFacts::forget(const void* data, int64_t bytes) {
  std::erase_if(known_, [&](const Known& known) { return known.fact.elements.overlap(data, bytes); });
}

Frozen* KnownFacts::frozen_of(const Elements& elements) const {
  for (const Argument& argument : arguments_) {
    if (argument.frozen != nullptr && argument.frozen->holds(elements)) return argument.frozen;
  }
  return nullptr;
}

// A verdict that is yet to come serves only its own bounds: narrower ones may fail where these hold.
const KnownFacts::Known* KnownFacts::find(const BoundFact& fact) const {
  const auto found = std::ranges::find_if(known_, [&](const Known& known) {
    return known.holds() ? known.fact.implies(fact) : known.fact == fact;
  });
  return found == known_.end() ? nullptr : &*found;
}

void KnownFacts::test_on_host(const Entry& entry, const Binding& binding) {
  if (!queue_.has_real_memory()) return;
  const std::vector<BoundFact> facts = facts_of(entry, binding);
  for (size_t i = 0; i < facts.size(); i++) {
    const BoundFact& fact = facts[i];
    Frozen* frozen = frozen_of(fact.elements);
    if (fact.holds_for_any_values() || find(fact) != nullptr || (frozen != nullptr && frozen->knows(fact)))
      continue;
    if (const std::optional<ir::Witness> witness = find_witness(fact))
      throw false_fact(entry.function(), i, *witness, {.low = fact.low, .high = fact.high}, entry.sources());
    frozen != nullptr ? frozen->learn(fact) : known_.push_back({fact});
  }
}

}  // namespace safecuda::runtime
