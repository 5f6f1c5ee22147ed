#include "codegen/mma/engines.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <utility>

#include "codegen/analysis/boxes.h"
#include "codegen/mma/numbers.h"
#include "codegen/mma/operands.h"
#include "codegen/mma/swizzle.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

using Fragment = std::vector<OpId>;

constexpr int kSlabDepth = 4;   // How much of k the scalar engine holds at once,
constexpr int kTripDepth = 16;  // and how much one trip of its loop covers.
constexpr int kMaxUnrolledProducts = 1024;

void append(std::vector<OpId>& list, std::span<const OpId> more) {
  list.insert(list.end(), more.begin(), more.end());
}

OpId multiply_add(Writer& builder, OpId a, OpId b, OpId sum) {
  const Type type = builder.function()[sum].type;
  if (is_float(type)) return builder.primitive(OpKind::Math, type, {a, b, sum}, MathFunction::Fma);
  return builder.plus(builder.binary(OpKind::Mul, a, b), sum);
}

// Adds the products from `base + first` to `base + last` along k, in order.
void add_products(Writer& builder, Operand& a, Operand& b, OpId base, int first, int last, Sums& sums) {
  for (; first < last; first += kSlabDepth) {
    const int count = std::min(kSlabDepth, last - first);
    const auto rows = a.elements(base, first, count);
    const auto columns = b.elements(base, first, count);
    for (int k = 0; k < count; k++) {
      for (size_t i = 0; i < sums.size(); i++)
        sums[i] = multiply_add(builder, rows[i / columns.size()][k], columns[i % columns.size()][k], sums[i]);
    }
  }
}

Sums values_of(Writer& builder, const std::vector<OpId>& variables) {
  Sums values;
  for (const OpId variable : variables) values.push_back(add_get(builder, variable));
  return values;
}

// The fp8 values in bytes 1 and 3 of a word, as a word of two halves. E5M2 is a half's upper byte. E4M3, with
// its magnitude one bit lower, is a half 256 times too small, and only its NaN carries into the bit between.
OpId upper_bytes_as_halves(Writer& builder, OpId word, Type type) {
  const auto masked = [&](OpId value, int64_t each) {
    return builder.binary(OpKind::And, value, each * 0x10001);
  };
  if (type == Type::E5M2) return masked(word, 0xff00);
  const OpId magnitude = masked(builder.binary(OpKind::Shr, word, 1), 0x3f80);
  const OpId nan = masked(builder.plus(magnitude, 0x00800080), 0x4000);
  const OpId small =
      builder.binary(OpKind::Or, builder.binary(OpKind::Or, masked(word, 0x8000), magnitude), nan);
  std::vector<OpId> halves =
      add_instruction(builder, {.instruction = Instruction::Unpack, .element = Type::F16}, {small});
  const OpId scale = builder.convert(builder.i32(256), Type::F16);
  for (OpId& half : halves) half = builder.binary(OpKind::Mul, half, scale);
  return add_word(builder, std::move(halves));
}

// A fragment of fp8 as two of half. That reorders k, but alike in both operands.
std::array<Fragment, 2> widened(Writer& builder, const Fragment& words, Type type) {
  const size_t count = words.size() / 2;
  std::array<Fragment, 2> halves = {Fragment(words.size()), Fragment(words.size())};
  for (size_t i = 0; i < words.size(); i++) {
    Fragment& half = halves.at(i / count);
    half[i % count] = upper_bytes_as_halves(builder, builder.binary(OpKind::Shl, words[i], 8), type);
    half[count + i % count] = upper_bytes_as_halves(builder, words[i], type);
  }
  return halves;
}

std::array<std::vector<Fragment>, 2> widened(Writer& builder, const std::vector<Fragment>& fragments,
                                             Type type) {
  std::array<std::vector<Fragment>, 2> halves;
  for (const Fragment& fragment : fragments) {
    const auto [low, high] = widened(builder, fragment, type);
    halves[0].push_back(low);
    halves[1].push_back(high);
  }
  return halves;
}

// For mma.sync. On the other targets that have the instruction, ptxas multiplies halves and adds floats.
bool has_fp8_units(const Target& target) { return target.capability == 89 || target.capability >= 120; }

void add_to(Writer& builder, std::span<OpId> sums, const Sums& partial) {
  for (size_t i = 0; i < partial.size(); i++) sums[i] = builder.plus(sums[i], partial[i]);
}

// Rows go back and forth, so that each instruction shares an operand with the one before.
void add_warp_products(Writer& builder, const MachineInfo& info, const std::vector<Fragment>& rows,
                       const std::vector<Fragment>& columns, Sums& sums) {
  for (size_t column = 0; column < columns.size(); column++) {
    for (size_t i = 0; i < rows.size(); i++) {
      const size_t row = column % 2 == 0 ? i : rows.size() - 1 - i;
      const std::span block = std::span(sums).subspan(4 * (row * columns.size() + column), 4);
      std::vector<OpId> operands = rows[row];
      append(operands, columns[column]);
      if (info.count != 0) {
        // Four additions hide behind each instruction, so no second set of accumulators is needed.
        operands.insert(operands.end(), block.size(), builder.constant({Type::F32, 0}));
        add_to(builder, block, add_instruction(builder, info, std::move(operands)));
      } else {
        append(operands, block);
        std::ranges::copy(add_instruction(builder, info, std::move(operands)), block.begin());
      }
    }
  }
}

