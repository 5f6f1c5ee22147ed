// The instructions of target/instructions.def, as PTX.
#include <fmt/format.h>

#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/ptx/ptx_emitter.h"
#include "ir/nvidia/remote_arrival.h"

namespace safecuda::codegen::emit {
namespace {

const char* matrix_type(Type type) {
  if (type == Type::F32) return "tf32";
  if (size_of(type) == 2) return type == Type::F16 ? "f16" : "bf16";
  if (is_float(type)) return type == Type::E4M3 ? "e4m3" : "e5m2";
  return type == Type::I8 ? "s8" : "u8";
}

class MachineEmitter {
 public:
  MachineEmitter(PtxEmitter& e, const Op& op)
      : e_(e), op_(op), info_(op.info<MachineInfo>()), rest_(op.operands), ptx_(e) {}

  Values emit() {
    switch (info_.instruction) {
      case Instruction::Pack: return {pack(e_, take_rest(), e_.getInt32Ty())};
      case Instruction::Unpack: return unpack(e_, take(), info_.element);
      case Instruction::LoadWide: return emit_wide_load(e_, op_);
      case Instruction::StoreWide: emit_wide_store(e_, op_); return {};
      case Instruction::AtomicWide: emit_wide_atomic(e_, op_); return {};
      case Instruction::LoadMatrix: return load_matrix();
      case Instruction::StoreMatrix: return store_matrix();
      case Instruction::MmaSync: return mma_sync();
      case Instruction::Misalignment: return {misalignment()};
      case Instruction::KeepOrder: return ordered("pmevent 0;");
      case Instruction::CopyAsync: return copy_async();
      case Instruction::CopyCommit: return ordered("cp.async.commit_group;");
      case Instruction::CopyWait: return ordered(counted("cp.async.wait_group {};"));
      case Instruction::CopyArrive: return on_barrier("cp.async.mbarrier.arrive.noinc.shared.b64 [$0];");
      case Instruction::BarrierInit: return on_barrier(counted("mbarrier.init.shared.b64 [$0], {};"));
      case Instruction::BarrierExpect: return on_barrier(counted("mbarrier.expect_tx.shared.b64 [$0], {};"));
      case Instruction::BarrierArrive:
        return on_barrier(info_.count == 0 ? "mbarrier.arrive.shared.b64 _, [$0];"
                                           : counted("mbarrier.arrive.expect_tx.shared.b64 _, [$0], {};"));
      case Instruction::BarrierArriveIn:
        return on_barrier(fmt::format(
            "{{ .reg .b32 peer; mapa.shared::cluster.u32 peer, $0, $1; {}.shared::cluster.b64 _, [peer]; }}",
            kRemoteArrival));
      case Instruction::BarrierWait: {
        const bool is_remote = info_.count != 0;
        const std::string_view wait = is_remote                 ? kRemoteWait
                                      : has_try_wait(e_.target) ? "mbarrier.try_wait.parity"
                                                                : "mbarrier.test_wait.parity";
        return on_barrier(
            fmt::format("{{ .reg .pred done; WAIT: {}.shared.b64 done, [$0], $1; @!done bra WAIT;{} }}", wait,
                        is_remote ? kAfterRemoteWait : ""),
            AsmEffect::Collective);
      }
      case Instruction::FenceInit: return ordered("fence.mbarrier_init.release.cluster;");
      case Instruction::FenceProxy: return ordered("fence.proxy.async.shared::cta;");
      case Instruction::FenceGlobal: return ordered("fence.proxy.async.global;");
      case Instruction::Elect: ptx_.output(e_.getInt1Ty()); return together("elect.sync _|$0, -1;");
      case Instruction::TensorLoad: return tensor_load();
      case Instruction::TensorStore: return tensor_store();
      case Instruction::TensorCommit: return ordered("cp.async.bulk.commit_group;");
      case Instruction::TensorWaitRead: return ordered(counted("cp.async.bulk.wait_group.read {};"));
      case Instruction::TensorWait: return ordered(counted("cp.async.bulk.wait_group {};"));
      case Instruction::Descriptor: return {descriptor()};
      case Instruction::WgmmaFence: return holding_registers("wgmma.fence.sync.aligned;");
      case Instruction::Wgmma: return wgmma();
      case Instruction::WgmmaCommit: return together("wgmma.commit_group.sync.aligned;");
      case Instruction::WgmmaWait: return wgmma_wait();
      case Instruction::RaiseRegisters: return together(counted("setmaxnreg.inc.sync.aligned.u32 {};"));
      case Instruction::LowerRegisters: return together(counted("setmaxnreg.dec.sync.aligned.u32 {};"));
      case Instruction::NamedArrive: return named_barrier("arrive");
      case Instruction::NamedSync: return named_barrier("sync");
      case Instruction::ClusterSync:
        // While a kernel only prepares, it has nothing to publish but its mbarriers, which have their own
        // fence.
        return together(
            fmt::format("barrier.cluster.arrive{}; barrier.cluster.wait;", e_.launch_wait ? ".relaxed" : ""));
    }
    return {};
  }

