#include "report/cost/profile.h"

#include <numbers>
#include <numeric>
#include <utility>

#include "ir/nvidia/machine.h"
#include "report/cost/emitted_widths.h"
#include "report/cost/traffic.h"

namespace safecuda::report {

using namespace ir;

namespace {

// Cycles from an instruction's start to its result.
constexpr double kArithmeticCycles = 4;
constexpr double kNearCycles = 30;  // Shared memory, a multiprocessor's cache, a shuffle or a barrier.
constexpr double kJumpCycles = 12;
// Only to compare chains: the estimate puts in the GPU's own.
constexpr double kNominalMemoryCycles = 600;
// The instructions of what the hardware has none for.
constexpr int kDivisionInstructions = 12;
constexpr int kMathInstructions = 22;
constexpr int kAddressInstructions = 3;  // In global memory.
constexpr int kEntryInstructions = 10;
constexpr int kMmaDepthBytes = 32;

// The longest chain of waits that leads to a moment of a block's run.
struct Moment {
  double memory_waits = 0;
  double cycles = 0;

  double total() const { return memory_waits * kNominalMemoryCycles + cycles; }
  void reach(const Moment& other) {
    if (other.total() > total()) *this = other;
  }
};

// Counts what the sampler runs. Instructions start as soon as their operands are ready, but none passes a
// barrier, the end of a loop's trip, a branch whose condition is not yet known, or a store under a branch.
class Meter final : public Observer {
 public:
  Meter(Sampler& sampler, const Sources& sources, const Sampling& sampling)
      : sampler_(sampler), sources_(sources), traffic_(sampler, sampling, profile_) {}

  void run(int64_t block, double weight) {
    profile_.blocks.push_back(block);
    traffic_.begin_block(weight);
    work_.instructions += kEntryInstructions * weight * sampler_.threads() / kWarpSize;
    sampler_.run(block, weight, *this);
    traffic_.flush();
    advance(latest_, weight);
  }

  Profile finish() {
    traffic_.finish();
    for (const auto& [place, branch] : branches_) profile_.branches.push_back(branch);
    std::erase_if(profile_.accesses, [](const Access& access) { return access.requests == 0; });
    std::ranges::stable_sort(profile_.accesses, {}, [](const Access& access) {
      return std::tuple(access.caller.file ? access.caller : access.span, access.span, access.action);
    });
    profile_.shortcuts = sampler_.shortcuts();
    return std::move(profile_);
  }

  void perform(OpId id) override {
    const Op& op = kernel_[id];
    Moment ready = now_;
    for (const OpId operand : op.operands) ready.reach(ready_[operand.index]);
    if (is_primitive(op.kind)) {
      ready.cycles += kArithmeticCycles * count_arithmetic(id, op);
    } else if (op.kind == OpKind::Set) {
      ready_[set_parts(op).variable.index] = ready;
    } else if (op.kind == OpKind::Barrier) {
      traffic_.pass_barrier();
      count_instructions(1);
      advance({latest_.memory_waits, latest_.cycles + kNearCycles}, sampler_.weight());
    } else if (op.kind == OpKind::Arrive) {
      // Two barriers, with a trip to memory between them.
      traffic_.pass_barrier();
      count_instructions(3);
      advance({latest_.memory_waits + 1, latest_.cycles + 2 * kNearCycles}, sampler_.weight());
    } else if (is_of(op.kind, OpClass::Exchange)) {
      count_instructions(1);
      work_.passes += op.kind == OpKind::Shuffle ? sampler_.weight() * sampler_.tally().warps : 0;
      ready.cycles += kNearCycles;
    } else if (const auto& access = flow_.access_of(id)) {
      count_access(id, *access, ready);
    } else if (op.kind == OpKind::Machine) {
      count_instruction(id, op);
    }
    ready_[id.index] = ready;
    latest_.reach(ready);
  }

  void choose(OpId id, const Threads& taken) override {
    const Op& op = kernel_[id];
    Branch& branch =
        branches_.try_emplace({op.span, is_loop(op.kind)}, Branch{op.span, is_loop(op.kind)}).first->second;
    for (int warp = 0; warp < kMaxWarps; warp++) {
      const uint32_t lanes = sampler_.active().warps[warp];
      if (lanes != 0) branch.decisions += sampler_.weight();
      if (taken.warps[warp] != 0 && taken.warps[warp] != lanes) branch.divergent += sampler_.weight();
    }
    if (op.kind == OpKind::If) count_instructions(1);
  }

