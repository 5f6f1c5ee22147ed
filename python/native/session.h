// What the package keeps between calls, so that a run-time check that fails on a GPU always reaches its user.
#pragma once

#include <bitset>
#include <memory>
#include <set>

#include "python/native/hooks.h"
#include "runtime/program.h"

namespace safecuda::python {

// The GIL guards it.
class Session {
 public:
  const Hooks& hooks() const { return hooks_; }

  // The session watches the program for as long as it lives. The session must outlive it.
  std::shared_ptr<const runtime::Program> adopt(runtime::Program program);

  // Throws the failed checks of programs that have been dropped, and those set aside.
  void before_launch(int memory);

  // Waits for every GPU that has been launched on, and throws all the checks that have failed.
  void synchronize();
  // The same, but leaves them for the next launch or `synchronize` to throw.
  void set_failures_aside();

 private:
  static constexpr size_t kMaxGpus = 256;

  void collect_failure(const runtime::Entry& entry) noexcept;
  void throw_collected();

  Hooks hooks_;
  std::set<const runtime::Program*> programs_;
  std::bitset<kMaxGpus> used_gpus_;
  std::string collected_;
};

}  // namespace safecuda::python
