// The CUDA driver, opened at run time so that all else works without one. Only this folder includes it.
#pragma once

#include <cuda.h>

#include <string_view>

// cuda.h renames this to a version that drivers before 12.8 lack.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end);

namespace safecuda::runtime::cuda {

struct Api {
#define CUDA_FUNCTION(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
#include "runtime/cuda/api.def"
#undef CUDA_FUNCTION
};

// Throws UsageError, with the cause, where there is no driver or no GPU.
const Api& api();
bool has_gpu();

[[noreturn]] void fail(CUresult result, std::string_view action);
// `action` completes "cannot ...".
inline void check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) fail(result, action);
}

int attribute_of(int gpu, CUdevice_attribute attribute);
int capability_of(int gpu);  // 90 for sm_90.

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