  void open_jump(OpId id) override {
    traffic_.open_jump();
    const Op& op = kernel_[id];
    for (const OpId operand : op.operands) advance(ready_[operand.index], sampler_.weight());
    if (is_loop(op.kind)) count_instructions(2);
    if (is_loop(op.kind)) outer_latest_.push_back(std::exchange(latest_, now_));
  }

  void close_jump(OpId id) override {
    traffic_.close_jump();
    if (!is_loop(kernel_[id].kind)) return advance(stored_, sampler_.weight());
    advance({latest_.memory_waits, latest_.cycles + kJumpCycles}, sampler_.weight());
    latest_.reach(outer_latest_.back());
    outer_latest_.pop_back();
  }

 private:
  void advance(const Moment& moment, double weight) {
    if (moment.total() <= now_.total()) return;
    work_.memory_waits += (moment.memory_waits - now_.memory_waits) * weight;
    work_.other_cycles += (moment.cycles - now_.cycles) * weight;
    now_ = moment;
    latest_.reach(moment);
  }

  void count_instructions(double count) {
    work_.instructions += count * sampler_.weight() * sampler_.tally().warps;
  }

  // Gives its instructions. An unrolled loop's copies get their addresses by constant offsets.
  double count_arithmetic(OpId id, const Op& op) {
    const bool is_free = op.kind == OpKind::BitCast || (op.kind == OpKind::Convert && is_integer(op.type));
    const bool is_index = flow_.steers(id) && !flow_.data_of(id) && !is_float(op.type);
    if (is_free || sampler_.of(id).is_constant() || (is_index && sampler_.is_repeat())) return 0;
    const bool fuses = op.kind == OpKind::Math && op.info<MathFunction>() == MathFunction::Fma;
    const bool divides = op.kind == OpKind::Div || op.kind == OpKind::Rem || op.kind == OpKind::CeilDiv;
    double instructions = op.kind == OpKind::Math && !fuses ? kMathInstructions : 1;
    if (divides && !sampler_.of(op.right()).is_constant()) instructions = kDivisionInstructions;
    if (is_float(op.type) && (op.kind == OpKind::Add || op.kind == OpKind::Sub || op.kind == OpKind::Mul ||
                              op.kind == OpKind::Div || op.kind == OpKind::Math)) {
      double& operations = op.type == Type::F64   ? work_.double_operations
                           : op.type == Type::F32 ? work_.float_operations
                                                  : work_.half_operations;
      operations += (fuses ? 2 : 1) * sampler_.weight() * sampler_.tally().threads;
    }
    count_instructions(instructions);
    return instructions;
  }

  void count_access(OpId id, const ElementAccess& parts, Moment& ready) {
    const Op& op = kernel_[id];
    const OpId root = parts.root;
    const Action action = parts.action;
    if (kernel_[root].kind == OpKind::Local) {
      ready.reach(ready_[root.index]);
      if (action != Action::Load) ready_[root.index].reach(ready);
      return;
    }
    const auto& array = kernel_[parts.array].info<ArrayInfo>();
    const bool copies = is_instruction(op, Instruction::CopyAsync);
    const bool is_guarded = !sampler_.of(parts.guard).is_constant();
    BlockAccess touch{.op = id,
                      .root = root,
                      .site = site_of(id, array.name, root, action, copies ? "cp.async" : ""),
                      .threads = sampler_.where(parts.guard),
                      .address = sampler_.address_of(parts),
                      .origin = &sampler_.of(parts.storage),
                      .offset = array.offset,
                      .bytes = size_of(array.element),
                      .may_pair = action == Action::Load && !copies};
    Access& access = profile_.accesses[touch.site];
    if (access.geometry.element_bytes == 0) describe(access, parts.array, parts.coordinates);
    if (op.kind == OpKind::Machine) {
      touch.bytes = op.info<MachineInfo>().count * (copies ? 1 : touch.bytes);
    } else {
      const bool is_plain = parts.mode != MemoryAccess::Mode::Atomic;
      if (is_plain || (action == Action::Store && !is_guarded))
        touch.merged_bytes = emitted_width(id, action);
      touch.is_reusable = is_plain && access.data.empty();
      touch.serializes = action == Action::Atomic && !is_increment(op, parts);
    }
    // The accesses under one guard have a branch of their own.
    const OpId guard = is_guarded && op.kind != OpKind::Machine ? parts.guard : OpId{};
    if (guard != guard_ || (guard && id == first_guarded_)) {
      traffic_.flush();
      guard_ = guard;
      first_guarded_ = id;
    }
    if (access.space == Space::Global && !sampler_.is_repeat()) count_instructions(kAddressInstructions);
    const bool is_far = traffic_.add(std::move(touch));
    if (copies)
      return count_by_address(id, Action::Store, "cp.async", op.info<MachineInfo>().count, kWarpSize);
    if (action == Action::Store) return stored_.reach(ready);
    const bool waits = action == Action::Load ? is_far : access.space == Space::Global && flow_.steers(id);
    (waits ? ready.memory_waits : ready.cycles) += waits ? 1 : kNearCycles;
  }

