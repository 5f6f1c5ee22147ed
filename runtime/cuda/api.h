// The CUDA driver, opened at run time so that all else works without one. Only this folder includes it.
#pragma once

#include <cuda.h>

#include <string_view>

#include "base/error.h"

// cuda.h renames these to versions that the drivers of CUDA 12.0 lack.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end);
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                              CUgraph* graph, const CUgraphNode** nodes, size_t* count);

namespace safecuda::runtime::cuda {

struct Api {
#define CUDA_FUNCTION(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
#include "runtime/cuda/api.def"
#undef CUDA_FUNCTION
};

// Starts the driver, after which no forked child can use a GPU. Throws UsageError, with the cause, where
// there is no driver or no GPU.
const Api& api();
// Starts nothing. Null where there is no driver.
const Api* unstarted_api();

struct OutOfDeviceMemory : LaunchError {
  using LaunchError::LaunchError;
};

// Throws a LaunchError, which may be that one.
[[noreturn]] void fail(CUresult result, std::string_view action);
// `action` completes "cannot ...".
inline void check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) fail(result, action);
}

int driver_version();  // 12040 for CUDA 12.4.

// These belong to the process, as the driver does, and are made on first use.
CUcontext primary_context_of(int gpu);
CUmemoryPool pool_of(int gpu);

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// Lets this thread make the calls that a stream capture forbids, none of which touch the captured stream.
class OutsideCapture {
 public:
  OutsideCapture() { api().cuThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { api().cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace safecuda::runtime::cuda
