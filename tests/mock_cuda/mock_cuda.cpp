#include "tests/mock_cuda/mock_cuda.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <list>
#include <mutex>
#include <regex>
#include <span>
#include <thread>
#include <utility>

#include "ir/nvidia/abi.h"

struct CUctx_st {
  int gpu;
  unsigned long long id;
  bool is_destroyed = false;
};
struct CUevent_st {
  int number = 0;
  cuuint64_t capture = 0;
  bool is_awaited = false;
};
struct CUmod_st {
  std::string ptx;
  int most_shared_bytes = 48 * 1024;
  std::string symbol{};
};

namespace {

using safecuda::ir::CheckFailure;

struct Registration {
  size_t bytes;
  CUcontext context;
};

// Never destroyed, since the runtime calls the driver at exit.
struct Machine {
  std::list<CUctx_st> created;
  std::list<CUevent_st> events;
  std::string taken_log;
  std::map<const char*, Registration> registered;
  std::atomic<int> running = 0;
  CheckFailure* last_record = nullptr;
  uint32_t last_check = 0;
};
Machine& machine = *new Machine;

std::mutex mutex;
std::atomic<pid_t> started_in = 0;
std::array<CUctx_st, 2> contexts = {{{0, 1}, {1, 2}}};
thread_local std::vector<CUcontext>& context_stack = *new std::vector<CUcontext>(1);
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

using mock_cuda::state;

template <typename T, typename Value>
CUresult give(T* result, Value value) {
  *result = static_cast<T>(value);
  return CUDA_SUCCESS;
}

bool is_forbidden_by_capture() { return state().capturing && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED; }

cuuint64_t current_capture() { return state().capturing ? state().capture : 0; }

CUresult note(CUstream stream, const std::string& work) {
  const std::scoped_lock lock(mutex);
  state().log.push_back(std::to_string(std::bit_cast<uintptr_t>(stream)) + ": " + work);
  return CUDA_SUCCESS;
}

CUresult may_ask_about(CUevent event) {
  if (event->capture != 0) return CUDA_ERROR_CAPTURED_EVENT;
  return is_forbidden_by_capture() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

char* allocate(size_t bytes) {
  const std::scoped_lock lock(mutex);
  auto* memory = static_cast<char*>(std::memset(::operator new(bytes, std::align_val_t{256}), 0xAB, bytes));
  state().allocations[memory] = bytes;
  return memory;
}

CUresult release(void* memory) {
  const std::scoped_lock lock(mutex);
  if (state().allocations.erase(static_cast<char*>(memory)) == 0) return CUDA_ERROR_INVALID_VALUE;
  ::operator delete(memory, std::align_val_t{256});
  return CUDA_SUCCESS;
}

void finish_launches() {
  while (machine.running != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

CUresult wait() {
  finish_launches();
  const std::scoped_lock lock(mutex);
  state().waits++;
  return state().capturing ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

CUcontext checked(CUcontext context) {
  if (context != nullptr && context->is_destroyed) state().stale_handles++;
  return context;
}

CUcontext registered_in(const void* pointer) {
  for (const auto& [start, registration] : machine.registered) {
    if (pointer >= start && pointer < start + registration.bytes) return registration.context;
  }
  return nullptr;
}

// The record is the parameter that points to registered memory.
void find_record(std::string_view ptx, void** parameters) {
  constexpr std::string_view kClaim = "], 0, ";
  machine.last_record = nullptr;
  const size_t claim = ptx.find("atom.global.cas.b32 old");
  if (claim == std::string_view::npos) return;
  // The number of a check is in a register, whose last assignment has it as a constant.
  const size_t name = ptx.find(kClaim, claim) + kClaim.size();
  const std::string assigned = "\t" + std::string(ptx.substr(name, ptx.find(';', name) - name)) + ",";
  std::cmatch constant;
  std::regex_search(&ptx[ptx.rfind(assigned, claim)], constant, std::regex(", ([1-9-][0-9]*)[,;]"));
  machine.last_check = static_cast<uint32_t>(std::stoll(constant[1]));
  const size_t entry = ptx.find(".entry");
  for (size_t at = ptx.find(".param", entry); at < ptx.find(')', entry); at = ptx.find(".param", at + 1)) {
    void* parameter = *parameters++;
    if (ptx.substr(at).starts_with(".param .u64") &&
        registered_in(*static_cast<void**>(parameter)) != nullptr)
      machine.last_record = *static_cast<CheckFailure**>(parameter);
  }
}

void fail_a_check() {
  CheckFailure* record = machine.last_record;
  if (!state().fails_checks || record == nullptr || record->check != 0) return;
  record->shown.fill(777);
  std::atomic_ref(record->check) = machine.last_check;
  machine.running++;
  std::thread([record] {
    const auto end =
        std::chrono::steady_clock::now() + std::chrono::nanoseconds(safecuda::ir::kMaxHoldNanoseconds);
    while (std::atomic_ref(record->hold) != 0 && std::chrono::steady_clock::now() < end)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    machine.running--;
  }).detach();
}

// PTX 8.4 needs CUDA 12.4, and so on up to there.
bool is_too_new(const std::string& ptx) {
  const double version = std::stod(&ptx[ptx.find("\n.version") + 9]);
  return state().version <= 12040 &&
         1000 * (static_cast<int>(version) + 4) + 10 * (std::lround(version * 10) % 10) > state().version;
}

}  // namespace

mock_cuda::State& mock_cuda::state() {
  static auto* const the_state = new State;
  return *the_state;
}

void mock_cuda::create_context() {
  context_stack.push_back(&machine.created.emplace_back(0, contexts.size() + machine.created.size() + 1));
}

void mock_cuda::destroy_context() {
  finish_launches();
  context_stack.back()->is_destroyed = true;
  std::erase_if(machine.registered, [](const auto& entry) { return entry.second.context->is_destroyed; });
  context_stack.pop_back();
}

void mock_cuda_fail_checks(bool fails) { state().fails_checks = fails; }
void mock_cuda_capture(bool capturing) { state().capturing = capturing; }
void mock_cuda_replay() { fail_a_check(); }
int mock_cuda_last_gpu() { return state().launches.back().gpu; }
void mock_cuda_fall_behind(bool is_behind) { state().is_behind = is_behind; }

const char* mock_cuda_take_log() {
  machine.taken_log.clear();
  for (const std::string& line : std::exchange(state().log, {})) machine.taken_log += line + '\n';
  return machine.taken_log.c_str();
}

// As with the real driver, a child that is forked after this has no GPU.
CUresult cuInit(unsigned) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && *visible == '\0') return CUDA_ERROR_NO_DEVICE;
  if (const char* capability = std::getenv("MOCK_CUDA_CAPABILITY"))
    state().capability = std::stoi(capability);
  pid_t before = 0;
  return started_in.compare_exchange_strong(before, getpid()) || before == getpid()
             ? CUDA_SUCCESS
             : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDriverGetVersion(int* version) { return give(version, state().version); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "the mock refuses"); }
CUresult cuDeviceGetCount(int* count) { return give(count, contexts.size()); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, 1 << 30); }

CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  const char* given = std::getenv("MOCK_CUDA_NAME");
  std::strncpy(name, given != nullptr ? given : "Mock", size);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return give(value, state().capability / 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return give(value, state().capability % 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return give(value, mock_cuda::kMultiprocessors);
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice gpu) {
  return gpu < std::ssize(contexts) ? give(context, &contexts[gpu]) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return started_in == 0 ? CUDA_ERROR_NOT_INITIALIZED : give(context, context_stack.back());
}
CUresult cuCtxSetCurrent(CUcontext context) { return give(&context_stack.back(), checked(context)); }
CUresult cuCtxPushCurrent(CUcontext context) { return give(&context_stack.emplace_back(), checked(context)); }
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return give(id, checked(context != nullptr ? context : context_stack.back())->id);
}
CUresult cuCtxSynchronize() { return wait(); }

CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = context_stack.back();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* gpu) {
  return context_stack.back() == nullptr ? CUDA_ERROR_INVALID_CONTEXT : give(gpu, context_stack.back()->gpu);
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* ptx, unsigned, CUjit_option*, void**) {
  const std::string text = static_cast<const char*>(ptx);
  if (text.find(".entry") == std::string::npos) return CUDA_ERROR_INVALID_PTX;
  if (is_too_new(text)) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  if (state().is_full) return CUDA_ERROR_OUT_OF_MEMORY;
  const std::scoped_lock lock(mutex);
  state().modules_loaded++;
  state().modules_live++;
  return give(module, new CUmod_st{text});
}

