// What any back end gives the launcher for a kernel.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace safecuda::ir {

// One kernel's code, and what its launch needs beyond the plan.
struct CompiledKernel {
  std::string symbol;
  std::string ptx;
  int64_t shared_bytes = 0;  // Dynamic: the plan's, and the barriers' own.
  bool reports_failures = false;
  // It may start while the stream's previous kernel ends, and waits for that itself before it touches memory.
  bool starts_early = false;
};

// Which code is compiled. The aligned variant may assume that each base and each stride that its function's
// `AlignmentNeeds` lists is a multiple of kWideAccessBytes.
enum class Variant : uint8_t { Aligned, General };

struct AlignmentNeeds {
  struct Stride {
    int parameter = 0;
    int dimension = 0;
  };

  std::vector<int> bases;  // Array parameters.
  std::vector<Stride> strides;
};

enum class Language : uint8_t { Llvm, Assembly };  // Of a kernel's code as text.

}  // namespace safecuda::ir
