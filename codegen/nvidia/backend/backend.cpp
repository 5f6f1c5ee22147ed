#include "codegen/nvidia/backend/backend.h"

#include <utility>

#include "codegen/nvidia/barrier_plan.h"
#include "codegen/nvidia/engines/tensor_cores.h"
#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/pipelines/passes.h"
#include "codegen/nvidia/ptx/ptx.h"
#include "codegen/nvidia/swizzle.h"
#include "ir/nvidia/machine_rules.h"

namespace safecuda::codegen {
namespace {

class NvidiaBackend final : public Backend {
 public:
  BackendPasses passes() const override {
    using enum Stage;
    return {
        // It takes the loads that are worth a ring, before `stage_operands` would give them one buffer.
        .before_staging = {{"pipeline_loops", pipeline_loops, Tiles, Tiles}},
        // Every operand is now where it will stay, and wgmma takes only those that are swizzled.
        .before_layouts = {{"arrange_shared", arrange_shared, Tiles, Tiles}},
        // A ring's protocol depends on what reads its slots, and a store by TMA on its tile's layout.
        .before_expansion = {{"lower_pipelines", lower_pipelines, LaidOut, LaidOut}},
        // After the last pass that writes accesses to swizzled arrays.
        .after_expansion = {{"flatten_swizzles", flatten_swizzles, Lowered, Lowered}},
    };
  }

  EmittedCode compile(const Compilation& compilation, Language language) const override {
    return emit::emit_ptx(compilation, language);
  }

  std::vector<std::unique_ptr<Engine>> engines(const Lowering& lowering) const override {
    std::vector<std::unique_ptr<Engine>> engines;
    if (lowering.target.has_wgmma()) engines.push_back(wgmma_engine(lowering.kernel));
    engines.push_back(mma_sync_engine());
    return engines;
  }

  // Rounded up to suit a swizzle.
  Shape staging_extents(const Op& tile) const override {
    return {static_cast<int>(round_up(tile.shape.front(), kSwizzleRows)),
            static_cast<int>(round_up(tile.shape.back(), kSwizzleBytes.back() / size_of(tile.type)))};
  }

  Registers load(Builder& b, const Access& first, int count, const AccessInfo& info) const override {
    if (count == 1)
      return {b.add(OpKind::Load, b[first.array].info<ArrayInfo>().element, first.operands(), info)};
    return add_instruction(b, wide(Instruction::LoadWide, count, info), first.operands());
  }

  void store(Builder& b, const Access& first, Operands values, const AccessInfo& info) const override {
    const int count = static_cast<int>(values.size());
    const Attribute how = count == 1 ? Attribute(info) : wide(Instruction::StoreWide, count, info);
    b.add(count == 1 ? OpKind::Store : OpKind::Machine, Type::Void, first.operands(values), how);
  }

  void update(Builder& b, const Access& first, Operands values, const AccessInfo& info) const override {
    if (values.size() > 1) {
      const MachineInfo how{.instruction = Instruction::AtomicWide,
                            .count = static_cast<int>(values.size()),
                            .atomic = info.atomic};
      add_instruction(b, how, first.operands(values));
      return;
    }
    const Type type = info.atomic == AtomicKind::Store ? Type::Void : b[values.front()].type;
    b.add(OpKind::Atomic, type, first.operands(values), info);
  }

  int widest_update(const Lowering& lowering, OpId array, AtomicKind kind) const override {
    const Type type = lowering.kernel[array].info<ArrayInfo>().element;
    const int all = kWideAccessBytes / size_of(type);
    if (kind == AtomicKind::Store) return all;
    if (kind != AtomicKind::Add ||
        lowering.kernel[storage_under(lowering.kernel, array)].kind != OpKind::Buffer)
      return 1;
    if (!lowering.target.has_wide_additions()) return type == Type::F16 ? 2 : 1;
    return type == Type::F16 || type == Type::BF16 || type == Type::F32 ? all : 1;
  }

  void keep_order(Builder& b) const override { issue(b, Instruction::KeepOrder); }
  int least_copied_bytes() const override { return kLeastAsyncBytes; }

  OpId pack(Builder& b, Registers values) const override {
    if (values.size() == 1) return b.primitive(OpKind::BitCast, Type::U32, std::move(values));
    return issue(b, Instruction::Pack, std::move(values)).front();
  }

  Registers unpack(Builder& b, OpId word, Type type) const override {
    return add_instruction(b, {.instruction = Instruction::Unpack, .element = type}, {word});
  }

  bool is_unpacking(const Op& op) const override { return is_instruction(op, Instruction::Unpack); }
  bool is_removable(const Op& machine) const override {
    return ir::is_removable(machine.info<MachineInfo>().instruction);
  }

  // TMA and wgmma.
  std::set<OpId> fenced_storages(const Function& kernel) const override {
    std::set<OpId> storages;
    walk(kernel, kernel.body, [&](OpId id) {
      const Op& op = kernel[id];
      if (!is_instruction(op, Instruction::TensorLoad) && !is_instruction(op, Instruction::TensorStore) &&
          !is_instruction(op, Instruction::Descriptor))
        return;
      const Op& storage = kernel[op.operands.front()];
      storages.insert(storage.kind == OpKind::Part ? part_parts(storage).storage : op.operands.front());
    });
    return storages;
  }
  void add_shared_fence(Builder& b) const override { issue(b, Instruction::FenceProxy); }

  void verify(const Function& kernel) const override { verify_instructions(kernel); }

  int64_t shared_bytes(const Function& lowered) const override { return plan_barriers(lowered).shared_bytes; }

  bool ask_for_less(const Lowering& done, Function& source, Allowance& allowance) const override {
    const bool is_too_long = emit::parameter_bytes(done.kernel.plan) > emit::kLongParameterBytes;
    if (is_too_long && std::exchange(allowance.may_add_parameters, false)) return true;
    return done.target.has_wgmma() && forget_unmoved_registers(done.kernel, source);
  }

 private:
  static MachineInfo wide(Instruction instruction, int count, const AccessInfo& info) {
    return {.instruction = instruction, .count = count, .streaming = info.streaming};
  }
};

}  // namespace

const Backend& nvidia_backend() {
  static const NvidiaBackend backend;
  return backend;
}

}  // namespace safecuda::codegen
