#include "runtime/cuda/stream_queue.h"

#include <fmt/format.h>
#include <unistd.h>

#include <bit>
#include <utility>

#include "runtime/cuda/api.h"
#include "runtime/cuda/events.h"

namespace safecuda::runtime::cuda {
namespace {

constexpr uintptr_t kScratchAlignment = 256;

auto make_event() {
  CUevent event = nullptr;
  check(api().cuEventCreate(&event, CU_EVENT_DEFAULT), "make an event");
  return std::unique_ptr<CUevent_st, decltype(Api::cuEventDestroy)>(event, api().cuEventDestroy);
}

void choose_grid(const Kernel& kernel, const Module& module, Binding& binding) {
  const ir::Function& function = kernel.image().lowered;
  std::array<int64_t, 3>& grid = binding.launch.grid;
  if (function.plan.grid.empty()) grid[0] = kernel.launcher().choose_blocks(module.resident_blocks);
  if (const int64_t blocks = grid[0] * grid[1] * grid[2];
      function.plan.cooperative && blocks > module.resident_blocks) {
    kernel.launcher().refuse(
        function.span,
        fmt::format("its grid barrier needs {} blocks to be resident together, and this GPU holds {}", blocks,
                    module.resident_blocks),
        &binding);
  }
}

// In the order of ir/nvidia/abi.h. The driver reads each value's own size from the start of its ir::Bits.
std::vector<void*> parameter_addresses(const ir::Plan& plan, ir::Launch& launch, Module& module, void*& state,
                                       uint32_t& flat) {
  std::vector<void*> addresses;
  addresses.reserve(launch.arguments.size() + 3);
  for (size_t i = 0; i < launch.arguments.size(); i++) {
    if (plan.parameters[i].is_array()) addresses.push_back(&launch.arguments[i].data);
    for (ir::Bits& field : launch.arguments[i].fields) addresses.push_back(&field);
  }
  if (module.code->reports_failures) addresses.push_back(&module.record->place.on_gpu);
  if (state != nullptr) addresses.push_back(&state);
  if (plan.grid.size() > 1) addresses.push_back(&flat);
  return addresses;
}

void add_fact_addresses(const ir::Plan& plan, std::span<const ir::FactArguments> given,
                        std::vector<void*>& addresses) {
  if (given.size() != plan.facts.size())
    throw InternalError("a kernel is launched with no verdict on its facts");
  for (size_t i = 0; i < plan.facts.size(); i++) {
    // The driver only reads them.
    auto& fact = const_cast<ir::FactArguments&>(given[i]);
    addresses.insert(addresses.end(),
                     {static_cast<void*>(&fact.verdict), &fact.count, &fact.low, &fact.high});
  }
}

// The test itself started after all earlier work, and the kernel waits for it before it reads the verdict.
bool can_start_during_a_test(const Kernel& kernel, const GpuQueue& queue) {
  constexpr int kFirstWithEarlyStartsInGraphs = 12030;
  return kernel.target().can_start_early() && !kernel.image().lowered.plan.cooperative &&
         (!queue.is_capturing() || driver_version() >= kFirstWithEarlyStartsInGraphs);
}

// A context keeps its GPU, so a launch asks for that only when the thread's context is another.
Context current_context() {
  thread_local Context latest;
  const Api& driver = api();
  Context context;
  check(driver.cuCtxGetCurrent(&context.handle), "find the current context");
  if (context.handle == nullptr) return context;
  check(driver.cuCtxGetId(nullptr, &context.id), "find the current context");
  if (context.handle == latest.handle && context.id == latest.id) return latest;
  check(driver.cuCtxGetDevice(&context.gpu), "find the current GPU");
  return latest = context;
}

}  // namespace

StreamQueue::StreamQueue(void* stream, int gpu, Allocator* allocator)
    : stream_(static_cast<CUstream>(stream)), allocator_(allocator) {
  const Api& driver = api();
  context_ = current_context();
  if (context_.handle != nullptr && (gpu == kCurrentGpu || gpu == context_.gpu)) return;
  check(driver.cuCtxSetCurrent(primary_context_of(std::max(gpu, 0))), "open the GPU");
  displaced_ = context_.handle;
  context_ = current_context();
}

StreamQueue::~StreamQueue() {
  if (displaced_ != nullptr) api().cuCtxSetCurrent(displaced_);
}

std::optional<std::string> StreamQueue::why_unreachable(const void* data, int64_t bytes, int memory) const {
  // Memory that a graph allocates does not exist until the graph runs.
  if (memory == context_.gpu || memory == kManagedMemory || (memory == kUnknownMemory && is_capturing()))
    return std::nullopt;
  if (memory == kUnknownMemory) {
    unsigned type = 0;
    unsigned managed = 0;
    CUdeviceptr start = 0;
    size_t size = 0;
    std::array names = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    std::array<void*, names.size()> values = {&type, &managed, &memory, &start, &size};
    check(api().cuPointerGetAttributes(names.size(), names.data(), values.data(), address_of(data)),
          "query a pointer");
    if (type == 0)
      return fmt::format("is not in memory that CUDA allocated, but the launch is on GPU {}", context_.gpu);
    if (address_of(data) + bytes > start + size) {
      return fmt::format("spans {} bytes, but its allocation ends after {}", bytes,
                         start + size - address_of(data));
    }
    if (type == CU_MEMORYTYPE_HOST || managed != 0 || memory == context_.gpu) return std::nullopt;
  }
  return fmt::format("is {}, but the launch is on GPU {}",
                     memory == kHostMemory ? "in host memory" : fmt::format("on GPU {}", memory),
                     context_.gpu);
}

void* StreamQueue::ask_allocator(int64_t bytes) {
  if (allocator_ == nullptr) return nullptr;
  return allocator_->allocate({bytes, context_.gpu, stream_, lane().capture});
}

Queue::Memory StreamQueue::allocate(int64_t bytes) {
  if (bytes == 0) return {nullptr, {this}};
  if (Memory memory(ask_allocator(bytes), {this}); memory) {
    if (address_of(memory.get()) % kScratchAlignment == 0) return memory;
    throw LaunchError(fmt::format("the allocator gave {}, which is not aligned to {} bytes", memory.get(),
                                  kScratchAlignment));
  }
  CUdeviceptr address = 0;
  const CUresult result = api().cuMemAllocFromPoolAsync(&address, bytes, pool_of(context_.gpu), stream_);
  if (result != CUDA_SUCCESS) fail(result, fmt::format("allocate {} bytes on GPU {}", bytes, context_.gpu));
  return {std::bit_cast<void*>(address), {this}};
}

void StreamQueue::release(void* memory) noexcept {
  if (allocator_ == nullptr || !allocator_->release(memory))
    api().cuMemFreeAsync(address_of(memory), stream_);
}

void StreamQueue::zero(void* to, int64_t bytes) {
  if (bytes != 0) check(api().cuMemsetD8Async(address_of(to), 0, bytes, stream_), "clear memory");
}

void StreamQueue::copy(void* to, const void* from, int64_t bytes) {
  if (bytes != 0) check(api().cuMemcpyAsync(address_of(to), address_of(from), bytes, stream_), "copy memory");
}

// The driver is done with ordinary host memory when the copy returns, but a graph would read it again.
// Only a host function writes during a capture, one element at a time.
void StreamQueue::write(void* to, const void* host, int64_t bytes) {
  if (!is_capturing()) return copy(to, host, bytes);
  for (int64_t i = 0; i < bytes; i++) {
    check(api().cuMemsetD8Async(address_of(to) + i, static_cast<const uint8_t*>(host)[i], 1, stream_),
          "write memory");
  }
}

void StreamQueue::read(void* host, const void* from, int64_t bytes) {
  if (is_capturing()) throw LaunchError("a CUDA graph cannot capture a read by the host, which has to wait");
  copy(host, from, bytes);
  wait();
}

void StreamQueue::submit(const Kernel& kernel, Binding& binding) {
  try {
    start(kernel, binding);
  } catch (const OutOfDeviceMemory&) {
    // A kernel's code and its local arrays are the driver's to allocate, whoever has the memory cached.
    if (allocator_ == nullptr || is_capturing()) throw;
    allocator_->trim();
    start(kernel, binding);
  }
}

int64_t StreamQueue::size_grid(const Kernel& kernel, Binding& binding) const {
  const Module& module = static_cast<Modules&>(kernel.on_gpu()).load(context_, kernel.variant_for(binding));
  choose_grid(kernel, module, binding);
  return module.resident_blocks;
}

void StreamQueue::start(const Kernel& kernel, Binding& binding) {
  const ir::Plan& plan = kernel.image().lowered.plan;
  // As Kernel::variant_for chooses, but keeping the tensors.
  std::optional<std::vector<MappedTensor>> tensors;
  if (kernel.is_aligned(binding)) tensors = tensors_of(kernel, binding);
  const ir::Variant variant = tensors ? ir::Variant::Aligned : ir::Variant::General;
  Module& module = static_cast<Modules&>(kernel.on_gpu()).load(context_, variant);
  const bool is_captured = is_capturing();
  if (is_captured) {
    module.record->captured = true;
  } else if (module.record->has_failed()) {
    kernel.throw_failed_check();
  }
  thread_local const pid_t this_thread = gettid();
  module.record->launcher.store(this_thread, std::memory_order_relaxed);
  choose_grid(kernel, module, binding);

  // A cluster's blocks are neighbours along x.
  auto [x, y, z] = binding.launch.grid;
  uint32_t flat = y > kMaxGridHeight || z > kMaxGridHeight || x % plan.cluster_size != 0;
  if (flat != 0) x *= std::exchange(y, 1) * std::exchange(z, 1);

  const int64_t state_bytes = plan.state_bytes + binding.launch.latch_bytes;
  const Memory state = allocate(state_bytes);
  void* state_address = state.get();
  zero(state_address, state_bytes);

  std::array<CUlaunchAttribute, 2> attributes{};
  CUlaunchConfig config{static_cast<unsigned>(x),
                        static_cast<unsigned>(y),
                        static_cast<unsigned>(z),
                        static_cast<unsigned>(plan.threads),
                        1,
                        1,
                        static_cast<unsigned>(module.code->shared_bytes),
                        stream_,
                        attributes.data(),
                        0};
  if (plan.cluster_size > 1) {
    attributes[config.numAttrs++] = {
        .id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
        .value = {.clusterDim = {static_cast<unsigned>(plan.cluster_size), 1, 1}}};
  }
  if (plan.cooperative)
    attributes[config.numAttrs++] = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}};
  // It is never asked of a cooperative kernel.
  if ((module.code->starts_early && !is_captured) ||
      (binding.follows_a_test && !state && can_start_during_a_test(kernel, *this))) {
    attributes[config.numAttrs++] = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                     .value = {.programmaticStreamSerializationAllowed = 1}};
  }

  std::vector<void*> parameters = parameter_addresses(plan, binding.launch, module, state_address, flat);
  if (!plan.facts.empty()) add_fact_addresses(plan, binding.facts, parameters);
  const ir::Function& lowered = kernel.image().lowered_as(variant);
  for (size_t i = 0; i < lowered.plan.tensor_maps.size(); i++) {
    if (!tensors) throw InternalError("the general variant uses TMA");
    module.tensor_maps.encode(lowered, (*tensors)[i]);
    parameters.push_back((*tensors)[i].encoding.data());
  }
  const CUresult result = api().cuLaunchKernelEx(&config, module.function, parameters.data(), nullptr);
  if (result != CUDA_SUCCESS) fail(result, fmt::format("launch `{}`", kernel.function().name));
}

