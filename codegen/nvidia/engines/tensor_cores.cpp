#include "codegen/nvidia/engines/tensor_cores.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "codegen/nvidia/swizzle.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

// The types that the tensor cores multiply, if there are any that hold both operands exactly.
std::optional<std::pair<Type, Type>> tensor_types(Type a, Type b, Type sum, const MmaInfo& info) {
  const auto is_fp8 = [](Type type) { return is_float(type) && size_of(type) == 1; };
  const auto is_half_word = [](Type type) { return is_float(type) && size_of(type) == 2; };
  const auto is_byte = [](Type type) { return type == Type::I8 || type == Type::U8; };
  if (sum == Type::I32 && is_byte(a) && is_byte(b)) return std::pair(a, b);
  if (sum != Type::F32) return std::nullopt;
  if (is_fp8(a) && is_fp8(b)) return std::pair(a, b);
  if (is_half_word(a) && (a == b || is_fp8(b) || is_byte(b))) return std::pair(a, a);
  if (is_half_word(b) && (is_fp8(a) || is_byte(a))) return std::pair(b, b);
  return info.tf32 ? std::optional(std::pair(sum, sum)) : std::nullopt;
}

}  // namespace

std::optional<FragmentPlan> plan_fragments(const Product& product) {
  const Function& kernel = product.lowering->kernel;
  const int launched = register_limit(kernel.plan.threads, kernel.plan.max_registers);
  FragmentPlan plan{product, {factor_of(product, 0), true}, {factor_of(product, 1)}};
  plan.registers = product.group.registers.value_or(launched);
  const auto types =
      tensor_types(plan.a.stored, plan.b.stored, plan.sum, kernel[product.mma].info<MmaInfo>());
  if (!types || !product.group.is_made_of(kWarpSize) || std::min(plan.registers, launched) < kSpareRegisters)
    return std::nullopt;
  std::tie(plan.a.multiplied, plan.b.multiplied) = *types;
  for (FragmentFactor* factor : {&plan.a, &plan.b}) {
    factor->is_paired = factor->is_box && !factor->is_k_major && size_of(factor->multiplied) == 1 &&
                        factor->lines % kWideAccessBytes == 0 && product.depth % kWideAccessBytes == 0 &&
                        has_aligned_rows(kernel, factor->in(kernel, product.mma), kWideAccessBytes);
  }
  return plan;
}

void FragmentPlan::cut_into_fragments() {
  a.blocks = ceil_div(a.lines, kFragmentRows * a.ways);
  b.blocks = ceil_div(b.lines, kFragmentColumns * b.ways);
  if (b.is_paired) b.blocks += b.blocks % 2;
}

Layout FragmentPlan::accumulator_layout() const {
  const int down = a.is_paired ? 2 : 1;
  const int across = b.is_paired ? 2 : 1;
  const int m = a.operand;
  const int n = b.operand;
  return without_unit_digits({{{2, n, across},
                               {2, m, a.is_paired ? 1 : 8},
                               {across, n, 1},
                               {b.blocks / across, n, kFragmentColumns * across},
                               {a.blocks, m, kFragmentRows * a.ways}},
                              {{4, n, 2 * across},
                               {8, m, down},
                               {a.ways, m, kFragmentRows},
                               {b.ways, n, kFragmentColumns * b.blocks}}});
}

Layout FragmentPlan::layout_of(const FragmentFactor& factor) const {
  const int word = word_elements();
  if (factor.operand == 0) {
    return without_unit_digits(
        {{{word, 1, 1}, {2, 0, 8}, {2 * steps(), 1, 4 * word}, {a.blocks, 0, kFragmentRows * a.ways}},
         {{4, 1, word}, {8, 0, 1}, {a.ways, 0, kFragmentRows}, {b.ways}}});
  }
  return without_unit_digits({{{word, 0, 1}, {2 * steps(), 0, 4 * word}, {b.blocks, 1, kFragmentColumns}},
                              {{4, 0, word}, {8, 1, 1}, {a.ways}, {b.ways, 1, kFragmentColumns * b.blocks}}});
}

FragmentReader::FragmentReader(Builder& builder, const FragmentPlan& plan, const FragmentFactor& factor)
    : FactorReader(builder, plan, factor, plan.layout_of(factor), kWarpSize * (factor.is_a ? 1 : plan.a.ways),
                   factor.is_a ? kFragmentRows : kFragmentColumns * factor.blocks),
      plan_(plan),
      factor_(factor) {}

bool FragmentReader::suits_load_matrix() const {
  if (box_ == nullptr || factor_.stored != factor_.multiplied || plan_.depth % chunk_elements() != 0)
    return false;
  if (!factor_.is_k_major && (size_of(factor_.stored) != 2 || factor_.lines % kMatrixLines != 0))
    return false;
  return has_aligned_rows(b_.function(), *box_, kWideAccessBytes);
}

