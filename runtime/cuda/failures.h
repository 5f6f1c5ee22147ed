// The checks that fail on GPUs. They are the process's to report, since a failure may outlive its program
// and its context, and since it decides the exit status.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "ir/nvidia/abi.h"
#include "runtime/cuda/context.h"
#include "runtime/launch_fault.h"

namespace safecuda::runtime::cuda {

using DescribeFailure = std::function<LaunchFault(const ir::CheckFailure&)>;

// Where one module's launches record a failure: host memory that the GPU can write, so that a launch which
// passes its checks pays nothing to say so.
struct Record {
  struct Place {
    ir::CheckFailure* on_host = nullptr;
    unsigned long long on_gpu = 0;
  };

  Context context;
  Place place;
  DescribeFailure describe;     // Empty for a kernel with no check.
  const void* owner = nullptr;  // Null once the module has been dropped.
  // A CUDA graph may launch the module at any later time.
  std::atomic<bool> captured = false;
  std::atomic<pid_t> launcher = 0;  // The thread that last launched it, as `gettid` names it.

  bool has_failed() const;
};

// Any thread may use it. A forked child sees none of its parent's failures.
class Failures {
 public:
  static Failures& of_process();

  // The context must be current.
  Record& open(const Context& context, const void* owner, DescribeFailure describe);
  // The module has been dropped, and only a graph can still launch it. Unless the failures are watched, one
  // that is there is reported now.
  void close(Record& record);

  // Takes the failures of one owner, or for null of the modules that have been dropped. Each is taken once,
  // when its context has finished its work.
  std::vector<LaunchFault> take(const void* owner);
  std::vector<LaunchFault> take_all();
  bool has_any();

  // While the failures are watched, a launch that fails a check does not end until `release` is given what
  // `held` gave, or ir::kMaxHoldNanoseconds have passed.
  struct Held {
    ir::CheckFailure* failure;
    pid_t launcher;
  };
  void set_watched(bool watched);
  std::vector<Held> held();
  void release(const Held& held);

  void wait();  // For every launch that could still fail.
  // Prints the failures that nothing has taken. Says whether any has ever gone that way, in which case the
  // process does not exit with 0.
  bool report_untaken();
  void count_as_untaken() { has_lost_one_ = true; }

  bool is_inherited() const;

 private:
  using Filter = std::function<bool(const Record&)>;

  Failures() = default;
  Record::Place vacant_place(const Context& context);
  std::vector<Record*> select(const Filter& filter);
  std::vector<LaunchFault> take_where(const Filter& filter);
  void retire_if_done(Record& record);
  void report(const std::vector<LaunchFault>& faults);

  // It keeps records alive, and is held while waiting for a GPU. So a watcher needs only `mutex_`.
  std::mutex taking_;
  std::mutex mutex_;
  std::list<Record> records_;
  std::map<unsigned long long, std::vector<Record::Place>> vacant_;  // By the context's id.
  bool watched_ = false;
  std::atomic<bool> has_lost_one_ = false;
  std::atomic<pid_t> process_ = 0;  // The one that opened the records.
};

}  // namespace safecuda::runtime::cuda
