#include "python/native/frozen.h"

#include <algorithm>
#include <tuple>

#include "runtime/cpu/cpu_queue.h"
#include "runtime/devices.h"

namespace safecuda::python {
namespace {

using runtime::Argument;
using runtime::Frozen;
using runtime::GpuQueue;
using runtime::Queue;

int64_t bytes_to_freeze(const Argument& array) {
  if (array.frozen != nullptr) throw LaunchError("is frozen already");
  if (!ir::is_integer(array.element)) {
    throw LaunchError(fmt::format("holds {}, and facts are about integers",
                                  array.element == ir::Type::Void ? "records" : ir::name_of(array.element)));
  }
  if (std::ranges::count(array.shape, 0) != 0) return 0;
  std::vector<runtime::Dimension> dimensions;
  for (size_t d = 0; d < array.shape.size(); d++) {
    dimensions.push_back({array.shape[d], array.shape[d] == 1 ? 0 : runtime::given_stride(array, d)});
    if (dimensions.back().extent < 0 || dimensions.back().stride < 0)
      throw LaunchError("has a negative extent or stride");
  }
  const std::optional<int64_t> bytes = runtime::bytes_spanned({dimensions, ir::size_of(array.element)});
  if (!bytes) throw LaunchError("spans more than 2^40 bytes");
  return *bytes;
}

// As a call with only this array would choose.
runtime::Stream stream_of(const Hooks& hooks, nb::handle array, const ArrayView& view) {
  const std::optional<void*> own = view.current_stream();
  runtime::Stream stream{own.value_or(nullptr), view.argument.memory};
  if (view.argument.memory == runtime::kManagedMemory) {
    const nb::object current = hooks.current_stream();
    stream = {std::bit_cast<void*>(nb::cast<uintptr_t>(current[1])), nb::cast<int>(current[0])};
  }
  if (!own || view.argument.memory == runtime::kManagedMemory)
    hooks.order_before(array, std::bit_cast<uintptr_t>(stream.handle));
  return stream;
}

}  // namespace

FrozenArray::FrozenArray(const Hooks& hooks, nb::handle array) {
  ArrayView source;
  int64_t bytes = 0;
  try {
    source = view_of(array, hooks, heap_);
    bytes = bytes_to_freeze(source.argument);
  } catch (const LaunchError& problem) {
    throw UsageError(fmt::format("the argument of `frozen` {}", problem.what()));
  }
  argument_ = source.argument;
  if (argument_.memory == runtime::kHostMemory) {
    runtime::CpuQueue queue;
    Queue::Memory memory = queue.allocate(Frozen::bytes_for(bytes));
    frozen_ = std::make_unique<Frozen>(memory.get(), argument_.data, bytes, queue);
    std::ignore = memory.release();
  } else {
    copy_on_gpu(hooks, array, source, bytes);
  }
  argument_.data = frozen_->data();
  argument_.read_only = true;
  argument_.frozen = frozen_.get();
}

void FrozenArray::copy_on_gpu(const Hooks& hooks, nb::handle array, const ArrayView& source, int64_t bytes) {
  const runtime::Stream stream = stream_of(hooks, array, source);
  argument_.memory = stream.gpu;
  library_ = std::make_unique<LibraryAllocator>(hooks, array);
  runtime::with_gpu_queue(stream, [&](GpuQueue& queue) {
    runtime::Lane home = queue.lane();
    const bool is_captured = home.capture != 0;
    runtime::Allocator::Request request{Frozen::bytes_for(bytes), stream.gpu, stream.handle, home.capture};
    void* memory = library_->allocate(request);
    // Memory that the library does not set aside for the graph is never given back.
    if (memory == nullptr && is_captured) {
      request.capture = home.capture = 0;
      memory = library_->allocate(request);
    }
    Queue::Memory own(nullptr, {&queue});
    if (memory == nullptr) {
      if (is_captured) throw UsageError("during a capture, only an array of PyTorch or CuPy can be frozen");
      library_.reset();
      own = queue.allocate(request.bytes);
      memory = own.get();
      home = {};
    }
    frozen_ = std::make_unique<Frozen>(memory, argument_.data, bytes, queue, home);
    std::ignore = own.release();
  });
}

FrozenArray::~FrozenArray() {
  const auto give_back = [&](Queue& queue) { const Queue::Memory memory(frozen_->data(), {&queue}); };
  if (argument_.memory == runtime::kHostMemory) {
    runtime::CpuQueue queue;
    give_back(queue);
    return;
  }
  bool is_unused = false;
  try {
    const nb::gil_scoped_release unlocked;
    is_unused = frozen_->wait_until_unused();
    if (is_unused && !library_) runtime::with_gpu_queue({.gpu = argument_.memory}, give_back);
  } catch (const std::exception&) {
    // The GPU has been lost, or this is a forked child. Every launch says so.
    is_unused = false;
  }
  if (!is_unused) std::ignore = library_.release();
}

void with_frozen(std::span<const Argument> arguments, GpuQueue& queue, const std::function<void()>& work) {
  const auto for_each = [&](void (Frozen::*step)(GpuQueue&)) {
    for (const Argument& argument : arguments) {
      if (argument.frozen != nullptr && argument.memory == queue.memory()) (argument.frozen->*step)(queue);
    }
  };
  for_each(&Frozen::before_use);
  try {
    work();
  } catch (const std::exception&) {
    for_each(&Frozen::after_use);  // Some of it may have been queued.
    throw;
  }
  for_each(&Frozen::after_use);
}

}  // namespace safecuda::python
