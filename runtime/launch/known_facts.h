// What one call of an entry point knows of its arrays' facts. It tests the rest, and sees that no kernel runs
// on a false one.
#pragma once

#include "runtime/launch/fact.h"

namespace safecuda::runtime {

class GpuQueue;

// The CPU device's tests are done on the spot, and throw. On a GPU nothing waits: a kernel is told where each
// verdict will be, or to test a small array itself, as ir/launch/facts.h says.
class KnownFacts {
 public:
  // The arguments are the call's, and must outlive it.
  KnownFacts(std::span<const Argument> arguments, Queue& queue) : arguments_(arguments), queue_(queue) {}

  Queue& queue() const { return queue_; }

  // Takes a grid that is not empty.
  void submit(const Kernel& kernel, Binding& binding);
  // For an entry point that is not submitted. On a GPU this launches its gate, unless kernels have been
  // launched that fail wherever it would.
  void require(const Entry& entry, const Binding& binding, std::span<const Argument> arguments);

  // For a host function that has waited for its kernels, and found no failure. Throws if another thread may
  // have taken one meanwhile, which would leave it running on a false fact.
  void throw_if_reported_elsewhere() const;

  // The memory is written, or newly allocated.
  void forget(const void* data, int64_t bytes);

 private:
  // A fact that an earlier launch has obeyed.
  struct Known {
    BoundFact fact;
    ir::FactArguments given{};
    std::shared_ptr<void> memory{};  // The verdict's, unless it is a frozen array's.

    bool holds() const { return given.verdict == nullptr && given.count == 0; }
  };
  class GpuLaunch;

  Frozen* frozen_of(const Elements& elements) const;
  const Known* find(const BoundFact& fact) const;
  void test_on_host(const Entry& entry, const Binding& binding);

  std::span<const Argument> arguments_;
  Queue& queue_;
  std::vector<Known> known_;
  // The kernels with facts that a GPU has been given, and the failures taken from each before then.
  std::vector<std::pair<const Kernel*, int64_t>> launched_;
};

}  // namespace safecuda::runtime