// The descriptors of one factor. Most are another plus a constant.
class Descriptors {
 public:
  Descriptors(Writer& builder, const Product& product, const Factor& factor, const Op& mma, OpId first_line)
      : builder_(builder), factor_(factor), operand_(builder, product, factor, mma), first_line_(first_line) {
    const Function& kernel = builder.function();
    const Op& array = kernel[operand_.array()];
    width_ = array.info<ArrayInfo>().swizzle;
    panel_ = panel_bytes(kernel, array);
    const OpId start = box_parts(kernel, kernel[mma.operands[factor.operand]]).origin.back();
    starts_a_panel_ = known_multiple(kernel, start) * size_of(factor.stored) >= width_;
  }

  OpId at(int line, int k) {
    const int size = size_of(factor_.stored);
    const int row = factor_.is_k_major ? line : k;
    const int across = (factor_.is_k_major ? k : line) * size;
    const int own_bytes = starts_a_panel_ ? 0 : across % width_;
    OpId& base = bases_[own_bytes];
    if (!base) base = describe(own_bytes / size);
    return builder_.plus(
        base, (across / width_ * panel_ + row * width_ + across % width_ - own_bytes) / kChunkBytes);
  }

 private:
  OpId describe(int k) {
    const Bits leading = factor_.is_k_major ? 1 : panel_ / kChunkBytes;
    const Bits stride = kSwizzleRows * width_ / kChunkBytes;
    const Bits mode = 8 - std::countr_zero(static_cast<unsigned>(width_));
    const OpId array = operand_.array();
    const OpId offset =
        add_panel_offset(builder_, array, operand_.coordinates({first_line_, builder_.i32(k)}));
    return add_instruction(
        builder_,
        {.instruction = Instruction::Descriptor, .descriptor = leading << 16 | stride << 32 | mode << 62},
        {builder_.function()[array].operands[0], offset})[0];
  }

  Writer& builder_;
  const Factor& factor_;
  Operand operand_;
  OpId first_line_;
  int width_ = 0;
  int panel_ = 0;
  bool starts_a_panel_ = false;
  std::map<int, OpId> bases_;
};

Sums after_wait(Writer& builder, std::span<const OpId> sums) {
  return add_instruction(builder, {.instruction = Instruction::WgmmaWait}, {sums.begin(), sums.end()});
}

// The wgmmas of one warpgroup's share of a product.
class Wgmmas {
 public:
  Wgmmas(Writer& builder, const Product& product, const Op& mma, OpId warpgroup)
      : builder_(builder),
        product_(product),
        rows_(rows_from(mma, builder.times(digit_of(builder, warpgroup, 1, groups_down()), kWarpgroupRows))),
        descriptors_(builder, product, product.b, mma,
                     builder.times(digit_of(builder, warpgroup, groups_down(), product.b.ways), columns())) {}

  int columns() const { return product_.b.blocks * kFragmentColumns; }

  // Passes the registers that wgmma will read through the fence, so that nothing writes them after it.
  void fence(Sums& sums) {
    const std::span<OpId> words = product_.a.has_descriptor ? std::span<OpId>() : rows_;
    std::vector<OpId> held = sums;
    append(held, words);
    held = add_instruction(builder_, {.instruction = Instruction::WgmmaFence}, std::move(held));
    std::ranges::copy(std::span(held).first(sums.size()), sums.begin());
    std::ranges::copy(std::span(held).last(words.size()), words.begin());
  }

  // One step of one block of rows, for as many columns from `column` on as `sums` holds.
  void start(int step, int block, int column, bool accumulates, std::span<OpId> sums) {
    const Factor& a = product_.a;
    const size_t words = a.has_descriptor ? 1 : 4;
    std::vector<OpId> operands;
    append(operands, std::span(rows_).subspan((step * a.blocks + block) * words, words));
    append(operands, std::array{descriptors_.at(column, step * product_.step_elements()),
                                builder_.boolean(accumulates)});
    append(operands, sums);
    const MachineInfo info{.instruction = Instruction::Wgmma,
                           .count = 2 * static_cast<int>(sums.size()),
                           .element = a.multiplied,
                           .other = product_.b.multiplied,
                           .transposed = a.has_descriptor && !a.is_k_major,
                           .other_transposed = !product_.b.is_k_major};
    std::ranges::copy(add_instruction(builder_, info, std::move(operands)), sums.begin());
  }

 private:
  int groups_down() const { return product_.a.ways * kWarpSize / kWarpgroupSize; }

