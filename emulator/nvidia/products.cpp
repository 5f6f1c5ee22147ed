#include "emulator/nvidia/products.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "ir/evaluate/float_format.h"

namespace safecuda::emulator::nvidia {
namespace {

using ir::Bits;
using ir::Type;

constexpr int kDepthBytes = 32;
constexpr int kMaxColumns = 256;
constexpr int kFloatFractionBits = 23;
constexpr int kFp8SumFractionBits = 13;

template <Type kType>
float decode_narrow(uint32_t bits) {
  static const std::vector<float> values = [] {
    std::vector<float> table(size_t{1} << (8 * ir::size_of(kType)));
    for (size_t i = 0; i < table.size(); i++) table[i] = static_cast<float>(ir::decode_narrow(kType, i));
    return table;
  }();
  return values[bits & (values.size() - 1)];
}

// The element in the low bits. The product of any two is exact as a float, and so is a sum of 32 integer
// ones.
float decode(Type type, uint32_t bits) {
  if (type == Type::BF16) return std::bit_cast<float>(bits << 16);
  if (type == Type::F16) return decode_narrow<Type::F16>(bits);
  if (type == Type::E4M3) return decode_narrow<Type::E4M3>(bits);
  if (type == Type::E5M2) return decode_narrow<Type::E5M2>(bits);
  if (type == Type::F32) return std::bit_cast<float>(bits & 0xffffe000);
  return type == Type::I8 ? static_cast<float>(static_cast<int8_t>(bits)) : static_cast<float>(bits & 0xff);
}

float least_normal(Type fp8) { return fp8 == Type::E4M3 ? 0x1p-6F : 0x1p-14F; }

// What the exponent of a number stands for, in a type whose least normal number is `least`.
float leading_power(float value, float least) {
  return value == 0 ? 0 : std::max(std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0x7f800000), least);
}

}  // namespace

void spread(Type type, uint32_t word, float* to, int stride) {
  const int size = ir::size_of(type);
  for (int byte = 0; byte < 4; byte += size, to += stride) *to = decode(type, word >> (8 * byte));
}

void TensorCore::begin(const Step& step, int width) {
  columns = width;
  depth = kDepthBytes / ir::size_of(step.info().element);
  a.resize(step.members.size / kWarpSize * kWarpRows * depth);
  b.resize(static_cast<size_t>(depth) * columns);
  // The four words of each lane of a warp are 16 rows of a.
  for (int t = 0; step.op.a.size() > 1 && t < step.members.size; t++) {
    for (int r = 0; r < 4; r++) {
      const int row = t / kWarpSize * kWarpRows + t % kWarpSize / 4 + 8 * (r % 2);
      const int word = t % 4 + 4 * (r / 2);
      spread(step.info().element, static_cast<uint32_t>(step.threads()[t].registers[step.op.a[r]]),
             &a[row * depth + word * depth / 8], 1);
    }
  }
}

void move_matrices(Chip& chip, const Step& step, bool stores) {
  const std::span<Thread> lanes = step.threads();
  for (int lane = 0; lane < step.info().count * kCoreRows; lane++) {
    const int matrix = lane / kCoreRows;
    const int row = lane % kCoreRows;
    const int64_t address =
        chip.run.memory.locate(step.op.address, kChunkBytes, kChunkBytes, step.block, lanes[lane]);
    if (address < 0) return;
    chip.run.memory.record(step.op.address, address, kChunkBytes, step.block, lanes[lane]);
    const Register word = stores ? step.op.values[matrix] : step.op.results + matrix;
    for (int column = 0; column < kCoreRows; column++) {
      const auto [major, minor] = step.info().transposed ? std::pair(column, row) : std::pair(row, column);
      Bits& held = lanes[4 * major + minor / 2].registers[word];
      std::byte* const half = reinterpret_cast<std::byte*>(&held) + ptrdiff_t{2} * (minor % 2);
      std::byte* const element = &step.block.shared[address + int64_t{2} * column];
      std::memcpy(stores ? element : half, stores ? half : element, 2);
      held = static_cast<uint32_t>(held);
    }
  }
}

