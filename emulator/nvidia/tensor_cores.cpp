#include "emulator/nvidia/tensor_cores.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "ir/float_format.h"
#include "target/target.h"

namespace safecuda::emulator {
namespace {

using ir::Bits;
using ir::Type;

constexpr int kDepthBytes = 32;
constexpr int kMaxColumns = 256;
constexpr int kWarps = kWarpgroupSize / kWarpSize;
constexpr int kWarpRows = 16;
constexpr int kCoreRows = 8;  // Of the matrices that a descriptor's strides step between.
constexpr size_t kWordsOfA = 4;
constexpr int kFloatFractionBits = 23;
constexpr int kFp8SumFractionBits = 13;

// The high half of a register. It is 0 or all ones in an ordinary value, and otherwise one of these.
constexpr uint32_t kFenced = 1U << 30;
constexpr uint32_t kInFlight = 2U << 30;  // With the number of the wgmma, and the place among its sums.
constexpr int kPlaceBits = 7;
constexpr size_t kMaxIssues = size_t{1} << (30 - kPlaceBits);

// A descriptor names its storage in bits that the hardware does not use.
constexpr int kStorageBit = 52;
constexpr int kStorageBits = 10;

uint32_t token_of(Bits value) { return static_cast<uint32_t>(value >> 32); }
bool is_in_flight(Bits value) { return (token_of(value) & (3U << 30)) == kInFlight; }
size_t issue_of(Bits value) { return (token_of(value) - kInFlight) >> kPlaceBits; }
Bits with_token(Bits value, size_t token) { return static_cast<uint32_t>(value) | Bits{token} << 32; }
Bits without_token(Bits value, Type type) {
  return type == Type::I32 ? static_cast<Bits>(static_cast<int32_t>(value)) : static_cast<uint32_t>(value);
}

int64_t field_of(Bits bits, int first, int count) {
  return static_cast<int64_t>((bits >> first) & ((Bits{1} << count) - 1));
}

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

// Puts a word's elements `stride` apart.
void spread(Type type, uint32_t word, float* to, int stride) {
  const int size = ir::size_of(type);
  for (int byte = 0; byte < 4; byte += size, to += stride) *to = decode(type, word >> (8 * byte));
}

// The first four operands of each warp are 16 rows of a.
void read_fragments(const Step& step, std::vector<float>& a, int depth) {
  const Type type = step.info().element;
  for (int t = 0; t < step.members.size; t++) {
    const Thread& thread = step.threads()[t];
    for (int r = 0; r < 4; r++) {
      const int row = t / kWarpSize * kWarpRows + t % kWarpSize / 4 + 8 * (r % 2);
      const int word = t % 4 + 4 * (r / 2);
      spread(type, static_cast<uint32_t>(thread.registers[step.op.operands[r]]),
             &a[row * depth + word * depth / 8], 1);
    }
  }
}

// Where a descriptor puts the chunks of an operand.
struct Matrix {
  explicit Matrix(Bits descriptor)
      : start(field_of(descriptor, 0, 14) * kChunkBytes),
        leading(field_of(descriptor, 16, 14) * kChunkBytes),
        stride(field_of(descriptor, 32, 14) * kChunkBytes),
        swizzle(field_of(descriptor, 62, 2) == 0 ? 0 : 256 >> field_of(descriptor, 62, 2)) {}

  // Chunk 0 or 1 along k, of a row along m or n.
  int64_t k_major(int64_t row, int64_t chunk) const {
    const int64_t core = start + row / kCoreRows * stride;
    if (swizzle == 0) return core + row % kCoreRows * kChunkBytes + chunk * leading;
    return swizzled(core + row % kCoreRows * swizzle + chunk * kChunkBytes, swizzle);
  }

  // A chunk along m or n, of row k.
  int64_t mn_major(int64_t k, int64_t chunk) const {
    if (swizzle == 0) return start + chunk * stride + k % kCoreRows * kChunkBytes + k / kCoreRows * leading;
    const int64_t byte = chunk * kChunkBytes;
    return swizzled(
        start + byte / swizzle * leading + byte % swizzle + k % kCoreRows * swizzle + k / kCoreRows * stride,
        swizzle);
  }