 private:
  // Each instruction takes its operands from the first on, as target/instructions.def lists them.
  Operands take_ids(size_t count) { return std::exchange(rest_, rest_.subspan(count)).first(count); }
  Values take(size_t count) { return e_.values_of(take_ids(count)); }
  Value* take() { return take(1).front(); }
  Values take_rest() { return take(rest_.size()); }
  Value* take_address() { return shared_address(take_ids(2)); }

  Value* shared_address(Operands address) {
    Value* base = e_.CreatePtrToInt(e_.storages.at(address.front()).base, e_.getInt32Ty());
    return e_.CreateAdd(base, e_.value(address.back()));
  }

  std::string counted(fmt::format_string<const int&> text) const { return fmt::format(text, info_.count); }
  Values ordered(const std::string& text) { return ptx_.run(AsmEffect::Ordered, text); }
  Values together(const std::string& text) { return ptx_.run(AsmEffect::Collective, text); }

  Values on_barrier(const std::string& text, AsmEffect effect = AsmEffect::Ordered) {
    ptx_.input(take_address());
    ptx_.inputs(take_rest());
    return ptx_.run(effect, text);
  }

  // `bar` promises that all who wait there run the same instruction. Those who take turns do, each under an
  // id of its own. The members of a team meet under a fixed id, each from its own code.
  Values named_barrier(std::string_view verb) {
    Value* number = take();
    if (const auto* id = llvm::dyn_cast<llvm::ConstantInt>(number))
      return together(fmt::format("barrier.{} {}, {};", verb, id->getZExtValue(), info_.count));
    return together(fmt::format("bar.{} {}, {};", verb, ptx_.input(number), info_.count));
  }

  std::string matrix_form() const {
    return fmt::format("sync.aligned.m8n8.x{}{}.shared.b16", info_.count, info_.transposed ? ".trans" : "");
  }

  Values load_matrix() {
    const std::string words = ptx_.outputs(info_.count, e_.getInt32Ty());
    return together(fmt::format("ldmatrix.{} {}, [{}];", matrix_form(), words, ptx_.input(take_address())));
  }

  Values store_matrix() {
    const std::string row = ptx_.input(take_address());
    return together(fmt::format("stmatrix.{} [{}], {};", matrix_form(), row, ptx_.inputs(take_rest())));
  }

  int depth() const { return kStepBytes / size_of(info_.element); }
  const char* sum_type() const { return is_float(info_.element) ? "f32" : "s32"; }
  std::string operand_types() const {
    return fmt::format("{}.{}.{}", sum_type(), matrix_type(info_.element), matrix_type(info_.other));
  }

  Values mma_sync() {
    const std::string sums = ptx_.outputs(4, e_.value(rest_.back())->getType());
    const std::string a = ptx_.inputs(take(4));
    const std::string b = ptx_.inputs(take(2));
    const std::string c = ptx_.inputs(take(4));
    return together(fmt::format("mma.sync.aligned.m16n8k{}.row.col.{}.{} {}, {}, {}, {};", depth(),
                                operand_types(), sum_type(), sums, a, b, c));
  }

  Value* misalignment() {
    Value* base = e_.storages.at(storage_under(e_.kernel, op_.operand())).base;
    return e_.CreateAnd(e_.CreatePtrToInt(base, e_.getInt32Ty()), kWideAccessBytes - 1);
  }

