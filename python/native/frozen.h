// The memory of a `safecuda.Frozen`, which no other library can reach.
#pragma once

#include "python/native/arrays.h"
#include "python/native/library_allocator.h"
#include "runtime/launch/frozen.h"

namespace safecuda::python {

class FrozenArray {
 public:
  // Copies the array on its library's current stream, into that library's memory.
  FrozenArray(const Hooks& hooks, nb::handle array);
  FrozenArray(const FrozenArray&) = delete;
  FrozenArray& operator=(const FrozenArray&) = delete;
  ~FrozenArray();

  const runtime::Argument& argument() const { return argument_; }

 private:
  void copy_on_gpu(const Hooks& hooks, nb::handle array, const ArrayView& source, int64_t bytes);

  std::pmr::monotonic_buffer_resource heap_;  // Holds the shape and the strides.
  runtime::Argument argument_;
  std::unique_ptr<runtime::Frozen> frozen_;
  // The memory is the library's, or else the queue's own.
  std::unique_ptr<LibraryAllocator> library_;
};

// Does work on a GPU that is given these arguments, of which some are frozen.
void with_frozen(std::span<const runtime::Argument> arguments, runtime::GpuQueue& queue,
                 const std::function<void()>& work);

}  // namespace safecuda::python
