// examples/row_sums.scu in CUDA, for comparing compile times.
__device__ float warp_total(float x) {
  for (int d = 16; d > 0; d /= 2) x += __shfl_xor_sync(~0u, x, d);
  return x;
}

__device__ float block_total(float x) {
  __shared__ float partial[32];
  x = warp_total(x);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = x;
  __syncthreads();
  float total = 0;
  for (int w = 0; w < 8; w++) total += partial[w];
  return total;
}

__global__ void row_sums(int m, int n, const float* a, float* out) {
  const float* row = a + static_cast<long>(blockIdx.x) * n;
  const int thread = threadIdx.x;
  float x = 0;
  for (int i = thread; i < n / 4; i += 256)
    for (int j = 0; j < 4; j++) x += row[4 * i + j];
  if (thread < n % 4) x += row[n - 1 - thread];

  x = block_total(x);
  if (thread == 0) out[blockIdx.x] = x;
}
