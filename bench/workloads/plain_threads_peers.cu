// The first four programs of plain_threads.scu in CUDA.
#include <cuda_runtime.h>

#include <cuda/atomic>

__global__ void multiply(int n, const int* __restrict__ start, const int* __restrict__ col,
                         const double* __restrict__ val, const double* __restrict__ x, double* __restrict__ y) {
  int r = blockIdx.x * blockDim.x + threadIdx.x;
  if (r >= n) return;
  double sum = 0;
  for (int e = start[r]; e < start[r + 1]; e++) sum += val[e] * x[col[e]];
  y[r] = sum;
}

extern "C" int sparse_product(void* scratch, size_t&, cudaStream_t stream, const int* start, const int* col,
                              const double* val, const double* x, double* y, int n) {
  if (scratch != nullptr) multiply<<<(n + 255) / 256, 256, 0, stream>>>(n, start, col, val, x, y);
  return cudaGetLastError();
}

__device__ int find(int* parent, int x) {
  using Link = cuda::atomic_ref<int, cuda::thread_scope_device>;
  int up = Link(parent[x]).load(cuda::memory_order_relaxed);
  while (up != x) {
    int further = Link(parent[up]).load(cuda::memory_order_relaxed);
    if (further != up) Link(parent[x]).store(further, cuda::memory_order_relaxed);
    x = up;
    up = further;
  }
  return x;
}

__global__ void separate(int n, int* parent) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) parent[i] = i;
}

__global__ void unite(int m, const int* __restrict__ from, const int* __restrict__ to, int* parent) {
  int e = blockIdx.x * blockDim.x + threadIdx.x;
  if (e >= m) return;
  int a = from[e], b = to[e];
  while (true) {
    a = find(parent, a);
    b = find(parent, b);
    if (a == b || atomicCAS(&parent[max(a, b)], max(a, b), min(a, b)) == max(a, b)) break;
  }
}

__global__ void label_roots(int n, int* parent, int* __restrict__ label) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) label[i] = find(parent, i);
}

extern "C" int components(void* scratch, size_t&, cudaStream_t stream, const int* from, const int* to,
                          int* parent, int* label, int n, int m) {
  if (scratch == nullptr) return 0;
  separate<<<(n + 255) / 256, 256, 0, stream>>>(n, parent);
  unite<<<(m + 255) / 256, 256, 0, stream>>>(m, from, to, parent);
  label_roots<<<(n + 255) / 256, 256, 0, stream>>>(n, parent, label);
  return cudaGetLastError();
}

__global__ void push(int n, int side, const int* __restrict__ start, const float4* __restrict__ p,
                     float4* __restrict__ force) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float4 me = p[i];
  const int cx = me.x, cy = me.y, cz = me.z;
  float4 sum = {0, 0, 0, 0};
  for (int z = max(cz - 1, 0); z <= min(cz + 1, side - 1); z++) {
    for (int y = max(cy - 1, 0); y <= min(cy + 1, side - 1); y++) {
      for (int x = max(cx - 1, 0); x <= min(cx + 1, side - 1); x++) {
        const int cell = (z * side + y) * side + x;
        for (int j = start[cell]; j < start[cell + 1]; j++) {
          const float4 other = p[j];
          const float dx = me.x - other.x, dy = me.y - other.y, dz = me.z - other.z;
          const float strength = other.w * max(1 - dx * dx - dy * dy - dz * dz, 0.0f);
          sum.x += strength * dx;
          sum.y += strength * dy;
          sum.z += strength * dz;
        }
      }
    }
  }
  force[i] = sum;
}

extern "C" int cell_forces(void* scratch, size_t&, cudaStream_t stream, const int* start, const float4* p,
                           float4* force, int n, int side) {
  if (scratch != nullptr) push<<<(n + 127) / 128, 128, 0, stream>>>(n, side, start, p, force);
  return cudaGetLastError();
}

__global__ void traverse(int queries, const float4* __restrict__ bounds, const int2* __restrict__ children,
                         const float4* __restrict__ wanted, int* __restrict__ count) {
  int q = blockIdx.x * blockDim.x + threadIdx.x;
  if (q >= queries) return;
  const float4 mine = wanted[q];
  int stack[32];
  int depth = 0, found = 0;
  stack[depth++] = 0;
  while (depth > 0) {
    const int node = stack[--depth];
    const float4 box = bounds[node];
    if (box.x > mine.z || box.z < mine.x || box.y > mine.w || box.w < mine.y) continue;
    const int2 both = children[node];
    if (both.x < 0) {
      found++;
    } else {
      stack[depth++] = both.x;
      stack[depth++] = both.y;
    }
  }
  count[q] = found;
}

extern "C" int count_overlaps(void* scratch, size_t&, cudaStream_t stream, const float4* bounds,
                              const int2* children, const float4* wanted, int* count, int queries) {
  if (scratch != nullptr)
    traverse<<<(queries + 127) / 128, 128, 0, stream>>>(queries, bounds, children, wanted, count);
  return cudaGetLastError();
}
