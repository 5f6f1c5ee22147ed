// The engines that use the tensor cores, and what they share: types, layouts of fragments, and their reading.
#pragma once

#include "codegen/nvidia/instructions.h"
#include "codegen/products/factors.h"

namespace safecuda::codegen {

// A warpgroup multiplies operands that lie in shared memory, while its threads go on.
std::unique_ptr<Engine> wgmma_engine(Function& kernel);

// A warp multiplies fragments that lie in its registers.
std::unique_ptr<Engine> mma_sync_engine();

// What a thread needs beside the registers that wgmma holds, which cannot be spilled. With fewer in all,
// ptxas has no room for mma.sync either.
inline constexpr int kSpareRegisters = 32;

// Its `ways` are warps, and its `blocks` fragments.
struct FragmentFactor : Factor {
  bool is_a = false;  // For the instructions. Where the two have changed places, those give the transpose.
  Type multiplied = Type::Void;  // What its fragments hold.
  // Bytes that are stored across k come through `ldmatrix` in pairs of lines. So of each 16 lines, the even
  // ones stand for a fragment's first eight, and the odd ones for the next.
  bool is_paired = false;
};

struct FragmentPlan : Product {
  FragmentFactor a;
  FragmentFactor b;
  int registers = 0;  // The most that a thread of the group has.

  bool multiplies_fp8() const { return is_float(a.multiplied) && size_of(a.multiplied) == 1; }
  int word_elements() const { return kRegisterBytes / size_of(a.multiplied); }
  int step_elements() const { return kStepBytes / size_of(a.multiplied); }
  int steps() const { return ceil_div(depth, step_elements()); }

  void cut_into_fragments();  // Once the ways are chosen.
  Layout layout_of(const FragmentFactor& factor) const;
  Layout accumulator_layout() const;
  ProductLayouts layouts() const { return {layout_of(a), layout_of(b), accumulator_layout()}; }

  // Whether the operand is sums that already lie as its fragments do.
  bool is_in_place(int operand, const Provenance& provenance) const {
    return operand == 0 && b.ways == 1 && provenance.is_sum;
  }
};

// All but the ways and blocks, if the tensor cores can do the product.
std::optional<FragmentPlan> plan_fragments(const Product& product);

// What lies past the end of k is read as zero.
class FragmentReader : public FactorReader {
 public:
  FragmentReader(Builder& builder, const FragmentPlan& plan, const FragmentFactor& factor);

  // The words of each block's fragment, for one step of k.
  std::vector<Registers> fragments(int step) const;

 private:
  int chunk_elements() const { return kWideAccessBytes / size_of(factor_.multiplied); }
  int line_of(int block) const {
    return block * (factor_.is_a ? kFragmentRows * factor_.ways : kFragmentColumns);
  }
  bool suits_load_matrix() const;
  Registers load_matrices(int line, int line_groups, int step) const;
  Registers load_paired_lines(int line, int step) const;
  Registers add_load_matrix(Place place, int count) const;
  Registers without_overhang(Registers words, int step) const;
  OpId gather_word(int block, int line_group, int chunk) const;

  const FragmentPlan& plan_;
  const FragmentFactor& factor_;
};

// Adds a partial sum to the accumulators, as floats.
void add_partial_sum(Builder& builder, std::span<OpId> sums, const Registers& partial);

}  // namespace safecuda::codegen
