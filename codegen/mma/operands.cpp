#include "codegen/mma/operands.h"

#include <array>
#include <numeric>
#include <utility>

#include "codegen/mma/numbers.h"
#include "codegen/mma/swizzle.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// A word of a fragment is a thread's part of this many lines by one chunk of k.
constexpr int kMatrixLines = 8;
constexpr int kLanesInLine = 4;

}  // namespace

std::vector<OpId> add_split(Builder& builder, OpId tile, const Layout& layout) {
  return add_results(builder, builder.add(OpKind::Split, Type::Void, {tile}, layout));
}

OpId add_join(Builder& builder, const Op& like, std::vector<OpId> registers, const Layout& layout) {
  const OpId tile = builder.shaped(OpKind::Join, like.type, like.shape, std::move(registers), layout);
  builder.function()[tile].layout = layout;
  return tile;
}

OpId add_get(Builder& builder, OpId variable) {
  const Op& op = builder.function()[variable];
  const OpId get = builder.shaped(OpKind::Get, op.type, op.shape, {variable});
  builder.function()[get].layout = op.layout;
  return get;
}

OpId add_word(Builder& builder, std::vector<OpId> values) {
  if (values.size() == 1) return builder.primitive(OpKind::BitCast, Type::U32, std::move(values));
  return add_instruction(builder, {.instruction = Instruction::Pack}, std::move(values))[0];
}

Operand::Operand(Writer& builder, const Product& product, const Factor& factor, const Op& mma)
    : builder_(builder), product_(product), factor_(factor), rank_(add_rank(builder, product.group)) {
  const Function& kernel = builder.function();
  const OpId value = mma.operands[factor.operand];
  if (factor.is_box) {
    box_ = &kernel[value];
    for (const OpId start : box_parts(kernel, *box_).origin)
      origin_.push_back(builder.convert(start, Type::I32));
  } else {
    registers_ = add_split(builder, value, factor_layout(product, factor));
  }
  int unit = factor_.is_a ? product.b.ways : 1;
  int spacing = factor.run;
  if (product.engine != Engine::Scalar) {
    unit = kWarpSize * (factor_.is_a ? 1 : product.a.ways);
    spacing = factor_.is_a ? kFragmentRows : kFragmentColumns * factor.blocks;
  }
  first_line_ = builder.times(digit_of(builder, rank_, unit, factor.ways), spacing);
  last_first_line_ = (factor.ways - 1) * spacing;
}

int Operand::chunk_elements() const { return kChunkBytes / size_of(factor_.multiplied); }

int Operand::line_of(int block) const {
  if (product_.engine == Engine::Scalar) return block * factor_.run * factor_.ways;
  return block * (factor_.is_a ? kFragmentRows * factor_.ways : kFragmentColumns);
}

// `value` is at most `reach`.
OpId Operand::clamped(OpId value, int reach, int limit) {
  return reach <= limit ? value : builder_.binary(OpKind::Min, value, limit);
}

std::vector<OpId> Operand::coordinates(Place place) {
  std::vector<OpId> sums = origin_;
  const std::span last = std::span(sums).last(2);
  last[0] = builder_.plus(last[0], factor_.is_k_major ? place.line : place.k);
  last[1] = builder_.plus(last[1], factor_.is_k_major ? place.k : place.line);
  return sums;
}

// Neighbours along the Box's last dimension, from a multiple of their count.
std::vector<OpId> Operand::load_run(Place place, int count) {
  std::vector<OpId> access = {array(), builder_.boolean(true)};
  for (const OpId coordinate : coordinates(place)) access.push_back(builder_.convert(coordinate, Type::I64));
  if (count > 1)
    return add_instruction(builder_, {.instruction = Instruction::LoadWide, .count = count}, access);
  return {builder_.add(OpKind::Load, factor_.stored, access, AccessInfo{})};
}