  int64_t start;
  int64_t leading;
  int64_t stride;
  int swizzle;
};

bool is_uniform(const Step& step, size_t operand) {
  return std::ranges::all_of(step.threads(), [&](const Thread& thread) {
    return thread.registers[step.op.operands[operand]] == step.operand(operand);
  });
}

}  // namespace

void TensorCores::move_matrices(const Step& step, bool stores) {
  const std::span<Thread> lanes = step.threads();
  for (int lane = 0; lane < step.info().count * kCoreRows; lane++) {
    const int matrix = lane / kCoreRows;
    const int row = lane % kCoreRows;
    const int64_t address =
        device_.memory.locate(step.op.address, kChunkBytes, kChunkBytes, step.block, lanes[lane]);
    if (address < 0) return;
    device_.memory.record(step.op.address, address, kChunkBytes, step.block, lanes[lane]);
    const Register word = stores ? step.op.operands[2 + matrix] : step.op.results + matrix;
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
void TensorCores::add_truncated(const Step& step, int row, std::span<const float> before,
                                std::span<float> sums) const {
  const float* const a = &a_[static_cast<size_t>(row) * depth_];
  const float least_a = least_normal(step.info().element);
  const float least_b = least_normal(step.info().other);
  for (int column = 0; column < columns_; column++) {
    if (!std::isfinite(sums[column])) continue;
    const float* const b = &b_[column];
    float top = leading_power(before[column], std::numeric_limits<float>::min());
    for (int k = 0, at = 0; k < depth_; k++, at += columns_)
      top = std::max(top, leading_power(a[k], least_a) * leading_power(b[at], least_b));
    if (top == 0) continue;
    const double scale = (1 << kFp8SumFractionBits) / static_cast<double>(top);
    auto units = static_cast<int>(before[column] * scale);
    for (int k = 0, at = 0; k < depth_; k++, at += columns_) units += static_cast<int>(scale * a[k] * b[at]);
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(units / scale));
    sums[column] = std::bit_cast<float>(bits & ~0U << (kFloatFractionBits - kFp8SumFractionBits));
  }
}

void TensorCores::add_products(const Step& step, size_t first_sum, bool keeps_sums) {
  const Type element = step.info().element;
  const std::span<Thread> threads = step.threads();
  std::array<float, kMaxColumns> before;  // NOLINT(*-member-init): each row fills what it uses.
  std::array<float, kMaxColumns> sums;    // NOLINT(*-member-init)
  for (int row = 0; row < step.members.size / kWarpSize * kWarpRows; row++) {
    const auto registers_of = [&](int column) -> auto& {
      return threads[row / kWarpRows * kWarpSize + row % 8 * 4 + column % 8 / 2].registers;
    };
    const auto place_of = [&](int column) { return column / 8 * 4 + row % kWarpRows / 8 * 2 + column % 2; };
    std::fill_n(sums.begin(), columns_, 0.0F);
    for (int k = 0; k < depth_; k++) {
      const float a = a_[row * depth_ + k];
      const float* const b = &b_[static_cast<size_t>(k) * columns_];
      for (int column = 0; column < columns_; column++) sums[column] += a * b[column];
    }
    for (int column = 0; column < columns_; column++) {
      auto& registers = registers_of(column);
      const int r = place_of(column);
      const auto old = keeps_sums ? static_cast<uint32_t>(registers[step.op.operands[first_sum + r]]) : 0;
      if (ir::is_integer(element)) {
        registers[step.op.results + r] =
            without_token(old + static_cast<uint32_t>(static_cast<int32_t>(sums[column])), Type::I32);
      } else {
        before[column] = std::bit_cast<float>(old);
        sums[column] += before[column];
      }
    }
    if (ir::is_integer(element)) continue;
    if (ir::size_of(element) == 1 && step.info().count != 0) add_truncated(step, row, before, sums);
    for (int column = 0; column < columns_; column++)
      registers_of(column)[step.op.results + place_of(column)] = std::bit_cast<uint32_t>(sums[column]);
  }
}

void TensorCores::multiply(const Step& step) {
  columns_ = 8;
  depth_ = kDepthBytes / ir::size_of(step.info().element);
  a_.resize(static_cast<size_t>(kWarpRows) * depth_);
  b_.resize(static_cast<size_t>(depth_) * columns_);
  read_fragments(step, a_, depth_);
  for (int lane = 0; lane < kWarpSize; lane++) {
    for (int r = 0; r < 2; r++) {
      const auto word =
          static_cast<uint32_t>(step.threads()[lane].registers[step.op.operands[kWordsOfA + r]]);
      spread(step.info().other, word, &b_[(lane % 4 + 4 * r) * depth_ / 8 * columns_ + lane / 4], columns_);
    }
  }
  add_products(step, kWordsOfA + 2, true);
}

void TensorCores::describe(const Step& step) {
  const int64_t address = device_.locate(step, step.op.address, kChunkBytes, kChunkBytes);
  const Bits fixed = step.info().descriptor;
  device_.expect(step,
                 field_of(fixed, 0, 16) == 0 && field_of(fixed, 30, 2) == 0 && field_of(fixed, 46, 16) == 0,
                 "sets an address, a base offset or unused bits: {:#x}", fixed);
  step.thread.registers[step.op.results] = fixed |
                                           static_cast<Bits>(std::max<int64_t>(address, 0) / kChunkBytes) |
                                           Bits{step.op.storage} << kStorageBit;
}

TensorCores::Warpgroup& TensorCores::warpgroup_of(const Block& block, int thread) {
  const auto [entry, is_new] = warpgroups_.try_emplace({block.id, thread / kWarpgroupSize});
  // Streams are numbered as they are first named, so these are neighbours.
  for (int warp = 0; is_new && warp < kWarps; warp++) {
    entry->second.stream =
        device_.stream(block, StreamKind::Wgmmas, thread / kWarpgroupSize * kWarps + warp) - warp;
  }
  return entry->second;
}

const Clock& TensorCores::common_clock(const Step& step, Warpgroup& group) {
  const auto clocks = std::span(step.block.order.clocks).subspan(step.members.first, step.members.size);
  if (std::ranges::equal(clocks, group.clocks)) return group.common;
  group.clocks.assign(clocks.begin(), clocks.end());
  group.common = *clocks[0];
  for (size_t t = 1; t < clocks.size(); t++) {
    if (clocks[t] == clocks[t - 1]) continue;
    group.common.seen.meet(clocks[t]->seen);
    group.common.fenced.meet(clocks[t]->fenced);
  }
  return group.common;
}

void TensorCores::read_operand(const Step& step, Warpgroup& group, bool is_a) {
  const ir::MachineInfo& info = step.info();
  const size_t operand = is_a ? 0 : step.op.operands.size() - info.count / 2 - 2;
  const Bits descriptor = step.operand(operand);
  const int64_t storage = field_of(descriptor, kStorageBit, kStorageBits);
  const auto& storages = device_.program.described;
  if (!device_.expect(step, is_uniform(step, operand), "has descriptors that differ between its threads") ||
      !device_.expect(step,
                      storage >= 1 && storage <= std::ssize(storages) && field_of(descriptor, 14, 2) == 0,
                      "has the descriptor {:#x}, which is not of any shared memory", descriptor)) {
    return;
  }
  const AsyncAccess access{{device_.order.now(), group.stream, step.instruction.op, kWarps},
                           storages[storage - 1],
                           common_clock(step, group),
                           step.block,
                           step.thread};
  const Site& site = device_.program.sites[access.site];
  const auto base = static_cast<int64_t>(step.thread.registers[site.base]);
  const Matrix matrix(descriptor);
  const Type type = is_a ? info.element : info.other;
  const bool is_mn_major = is_a ? info.transposed : info.other_transposed;
  const int side = is_a ? kWarps * kWarpRows : columns_;
  const auto [mn_step, k_step] = is_a ? std::pair(depth_, 1) : std::pair(1, columns_);
  const int element_step = is_mn_major ? mn_step : k_step;
  for (int i = 0; i < 2 * side; i++) {
    const int mn = is_mn_major ? i / depth_ * 8 : i / 2;
    const int k = is_mn_major ? i % depth_ : i % 2 * depth_ / 2;
    const int64_t address = is_mn_major ? matrix.mn_major(k, mn / 8) : matrix.k_major(mn, i % 2);
    if (!device_.expect(step, address >= base && address + kChunkBytes <= base + site.storage_bytes,
                        "reads {} from `{}[{}]`, outside those {} bytes", is_a ? "a" : "b", site.array->name,
                        address - base, site.storage_bytes)) {
      return;
    }
    device_.memory.record_async(access, step.block, address, kChunkBytes);
    std::array<uint32_t, 4> words{};
    std::memcpy(words.data(), &step.block.shared[address], kChunkBytes);
    for (int w = 0; w < 4; w++) {
      spread(type, words[w], &(is_a ? a_ : b_)[mn * mn_step + k * k_step + w * depth_ / 8 * element_step],
             element_step);
    }
  }
}

void TensorCores::take_registers(const Step& step, Warpgroup& group, size_t first_sum) {
  constexpr std::string_view kUnfenced =
      "which did not come from a `wgmma_fence`, or which other code has used since";
  device_.expect(step, group.is_fenced, "has no `wgmma_fence` before it, since the start or the last wait");
  for (size_t i = 0; first_sum > kWordsOfA && i < kWordsOfA; i++) {
    device_.expect(step, token_of(step.operand(i)) == kFenced, "reads word {} of a, {}", i, kUnfenced);
  }
  if (step.op.ignores_sums) return;
  const Bits first = step.operand(first_sum);
  for (size_t r = 0; first_sum + r < step.op.operands.size(); r++) {
    const uint32_t token = token_of(step.operand(first_sum + r));
    if (is_in_flight(first)) {
      device_.expect(step, token == token_of(first) + r,
                     "takes accumulator {} from another place than the last wgmma left it", r);
    } else {
      device_.expect(step, token == kFenced, "reads accumulator {}, {}", r, kUnfenced);
    }
  }
  if (!is_in_flight(first) || issue_of(first) >= group.issues.size()) return;
  Issue& earlier = group.issues[issue_of(first)];
  const auto& shape = earlier.op->info<ir::MachineInfo>();
  device_.expect(step,
                 shape.count == columns_ && ir::size_of(shape.element) == ir::size_of(step.info().element),
                 "takes accumulators that are in flight in a wgmma of another shape");
  device_.expect(step, !std::exchange(earlier.is_continued, true),
                 "takes accumulators that a later wgmma has overwritten");
}

void TensorCores::multiply_async(const Step& step) {
  Warpgroup& group = warpgroup_of(step.block, step.thread.id);
  if (group.issues.size() == kMaxIssues) {
    throw LaunchError(
        fmt::format("the CPU device can follow at most {} wgmmas in one warpgroup", kMaxIssues));
  }
  columns_ = step.info().count;
  depth_ = kDepthBytes / ir::size_of(step.info().element);
  a_.resize(size_t{kWarps} * kWarpRows * depth_);
  b_.resize(static_cast<size_t>(depth_) * columns_);
  const size_t first_sum = step.op.operands.size() - columns_ / 2;
  device_.expect(step, is_uniform(step, first_sum - 1), "adds its accumulators in only some of its threads");
  take_registers(step, group, first_sum);
  const Time now = device_.order.tick();
  if (first_sum > kWordsOfA) {
    read_fragments(step, a_, depth_);
  } else {
    read_operand(step, group, true);
  }
  read_operand(step, group, false);
  add_products(step, first_sum, step.operand(first_sum - 1) != 0);
  for (Thread& thread : step.threads()) {
    for (int r = 0; r < columns_ / 2; r++) {
      Bits& sum = thread.registers[step.op.results + r];
      sum = with_token(sum, kInFlight + (group.issues.size() << kPlaceBits) + r);
    }
  }
  group.issues.push_back({step.instruction.op, now});
  device_.order.tick();
}

void TensorCores::fence(const Step& step) {
  warpgroup_of(step.block, step.thread.id).is_fenced = true;
  for (Thread& thread : step.threads()) {
    for (size_t i = 0; i < step.op.operands.size(); i++) {
      const Bits value = thread.registers[step.op.operands[i]];
      thread.registers[step.op.results + i] = is_in_flight(value) ? value : with_token(value, kFenced);
    }
  }
}

void TensorCores::commit(const Step& step) {
  warpgroup_of(step.block, step.thread.id).groups.commit(device_.order.tick());
}

void TensorCores::wait(const Step& step) {
  Warpgroup& group = warpgroup_of(step.block, step.thread.id);
  group.is_fenced = false;
  const Time time = group.groups.finished(step.info().count);
  const size_t before = group.finished;
  while (group.finished < group.issues.size() && group.issues[group.finished].time < time) group.finished++;
  for (int warp = 0; group.finished != before && warp < kWarps; warp++) {
    Order::learn(step.block.order, static_cast<int>(step.members.first) + warp * kWarpSize, kWarpSize,
                 group.stream + warp, group.issues[group.finished - 1].time + 1);
  }
  for (size_t i = 0; i < step.op.operands.size(); i++) {
    const Bits value = step.operand(i);
    const bool stays = is_in_flight(value) && issue_of(value) >= group.finished;
    device_.expect(step, !is_in_flight(value) || stays || !group.issues[issue_of(value)].is_continued,
                   "gives back accumulators that a later wgmma has overwritten");
    for (Thread& thread : step.threads()) {
      const Bits held = thread.registers[step.op.operands[i]];
      thread.registers[step.op.results + i] = stays ? held : without_token(held, step.op.types[i]);
    }
  }
}

void TensorCores::settle(const Block& block, Thread& thread, const Instruction& instruction) {
  Bits& value = thread.registers[instruction.a];
  if (is_in_flight(value) && !device_.faults.has(FaultKind::Misuse)) {
    device_.faults.add({FaultKind::Misuse, instruction.op->span,
                        fmt::format("`{}` uses a sum of a wgmma that no `wgmma_wait` has given back finished",
                                    ir::traits_of(instruction.op->kind).name),
                        block.id, thread.id});
  }
  value = without_token(value, static_cast<Type>(instruction.index));
}

void TensorCores::exit(const Block& block) {
  std::erase_if(warpgroups_, [&](const auto& entry) {
    const auto& [place, group] = entry;
    if (place.first != block.id) return false;
    if (group.finished < group.issues.size()) {
      device_.report(*group.issues.back().op, block, place.second * kWarpgroupSize,
                     "is in flight when its block exits");
    }
    return true;
  });
}

}  // namespace safecuda::emulator
