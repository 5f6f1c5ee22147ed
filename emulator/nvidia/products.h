// The arithmetic of the tensor cores, and the fragments that threads hold of their matrices.
//
// Sums of fp8 products keep 14 bits, as they do in sm_90's wgmma and sm_89's mma.sync.
#pragma once

#include "emulator/nvidia/chip.h"

namespace safecuda::emulator::nvidia {

inline constexpr int kWarpRows = 16;
// Of the matrices that ldmatrix moves, and a descriptor's strides step between.
inline constexpr int kCoreRows = 8;

void move_matrices(Chip& chip, const Step& step, bool stores);     // ldmatrix or stmatrix.
void spread(ir::Type type, uint32_t word, float* to, int stride);  // Puts a word's elements `stride` apart.

// Holds the factors of one product at a time.
struct TensorCore {
  void multiply(const Step& step);          // All of an mma.sync.
  void begin(const Step& step, int width);  // Reads a, if it is in registers.
  void add(const Step& step, bool keeps_sums);
  void add_truncated(const Step& step, int row, std::span<const float> before, std::span<float> sums) const;

  int columns = 0;
  int depth = 0;
  std::vector<float> a;  // [m][k]
  std::vector<float> b;  // [k][n]
};

}  // namespace safecuda::emulator::nvidia
