#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "codegen/nvidia/engines/tensor_cores.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

// The fp8 values in bytes 1 and 3 of a word, as a word of two halves. E5M2 is a half's upper byte. E4M3, with
// its magnitude one bit lower, is a half 256 times too small, and only its NaN carries into the bit between.
OpId upper_bytes_as_halves(const Backend& backend, Builder& builder, OpId word, Type type) {
  const auto masked = [&](OpId value, int64_t each) {
    return builder.binary(OpKind::And, value, each * 0x10001);
  };
  if (type == Type::E5M2) return masked(word, 0xff00);
  const OpId magnitude = masked(builder.binary(OpKind::Shr, word, 1), 0x3f80);
  const OpId nan = masked(builder.plus(magnitude, 0x00800080), 0x4000);
  const OpId small =
      builder.binary(OpKind::Or, builder.binary(OpKind::Or, masked(word, 0x8000), magnitude), nan);
  Registers halves = backend.unpack(builder, small, Type::F16);
  const OpId scale = builder.convert(builder.i32(256), Type::F16);
  for (OpId& half : halves) half = builder.binary(OpKind::Mul, half, scale);
  return backend.pack(builder, std::move(halves));
}

// Each fragment of fp8 as two of half. That reorders k, but alike in both operands.
std::array<std::vector<Registers>, 2> widened(const Backend& backend, Builder& builder,
                                              const std::vector<Registers>& fragments, Type type) {
  std::array<std::vector<Registers>, 2> halves;
  for (const Registers& words : fragments) {
    const size_t count = words.size() / 2;
    for (auto& some : halves) some.emplace_back(words.size());
    for (size_t i = 0; i < words.size(); i++) {
      Registers& half = halves.at(i / count).back();
      half[i % count] =
          upper_bytes_as_halves(backend, builder, builder.binary(OpKind::Shl, words[i], 8), type);
      half[count + i % count] = upper_bytes_as_halves(backend, builder, words[i], type);
    }
  }
  return halves;
}

// On the other targets that have the instruction, ptxas multiplies halves and adds floats.
bool has_fp8_units(const Target& target) { return target.capability == 89 || target.capability >= 120; }

// Rows go back and forth, so that each instruction shares an operand with the one before.
void add_warp_products(Builder& builder, const MachineInfo& info, const std::vector<Registers>& rows,
                       const std::vector<Registers>& columns, Registers& sums) {
  for (size_t column = 0; column < columns.size(); column++) {
    for (size_t i = 0; i < rows.size(); i++) {
      const size_t row = column % 2 == 0 ? i : rows.size() - 1 - i;
      const std::span block = std::span(sums).subspan(4 * (row * columns.size() + column), 4);
      Registers operands = rows[row];
      append(operands, columns[column]);
      if (info.count != 0) {
        // Four additions hide behind each instruction, so no second set of accumulators is needed.
        operands.insert(operands.end(), block.size(), builder.zero(Type::F32));
        add_partial_sum(builder, block, add_instruction(builder, info, std::move(operands)));
      } else {
        append(operands, block);
        std::ranges::copy(add_instruction(builder, info, std::move(operands)), block.begin());
      }
    }
  }
}

class MmaSync final : public Engine {
 public:
  bool take(const Product& product) override {
    const std::optional<FragmentPlan> plan = plan_fragments(product);
    const auto cost = [](FragmentPlan& trial) {
      trial.cut_into_fragments();
      const int instructions = trial.a.blocks * trial.b.blocks;
      const int words = 4 * trial.a.blocks + 2 * trial.b.blocks;
      // Rows decide alone, so that every Mma of a chain deals them out alike.
      if (trial.wants_whole_rows) return std::optional(std::pair(trial.a.blocks, trial.a.ways));
      return std::optional(std::pair(2 * instructions + words, 0));
    };
    if (plan) plans_.emplace(product.mma, *cheapest_split(*plan, product.group.threads / kWarpSize, cost));
    return plan.has_value();
  }

  ProductLayouts layouts(OpId mma) const override { return plans_.at(mma).layouts(); }

  bool wants_staged(OpId mma, int operand, const Provenance& provenance) const override {
    const FragmentPlan& plan = plans_.at(mma);
    const FragmentFactor& factor = operand == 0 ? plan.a : plan.b;
    if (provenance.is_reused) return !is_cheap_to_hold(plan.layout_of(factor), factor.multiplied);
    // Where no two warps need one element, none computes it twice.
    if (provenance.is_unpacked && (operand == 0 ? plan.b : plan.a).ways == 1) return false;
    return provenance.is_loaded || (!plan.is_in_place(operand, provenance) && plan.group.threads > kWarpSize);
  }

  OpId write(Builder& builder, OpId mma) override {
    const FragmentPlan& plan = plans_.at(mma);
    const Lowering& lowering = *plan.lowering;
    Registers sums = add_split(builder, mma_parts(builder[mma]).accumulator, plan.accumulator_layout());
    const FragmentReader a(builder, plan, plan.a);
    const FragmentReader b(builder, plan, plan.b);
    const bool widens = plan.multiplies_fp8() && !lowering.target.has_fp8_mma();
    const MachineInfo info{.instruction = Instruction::MmaSync,
                           .count = plan.multiplies_fp8() && has_fp8_units(lowering.target) ? 1 : 0,
                           .element = widens ? Type::F16 : plan.a.multiplied,
                           .other = widens ? Type::F16 : plan.b.multiplied};
    for (int step = 0; step < plan.steps(); step++) {
      const std::vector<Registers> rows = a.fragments(step);
      const std::vector<Registers> columns = b.fragments(step);
      if (!widens) {
        add_warp_products(builder, info, rows, columns, sums);
        continue;
      }
      const auto wide_rows = widened(lowering.backend, builder, rows, plan.a.multiplied);
      const auto wide_columns = widened(lowering.backend, builder, columns, plan.b.multiplied);
      for (const size_t half : {0, 1})
        add_warp_products(builder, info, wide_rows.at(half), wide_columns.at(half), sums);
    }
    return add_join(builder, builder[mma], std::move(sums), plan.accumulator_layout());
  }

 private:
  std::unordered_map<OpId, FragmentPlan> plans_;
};

}  // namespace

std::unique_ptr<Engine> mma_sync_engine() { return std::make_unique<MmaSync>(); }

}  // namespace safecuda::codegen