CUresult cuModuleUnload(CUmodule module) {
  finish_launches();
  const std::scoped_lock lock(mutex);
  state().modules_live--;
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* symbol) {
  module->symbol = symbol;
  return give(function, reinterpret_cast<CUfunction>(module));
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  return give(&reinterpret_cast<CUmodule>(function)->most_shared_bytes, value);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int, size_t) {
  return give(blocks, mock_cuda::kBlocksPerMultiprocessor);
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction, const CUlaunchConfig* config) {
  return give(clusters, mock_cuda::kMultiprocessors * mock_cuda::kBlocksPerMultiprocessor /
                            config->attrs[0].value.clusterDim.x);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters, void**) {
  mock_cuda::Launch launch{.grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                           .threads = config->blockDimX,
                           .shared_bytes = config->sharedMemBytes,
                           .stream = config->hStream,
                           .function = function,
                           .gpu = context_stack.back()->gpu};
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      launch.cluster_size = attribute.value.clusterDim.x;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
      launch.cooperative = attribute.value.cooperative != 0;
    launch.starts_early |= attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  }
  const bool too_tall = launch.grid[1] > 65535 || launch.grid[2] > 65535;
  if (too_tall || launch.grid[0] % launch.cluster_size != 0 ||
      static_cast<int>(launch.shared_bytes) > reinterpret_cast<CUmodule>(function)->most_shared_bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  note(launch.stream, reinterpret_cast<CUmodule>(function)->symbol);
  const std::scoped_lock lock(mutex);
  state().launches.push_back(launch);
  if (state().kernel) state().kernel(parameters);
  find_record(reinterpret_cast<CUmodule>(function)->ptx, parameters);
  if (!state().capturing) fail_a_check();
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* names, void** values,
                                CUdeviceptr pointer) {
  const std::scoped_lock lock(mutex);
  if (names[0] == CU_POINTER_ATTRIBUTE_CONTEXT)
    return give(static_cast<CUcontext*>(values[0]), registered_in(std::bit_cast<void*>(pointer)));
  auto found = state().allocations.upper_bound(std::bit_cast<const char*>(pointer));
  if (found == state().allocations.begin()) return CUDA_SUCCESS;
  const auto [start, size] = *--found;
  for (unsigned i = 0; i < count && std::bit_cast<const char*>(pointer) < start + size; i++) {
    if (names[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
      give(static_cast<unsigned*>(values[i]), CU_MEMORYTYPE_DEVICE);
    if (names[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) give(static_cast<int*>(values[i]), 0);
    if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) give(static_cast<const char**>(values[i]), start);
    if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) give(static_cast<size_t*>(values[i]), size);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void* memory, size_t bytes, unsigned) {
  if (is_forbidden_by_capture()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  const std::scoped_lock lock(mutex);
  machine.registered[static_cast<char*>(memory)] = {bytes, context_stack.back()};
  return CUDA_SUCCESS;
}
CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned) {
  return give(address, std::bit_cast<CUdeviceptr>(memory));
}
CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps*) { return give(pool, nullptr); }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { return CUDA_SUCCESS; }
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* memory, size_t bytes, CUmemoryPool, CUstream) {
  return give(memory, std::bit_cast<CUdeviceptr>(allocate(bytes)));
}
CUresult cuMemFreeAsync(CUdeviceptr memory, CUstream) { return release(std::bit_cast<void*>(memory)); }

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  std::memset(std::bit_cast<void*>(to), value, bytes);
  return note(stream, "clear " + std::to_string(bytes));
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  std::memcpy(std::bit_cast<void*>(to), std::bit_cast<void*>(from), bytes);
  return note(stream, "copy " + std::to_string(bytes));
}

