// Calls a kernel that was checked and compiled when this program was built.
#include <cstdio>
#include <string>
#include <vector>

#include "kernels.h"

#ifdef WITH_CUDA
#include <cuda.h>
#endif

namespace {

constexpr int kCount = 1000;

int run(float* x, float* y, safecuda_queue queue) {
  for (int i = 0; i < kCount; i++) {
    x[i] = static_cast<float>(i);
    y[i] = 1;
  }
  // Each array is a pointer, and the number of elements that it really has.
  if (kernels_saxpy(kCount, 2, x, kCount, y, kCount, queue) != SAFECUDA_OK ||
      kernels_wait(queue) != SAFECUDA_OK) {
    std::fprintf(stderr, "%s\n", safecuda_last_error());
    return 1;
  }
  std::printf("y[%d] = %g\n", kCount - 1, y[kCount - 1]);

  // A call that would break the proof is refused, and nothing runs.
  if (kernels_saxpy(kCount, 2, y, kCount, y, kCount, queue) == SAFECUDA_OK) return 1;
  std::printf("%s\n", safecuda_last_error());
  return 0;
}

int run_on_gpu() {
#ifdef WITH_CUDA
  // Memory and streams from the CUDA runtime, cudaMalloc and cudaStream_t, serve as well.
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  if (cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS &&
      cuCtxSetCurrent(context) == CUDA_SUCCESS &&
      cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS &&
      cuMemAllocManaged(&memory, 2 * kCount * sizeof(float), CU_MEM_ATTACH_GLOBAL) == CUDA_SUCCESS) {
    auto* x = reinterpret_cast<float*>(memory);
    return run(x, x + kCount, safecuda_on_stream(stream));
  }
#endif
  std::fprintf(stderr, "this needs a GPU, and a build with -DWITH_CUDA=ON\n");
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 && std::string(argv[1]) == "cuda") return run_on_gpu();
  std::vector<float> x(kCount);
  std::vector<float> y(kCount);
  return run(x.data(), y.data(), safecuda_on_cpu());
}
