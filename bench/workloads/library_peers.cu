// CUB's and cuSPARSE's algorithms behind one C signature. With no scratch, each gives the bytes that it needs.
#include <cusparse.h>

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

struct Positive {
  __device__ bool operator()(float x) const { return x > 0; }
};

extern "C" {

int sum(void* scratch, size_t& bytes, cudaStream_t stream, const float* x, float* y, int n) {
  return cub::DeviceReduce::Sum(scratch, bytes, x, y, n, stream);
}

int scan(void* scratch, size_t& bytes, cudaStream_t stream, const float* x, float* y, int n) {
  return cub::DeviceScan::InclusiveSum(scratch, bytes, x, y, n, stream);
}

int histogram(void* scratch, size_t& bytes, cudaStream_t stream, const uint8_t* x, int* counts, int n) {
  return cub::DeviceHistogram::HistogramEven(scratch, bytes, x, counts, 257, 0, 256, n, stream);
}

int filter(void* scratch, size_t& bytes, cudaStream_t stream, const float* x, float* y, long* count, int n) {
  return cub::DeviceSelect::If(scratch, bytes, x, y, count, n, Positive(), stream);
}

int sort(void* scratch, size_t& bytes, cudaStream_t stream, const unsigned* x, unsigned* y, int n) {
  return cub::DeviceRadixSort::SortKeys(scratch, bytes, x, y, n, 0, 32, stream);
}

// The call with no scratch describes the matrix, for the calls that follow it.
int spmv(void* scratch, size_t& bytes, cudaStream_t stream, int* starts, int* columns, float* values, float* x,
         float* y, int rows, int n) {
  static cusparseHandle_t handle;
  static cusparseSpMatDescr_t matrix;
  static cusparseDnVecDescr_t input, output;
  const float one = 1, zero = 0;
  const auto with_operands = [&](auto function, auto last) {
    return function(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, input, &zero, output, CUDA_R_32F,
                    CUSPARSE_SPMV_ALG_DEFAULT, last);
  };
  if (handle == nullptr) cusparseCreate(&handle);
  cusparseSetStream(handle, stream);
  if (scratch != nullptr) return with_operands(cusparseSpMV, scratch);
  cusparseCreateCsr(&matrix, rows, rows, n, starts, columns, values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                    CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
  cusparseCreateDnVec(&input, rows, x, CUDA_R_32F);
  cusparseCreateDnVec(&output, rows, y, CUDA_R_32F);
  return with_operands(cusparseSpMV_bufferSize, &bytes);
}
}