  Values copy_async() {
    const Operands destination = take_ids(2);
    Value* wanted = take();
    const AccessParts source = access_parts(e_.kernel, rest_);
    Value* guard = e_.value(source.guard);
    // The last operand is the bytes to read, or else whether to read none.
    Value* bytes = wanted == e_.getInt32(info_.count) ? e_.CreateNot(guard)
                                                      : e_.CreateSelect(guard, wanted, e_.getInt32(0));
    ptx_.input(shared_address(destination));
    ptx_.input(e_.CreatePtrToInt(address_of(e_, source), e_.getInt64Ty()));
    const std::string size = bytes == e_.getFalse() ? "" : ", " + ptx_.input(bytes);
    // Only whole 16-byte copies can go around L1.
    return ordered(fmt::format("cp.async.{}.shared.global [$0], [$1], {}{};", info_.count == 16 ? "cg" : "ca",
                               info_.count, size));
  }

  // "[map, {coordinates}]", the innermost first.
  std::string take_tensor() {
    const Values coordinates = take_rest();
    const std::string map = ptx_.input(e_.CreatePtrToInt(e_.tensor_maps[info_.map], e_.getInt64Ty()));
    return fmt::format("[{}, {}]", map, ptx_.inputs(Values(coordinates.rbegin(), coordinates.rend())));
  }

  Values tensor_load() {
    ptx_.input(take_address());
    ptx_.input(take_address());
    const size_t rank = rest_.size();
    const std::string source = take_tensor();
    const bool multicasts = info_.count != 0;
    const std::string mask = multicasts ? ", " + ptx_.input(e_.getInt16(info_.count)) : "";
    return ordered(fmt::format(
        "cp.async.bulk.tensor.{}d.shared::{}.global.mbarrier::complete_tx::bytes{} [$0], {}, [$1]{};", rank,
        !has_multicast(e_.target) && !multicasts ? "cta" : "cluster", multicasts ? ".multicast::cluster" : "",
        source, mask));
  }

  Values tensor_store() {
    ptx_.input(take_address());
    const size_t rank = rest_.size();
    const bool adds = e_.kernel.plan.tensor_maps[info_.map].adds;
    return ordered(fmt::format("cp{}.async.bulk.tensor.{}d.global.shared::cta{}.bulk_group {}, [$0];",
                               adds ? ".reduce" : "", rank, adds ? ".add" : "", take_tensor()));
  }

  Value* descriptor() {
    constexpr int kAddressBits = 0x3ffff;
    Value* low = e_.CreateLShr(e_.CreateAnd(take_address(), kAddressBits), 4);
    return e_.CreateOr(e_.to_bits(low, 64), info_.descriptor);
  }

  // LLVM sees no other link between a wgmma's registers and what orders them.
  Values holding_registers(const std::string& text) {
    ptx_.updates(take_rest());
    return together(text);
  }

  // ptxas would move a wait for sums up over the work that is meant to hide it. It moves nothing across a
  // profiler event, which has no other effect.
  Values wgmma_wait() {
    return holding_registers(
        fmt::format("{}wgmma.wait_group.sync.aligned {};", rest_.empty() ? "" : "pmevent 0; ", info_.count));
  }

  Values wgmma() {
    const bool a_is_shared = e_.kernel[rest_.front()].type == Type::U64;
    const Values rows = take(a_is_shared ? 1 : 4);
    Value* columns = take();
    Value* accumulates = take();
    const Values sums = take_rest();
    const std::string d =
        accumulates == e_.getFalse() ? ptx_.outputs(sums.size(), sums.back()->getType()) : ptx_.updates(sums);
    const std::string a = a_is_shared ? ptx_.input(rows.front()) : ptx_.inputs(rows);
    const std::string b = ptx_.input(columns);
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(accumulates);
    const std::string adds =
        known != nullptr ? std::to_string(known->getZExtValue()) : ptx_.input(accumulates);
    std::string options = is_float(info_.element) ? ", 1, 1" : "";
    if (size_of(info_.element) == 2) {
      if (a_is_shared) options += fmt::format(", {:d}", info_.transposed);
      options += fmt::format(", {:d}", info_.other_transposed);
    }
    return together(fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.{} {}, {}, {}, {}{};", info_.count,
                                depth(), operand_types(), d, a, b, adds, options));
  }

  PtxEmitter& e_;
  const Op& op_;
  const MachineInfo& info_;
  Operands rest_;
  AsmOperands ptx_;
};

}  // namespace

Values PtxEmitter::emit_machine(const Op& op) { return MachineEmitter(*this, op).emit(); }

}  // namespace safecuda::codegen::emit