  // For each step and each block of rows in turn, a descriptor or four words.
  std::vector<OpId> rows_from(const Op& mma, OpId first_row) const {
    const Factor& a = product_.a;
    std::vector<OpId> all;
    if (a.has_descriptor) {
      Descriptors descriptors(builder_, product_, a, mma, first_row);
      for (int i = 0; i < product_.steps() * a.blocks; i++)
        all.push_back(
            descriptors.at(i % a.blocks * kFragmentRows * a.ways, i / a.blocks * product_.step_elements()));
      return all;
    }
    Operand operand(builder_, product_, a, mma);
    for (int step = 0; step < product_.steps(); step++) {
      for (const Fragment& words : operand.fragments(step)) append(all, words);
    }
    return all;
  }

  Writer& builder_;
  const Product& product_;
  std::vector<OpId> rows_;
  Descriptors descriptors_;
};

}  // namespace

Sums multiply_in_threads(Writer& builder, const Product& product, const Op& mma, Sums sums) {
  Operand a(builder, product, product.a, mma);
  Operand b(builder, product, product.b, mma);
  const OpId zero = builder.i32(0);
  const int trips = product.depth / kTripDepth;
  const bool loops = product.a.is_box && product.b.is_box && trips > 1 &&
                     std::ssize(sums) * product.depth > kMaxUnrolledProducts;
  if (loops) {
    std::vector<OpId> variables;
    for (const OpId sum : sums)
      variables.push_back(builder.add(OpKind::Var, product.sum, {sum}, Named{"sum"}));
    const OpId loop = builder.add(OpKind::For, Type::I32,
                                  {zero, builder.i32(Wide{trips} * kTripDepth), builder.i32(kTripDepth)},
                                  LoopInfo{.counter = "k", .unroll = 1});
    builder.function()[loop].exact = true;
    builder.within(loop, 0, [&] {
      Sums partial = values_of(builder, variables);
      add_products(builder, a, b, loop, 0, kTripDepth, partial);
      for (size_t i = 0; i < partial.size(); i++)
        builder.add(OpKind::Set, Type::Void, {variables[i], partial[i]});
    });
    sums = values_of(builder, variables);
  }
  add_products(builder, a, b, zero, loops ? trips * kTripDepth : 0, product.depth, sums);
  return sums;
}

Sums multiply_in_warps(Writer& builder, const Product& product, const Op& mma, Sums sums,
                       const Target& target) {
  Operand a(builder, product, product.a, mma);
  Operand b(builder, product, product.b, mma);
  const Type a_type = product.a.multiplied;
  const Type b_type = product.b.multiplied;
  const bool widens = product.multiplies_fp8() && !target.has_fp8_mma();
  const MachineInfo info{.instruction = Instruction::MmaSync,
                         .count = product.multiplies_fp8() && has_fp8_units(target) ? 1 : 0,
                         .element = widens ? Type::F16 : a_type,
                         .other = widens ? Type::F16 : b_type};
  for (int step = 0; step < product.steps(); step++) {
    const std::vector<Fragment> rows = a.fragments(step);
    const std::vector<Fragment> columns = b.fragments(step);
    if (!widens) {
      add_warp_products(builder, info, rows, columns, sums);
      continue;
    }
    const auto wide_rows = widened(builder, rows, a_type);
    const auto wide_columns = widened(builder, columns, b_type);
    for (const size_t half : {0, 1})
      add_warp_products(builder, info, wide_rows.at(half), wide_columns.at(half), sums);
  }
  return sums;
}

Sums multiply_in_warpgroups(Writer& builder, const Product& product, const Op& mma, Sums sums,
                            OpId warpgroup) {
  Wgmmas wgmmas(builder, product, mma, warpgroup);
  const size_t each = wgmmas.columns() / 2;
  const bool accumulates = !sums.empty();
  wgmmas.fence(sums);
  sums.resize(product.a.blocks * each, builder.constant({product.sum, 0}));
  for (int step = 0; step < product.steps(); step++) {
    for (int block = 0; block < product.a.blocks; block++)
      wgmmas.start(step, block, 0, accumulates || step > 0, std::span(sums).subspan(block * each, each));
  }
  builder.run(Instruction::WgmmaCommit);
  return sums;
}

Sums add_partial_sums(Writer& builder, const Product& product, const Op& mma, Sums sums, OpId warpgroup) {
  Wgmmas wgmmas(builder, product, mma, warpgroup);
  const int columns = wgmmas.columns();
  for (int first = 0; first < product.steps(); first += kStepsInPartialSum) {
    for (int block = 0; block < product.a.blocks; block++) {
      for (int column = 0; column < columns; column += product.partial_columns) {
        Sums partial;
        wgmmas.fence(partial);
        partial.resize(std::min(product.partial_columns, columns - column) / 2,
                       builder.constant({product.sum, 0}));
        for (int step = first; step < std::min(first + kStepsInPartialSum, product.steps()); step++)
          wgmmas.start(step, block, column, step > first, partial);
        builder.run(Instruction::WgmmaCommit);
        const std::span part = std::span(sums).subspan((block * columns + column) / 2, partial.size());
        add_to(builder, part, after_wait(builder, partial));
        // LLVM and ptxas would put the additions off, and so need the registers of several partial sums.
        // Neither moves them past a wait.
        std::ranges::copy(after_wait(builder, part), part.begin());
      }
    }
  }
  return sums;
}

}  // namespace safecuda::codegen
