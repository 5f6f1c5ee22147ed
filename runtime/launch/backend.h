// All that the runtime and its users know of GPUs. A back end is a folder that implements these classes.
#pragma once

#include <sys/types.h>

#include "runtime/launch/launch_fault.h"
#include "runtime/launch/queue.h"
#include "target/target.h"

namespace safecuda::runtime {

// The GPU that the thread is using, or else GPU 0.
inline constexpr int kCurrentGpu = -1;

// A caller's own source of GPU memory, so that a launch can use what the caller has cached. One serves one
// queue.
class Allocator {
 public:
  struct Request {
    int64_t bytes = 0;
    int gpu = 0;
    void* stream = nullptr;
    // The capture that the stream is in, or 0. The memory must then stay the graph's for as long as it lives.
    uint64_t capture = 0;
  };

  virtual ~Allocator() = default;

  // Memory for work on the stream. Null leaves the request to the driver. Throws LaunchError if there is
  // none.
  virtual void* allocate(const Request& request) = 0;
  // The stream's work so far may still use it. False for memory that it did not give.
  virtual bool release(void* memory) noexcept = 0;
  // Hands the driver what it has cached, when the driver has no room for something of its own.
  virtual void trim() {}
};

// A caller's stream. Without an allocator, memory comes from a pool of the back end's own.
struct Stream {
  void* handle = nullptr;
  int gpu = kCurrentGpu;
  Allocator* allocator = nullptr;
};

// Work in one lane runs in order.
struct Lane {
  uintptr_t stream = 0;  // 0 is the default stream.
  uint64_t capture = 0;  // The capture that the stream is in, or 0.

  bool operator==(const Lane&) const = default;
};

// A point in a queue's work. It may outlive the queue, and be dropped before it has happened.
class Event {
 public:
  virtual ~Event() = default;

  // Not for one that was captured, which never happens.
  virtual bool has_happened() const = 0;
  virtual void wait() const = 0;
  virtual uint64_t word() const = 0;  // What it was asked to bring back, once it has happened.
};

class GpuQueue : public Queue {
 public:
  // Sets the grid as `submit` would, and starts nothing. Gives how many blocks the GPU holds at once.
  virtual int64_t size_grid(const Kernel& kernel, Binding& binding) const = 0;

  virtual Lane lane() const = 0;
  // Outside a capture, the event can bring back a word of the device's memory. `word` may be null.
  virtual std::unique_ptr<Event> record(const void* word) = 0;
  // Later work waits for the event, which must be of the same capture, or like the queue of none.
  virtual void follow(const Event& event) = 0;

  virtual bool is_capturing() const = 0;  // Its work goes into a graph, which runs later.
  virtual void wait_for_every_stream() = 0;
};

// What a back end keeps of one kernel. Dropping it waits for the launches in flight.
class GpuKernel {
 public:
  virtual ~GpuKernel() = default;

  // Whether the aligned variant can take a launch whose arrays are aligned as it needs.
  virtual bool can_run_aligned(const Binding& binding) const = 0;
  // The failed checks that have not been taken yet. Waits only if there is one.
  virtual std::vector<LaunchFault> take_failures() = 0;
  // How many have been taken so far, by whatever means.
  virtual int64_t failures_taken() = 0;
};

// The checks that fail on GPUs. They are the process's to report, since a failure may outlive its program,
// and since it decides the exit status. Each is taken once, when its GPU has finished its work. Any thread
// may use this, and a forked child sees none of its parent's failures.
class GpuFailures {
 public:
  virtual bool has_any() = 0;
  virtual std::vector<LaunchFault> take_all() = 0;
  virtual std::vector<LaunchFault> take_orphans() = 0;  // Of kernels that only a graph still holds.

  // While the failures are watched, a launch that fails a check does not end until `release` is given what
  // `held` gave, or two seconds have passed.
  struct Held {
    void* failure;
    pid_t launcher;  // As `gettid` names the thread.
  };
  virtual void set_watched(bool watched) = 0;
  virtual std::vector<Held> held() = 0;
  virtual void release(const Held& held) = 0;

  // Prints the failures that nothing has taken. Says whether any has ever gone that way, in which case the
  // process does not exit with 0.
  virtual bool report_untaken() = 0;
  virtual void count_as_untaken() = 0;

 protected:
  ~GpuFailures() = default;
};

// Only `start` and `with_queue` start the vendor's driver, after which no forked child can use a GPU.
class Backend {
 public:
  // The best target that the GPU can run. Null where there is no GPU, or it is older than every target.
  virtual const Target* target_of(int gpu) const = 0;
  virtual std::string name_of(int gpu) const = 0;
  // A process that is about to use a GPU calls this first, so that the driver is not started twice, once in a
  // child to answer the questions above.
  virtual void start() const = 0;

  // Lends the stream as a queue, cheaply enough for each launch. Throws UsageError where there is no GPU.
  virtual void with_queue(const Stream& stream, const std::function<void(GpuQueue&)>& work) const = 0;
  virtual std::unique_ptr<GpuKernel> adopt(const Kernel& kernel) const = 0;
  virtual GpuFailures& failures() const = 0;

 protected:
  ~Backend() = default;
};

}  // namespace safecuda::runtime