  // The hardware counts the lanes that add 1 to one element.
  bool is_increment(const Op& atomic, const AccessParts& parts) const {
    const std::optional<Scalar> added = constant_of(kernel_, parts.values.front());
    return atomic.info<AccessInfo>().atomic == AtomicKind::Add && added && added->bits == 1;
  }

  void count_instruction(OpId id, const Op& op) {
    using enum Instruction;
    const auto& info = op.info<MachineInfo>();
    const Instruction instruction = info.instruction;
    constexpr int kMatrixRows = 8;
    if (instruction == LoadMatrix) {
      count_by_address(id, Action::Load, "ldmatrix", kWideAccessBytes, info.count * kMatrixRows);
    } else if (instruction == StoreMatrix) {
      count_by_address(id, Action::Store, "stmatrix", kWideAccessBytes, info.count * kMatrixRows);
    } else if (instruction == TensorLoad || instruction == TensorStore) {
      const Action writes = kernel_.plan.tensor_maps[info.map].adds ? Action::Atomic : Action::Store;
      count_box(id, op, instruction == TensorLoad ? Action::Load : writes);
    } else if (instruction == MmaSync || instruction == Wgmma) {
      // A warp's share of either has 16 rows.
      const double products = 16.0 * (instruction == Wgmma ? info.count : 8) * kMmaDepthBytes;
      const double times = sampler_.weight() * sampler_.tally().warps;
      work_.tensor_operations += 2 * times * products / size_of(info.element);
      work_.tensor_time += 2 * times * products / size_of(Type::F16);
      count_instructions(1);
    } else if (instruction != Pack && instruction != Unpack) {
      count_instructions(1);
      if (instruction == BarrierWait || instruction == NamedSync || instruction == ClusterSync)
        traffic_.pass_barrier();
    }
  }

  // For an instruction whose first `lanes` of each warp give an address in shared memory, which is pictured
  // as rows of banks.
  void count_by_address(OpId id, Action action, std::string_view engine, int bytes, int lanes) {
    const PartParts address = address_parts(kernel_[id]);
    const OpId root = root_of(kernel_, address.storage);
    const auto& storage = kernel_[root].info<StorageInfo>();
    BlockAccess touch{.op = id,
                      .root = root,
                      .site = site_of(id, storage.name, root, action, engine),
                      .threads = sampler_.active(),
                      .origin = &sampler_.of(root),
                      .bytes = bytes};
    profile_.accesses[touch.site].geometry = {
        kBankBytes, {(storage.bytes + kLineBytes - 1) / kLineBytes, kBanks}, {kLineBytes, kBankBytes}};
    for (uint32_t& warp : touch.threads.warps) warp &= ~0U >> (kWarpSize - lanes);
    touch.address.bits.resize(sampler_.threads());
    touch.threads.for_each([&](int thread) {
      touch.address.bits[thread] = sampler_.of(address.storage)[thread] + sampler_.of(address.offset)[thread];
    });
    traffic_.add(std::move(touch));
  }

  void count_box(OpId id, const Op& op, Action action) {
    const TensorMap& map = kernel_.plan.tensor_maps[op.info<MachineInfo>().map];
    const OpId root = storage_under(kernel_, map.array);
    const std::span<const OpId> coordinates = std::span(op.operands).last(map.box.size());
    const size_t site = site_of(id, kernel_[map.array].info<ArrayInfo>().name, root, action, "TMA");
    describe(profile_.accesses[site], map.array, coordinates);
    sampler_.active().for_each([&](int thread) {
      std::vector<int64_t> corner;
      for (const OpId coordinate : coordinates)
        corner.push_back(static_cast<int64_t>(sampler_.of(coordinate)[thread]));
      traffic_.add_box(site, root, corner, map.box);
    });
  }

  int emitted_width(OpId id, Action action) {
    const auto [known, is_new] = emitted_widths_.try_emplace(id, kWideAccessBytes);
    if (!is_new || !kernel_[id].span.file) return known->second;
    const Position position = sources_.position(kernel_[id].span);
    return known->second = emitted_.at(position.line, position.column, action == Action::Store)
                               .value_or(kWideAccessBytes);
  }

