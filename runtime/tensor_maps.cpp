#include "runtime/tensor_maps.h"

namespace safecuda::runtime {

std::optional<Tensor> tensor_of(const ir::Function& kernel, const ir::TensorMap& map,
                                const Launcher& launcher, const Binding& binding) {
  constexpr uint64_t kMaxExtent = (uint64_t{1} << 31) - ir::kOutOfReach;
  const ir::Op& array = kernel[map.array];
  const ir::ArrayParts parts = array_parts(array);
  void* base = binding.launch.arguments[kernel[parts.storage].info<ir::ParamRef>().parameter].data;
  Tensor tensor{static_cast<std::byte*>(base) + array.info<ir::ArrayInfo>().offset};
  if (reinterpret_cast<uintptr_t>(tensor.data) % ir::kWideAccessBytes != 0) return std::nullopt;
  const size_t rank = parts.extents.size();
  for (size_t d = 0; d < rank; d++) {
    const uint64_t extent = tensor.extents.at(d) = launcher.value(binding, parts.extents[rank - 1 - d]);
    const uint64_t stride = tensor.strides.at(d) = launcher.value(binding, parts.strides[rank - 1 - d]);
    if (extent == 0 || extent > kMaxExtent) return std::nullopt;
    if (d > 0 && (stride == 0 || stride % ir::kWideAccessBytes != 0 || stride >= ir::kMaxArrayBytes))
      return std::nullopt;
  }
  return tensor;
}

}  // namespace safecuda::runtime
