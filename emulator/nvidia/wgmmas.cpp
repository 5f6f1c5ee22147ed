#include "emulator/nvidia/wgmmas.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "target/target.h"

namespace safecuda::emulator::nvidia {
namespace {

using ir::Bits;
using ir::Type;

constexpr int kWarps = kWarpgroupSize / kWarpSize;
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

// Where a descriptor puts the chunks of an operand.
struct Matrix {
  Bits descriptor = 0;
  int64_t start = field_of(descriptor, 0, 14) * kChunkBytes;
  int64_t leading = field_of(descriptor, 16, 14) * kChunkBytes;
  int64_t stride = field_of(descriptor, 32, 14) * kChunkBytes;
  int swizzle = field_of(descriptor, 62, 2) == 0 ? 0 : 256 >> field_of(descriptor, 62, 2);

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
};

}  // namespace

void Wgmmas::describe(const Step& step) {
  const int64_t address = chip_.locate(step, step.op.address, kChunkBytes, kChunkBytes);
  const Bits fixed = step.info().descriptor;
  chip_.expect(step,
               field_of(fixed, 0, 16) == 0 && field_of(fixed, 30, 2) == 0 && field_of(fixed, 46, 16) == 0,
               "sets an address, a base offset or unused bits: {:#x}", fixed);
  step.thread.registers[step.op.results] = fixed |
                                           static_cast<Bits>(std::max<int64_t>(address, 0) / kChunkBytes) |
                                           Bits{step.op.storage} << kStorageBit;
}

Wgmmas::Warpgroup& Wgmmas::warpgroup_of(const Step& step) {
  const int number = step.thread.id / kWarpgroupSize;
  const auto [entry, is_new] = warpgroups_[step.block.id].try_emplace(number);
  // Streams are numbered as they are first named, so these are neighbours.
  for (int warp = 0; is_new && warp < kWarps; warp++)
    entry->second.stream = chip_.stream(step.block, StreamKind::Wgmmas, number * kWarps + warp) - warp;
  return entry->second;
}

const Clock& Wgmmas::common_clock(const Step& step, Warpgroup& group) {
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

void Wgmmas::read_operand(const Step& step, Warpgroup& group, bool is_a) {
  const ir::MachineInfo& info = step.info();
  const Register operand = (is_a ? step.op.a : step.op.b).front();
  const Bits descriptor = step.read(operand);
  const int64_t storage = field_of(descriptor, kStorageBit, kStorageBits);
  const auto& storages = chip_.code.described;
  if (!chip_.expect(step, step.is_uniform(operand), "has descriptors that differ between its threads") ||
      !chip_.expect(step, storage >= 1 && storage <= std::ssize(storages) && field_of(descriptor, 14, 2) == 0,
                    "has the descriptor {:#x}, which is not of any shared memory", descriptor)) {
    return;
  }
  const AsyncAccess access{{chip_.run.order.now(), group.stream, step.instruction.op, kWarps},
                           storages[storage - 1],
                           common_clock(step, group),
                           step.thread};
  const Site& site = chip_.site(access.site);
  const auto base = static_cast<int64_t>(step.thread.registers[site.base]);
  const Matrix matrix{descriptor};
  const Type type = is_a ? info.element : info.other;
  const bool is_mn_major = is_a ? info.transposed : info.other_transposed;
  const int side = is_a ? kWarps * kWarpRows : core_.columns;
  const auto [mn_step, k_step] = is_a ? std::pair(core_.depth, 1) : std::pair(1, core_.columns);
  const int element_step = is_mn_major ? mn_step : k_step;
  for (int i = 0; i < 2 * side; i++) {
    const int mn = is_mn_major ? i / core_.depth * 8 : i / 2;
    const int k = is_mn_major ? i % core_.depth : i % 2 * core_.depth / 2;
    const int64_t address = is_mn_major ? matrix.mn_major(k, mn / 8) : matrix.k_major(mn, i % 2);
    if (!chip_.expect(step, address >= base && address + kChunkBytes <= base + site.storage_bytes,
                      "reads {} from `{}[{}]`, outside those {} bytes", is_a ? "a" : "b", site.array->name,
                      address - base, site.storage_bytes)) {
      return;
    }
    chip_.async.record(access, step.block, address, kChunkBytes);
    std::array<uint32_t, 4> words{};
    std::memcpy(words.data(), &step.block.shared[address], kChunkBytes);
    float* const to = &(is_a ? core_.a : core_.b)[mn * mn_step + k * k_step];
    for (int w = 0; w < 4; w++) spread(type, words[w], &to[w * core_.depth / 8 * element_step], element_step);
  }
}

void Wgmmas::take_registers(const Step& step, Warpgroup& group) {
  constexpr std::string_view kUnfenced =
      "which did not come from a `wgmma_fence`, or which other code has used since";
  chip_.expect(step, group.is_fenced, "has no `wgmma_fence` before it, since the start or the last wait");
  for (size_t i = 0; step.op.a.size() > 1 && i < step.op.a.size(); i++) {
    chip_.expect(step, token_of(step.read(step.op.a[i])) == kFenced, "reads word {} of a, {}", i, kUnfenced);
  }
  if (step.op.ignores_sums) return;
  const Bits first = step.read(step.op.values.front());
  for (size_t r = 0; r < step.op.values.size(); r++) {
    const uint32_t token = token_of(step.read(step.op.values[r]));
    if (is_in_flight(first)) {
      chip_.expect(step, token == token_of(first) + r,
                   "takes accumulator {} from another place than the last wgmma left it", r);
    } else {
      chip_.expect(step, token == kFenced, "reads accumulator {}, {}", r, kUnfenced);
    }
  }
  if (!is_in_flight(first) || issue_of(first) >= group.issues.size()) return;
  Issue& earlier = group.issues[issue_of(first)];
  const auto& shape = earlier.op->info<ir::MachineInfo>();
  chip_.expect(step,
               shape.count == core_.columns && ir::size_of(shape.element) == ir::size_of(step.info().element),
               "takes accumulators that are in flight in a wgmma of another shape");
  chip_.expect(step, !std::exchange(earlier.is_continued, true),
               "takes accumulators that a later wgmma has overwritten");
}

void Wgmmas::multiply_async(const Step& step) {
  Warpgroup& group = warpgroup_of(step);
  if (group.issues.size() == kMaxIssues) {
    throw LaunchError(
        fmt::format("the CPU device can follow at most {} wgmmas in one warpgroup", kMaxIssues));
  }
  core_.begin(step, step.info().count);
  chip_.expect(step, step.is_uniform(step.op.number), "adds its accumulators in only some of its threads");
  take_registers(step, group);
  const Time now = chip_.run.order.tick();
  if (step.op.a.size() == 1) read_operand(step, group, true);
  read_operand(step, group, false);
  core_.add(step, step.number() != 0);
  for (Thread& thread : step.threads()) {
    for (int r = 0; r < core_.columns / 2; r++) {
      Bits& sum = thread.registers[step.op.results + r];
      sum = with_token(sum, kInFlight + (group.issues.size() << kPlaceBits) + r);
    }
  }
  group.issues.push_back({step.instruction.op, now});
  chip_.run.order.tick();
}

void Wgmmas::fence(const Step& step) {
  warpgroup_of(step).is_fenced = true;
  for (Thread& thread : step.threads()) {
    for (size_t i = 0; i < step.op.values.size(); i++) {
      const Bits value = thread.registers[step.op.values[i]];
      thread.registers[step.op.results + i] = is_in_flight(value) ? value : with_token(value, kFenced);
    }
  }
}

void Wgmmas::commit(const Step& step) { warpgroup_of(step).groups.commit(chip_.run.order.tick()); }

void Wgmmas::wait(const Step& step) {
  Warpgroup& group = warpgroup_of(step);
  group.is_fenced = false;
  const Time time = group.groups.finished(step.info().count);
  const size_t before = group.finished;
  while (group.finished < group.issues.size() && group.issues[group.finished].time < time) group.finished++;
  for (int warp = 0; group.finished != before && warp < kWarps; warp++) {
    Order::learn(step.block.order, static_cast<int>(step.members.first) + warp * kWarpSize, kWarpSize,
                 group.stream + warp, group.issues[group.finished - 1].time + 1);
  }
  for (size_t i = 0; i < step.op.values.size(); i++) {
    const Bits value = step.read(step.op.values[i]);
    const bool stays = is_in_flight(value) && issue_of(value) >= group.finished;
    chip_.expect(step, !is_in_flight(value) || stays || !group.issues[issue_of(value)].is_continued,
                 "gives back accumulators that a later wgmma has overwritten");
    for (Thread& thread : step.threads()) {
      const Bits held = thread.registers[step.op.values[i]];
      thread.registers[step.op.results + i] = stays ? held : without_token(held, step.op.types[i]);
    }
  }
}

void Wgmmas::settle(Thread& thread, const Instruction& instruction) {
  Bits& value = thread.registers[instruction.a];
  if (is_in_flight(value)) {
    chip_.run.faults.add(FaultKind::Misuse, *instruction.op, thread, [&] {
      return fmt::format("`{}` uses a sum of a wgmma that no `wgmma_wait` has given back finished",
                         ir::traits_of(instruction.op->kind).name);
    });
  }
  value = without_token(value, static_cast<Type>(instruction.index));
}

void Wgmmas::exit(const Block& block) {
  for (const auto& [number, group] : warpgroups_[block.id]) {
    if (group.finished == group.issues.size()) continue;
    chip_.report(*group.issues.back().op, block, number * kWarpgroupSize,
                 "is in flight when its block exits");
  }
  warpgroups_.erase(block.id);
}

}  // namespace safecuda::emulator::nvidia
