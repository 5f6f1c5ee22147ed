#include "runtime/cuda/api.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <map>
#include <mutex>

namespace safecuda::runtime::cuda {
namespace {

// The pool keeps this share of a GPU's memory between launches, and gives the rest back at each wait.
constexpr size_t kPoolShare = 16;

struct Driver {
  Api api;
  std::string problem;
};

const char* text_of(const Api& api, CUresult result) {
  const char* text = nullptr;
  return api.cuGetErrorString(result, &text) == CUDA_SUCCESS ? text : "unknown error";
}

Driver open_driver() {
  Driver driver;
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return {.problem = fmt::format("no CUDA driver was found ({})", dlerror())};

  const auto find = [&]<typename Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(library, symbol));
    if (function == nullptr)
      driver.problem = fmt::format("the CUDA driver has no {}: 12.0 or later is needed", symbol);
  };
  // cuda.h's macros turn a name into the symbol of the version that it declares.
#define SYMBOL_OF(name) #name
#define CUDA_FUNCTION(name) find(driver.api.name, SYMBOL_OF(name));
#include "runtime/cuda/api.def"
#undef CUDA_FUNCTION
#undef SYMBOL_OF
  return driver;
}

Driver started(Driver driver) {
  if (!driver.problem.empty()) return driver;
  int count = 0;
  CUresult result = driver.api.cuInit(0);
  if (result == CUDA_SUCCESS) result = driver.api.cuDeviceGetCount(&count);
  if (result == CUDA_SUCCESS && count == 0) result = CUDA_ERROR_NO_DEVICE;
  if (result != CUDA_SUCCESS)
    driver.problem = fmt::format("the CUDA driver did not start: {}", text_of(driver.api, result));
  return driver;
}

// Never destroyed: a program that is itself static may be dropped later.
const Driver& opened_driver() {
  static const Driver* const opened = new Driver(open_driver());
  return *opened;
}

// Each `make` has a type, and so a table, of its own.
template <typename Make>
auto once_for(int gpu, Make make) {
  static std::mutex mutex;
  static auto* const made = new std::map<int, decltype(make())>;
  const std::scoped_lock lock(mutex);
  if (!made->contains(gpu)) (*made)[gpu] = make();
  return (*made)[gpu];
}

}  // namespace

const Api& api() {
  static const Driver* const driver = new Driver(started(opened_driver()));
  if (!driver->problem.empty()) throw UsageError(driver->problem);
  return driver->api;
}

const Api* unstarted_api() { return opened_driver().problem.empty() ? &opened_driver().api : nullptr; }

void fail(CUresult result, std::string_view action) {
  const std::string message =
      fmt::format("cannot {}: {} (CUDA error {})", action, text_of(api(), result), static_cast<int>(result));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfDeviceMemory(message);
  throw LaunchError(message);
}

int driver_version() {
  int version = 0;
  check(api().cuDriverGetVersion(&version), "find the driver's version");
  return version;
}

CUcontext primary_context_of(int gpu) {
  return once_for(gpu, [gpu] {
    CUcontext context = nullptr;
    check(api().cuDevicePrimaryCtxRetain(&context, gpu), fmt::format("open GPU {}", gpu));
    return context;
  });
}

// The device's default pool would give all its memory back at each wait, and is not ours to adjust.
CUmemoryPool pool_of(int gpu) {
  return once_for(gpu, [gpu] {
    const OutsideCapture outside;
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = gpu;
    CUmemoryPool pool = nullptr;
    check(api().cuMemPoolCreate(&pool, &properties), "make a memory pool");
    size_t total = 0;
    check(api().cuDeviceTotalMem(&total, gpu), "query the GPU");
    cuuint64_t kept = total / kPoolShare;
    check(api().cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept), "make a memory pool");
    return pool;
  });
}

}  // namespace safecuda::runtime::cuda