// The hardware lines a row's products and its accumulator up with the largest exponent among them, and drops
// the bits that lie too far below it. It cuts the sum to as many. `sums` arrive exact, and stay so if they
// are not finite.
void TensorCore::add_truncated(const Step& step, int row, std::span<const float> before,
                               std::span<float> sums) const {
  const float* const left = &a[static_cast<size_t>(row) * depth];
  const float least_a = least_normal(step.info().element);
  const float least_b = least_normal(step.info().other);
  for (int column = 0; column < columns; column++) {
    if (!std::isfinite(sums[column])) continue;
    const float* const right = &b[column];
    float top = leading_power(before[column], std::numeric_limits<float>::min());
    for (int k = 0, at = 0; k < depth; k++, at += columns)
      top = std::max(top, leading_power(left[k], least_a) * leading_power(right[at], least_b));
    if (top == 0) continue;
    const double scale = (1 << kFp8SumFractionBits) / static_cast<double>(top);
    auto units = static_cast<int>(before[column] * scale);
    for (int k = 0, at = 0; k < depth; k++, at += columns)
      units += static_cast<int>(scale * left[k] * right[at]);
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(units / scale));
    sums[column] = std::bit_cast<float>(bits & ~0U << (kFloatFractionBits - kFp8SumFractionBits));
  }
}

void TensorCore::add(const Step& step, bool keeps_sums) {
  const Type element = step.info().element;
  const std::span<Thread> threads = step.threads();
  std::array<float, kMaxColumns> before;  // NOLINT(*-member-init): each row fills what it uses.
  std::array<float, kMaxColumns> sums;    // NOLINT(*-member-init)
  for (int row = 0; row < step.members.size / kWarpSize * kWarpRows; row++) {
    const auto registers_of = [&](int column) -> auto& {
      return threads[row / kWarpRows * kWarpSize + row % 8 * 4 + column % 8 / 2].registers;
    };
    const auto place_of = [&](int column) { return column / 8 * 4 + row % kWarpRows / 8 * 2 + column % 2; };
    std::fill_n(sums.begin(), columns, 0.0F);
    for (int k = 0; k < depth; k++) {
      const float left = a[row * depth + k];
      const float* const right = &b[static_cast<size_t>(k) * columns];
      for (int column = 0; column < columns; column++) sums[column] += left * right[column];
    }
    for (int column = 0; column < columns; column++) {
      auto& registers = registers_of(column);
      const int r = place_of(column);
      const auto old = keeps_sums ? static_cast<uint32_t>(registers[step.op.values[r]]) : 0;
      if (ir::is_integer(element)) {
        registers[step.op.results + r] =
            static_cast<int32_t>(old + static_cast<uint32_t>(static_cast<int32_t>(sums[column])));
      } else {
        before[column] = std::bit_cast<float>(old);
        sums[column] += before[column];
      }
    }
    if (ir::is_integer(element)) continue;
    if (ir::size_of(element) == 1 && step.info().count != 0) add_truncated(step, row, before, sums);
    for (int column = 0; column < columns; column++)
      registers_of(column)[step.op.results + place_of(column)] = std::bit_cast<uint32_t>(sums[column]);
  }
}

void TensorCore::multiply(const Step& step) {
  begin(step, 8);
  for (int lane = 0; lane < kWarpSize; lane++) {
    for (int r = 0; r < 2; r++) {
      const auto word = static_cast<uint32_t>(step.threads()[lane].registers[step.op.b[r]]);
      spread(step.info().other, word, &b[(lane % 4 + 4 * r) * depth / 8 * columns + lane / 4], columns);
    }
  }
  add(step, true);
}

}  // namespace safecuda::emulator::nvidia