CUresult cuStreamSynchronize(CUstream) {
  if (state().on_wait) std::exchange(state().on_wait, nullptr)();
  return wait();
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return give(status, state().capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                              CUgraph*, const CUgraphNode**, size_t*) {
  *id = state().capture;
  return cuStreamIsCapturing(stream, status);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType, cuuint32_t, void* array,
                                const cuuint64_t*, const cuuint64_t*, const cuuint32_t*, const cuuint32_t*,
                                CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
                                CUtensorMapFloatOOBfill) {
  std::memset(map, 0, sizeof *map);
  std::memcpy(map, static_cast<void*>(&array), sizeof array);
  state().tensors_encoded++;
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  const std::scoped_lock lock(mutex);
  return give(event, &machine.events.emplace_back());
}

CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  *event = {++state().events_recorded, current_capture()};
  return note(stream, "record " + std::to_string(event->number));
}

CUresult cuEventQuery(CUevent event) {
  if (const CUresult refusal = may_ask_about(event); refusal != CUDA_SUCCESS) return refusal;
  return state().is_behind && !event->is_awaited ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  if (const CUresult refusal = may_ask_about(event); refusal != CUDA_SUCCESS) return refusal;
  if (state().is_behind) state().log.push_back("host: wait " + std::to_string(event->number));
  return give(&event->is_awaited, true);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  if (event->capture != current_capture()) return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
  return note(stream, "follow " + std::to_string(event->number));
}

#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) {
  return give(milliseconds, 1);
}