// Both chunks of a step, for one or two groups of eight lines, in the order in which `mma` takes them.
Registers FragmentReader::load_matrices(int line, int line_groups, int step) const {
  const bool lines_first = factor_.is_a;
  const int chunk = chunk_elements();
  const int k = 2 * chunk * step;
  const OpId row = digit_of(b_, rank_, 1, kMatrixLines);
  const OpId group = digit_of(b_, rank_, kMatrixLines * (lines_first ? 1 : 2), line_groups);
  const OpId half = digit_of(b_, rank_, kMatrixLines * (lines_first ? 2 : 1), 2);
  Place place{b_.plus(first_line_, b_.times(group, kMatrixLines)), b_.times(half, chunk)};
  OpId& by_row = factor_.is_k_major ? place.line : place.k;
  by_row = b_.plus(by_row, row);
  const int line_width = factor_.is_k_major ? 1 : kMatrixLines;
  const int k_width = factor_.is_k_major ? chunk : 1;
  place.line =
      clamped(b_.plus(place.line, line), last_first_line_ + line + line_groups * kMatrixLines - line_width,
              factor_.lines - line_width);
  place.k = clamped(b_.plus(place.k, k), k + 2 * chunk - k_width, plan_.depth - k_width);

  return without_overhang(add_load_matrix(place, 2 * line_groups), step);
}

// The same for 16 lines of bytes that are stored across k. A transposing load gives a thread two values of k
// for two lines, so the rows are picked to make two such words hold four neighbours along k.
Registers FragmentReader::load_paired_lines(int line, int step) const {
  const int first = kStepBytes * step;
  OpId k = digit_of(b_, rank_, 1, 2);
  for (const auto [unit, size, stride] : {std::array{2, 4, 4}, std::array{8, 2, 2}, std::array{16, 2, 16}})
    k = b_.plus(k, b_.times(digit_of(b_, rank_, unit, size), stride));
  const Place place{
      clamped(b_.plus(first_line_, line), last_first_line_ + line, factor_.lines - kWideAccessBytes),
      clamped(b_.plus(k, first), first + kStepBytes - 1, plan_.depth - 1)};
  const std::vector<Registers> bytes =
      mapped(add_load_matrix(place, 4), [&](OpId word) { return backend_.unpack(b_, word, factor_.stored); });
  Registers words;
  for (size_t i = 0; i < 4; i++) {
    const size_t half = factor_.is_a ? i / 2 : i % 2;
    const size_t odd = factor_.is_a ? i % 2 : i / 2;
    const Registers& low = bytes[2 * half];
    const Registers& high = bytes[2 * half + 1];
    words.push_back(backend_.pack(b_, {low[odd], low[2 + odd], high[odd], high[2 + odd]}));
  }
  return without_overhang(std::move(words), step);
}

Registers FragmentReader::add_load_matrix(Place place, int count) const {
  return add_instruction(
      b_, {.instruction = Instruction::LoadMatrix, .count = count, .transposed = !factor_.is_k_major},
      {storage_under(b_.function(), array()), add_shared_offset(b_, array(), coordinates(place))});
}

// Zeroes the words of a step's second chunk, if k ends before it.
Registers FragmentReader::without_overhang(Registers words, int step) const {
  for (size_t i = 0; i < words.size() && (2 * step + 1) * chunk_elements() == plan_.depth; i++) {
    if ((factor_.is_a ? i / 2 : i % 2) == 1) words[i] = b_.zero(Type::U32);
  }
  return words;
}

// One word, element by element.
OpId FragmentReader::gather_word(int block, int line_group, int chunk) const {
  const int count = plan_.word_elements();
  const int first_k = chunk * chunk_elements();
  if (first_k >= plan_.depth) return b_.zero(Type::U32);
  const OpId lane_k = b_.times(digit_of(b_, rank_, 1, kLanesInLine), count);
  const int line_groups = factor_.is_a ? 2 : 1;
  Registers values;
  for (int e = 0; e < count; e++) {
    const OpId k = b_.plus(lane_k, first_k + e);
    const int reach = first_k + e + (kLanesInLine - 1) * count;
    OpId value;
    if (box_ == nullptr) {
      value = registers_[e + count * (line_group + line_groups * (chunk + 2 * plan_.steps() * block))];
    } else {
      const int line = line_of(block) + line_group * kMatrixLines;
      const OpId lane_line = b_.plus(first_line_, digit_of(b_, rank_, kLanesInLine, kMatrixLines));
      value = load_run(
          {clamped(b_.plus(lane_line, line), last_first_line_ + line + kMatrixLines - 1, factor_.lines - 1),
           clamped(k, reach, plan_.depth - 1)},
          1)[0];
    }
    value = b_.convert(value, factor_.multiplied);
    if (reach >= plan_.depth)
      value = b_.select(b_.binary(OpKind::Lt, k, plan_.depth), value, b_.zero(factor_.multiplied));
    values.push_back(value);
  }
  return backend_.pack(b_, std::move(values));
}

std::vector<Registers> FragmentReader::fragments(int step) const {
  const int count = factor_.is_a ? 4 : 2;
  const bool loads_matrices = factor_.is_paired || suits_load_matrix();
  std::vector<Registers> all;
  while (std::ssize(all) < factor_.blocks) {
    const int block = static_cast<int>(all.size());
    if (!loads_matrices) {
      Registers& words = all.emplace_back();
      for (int word = 0; word < count; word++)
        words.push_back(
            gather_word(block, factor_.is_a ? word % 2 : 0, 2 * step + (factor_.is_a ? word / 2 : word)));
      continue;
    }
    const Registers words =
        factor_.is_paired
            ? load_paired_lines(line_of(block), step)
            : load_matrices(line_of(block), factor_.is_a || block + 1 < factor_.blocks ? 2 : 1, step);
    for (auto word = words.begin(); word != words.end(); word += count) all.emplace_back(word, word + count);
  }
  return all;
}

void add_partial_sum(Builder& builder, std::span<OpId> sums, const Registers& partial) {
  for (size_t i = 0; i < partial.size(); i++) sums[i] = builder.plus(sums[i], partial[i]);
}

}  // namespace safecuda::codegen