bool Operand::suits_load_matrix() const {
  if (box_ == nullptr || factor_.stored != factor_.multiplied || product_.depth % chunk_elements() != 0)
    return false;
  if (!factor_.is_k_major && (size_of(factor_.stored) != 2 || factor_.lines % kMatrixLines != 0))
    return false;
  return has_aligned_rows(builder_.function(), *box_, kChunkBytes);
}

// Both chunks of a step, for one or two groups of eight lines, in the order in which `mma` takes them.
std::vector<OpId> Operand::load_matrices(int line, int line_groups, int step) {
  const bool lines_first = factor_.is_a;
  const int chunk = chunk_elements();
  const int k = 2 * chunk * step;
  const OpId row = digit_of(builder_, rank_, 1, kMatrixLines);
  const OpId group = digit_of(builder_, rank_, kMatrixLines * (lines_first ? 1 : 2), line_groups);
  const OpId half = digit_of(builder_, rank_, kMatrixLines * (lines_first ? 2 : 1), 2);
  Place place{builder_.plus(first_line_, builder_.times(group, kMatrixLines)), builder_.times(half, chunk)};
  OpId& by_row = factor_.is_k_major ? place.line : place.k;
  by_row = builder_.plus(by_row, row);
  const int line_width = factor_.is_k_major ? 1 : kMatrixLines;
  const int k_width = factor_.is_k_major ? chunk : 1;
  place.line =
      clamped(builder_.plus(place.line, line),
              last_first_line_ + line + line_groups * kMatrixLines - line_width, factor_.lines - line_width);
  place.k = clamped(builder_.plus(place.k, k), k + 2 * chunk - k_width, product_.depth - k_width);

  return without_overhang(add_load_matrix(place, 2 * line_groups), step);
}

// The same for 16 lines of bytes that are stored across k. A transposing load gives a thread two values of k
// for two lines, so the rows are picked to make two such words hold four neighbours along k.
std::vector<OpId> Operand::load_paired_lines(int line, int step) {
  const int first = kStepBytes * step;
  OpId k = digit_of(builder_, rank_, 1, 2);
  for (const auto [unit, size, stride] : {std::array{2, 4, 4}, std::array{8, 2, 2}, std::array{16, 2, 16}})
    k = builder_.plus(k, builder_.times(digit_of(builder_, rank_, unit, size), stride));
  const Place place{
      clamped(builder_.plus(first_line_, line), last_first_line_ + line, factor_.lines - kChunkBytes),
      clamped(builder_.plus(k, first), first + kStepBytes - 1, product_.depth - 1)};
  std::vector<std::vector<OpId>> bytes;
  for (const OpId word : add_load_matrix(place, 4))
    bytes.push_back(
        add_instruction(builder_, {.instruction = Instruction::Unpack, .element = factor_.stored}, {word}));
  std::vector<OpId> words;
  for (size_t i = 0; i < 4; i++) {
    const size_t half = factor_.is_a ? i / 2 : i % 2;
    const size_t odd = factor_.is_a ? i % 2 : i / 2;
    const std::vector<OpId>& low = bytes[2 * half];
    const std::vector<OpId>& high = bytes[2 * half + 1];
    words.push_back(add_word(builder_, {low[odd], low[2 + odd], high[odd], high[2 + odd]}));
  }
  return without_overhang(std::move(words), step);
}

std::vector<OpId> Operand::add_load_matrix(Place place, int count) {
  return add_instruction(
      builder_, {.instruction = Instruction::LoadMatrix, .count = count, .transposed = !factor_.is_k_major},
      {builder_.function()[array()].operands[0], add_shared_offset(builder_, array(), coordinates(place))});
}

// Zeroes the words of a step's second chunk, if k ends before it.
std::vector<OpId> Operand::without_overhang(std::vector<OpId> words, int step) {
  for (size_t i = 0; i < words.size() && (2 * step + 1) * chunk_elements() == product_.depth; i++) {
    if ((factor_.is_a ? i / 2 : i % 2) == 1) words[i] = builder_.integer(Type::U32, 0);
  }
  return words;
}

