// An entry point of a program: something that a caller can launch.
#pragma once

#include "runtime/launch/launcher.h"
#include "runtime/launch/queue.h"

namespace safecuda::runtime {

class FactKernels;

// What an entry point with facts needs on a GPU. Its program owns them.
struct FactTesters {
  const FactKernels* kernels = nullptr;
  const Kernel* gate = nullptr;  // See EntryImage.
};

// Any number of threads may launch one at once, each on its own queue.
class Entry {
 public:
  Entry(const ir::Function& function, std::shared_ptr<const Sources> sources, FactTesters testers)
      : function_(function), sources_(std::move(sources)), launcher_(function, sources_), testers_(testers) {}
  virtual ~Entry() = default;

  const ir::Function& function() const { return function_; }
  const std::vector<ir::Parameter>& parameters() const { return function_.plan.parameters; }
  const std::shared_ptr<const Sources>& sources() const { return sources_; }
  const Launcher& launcher() const { return launcher_; }
  const FactTesters& fact_testers() const { return testers_; }

  // Checks the arguments, one for each parameter, and submits the work. The CPU device throws a failed
  // run-time check, or a false fact, at once. A GPU's is thrown, once, by `throw_failed_check` or by the next
  // launch after it happens.
  virtual void launch(std::span<const Argument> arguments, Queue& queue) const = 0;

  // Throws LaunchFault for a check that has failed on a GPU and has not been thrown. Waits only if there is
  // one.
  virtual void throw_failed_check() const = 0;

 private:
  const ir::Function& function_;
  std::shared_ptr<const Sources> sources_;
  Launcher launcher_;
  FactTesters testers_;
};

}  // namespace safecuda::runtime
