// The records in which CUDA's kernels leave the checks that fail. They outlive their programs and contexts.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "ir/nvidia/abi.h"
#include "runtime/launch/backend.h"

struct CUctx_st;

namespace safecuda::runtime::cuda {

// Its owner may destroy it at any time between launches, and the driver must never see its handle after that.
struct Context {
  CUctx_st* handle = nullptr;
  unsigned long long id = 0;  // Unlike the handle, it is never used again.
  int gpu = 0;
};

using DescribeFailure = std::function<LaunchFault(const ir::CheckFailure&)>;

// Where one module's launches record a failure: host memory that the GPU can write, so that a launch which
// passes its checks pays nothing to say so.
struct FailureRecord {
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
  std::atomic<int64_t> taken = 0;   // How many failures. Each counts before it leaves the record.

  bool has_failed() const;
};

// Makes a record's context current. False if it is gone, and its modules with it: the driver forgets the
// record's memory along with the context that it was registered in.
class ContextScope {
 public:
  explicit ContextScope(const FailureRecord& record);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  explicit operator bool() const { return entered_; }

 private:
  bool entered_ = false;
};

class FailureRecords final : public GpuFailures {
 public:
  static FailureRecords& of_process();

  // The context must be current.
  FailureRecord& open(const Context& context, const void* owner, DescribeFailure describe);
  // The module has been dropped, and only a graph can still launch it. Unless the failures are watched, one
  // that is there is reported now.
  void close(FailureRecord& record);

  // One owner's, or for null those of the modules that have been dropped.
  std::vector<LaunchFault> take(const void* owner);
  void wait();  // For every launch that could still fail.

  bool has_any() override;
  std::vector<LaunchFault> take_all() override { return take_where(&FailureRecord::has_failed); }
  std::vector<LaunchFault> take_orphans() override { return take(nullptr); }
  void set_watched(bool watched) override;
  std::vector<Held> held() override;
  void release(const Held& held) override;
  bool report_untaken() override;
  void count_as_untaken() override { has_lost_one_ = true; }

  bool is_inherited() const;
  // Host memory that the context's GPU can write, which is the caller's from then on.
  FailureRecord::Place vacant_place(const Context& context);

 private:
  using Filter = std::function<bool(const FailureRecord&)>;

  FailureRecords() = default;
  std::vector<FailureRecord*> select(const Filter& filter);
  std::vector<LaunchFault> take_where(const Filter& filter);
  void retire_if_done(FailureRecord& record);
  void report(const std::vector<LaunchFault>& faults);

  // It keeps records alive, and is held while waiting for a GPU. So a watcher needs only `mutex_`.
  std::mutex taking_;
  std::mutex mutex_;
  std::list<FailureRecord> records_;
  std::map<unsigned long long, std::vector<FailureRecord::Place>> vacant_;  // By the context's id.
  bool watched_ = false;
  std::atomic<bool> has_lost_one_ = false;
  std::atomic<pid_t> process_ = 0;  // The one that opened the records.
};

}  // namespace safecuda::runtime::cuda
