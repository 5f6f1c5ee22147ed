// A thread's place in the grid, which ir/nvidia/abi.h lets the launcher flatten.
#include <llvm/IR/MDBuilder.h>

#include "codegen/nvidia/ptx/ptx_emitter.h"

namespace safecuda::codegen::emit {
namespace {

Value* special_register(Emitter& e, const llvm::Twine& name, uint32_t low, uint32_t high) {
  if (low == high) return e.getInt32(low);
  llvm::CallInst* read = e.call("llvm.nvvm.read.ptx.sreg." + name, e.getInt32Ty(), {});
  read->setMetadata(
      llvm::LLVMContext::MD_range,
      llvm::MDBuilder(e.getContext()).createRange(llvm::APInt(32, low), llvm::APInt(32, high + 1)));
  return read;
}

// No product of extents passes kMaxBlocks.
Value* product(PtxEmitter& e, Value* left, Value* right) { return e.CreateMul(left, right, "", true, true); }
Value* sum(PtxEmitter& e, Value* left, Value* right) { return e.CreateAdd(left, right, "", true, true); }

uint32_t most_blocks(const Function& kernel) {
  const std::vector<Expression>& grid = kernel.plan.grid;
  if (grid.empty()) return kMaxChosenBlocks;
  const Wide blocks = constant_integer(kernel, grid[0].value).value_or(kMaxBlocks);
  return grid.size() == 1 ? std::clamp<Wide>(blocks, 1, kMaxBlocks) : kMaxBlocks;
}

Value* hardware_index(PtxEmitter& e, size_t axis) {
  if (axis == 0) return special_register(e, "ctaid.x", 0, most_blocks(e.kernel) - 1);
  if (axis >= e.kernel.plan.grid.size()) return e.getInt32(0);
  return special_register(e, axis == 1 ? "ctaid.y" : "ctaid.z", 0, kMaxGridHeight - 1);
}

Value* grid_dim(PtxEmitter& e, Axis axis) {
  const std::vector<Expression>& grid = e.kernel.plan.grid;
  const auto index = static_cast<size_t>(axis);
  if (index == 0 && (grid.empty() || (grid.size() == 1 && !constant_integer(e.kernel, grid[0].value))))
    return special_register(e, "nctaid.x", 1, most_blocks(e.kernel));
  return index < grid.size() ? e.CreateTrunc(e.value(grid[index].value), e.getInt32Ty()) : e.getInt32(1);
}

}  // namespace

Value* thread_id(PtxEmitter& e) { return special_register(e, "tid.x", 0, e.kernel.plan.threads - 1); }

void find_block_index(PtxEmitter& e) {
  const size_t rank = e.kernel.plan.grid.size();
  for (size_t axis = 0; axis < e.block_index.size(); axis++) e.block_index[axis] = hardware_index(e, axis);
  if (rank < 2) return;

  std::array<Value*, 3> slots{};
  for (size_t axis = 0; axis < rank; axis++) {
    slots[axis] = e.new_slot(e.getInt32Ty());
    e.CreateStore(e.block_index[axis], slots[axis]);
  }
  e.when(e.CreateIsNotNull(e.flat), [&] {
    Value* rest = e.block_index[0];
    for (size_t axis = 0; axis + 1 < rank; axis++) {
      Value* extent = grid_dim(e, static_cast<Axis>(axis));
      e.CreateStore(e.CreateURem(rest, extent), slots[axis]);
      rest = e.CreateUDiv(rest, extent);
    }
    e.CreateStore(rest, slots[rank - 1]);
  });
  for (size_t axis = 0; axis < rank; axis++) e.block_index[axis] = e.CreateLoad(e.getInt32Ty(), slots[axis]);
}

// In a flat launch y and z are 0, so one formula serves both kinds.
Value* block_id(PtxEmitter& e) {
  Value* row = sum(e, hardware_index(e, 1), product(e, grid_dim(e, Axis::Y), hardware_index(e, 2)));
  return sum(e, hardware_index(e, 0), product(e, grid_dim(e, Axis::X), row));
}

Value* block_count(PtxEmitter& e) {
  return product(e, product(e, grid_dim(e, Axis::X), grid_dim(e, Axis::Y)), grid_dim(e, Axis::Z));
}

Value* PtxEmitter::emit_position(const Op& op) {
  if (op.kind == OpKind::ThreadId) return thread_id(*this);
  if (op.kind == OpKind::BlockId) return block_id(*this);
  if (op.kind == OpKind::BlockCount) return block_count(*this);
  const auto axis = op.info<Axis>();
  return op.kind == OpKind::GridDim ? grid_dim(*this, axis) : block_index.at(static_cast<size_t>(axis));
}

}  // namespace safecuda::codegen::emit
