// The kernel of latches.scu in CUDA, with a fence and an atomic. Its counters are cleared before each launch.
#include <cuda_runtime.h>

__global__ void add_pieces(int splits, const float* __restrict__ x, float* parts, float* y, unsigned* done) {
  __shared__ bool is_last;
  const long r = blockIdx.y, piece = r * splits + blockIdx.x;
  const int t = threadIdx.x;
  const float* mine = x + piece * 1024 + t;
  parts[piece * 256 + t] = mine[0] + mine[256] + mine[512] + mine[768];
  __syncthreads();
  if (t == 0) {
    __threadfence();
    const bool fills = atomicAdd(&done[r], 1) == splits - 1;
    if (fills) __threadfence();
    is_last = fills;
  }
  __syncthreads();
  if (!is_last) return;
  float total = 0;
  for (int p = 0; p < splits; p++) total += parts[(r * splits + p) * 256 + t];
  y[r * 256 + t] = total;
}

extern "C" int last_block_sums(void* scratch, size_t& bytes, cudaStream_t stream, const float* x, float* parts,
                               float* y, int rows, int splits) {
  bytes = rows * sizeof(unsigned);
  if (scratch == nullptr) return 0;
  cudaMemsetAsync(scratch, 0, bytes, stream);
  add_pieces<<<dim3(splits, rows), 256, 0, stream>>>(splits, x, parts, y, static_cast<unsigned*>(scratch));
  return cudaGetLastError();
}
