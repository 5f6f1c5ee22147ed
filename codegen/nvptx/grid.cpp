// A block's place in the grid, which ir/nvidia/abi.h lets the launcher flatten.
#include "codegen/analysis/integers.h"
#include "codegen/nvptx/emitter.h"

namespace safecuda::codegen::nvptx {
namespace {

constexpr uint32_t kMaxGridHeight = 65535;

// No product of extents passes kMaxBlocks.
Value* product(Emitter& e, Value* left, Value* right) { return e.CreateMul(left, right, "", true, true); }
Value* sum(Emitter& e, Value* left, Value* right) { return e.CreateAdd(left, right, "", true, true); }

uint32_t most_blocks(const ir::Function& kernel) {
  const std::vector<ir::Expression>& grid = kernel.plan.grid;
  if (grid.empty()) return ir::kMaxChosenBlocks;
  const ir::Wide blocks = integer_of(kernel, grid[0].value).value_or(ir::kMaxBlocks);
  return grid.size() == 1 ? std::clamp<ir::Wide>(blocks, 1, ir::kMaxBlocks) : ir::kMaxBlocks;
}

Value* hardware_index(Emitter& e, size_t axis) {
  if (axis == 0) return e.special_register("ctaid.x", 0, most_blocks(e.kernel) - 1);
  if (axis >= e.kernel.plan.grid.size()) return e.getInt32(0);
  return e.special_register(axis == 1 ? "ctaid.y" : "ctaid.z", 0, kMaxGridHeight - 1);
}

}  // namespace

void find_block_index(Emitter& e) {
  const size_t rank = e.kernel.plan.grid.size();
  for (size_t axis = 0; axis < e.block_index.size(); axis++) e.block_index[axis] = hardware_index(e, axis);
  if (rank < 2) return;

  std::array<Value*, 3> slots{};
  for (size_t axis = 0; axis < rank; axis++) {
    slots[axis] = e.new_slot(e.getInt32Ty());
    e.CreateStore(e.block_index[axis], slots[axis]);
  }
  e.when(e.CreateIsNotNull(e.arguments.flat), [&] {
    Value* rest = e.block_index[0];
    for (size_t axis = 0; axis + 1 < rank; axis++) {
      Value* extent = grid_dim(e, static_cast<ir::Axis>(axis));
      e.CreateStore(e.CreateURem(rest, extent), slots[axis]);
      rest = e.CreateUDiv(rest, extent);
    }
    e.CreateStore(rest, slots[rank - 1]);
  });
  for (size_t axis = 0; axis < rank; axis++) e.block_index[axis] = e.CreateLoad(e.getInt32Ty(), slots[axis]);
}

Value* grid_dim(Emitter& e, ir::Axis axis) {
  const std::vector<ir::Expression>& grid = e.kernel.plan.grid;
  const auto index = static_cast<size_t>(axis);
  if (index == 0 && (grid.empty() || (grid.size() == 1 && !integer_of(e.kernel, grid[0].value)))) {
    return e.special_register("nctaid.x", 1, most_blocks(e.kernel));
  }
  return index < grid.size() ? e.CreateTrunc(e.value(grid[index].value), e.getInt32Ty()) : e.getInt32(1);
}

// In a flat launch y and z are 0, so one formula serves both kinds.
Value* block_id(Emitter& e) {
  Value* row = sum(e, hardware_index(e, 1), product(e, grid_dim(e, ir::Axis::Y), hardware_index(e, 2)));
  return sum(e, hardware_index(e, 0), product(e, grid_dim(e, ir::Axis::X), row));
}

Value* block_count(Emitter& e) {
  return product(e, product(e, grid_dim(e, ir::Axis::X), grid_dim(e, ir::Axis::Y)), grid_dim(e, ir::Axis::Z));
}

}  // namespace safecuda::codegen::nvptx
