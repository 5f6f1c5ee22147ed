// The descriptors and the instructions of one product.
#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <utility>

#include "codegen/nvidia/engines/wgmma/steps.h"
#include "codegen/nvidia/swizzle.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

// The descriptors of one factor. Most are another plus a constant.
class Descriptors {
 public:
  Descriptors(Builder& b, const WgmmaPlan& plan, const FragmentFactor& factor, OpId first_line)
      : b_(b), factor_(factor), operand_(b, plan, factor), first_line_(first_line) {
    const Function& kernel = b.function();
    const OpId start = box_parts(kernel, factor.in(kernel, plan.mma)).origin.back();
    starts_a_panel_ = known_multiple(kernel, start) * size_of(factor.stored) >= width_;
  }

  OpId at(int line, int k) {
    const int size = size_of(factor_.stored);
    const int row = factor_.is_k_major ? line : k;
    const int across = (factor_.is_k_major ? k : line) * size;
    const int own_bytes = starts_a_panel_ ? 0 : across % width_;
    OpId& base = bases_[own_bytes];
    if (!base) base = describe(own_bytes / size);
    return b_.plus(
        base, (across / width_ * panel_ + row * width_ + across % width_ - own_bytes) / kWideAccessBytes);
  }

 private:
  OpId describe(int k) {
    const Bits leading = factor_.is_k_major ? 1 : panel_ / kWideAccessBytes;
    const Bits stride = kSwizzleRows * width_ / kWideAccessBytes;
    const Bits mode = 8 - std::countr_zero(static_cast<unsigned>(width_));
    const OpId array = operand_.array();
    const Registers start = operand_.coordinates({first_line_, b_.i32(k)});
    const MachineInfo info{.instruction = Instruction::Descriptor,
                           .descriptor = leading << 16 | stride << 32 | mode << 62};
    const OpId offset = add_shared_offset(b_, array, start, Xor::LeftOut);
    return add_instruction(b_, info, {storage_under(b_.function(), array), offset}).front();
  }

  Builder& b_;
  const Factor& factor_;
  FragmentReader operand_;
  OpId first_line_;
  int width_ = b_[operand_.array()].info<ArrayInfo>().swizzle;
  int panel_ = panel_bytes(b_.function(), b_[operand_.array()]);
  bool starts_a_panel_ = false;
  std::map<int, OpId> bases_;
};

// The wgmmas of one warpgroup's share of a product.
class Wgmmas {
 public:
  Wgmmas(Builder& b, const WgmmaPlan& plan, OpId warpgroup)
      : b_(b),
        plan_(plan),
        rows_(rows_from(b.times(digit_of(b, warpgroup, 1, groups_down()), kWarpgroupRows))),
        descriptors_(b, plan, plan.b,
                     b.times(digit_of(b, warpgroup, groups_down(), plan.b.ways), columns())) {}

  int columns() const { return plan_.b.blocks * kFragmentColumns; }

  // Passes the registers that wgmma will read through the fence, so that nothing writes them after it.
  void fence(Registers& sums) {
    const std::span<OpId> words = plan_.describes_a ? std::span<OpId>() : rows_;
    Registers held = sums;
    append(held, words);
    held = issue(b_, Instruction::WgmmaFence, std::move(held));
    std::ranges::copy(std::span(held).first(sums.size()), sums.begin());
    std::ranges::copy(std::span(held).last(words.size()), words.begin());
  }

  // One step of one block of rows, for as many columns from `column` on as `sums` holds.
  void start(int step, int block, int column, bool accumulates, std::span<OpId> sums) {
    const FragmentFactor& a = plan_.a;
    const size_t words = plan_.describes_a ? 1 : 4;
    Registers operands;
    append(operands, std::span(rows_).subspan((step * a.blocks + block) * words, words));
    append(operands,
           std::array{descriptors_.at(column, step * plan_.step_elements()), b_.boolean(accumulates)});
    append(operands, sums);
    const MachineInfo info{.instruction = Instruction::Wgmma,
                           .count = 2 * static_cast<int>(sums.size()),
                           .element = a.multiplied,
                           .other = plan_.b.multiplied,
                           .transposed = plan_.describes_a && !a.is_k_major,
                           .other_transposed = !plan_.b.is_k_major};
    std::ranges::copy(add_instruction(b_, info, std::move(operands)), sums.begin());
  }

 private:
  int groups_down() const { return plan_.a.ways * kWarpSize / kWarpgroupSize; }

  // For each step and each block of rows in turn, a descriptor or four words.
  Registers rows_from(OpId first_row) const {
    const FragmentFactor& a = plan_.a;
    Registers all;
    if (plan_.describes_a) {
      Descriptors descriptors(b_, plan_, a, first_row);
      for (int i = 0; i < plan_.steps() * a.blocks; i++)
        all.push_back(
            descriptors.at(i % a.blocks * kFragmentRows * a.ways, i / a.blocks * plan_.step_elements()));
      return all;
    }
    const FragmentReader operand(b_, plan_, a);
    for (int step = 0; step < plan_.steps(); step++) {
      for (const Registers& words : operand.fragments(step)) append(all, words);
    }
    return all;
  }

  Builder& b_;
  const WgmmaPlan& plan_;
  Registers rows_;
  Descriptors descriptors_;
};

}  // namespace

Registers start_wgmmas(Builder& b, const WgmmaPlan& plan, Registers sums, OpId warpgroup) {
  Wgmmas wgmmas(b, plan, warpgroup);
  const size_t each = wgmmas.columns() / 2;
  const bool accumulates = !sums.empty();
  wgmmas.fence(sums);
  sums.resize(plan.a.blocks * each, b.zero(plan.sum));
  for (int step = 0; step < plan.steps(); step++) {
    for (int block = 0; block < plan.a.blocks; block++)
      wgmmas.start(step, block, 0, accumulates || step > 0, std::span(sums).subspan(block * each, each));
  }
  issue(b, Instruction::WgmmaCommit);
  return sums;
}

Registers add_partial_sums(Builder& b, const WgmmaPlan& plan, Registers sums, OpId warpgroup) {
  Wgmmas wgmmas(b, plan, warpgroup);
  const int columns = wgmmas.columns();
  for (int first = 0; first < plan.steps(); first += kStepsInPartialSum) {
    for (int block = 0; block < plan.a.blocks; block++) {
      for (int column = 0; column < columns; column += plan.partial_columns) {
        Registers partial;
        wgmmas.fence(partial);
        partial.resize(std::min(plan.partial_columns, columns - column) / 2, b.zero(plan.sum));
        for (int step = first; step < std::min(first + kStepsInPartialSum, plan.steps()); step++)
          wgmmas.start(step, block, column, step > first, partial);
        issue(b, Instruction::WgmmaCommit);
        const std::span part = std::span(sums).subspan((block * columns + column) / 2, partial.size());
        add_partial_sum(b, part, issue(b, Instruction::WgmmaWait, partial));
        // LLVM and ptxas would put the additions off, and so need the registers of several partial sums.
        // Neither moves them past a wait.
        std::ranges::copy(issue(b, Instruction::WgmmaWait, {part.begin(), part.end()}), part.begin());
      }
    }
  }
  return sums;
}

}  // namespace safecuda::codegen
