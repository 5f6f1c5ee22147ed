#include "tests/mock_cuda/mock_cuda.h"

#include <bit>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <span>

struct CUctx_st {
  int gpu;
};
struct CUmod_st {
  int most_shared_bytes = 48 * 1024;
};

namespace {

std::mutex mutex;
std::array<CUctx_st, 2> contexts = {{{0}, {1}}};
thread_local std::vector<CUcontext> context_stack(1);
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

using mock_cuda::state;

template <typename T, typename Value>
CUresult give(T* result, Value value) {
  *result = static_cast<T>(value);
  return CUDA_SUCCESS;
}

bool is_forbidden_by_capture() { return state().capturing && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED; }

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

CUresult wait() {
  const std::scoped_lock lock(mutex);
  state().waits++;
  return state().capturing ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

}  // namespace

mock_cuda::State& mock_cuda::state() {
  static State the_state;
  return the_state;
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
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

CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, context_stack.back()); }
CUresult cuCtxSetCurrent(CUcontext context) { return give(&context_stack.back(), context); }
CUresult cuCtxPushCurrent(CUcontext context) { return give(&context_stack.emplace_back(), context); }
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) { return give(id, context->gpu + 1); }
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
  if (std::strstr(static_cast<const char*>(ptx), ".entry") == nullptr) return CUDA_ERROR_INVALID_PTX;
  const std::scoped_lock lock(mutex);
  state().modules_loaded++;
  state().modules_live++;
  return give(module, new CUmod_st);
}

CUresult cuModuleUnload(CUmodule module) {
  const std::scoped_lock lock(mutex);
  state().modules_live--;
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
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
  }
  const bool too_tall = launch.grid[1] > 65535 || launch.grid[2] > 65535;
  if (too_tall || launch.grid[0] % launch.cluster_size != 0 ||
      static_cast<int>(launch.shared_bytes) > reinterpret_cast<CUmodule>(function)->most_shared_bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const std::scoped_lock lock(mutex);
  state().launches.push_back(launch);
  if (state().kernel) state().kernel(parameters);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* names, void** values,
                                CUdeviceptr pointer) {
  const std::scoped_lock lock(mutex);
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

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  return is_forbidden_by_capture() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : give(memory, allocate(bytes));
}
CUresult cuMemFreeHost(void* memory) { return release(memory); }
CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps*) { return give(pool, nullptr); }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { return CUDA_SUCCESS; }
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* memory, size_t bytes, CUmemoryPool, CUstream) {
  return give(memory, std::bit_cast<CUdeviceptr>(allocate(bytes)));
}
CUresult cuMemFreeAsync(CUdeviceptr memory, CUstream) { return release(std::bit_cast<void*>(memory)); }

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream) {
  std::memset(std::bit_cast<void*>(to), value, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  std::memcpy(std::bit_cast<void*>(to), std::bit_cast<void*>(from), bytes);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream) { return wait(); }

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return give(status, state().capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                                const cuuint64_t*, const cuuint32_t*, const cuuint32_t*,
                                CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
                                CUtensorMapFloatOOBfill) {
  std::memset(map, 0, sizeof *map);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) { return give(event, nullptr); }
CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_SUCCESS; }

#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) {
  return give(milliseconds, 1);
}
