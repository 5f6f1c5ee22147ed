#include "runtime/cuda/older_drivers.h"

#include <algorithm>

#include "ir/nvidia/remote_arrival.h"

namespace safecuda::runtime::cuda {

// CUDA 12.x brought PTX 8.x as far as 8.5, and CUDA 12.7 brought 8.6. Later targets need later drivers
// anyway.
std::string ptx_for_driver(std::string ptx, int driver_version) {
  constexpr std::string_view kHeader = ".version 8.6\n.target sm_90a";
  const size_t header = driver_version < 12070 ? ptx.find(kHeader) : std::string::npos;
  if (header == std::string::npos) return ptx;
  ptx[header + kHeader.find('6')] = static_cast<char>('0' + std::min(driver_version % 1000 / 10, 5));
  for (const auto& [spelling, older] : ir::kOlderSpellings) {
    for (size_t at = 0; (at = ptx.find(spelling, at)) != std::string::npos;)
      ptx.replace(at, spelling.size(), older);
  }
  return ptx;
}

}  // namespace safecuda::runtime::cuda
