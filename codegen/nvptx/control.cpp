// Walks the ir's regions, and hands each operation to the part that translates it.
#include "base/error.h"
#include "codegen/nvptx/emitter.h"

namespace safecuda::codegen::nvptx {

using ir::OpKind;

namespace {

void emit_if(Emitter& e, const ir::Op& op) {
  const std::array<llvm::BasicBlock*, 2> sides = {e.new_block(), e.new_block()};
  llvm::BasicBlock* after = e.new_block();
  e.CreateCondBr(e.operand(op, 0), sides[0], sides[1]);
  for (const auto& [side, region] : llvm::zip(sides, op.regions)) {
    e.SetInsertPoint(side);
    emit_region(e, region);
    e.CreateBr(after);
  }
  e.SetInsertPoint(after);
}

void emit_block(Emitter& e, ir::OpId id) {
  llvm::BasicBlock* after = e.exits[id] = e.new_block();
  emit_region(e, e.kernel[id].regions[0]);
  e.CreateBr(after);
  e.SetInsertPoint(after);
}

void emit_group(Emitter& e, const ir::Op& op) {
  const auto& info = op.info<ir::InvokeInfo>();
  const Group parent = e.group;
  Value* id = e.operand(op, 3);
  if (info.unit == ir::Unit::Thread) {
    e.group.threads = info.size;
    e.group.first = e.operand(op, 1);
    e.group.ordinal = e.CreateAdd(e.CreateMul(parent.ordinal, e.getInt32(parent.threads / info.period)), id);
  }
  e.group.shared_start = e.CreateAdd(parent.shared_start, e.CreateMul(id, e.getInt32(info.shared_stride)));
  emit_region(e, op.regions[0]);
  e.group = parent;
}

int team_of(const ir::Op& op) { return op.kind == OpKind::Invoke ? op.info<ir::InvokeInfo>().team : 0; }

// ptxas moves registers only between the sides of one branch, and keeps wgmma in flight only where it sees
// that a warp goes one way. A shuffle shows it that.
void emit_team(Emitter& e, std::span<const ir::OpId> members) {
  const bool in_whole_warps =
      e.group.threads == e.kernel.plan.threads && llvm::all_of(members, [&](ir::OpId id) {
        const auto& info = e.kernel[id].info<ir::InvokeInfo>();
        return info.unit == ir::Unit::Thread && (info.size | info.offset | info.period) % kWarpSize == 0;
      });
  const auto outsider = static_cast<unsigned>(members.size());
  Value* role = e.getInt32(outsider);
  int threads = 0;
  for (unsigned i = 0; i < outsider; i++) {
    role = e.CreateSelect(e.operand(e.kernel[members[i]], 0), e.getInt32(i), role);
    threads += e.kernel[members[i]].info<ir::InvokeInfo>().size;
  }
  if (in_whole_warps) {
    role = e.call("llvm.nvvm.shfl.sync.idx.i32", e.getInt32Ty(),
                  {e.getInt32(-1), role, e.getInt32(0), e.getInt32(kWarpSize - 1)});
  }
  llvm::BasicBlock* after = e.new_block();
  for (unsigned i = 0; i < outsider; i++) {
    const bool is_the_rest = in_whole_warps && i + 1 == outsider && threads == e.group.threads;
    llvm::BasicBlock* taken = e.new_block();
    llvm::BasicBlock* next = e.new_block();
    e.CreateCondBr(is_the_rest ? e.getTrue() : e.CreateICmpEQ(role, e.getInt32(i)), taken, next);
    e.SetInsertPoint(taken);
    emit_group(e, e.kernel[members[i]]);
    e.CreateBr(after);
    e.SetInsertPoint(next);
  }
  e.CreateBr(after);
  e.SetInsertPoint(after);
}

void emit_exit(Emitter& e, const ir::Op& op) {
  e.CreateBr(e.exits.at(op.info<ir::ExitInfo>().target));
  e.SetInsertPoint(e.new_block());
}

Value* emit_var(Emitter& e, const ir::Op& op) {
  Value* slot = e.new_slot(e.type_of(op.type));
  e.CreateStore(e.operand(op, 0), slot);
  return slot;
}

Value* emit_param(Emitter& e, const ir::Op& op) {
  const auto& [parameter, field] = op.info<ir::ParamRef>();
  return e.from_memory(e.arguments.parameters[parameter][field], op.type);
}

void emit_op(Emitter& e, ir::OpId id) {
  const ir::Op& op = e.kernel[id];
  Value*& result = e.value(id);
  switch (op.kind) {
    case OpKind::Const: result = e.constant({op.type, op.info<ir::Bits>()}); break;
    case OpKind::Param: result = emit_param(e, op); break;
    case OpKind::ThreadId: result = e.thread_id(); break;
    case OpKind::BlockId: result = block_id(e); break;
    case OpKind::BlockCount: result = block_count(e); break;
    case OpKind::BlockIndex: result = e.block_index[static_cast<size_t>(op.info<ir::Axis>())]; break;
    case OpKind::GridDim: result = grid_dim(e, op.info<ir::Axis>()); break;
    case OpKind::Unknown: throw InternalError("an unknown value reached the code generator");
    case OpKind::Add:
    case OpKind::Sub:
    case OpKind::Mul:
    case OpKind::Div:
    case OpKind::Rem:
    case OpKind::CeilDiv:
    case OpKind::Min:
    case OpKind::Max:
    case OpKind::Neg:
    case OpKind::Abs:
    case OpKind::And:
    case OpKind::Or:
    case OpKind::Xor:
    case OpKind::Not:
    case OpKind::Shl:
    case OpKind::Shr:
    case OpKind::Eq:
    case OpKind::Ne:
    case OpKind::Lt:
    case OpKind::Le:
    case OpKind::Select:
    case OpKind::Convert:
    case OpKind::BitCast:
    case OpKind::Popcount:
    case OpKind::CountlZero:
    case OpKind::CountrZero:
    case OpKind::Math: result = emit_primitive(e, op); break;
    case OpKind::Var: result = emit_var(e, op); break;
    case OpKind::Get: result = e.CreateLoad(e.type_of(op.type), e.operand(op, 0)); break;
    case OpKind::Set: e.CreateStore(e.operand(op, 1), e.operand(op, 0)); break;
    case OpKind::Buffer:
    case OpKind::State:
    case OpKind::Shared:
    case OpKind::Part:
    case OpKind::Local: declare_storage(e, id); break;
    case OpKind::Load:
    case OpKind::Store:
    case OpKind::Atomic:
    case OpKind::Address: result = emit_access(e, op); break;
    case OpKind::If: emit_if(e, op); break;
    case OpKind::Loop: emit_loop(e, id); break;
    case OpKind::For: emit_for(e, id); break;
    case OpKind::Block:
    case OpKind::Call: emit_block(e, id); break;
    case OpKind::Invoke: e.when(e.operand(op, 0), [&] { emit_group(e, op); }); break;
    case OpKind::Exit: emit_exit(e, op); break;
    case OpKind::Barrier: emit_barrier(e, id); break;
    case OpKind::Shuffle: result = emit_shuffle(e, op); break;
    case OpKind::Vote: result = emit_vote(e, op); break;
    case OpKind::Relayed: result = e.operand(op, 0); break;
    case OpKind::Check: result = emit_check(e, id); break;
    case OpKind::Admit: e.CreateAssumption(e.operand(op, 0)); break;
    case OpKind::Printf: emit_printf(e, op); break;
    case OpKind::Asm: emit_asm(e, op); break;
    case OpKind::Machine: e.results[id] = emit_machine(e, op); break;
    case OpKind::Result: result = e.results.at(op.operands[0])[op.info<ir::Index>().value]; break;
    case OpKind::Scratch:
    case OpKind::Launch: throw InternalError("a kernel holds a host function's operation");
    case OpKind::Box:
    case OpKind::LoadTile:
    case OpKind::StoreTile:
    case OpKind::AtomicTile:
    case OpKind::Gather:
    case OpKind::Scatter:
    case OpKind::Map:
    case OpKind::Reduce:
    case OpKind::Scan:
    case OpKind::Element:
    case OpKind::Coordinate:
    case OpKind::Yield:
    case OpKind::Sort:
    case OpKind::Permute:
    case OpKind::Reshape:
    case OpKind::Broadcast:
    case OpKind::Cat:
    case OpKind::Extract:
    case OpKind::Mma:
    case OpKind::Join:
    case OpKind::Split:
    case OpKind::Pipeline:
    case OpKind::Produce:
    case OpKind::Consume:
    case OpKind::Slot:
    case OpKind::Copy:
    case OpKind::Relayout:
    case OpKind::Release: throw InternalError("a tile or a pipeline was not lowered");
    case OpKind::Array:
    case OpKind::Gap:
    case OpKind::Require:
    case OpKind::Uniform: break;
  }
}

}  // namespace

void emit_ops(Emitter& e, const ir::Region& region) {
  // A team's members wait here for the last, while the values between them are computed.
  std::vector<ir::OpId> team;
  for (const ir::OpId id : region) {
    const ir::Op& op = e.kernel[id];
    if (!team.empty() && team_of(op) != team_of(e.kernel[team[0]]) &&
        effect_of(op.kind) != ir::Effect::Pure) {
      emit_team(e, std::exchange(team, {}));
    }
    if (op.span.file) e.SetCurrentDebugLocation(e.locate(op.span));
    if (id == e.launch_wait) {
      e.ptx(AsmEffect::Collective, e.getVoidTy(), "griddepcontrol.wait; griddepcontrol.launch_dependents;",
            "", {});
      e.launch_wait = {};
    }
    if (team_of(op) != 0) {
      team.push_back(id);
    } else {
      emit_op(e, id);
    }
  }
  if (!team.empty()) emit_team(e, team);
}

void emit_region(Emitter& e, const ir::Region& region) {
  const size_t live = e.live_scopes.size();
  emit_ops(e, region);
  e.live_scopes.resize(live);
}

}  // namespace safecuda::codegen::nvptx