// The driver hands what kernels have printed to the C library here.
void StreamQueue::wait() {
  check(api().cuStreamSynchronize(stream_), "finish the GPU's work");
  std::fflush(stdout);
}

void StreamQueue::wait_for_every_stream() {
  check(api().cuCtxSynchronize(), "finish the GPU's work");
  std::fflush(stdout);
}

double StreamQueue::seconds_of(const std::function<void()>& submit_work) {
  const auto start = make_event();
  const auto end = make_event();
  check(api().cuEventRecord(start.get(), stream_), "record an event");
  submit_work();
  check(api().cuEventRecord(end.get(), stream_), "record an event");
  wait();
  float milliseconds = 0;
  check(api().cuEventElapsedTime(&milliseconds, start.get(), end.get()), "read an event");
  return milliseconds / 1e3;
}

// One handle names every thread's own default stream. No real handle is odd.
Lane StreamQueue::lane() const {
  if (stream_ == nullptr || stream_ == CU_STREAM_LEGACY) return {};
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t capture = 0;
  check(api().cuStreamGetCaptureInfo_v2(stream_, &status, &capture, nullptr, nullptr, nullptr),
        "query the stream");
  return {stream_ == CU_STREAM_PER_THREAD ? 2 * static_cast<uintptr_t>(gettid()) + 1
                                          : std::bit_cast<uintptr_t>(stream_),
          status == CU_STREAM_CAPTURE_STATUS_NONE ? 0 : capture};
}

std::unique_ptr<Event> StreamQueue::record(const void* word) {
  return std::make_unique<StreamEvent>(context_, stream_, word);
}

void StreamQueue::follow(const Event& event) {
  check(api().cuStreamWaitEvent(stream_, static_cast<const StreamEvent&>(event).handle(),
                                CU_EVENT_WAIT_DEFAULT),
        "order a stream after another");
}

bool StreamQueue::is_capturing() const {
  if (stream_ == nullptr) return false;  // The legacy default stream cannot be captured.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(api().cuStreamIsCapturing(stream_, &status), "query the stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace safecuda::runtime::cuda
