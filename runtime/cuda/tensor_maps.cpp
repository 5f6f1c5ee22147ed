#include "runtime/cuda/tensor_maps.h"

#include <algorithm>

#include "ir/nvidia/abi.h"
#include "runtime/cuda/api.h"

namespace safecuda::runtime::cuda {
namespace {

constexpr size_t kMaxEntries = 32;

// Only the size matters to a copy. An atomic addition of floats in global memory flushes subnormals.
CUtensorMapDataType type_for(ir::Type element, bool adds) {
  if (adds && element == ir::Type::F32) return CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ;
  if (adds)
    return element == ir::Type::F16 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  const int bytes = size_of(element);
  if (bytes <= 2) return bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
  return bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32 : CU_TENSOR_MAP_DATA_TYPE_UINT64;
}

CUtensorMapSwizzle swizzle_of(int bytes) {
  if (bytes <= 32) return bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B : CU_TENSOR_MAP_SWIZZLE_NONE;
  return bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B;
}

// Drivers up to CUDA 13.1 set a bit that lets the hardware read past the end of a small tensor.
void mend_small_tensor(MappedTensor& mapped, size_t rank) {
  constexpr uint64_t kSmallBytes = uint64_t{128} << 10;
  constexpr int kLastFaultyDriver = 13010;
  const Tensor& tensor = mapped.tensor;
  uint64_t bytes = tensor.strides[0];
  for (size_t d = 0; d < rank; d++) bytes += (tensor.extents.at(d) - 1) * tensor.strides.at(d);
  if (bytes < kSmallBytes && driver_version() <= kLastFaultyDriver)
    mapped.encoding[1] &= ~(uint64_t{1} << 21);
}

void encode_afresh(const ir::Function& kernel, MappedTensor& mapped) {
  const ir::TensorMap& map = kernel.plan.tensor_maps[mapped.index];
  const Tensor& tensor = mapped.tensor;
  std::array<cuuint32_t, kMaxTensorRank> box{};
  std::ranges::reverse_copy(map.box, box.begin());
  constexpr std::array<cuuint32_t, kMaxTensorRank> kSteps = {1, 1, 1, 1, 1};
  check(api().cuTensorMapEncodeTiled(reinterpret_cast<CUtensorMap*>(mapped.encoding.data()),
                                     type_for(kernel[map.array].info<ir::ArrayInfo>().element, map.adds),
                                     map.box.size(), tensor.data, tensor.extents.data(), &tensor.strides[1],
                                     box.data(), kSteps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                     swizzle_of(map.swizzle), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                     CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe an array to TMA");
  mend_small_tensor(mapped, map.box.size());
}

std::optional<Tensor> tensor_of(const Kernel& kernel, const ir::TensorMap& map, const Binding& binding) {
  constexpr uint64_t kMaxExtent = (uint64_t{1} << 31) - ir::kOutOfReach;
  const ir::Function& lowered = kernel.image().lowered;
  const ir::Op& array = lowered[map.array];
  const ir::ArrayParts parts = array_parts(array);
  void* base = binding.launch.arguments[lowered[parts.storage].info<ir::ParamRef>().parameter].data;
  Tensor tensor{static_cast<std::byte*>(base) + array.info<ir::ArrayInfo>().offset};
  if (reinterpret_cast<uintptr_t>(tensor.data) % kWideAccessBytes != 0) return std::nullopt;
  const Launcher& launcher = kernel.launcher();
  const size_t rank = parts.extents.size();
  for (size_t d = 0; d < rank; d++) {
    const uint64_t extent = tensor.extents.at(d) = launcher.value(binding, parts.extents[rank - 1 - d]);
    const uint64_t stride = tensor.strides.at(d) = launcher.value(binding, parts.strides[rank - 1 - d]);
    if (extent == 0 || extent > kMaxExtent) return std::nullopt;
    if (d > 0 && (stride == 0 || stride % kWideAccessBytes != 0 || stride >= kTensorStrideLimit))
      return std::nullopt;
  }
  return tensor;
}

}  // namespace

std::optional<std::vector<MappedTensor>> tensors_of(const Kernel& kernel, const Binding& binding) {
  const std::vector<ir::TensorMap>& maps = kernel.image().lowered.plan.tensor_maps;
  std::vector<MappedTensor> tensors;
  for (const ir::TensorMap& map : maps) {
    const std::optional<Tensor> tensor = tensor_of(kernel, map, binding);
    if (!tensor) return std::nullopt;
    tensors.reserve(maps.size());
    tensors.push_back({.tensor = *tensor, .index = tensors.size()});
  }
  return tensors;
}

void TensorMapCache::encode(const ir::Function& kernel, MappedTensor& mapped) {
  const std::scoped_lock lock(mutex_);
  for (const MappedTensor& entry : entries_) {
    if (entry.index != mapped.index || entry.tensor != mapped.tensor) continue;
    mapped.encoding = entry.encoding;
    return;
  }
  encode_afresh(kernel, mapped);
  if (entries_.size() < kMaxEntries) entries_.emplace_back();
  entries_[next_] = mapped;
  next_ = (next_ + 1) % kMaxEntries;
}

}  // namespace safecuda::runtime::cuda
