// Work for one device, done in order: the CPU device, or a stream of a GPU.
#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/diagnostic.h"
#include "base/io/source.h"

namespace safecuda::runtime {

class Kernel;
struct Binding;

// One thread makes a queue, uses it and drops it. Only `read`, `wait` and `seconds_of` wait for the device.
// Failures are LaunchErrors.
class Queue {
 public:
  struct Release {
    Queue* queue;
    void operator()(void* memory) const { queue->release(memory); }
  };
  // Given back after the work submitted so far.
  using Memory = std::unique_ptr<void, Release>;

  Queue() = default;
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  virtual ~Queue() = default;

  // As Argument::memory names this device's.
  virtual int memory() const = 0;
  // Completes "`x` ...", if the device cannot use this array.
  virtual std::optional<std::string> why_unreachable(const void* data, int64_t bytes, int memory) const = 0;

  // False for a queue that only pretends, whose elements cannot be looked at.
  virtual bool has_real_memory() const { return true; }

  // Unwritten, and aligned to 256 bytes. Null for no bytes.
  virtual Memory allocate(int64_t bytes) = 0;
  virtual void zero(void* to, int64_t bytes) = 0;
  virtual void copy(void* to, const void* from, int64_t bytes) = 0;  // Within the device.
  virtual void write(void* to, const void* host, int64_t bytes) = 0;
  virtual void read(void* host, const void* from, int64_t bytes) = 0;

  // The CPU device warns of a read of this memory before anything has written it.
  virtual void watch_unwritten(void* /*memory*/, int64_t /*bytes*/) {}
  virtual void warn_if_unwritten(const void* /*element*/, const Diagnostic& /*warning*/,
                                 const Sources& /*sources*/) {}

  // For a host function's `printf`.
  virtual void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

  // Takes a grid that is not empty. Use Entry::launch.
  virtual void submit(const Kernel& kernel, Binding& binding) = 0;
  virtual void wait() = 0;

  // The device's time for what `submit_work` submits.
  virtual double seconds_of(const std::function<void()>& submit_work) = 0;

 private:
  virtual void release(void* memory) noexcept = 0;
};

}  // namespace safecuda::runtime
