#include "ir/nvidia/machine_rules.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/nvidia/machine.h"
#include "ir/verify/rules.h"
#include "target/target.h"

namespace safecuda::ir {
namespace {

// Reads the operands from the first to the last.
class MachineRules : Subject {
 public:
  MachineRules(const Function& function, OpId id)
      : Subject(function, id), info_(op_.info<MachineInfo>()), rest_(op_.operands) {}

  void verify() {
    expect(std::ranges::all_of(rest_, [&](OpId id) { return function_[id].shape.empty(); }),
           "it takes no tiles");
    expect(info_.count >= 0, "its count is negative");
    take_operands();
    expect(rest_.empty(), "it has too many operands");
  }

 private:
  const Op& next() const { return operand(count() - rest_.size()); }
  const Op& take() {
    const Op& taken = next();
    rest_ = rest_.subspan(1);
    return taken;
  }
  void take(Type type, int64_t times = 1) {
    for (int64_t i = 0; i < times; i++) {
      const Op& taken = take();
      expect(taken.type == type && taken.kind != OpKind::Var, "an operand has the wrong type");
    }
  }

  void take_address() {
    const OpKind kind = take().kind;
    expect(kind == OpKind::Shared || kind == OpKind::Part || kind == OpKind::Slot,
           "an address is not of shared memory");
    take(Type::I32);
  }

  // Gives the type of its elements.
  Type take_access(bool is_global) {
    const Op& array = take();
    expect(array.kind == OpKind::Array && array.info<ArrayInfo>().rank > 0, "an access is not of an array");
    const OpKind storage = function_[array_parts(array).storage].kind;
    expect(!is_global || storage == OpKind::Buffer || storage == OpKind::State,
           "it copies only from global memory");
    take(Type::Bool);
    take(Type::I64, array.info<ArrayInfo>().rank);
    return array.info<ArrayInfo>().element;
  }

  void take_wide(bool stores) {
    const Type element = take_access(false);
    const auto bytes = static_cast<unsigned>(info_.count * size_of(element));
    expect(std::has_single_bit(bytes) && bytes >= 2 && bytes <= 16, "it moves 2, 4, 8 or 16 bytes");
    if (stores) take(element, info_.count);
  }

  void take_word_parts() {
    int bytes = 0;
    while (!rest_.empty()) bytes += size_of(take().type);
    expect(bytes == 4, "its operands do not make up 4 bytes");
  }

  void take_matrices(bool stores) {
    expect(info_.count == 1 || info_.count == 2 || info_.count == 4, "it moves 1, 2 or 4 matrices");
    take_address();
    if (stores) take(Type::U32, info_.count);
  }

  void take_coordinates() {
    const std::vector<TensorMap>& maps = function_.plan.tensor_maps;
    expect(info_.map >= 0 && info_.map < std::ssize(maps), "the plan has no such tensor map");
    const Op& array = function_[maps[info_.map].array];
    expect(array.kind == OpKind::Array && function_[array_parts(array).storage].kind == OpKind::Buffer,
           "its tensor map is not of a parameter");
    const int rank = array.info<ArrayInfo>().rank;
    expect(rank > 0 && std::cmp_equal(maps[info_.map].box.size(), rank),
           "its tensor map's box is not of the array's rank");
    take(Type::I32, rank);
  }

  void take_accumulators(int count) {
    const auto are_both = [&](Type one, Type other) {
      return (info_.element == one || info_.element == other) && (info_.other == one || info_.other == other);
    };
    expect(are_both(Type::F16, Type::F16) || are_both(Type::BF16, Type::BF16) ||
               are_both(Type::F32, Type::F32) || are_both(Type::E4M3, Type::E5M2) ||
               are_both(Type::I8, Type::U8),
           "no tensor core multiplies these types");
    take(is_integer(info_.element) ? Type::I32 : Type::F32, count);
  }

  void take_wgmma() {
    expect(is_wgmma_width(info_.count, info_.element), "there is no wgmma of this width");
    expect(size_of(info_.element) == 2 || !(info_.transposed || info_.other_transposed),
           "only 16-bit operands may be MN-major");
    if (next().type == Type::U64) {
      take();
    } else {
      expect(!info_.transposed, "an operand in registers cannot be MN-major");
      take(Type::U32, 4);
    }
    take(Type::U64);
    take(Type::Bool);
    take_accumulators(info_.count / 2);
  }

  void take_operands() {
    using enum Instruction;
    switch (info_.instruction) {
      case Pack: return take_word_parts();
      case Unpack:
        expect(size_of(info_.element) >= 1 && size_of(info_.element) <= 4,
               "its elements do not make up 4 bytes");
        return take(Type::U32);
      case AtomicWide:
        expect(info_.atomic == AtomicKind::Add || info_.atomic == AtomicKind::Store, "it adds or stores");
        [[fallthrough]];
      case LoadWide:
      case StoreWide: return take_wide(info_.instruction != LoadWide);
      case LoadMatrix:
      case StoreMatrix: return take_matrices(info_.instruction == StoreMatrix);
      case MmaSync: take(Type::U32, 6); return take_accumulators(4);
      case CopyAsync:
        expect(info_.count == 4 || info_.count == 8 || info_.count == 16, "it copies 4, 8 or 16 bytes");
        take_address();
        take(Type::I32);
        take_access(true);
        return;
      case Misalignment: expect(take().kind == OpKind::Array, "its operand is not an array"); return;
      case CopyArrive:
      case BarrierInit:
      case BarrierExpect:
      case BarrierArrive:
      case Descriptor: return take_address();
      case BarrierArriveIn:
      case BarrierWait: take_address(); return take(Type::I32);
      case TensorLoad: take_address(); [[fallthrough]];
      case TensorStore: take_address(); return take_coordinates();
      case Wgmma: return take_wgmma();
      case WgmmaFence:
      case WgmmaWait:
        while (!rest_.empty()) expect(size_of(take().type) == 4, "an operand is not of 4 bytes");
        return;
      case NamedArrive:
      case NamedSync:
        expect(info_.count > 0 && info_.count % kWarpSize == 0, "its count is not of whole warps");
        return take(Type::I32);
      case CopyCommit:
      case CopyWait:
      case FenceInit:
      case FenceProxy:
      case FenceGlobal:
      case KeepOrder:
      case Elect:
      case ClusterSync:
      case TensorCommit:
      case TensorWaitRead:
      case TensorWait:
      case WgmmaCommit:
      case RaiseRegisters:
      case LowerRegisters: return;
    }
  }

  const MachineInfo& info_;
  Operands rest_;
};

}  // namespace

void verify_instructions(const Function& function) {
  walk(function, function.body, [&](OpId id) {
    if (function[id].kind == OpKind::Machine) MachineRules(function, id).verify();
  });
}

}  // namespace safecuda::ir
