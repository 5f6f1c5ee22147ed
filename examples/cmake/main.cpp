// Calls a kernel that was checked and compiled when this program was built.
#include <cstdio>
#include <string>
#include <vector>

#include "kernels.h"

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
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
  void* memory = nullptr;
  cudaStream_t stream = nullptr;
  if (cudaMallocManaged(&memory, 2 * kCount * sizeof(float)) == cudaSuccess &&
      cudaStreamCreate(&stream) == cudaSuccess) {
    return run(static_cast<float*>(memory), static_cast<float*>(memory) + kCount, safecuda_on_stream(stream));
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