// One word, element by element.
OpId Operand::gather_word(int block, int line_group, int chunk) {
  const int count = product_.word_elements();
  const int first_k = chunk * chunk_elements();
  if (first_k >= product_.depth) return builder_.integer(Type::U32, 0);
  const OpId lane_k = builder_.times(digit_of(builder_, rank_, 1, kLanesInLine), count);
  const int line_groups = factor_.is_a ? 2 : 1;
  std::vector<OpId> values;
  for (int e = 0; e < count; e++) {
    const OpId k = builder_.plus(lane_k, first_k + e);
    const int reach = first_k + e + (kLanesInLine - 1) * count;
    OpId value;
    if (box_ == nullptr) {
      value = registers_[e + count * (line_group + line_groups * (chunk + 2 * product_.steps() * block))];
    } else {
      const int line = line_of(block) + line_group * kMatrixLines;
      const OpId lane_line =
          builder_.plus(first_line_, digit_of(builder_, rank_, kLanesInLine, kMatrixLines));
      value = load_run({clamped(builder_.plus(lane_line, line), last_first_line_ + line + kMatrixLines - 1,
                                factor_.lines - 1),
                        clamped(k, reach, product_.depth - 1)},
                       1)[0];
    }
    value = builder_.convert(value, factor_.multiplied);
    if (reach >= product_.depth) {
      value = builder_.primitive(OpKind::Select, factor_.multiplied,
                                 {builder_.binary(OpKind::Lt, k, product_.depth), value,
                                  builder_.constant({factor_.multiplied, 0})});
    }
    values.push_back(value);
  }
  return add_word(builder_, std::move(values));
}

std::vector<std::vector<OpId>> Operand::fragments(int step) {
  const int count = factor_.is_a ? 4 : 2;
  const bool loads_matrices = factor_.is_paired || suits_load_matrix();
  std::vector<std::vector<OpId>> all;
  while (std::ssize(all) < factor_.blocks) {
    const int block = static_cast<int>(all.size());
    if (!loads_matrices) {
      std::vector<OpId>& words = all.emplace_back();
      for (int word = 0; word < count; word++)
        words.push_back(
            gather_word(block, factor_.is_a ? word % 2 : 0, 2 * step + (factor_.is_a ? word / 2 : word)));
      continue;
    }
    const std::vector<OpId> words =
        factor_.is_paired
            ? load_paired_lines(line_of(block), step)
            : load_matrices(line_of(block), factor_.is_a || block + 1 < factor_.blocks ? 2 : 1, step);
    for (auto word = words.begin(); word != words.end(); word += count) all.emplace_back(word, word + count);
  }
  return all;
}

std::vector<std::vector<OpId>> Operand::elements(OpId base, int first, int count) {
  const int lines = factor_.blocks * factor_.run;
  std::vector all(lines, std::vector<OpId>(count));
  const int size = size_of(factor_.stored);
  int run = factor_.is_k_major ? std::gcd(std::gcd(first, count), kChunkBytes / size)
                               : std::gcd(factor_.run, factor_.lines);
  while (run > 1 && (box_ == nullptr || !has_aligned_rows(builder_.function(), *box_, run * size))) run /= 2;
  const int line_run = factor_.is_k_major ? 1 : run;
  for (int k = 0; k < count; k += run / line_run) {
    for (int i = 0; i < lines; i += line_run) {
      const int line = line_of(i / factor_.run) + i % factor_.run;
      const std::vector<OpId> values =
          box_ == nullptr ? std::vector{registers_[i * product_.depth + first + k]}
                          : load_run({clamped(builder_.plus(first_line_, line), last_first_line_ + line,
                                              factor_.lines - line_run),
                                      builder_.plus(base, first + k)},
                                     run);
      for (int j = 0; j < run; j++)
        (factor_.is_k_major ? all[i][k + j] : all[i + j][k]) = builder_.convert(values[j], product_.sum);
    }
  }
  return all;
}

}  // namespace safecuda::codegen