  size_t site_of(OpId id, const std::string& array, OpId root, Action action, std::string_view engine) {
    const auto [known, is_new_op] = sites_of_ops_.try_emplace({id, action});
    if (!is_new_op) return known->second;
    Access access{.span = kernel_[id].span,
                  .array = array,
                  .space = kernel_[root].kind == OpKind::Shared ? Space::Shared : Space::Global,
                  .action = action,
                  .engine = engine};
    for (const Shortfall& shortfall : kernel_.plan.shortfalls) {
      if (shortfall.span == access.span && access.space == Space::Global &&
          std::ranges::count(access.missed, shortfall.reason) == 0)
        access.missed.push_back(shortfall.reason);
    }
    for (const OpId scope : sampler_.scopes()) {
      if (kernel_[scope].kind != OpKind::Call || !is_in_library(access.span, sources_)) continue;
      if (!is_in_library(kernel_[scope].span, sources_)) access.caller = kernel_[scope].span;
    }
    const auto [site, is_new] =
        sites_.try_emplace({access.span, access.caller, array, action, engine}, profile_.accesses.size());
    if (is_new) profile_.accesses.push_back(std::move(access));
    return known->second = site->second;
  }

  void describe(Access& access, OpId array, std::span<const OpId> coordinates) const {
    const ArrayParts parts = array_parts(kernel_[array]);
    const auto number = [&](OpId value) {
      return static_cast<int64_t>(sampler_.of(value)[sampler_.tally().first]);
    };
    access.geometry = {size_of(kernel_[array].info<ArrayInfo>().element)};
    for (size_t d = 0; d < coordinates.size(); d++) {
      access.geometry.extents.push_back(number(parts.extents[d]));
      access.geometry.strides.push_back(number(parts.strides[d]));
      if (const OpId data = flow_.data_of(coordinates[d])) access.data = kernel_[data].info<ArrayInfo>().name;
    }
  }

  Sampler& sampler_;
  const Function& kernel_ = sampler_.subject().kernel;
  const Flow& flow_ = sampler_.flow();
  const Sources& sources_;
  Profile profile_;
  Work& work_ = profile_.work;
  Traffic traffic_;
  EmittedWidths emitted_{sampler_.subject().ptx};
  std::map<OpId, int> emitted_widths_;
  OpId guard_;          // Of the latest access,
  OpId first_guarded_;  // and the first of those in a row that had it.

  std::map<std::tuple<Span, Span, std::string, Action, std::string_view>, size_t> sites_;
  std::map<std::pair<OpId, Action>, size_t> sites_of_ops_;
  std::map<std::pair<Span, bool>, Branch> branches_;

  std::vector<Moment> ready_ = std::vector<Moment>(kernel_.ops.size());  // By operation.
  Moment now_;                                                           // Nothing starts before it,
  Moment latest_;  // and all that has started in this trip has ended by it.
  Moment stored_;  // When the last store could start.
  std::vector<Moment> outer_latest_;
};

// Multiples of it visit every number below `count`, and spread evenly in a grid of any shape.
int64_t golden_step(int64_t count) {
  auto step = static_cast<int64_t>(static_cast<double>(count) * (std::numbers::phi - 1));
  while (std::gcd(step, count) != 1) step++;
  return step;
}

}  // namespace

int Access::width() const {
  return std::ranges::max_element(widths, {}, [](const auto& width) { return width.second; })->first;
}

// The first block and the last are often unlike the rest, so each stands for itself alone. Programs
// single out the middle one too, so the samples of the rest do not start there.
Profile profile_of(const Subject& subject, const Sources& sources, const Sampling& sampling) {
  Sampler sampler(subject, sampling.effort);
  Meter meter(sampler, sources, sampling);
  const auto& [x, y, z] = subject.launch.grid;
  const int64_t blocks = x * y * z;
  if (sampling.blocks == 1) {
    meter.run(blocks * 3 / 7, static_cast<double>(blocks));
  } else {
    meter.run(0, 1);
    const int64_t first_steps = sampler.steps();
    if (blocks > 1) meter.run(blocks - 1, 1);
    const int64_t rest = blocks - 2;
    const int64_t affordable = sampling.steps / (std::max(first_steps, sampler.steps()) + 1);
    const int64_t count = std::min(rest, std::clamp<int64_t>(affordable, 1, sampling.blocks - 2));
    for (int64_t i = 0; i < count; i++)
      meter.run(1 + (i + 1) * golden_step(rest) % rest,
                static_cast<double>(rest) / static_cast<double>(count));
  }
  return meter.finish();
}

}  // namespace safecuda::report
