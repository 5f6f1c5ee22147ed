// Walks the ir's regions, and hands each operation to the part that translates it.
#include "base/error.h"
#include "codegen/analysis/uses.h"
#include "codegen/llvm/emitter.h"

namespace safecuda::codegen::emit {
namespace {

// Where both sides of a branch end with a store to one place, LLVM makes one store after them. That would
// take it from its neighbours.
bool ends_run_of_stores(const Function& kernel, const Region& side) {
  const auto is_store = [&](OpId id) { return kernel[id].kind == OpKind::Store; };
  return std::ranges::count_if(side, is_store) > 1 ||
         (!side.empty() && kernel[side.back()].kind == OpKind::For &&
          contains(kernel, side.back(), is_store));
}

void emit_if(Emitter& e, const Op& op) {
  const std::array<llvm::BasicBlock*, 2> sides = {e.new_block(), e.new_block()};
  llvm::BasicBlock* after = e.new_block();
  e.CreateCondBr(e.value(op.operand()), sides[0], sides[1]);
  for (const auto& [side, region] : llvm::zip(sides, op.regions)) {
    e.SetInsertPoint(side);
    emit_region(e, region);
    if (!op.regions.back().empty() && ends_run_of_stores(e.kernel, region))
      e.CreateIntrinsic(llvm::Intrinsic::sideeffect, {});
    e.CreateBr(after);
  }
  e.SetInsertPoint(after);
}

void emit_block(Emitter& e, OpId id) {
  llvm::BasicBlock* after = e.exits[id] = e.new_block();
  emit_region(e, e.kernel[id].body());
  e.CreateBr(after);
  e.SetInsertPoint(after);
}

void emit_group(Emitter& e, const Op& op) {
  const auto& info = op.info<InvokeInfo>();
  const CurrentGroup parent = e.group;
  const InvokeParts parts = invoke_parts(op);
  Value* id = e.value(parts.id);
  if (info.unit == Unit::Thread) {
    e.group.threads = info.size;
    e.group.first = e.value(parts.first);
    e.group.ordinal = e.CreateAdd(e.CreateMul(parent.ordinal, e.getInt32(parent.threads / info.period)), id);
  }
  e.group.shared_start = e.CreateAdd(parent.shared_start, e.CreateMul(id, e.getInt32(info.shared_stride)));
  emit_region(e, op.body());
  e.group = parent;
}

int team_of(const Op& op) { return op.kind == OpKind::Invoke ? op.info<InvokeInfo>().team : 0; }

// An assembler may move registers only between the sides of one branch, and keep a product in flight only
// where it sees that a warp goes one way. A shuffle shows it that.
void emit_team(Emitter& e, std::span<const OpId> members) {
  const bool in_whole_warps =
      e.group.threads == e.kernel.plan.threads && llvm::all_of(members, [&](OpId id) {
        const auto& info = e.kernel[id].info<InvokeInfo>();
        return info.unit == Unit::Thread && (info.size | info.offset | info.period) % kWarpSize == 0;
      });
  const auto outsider = static_cast<unsigned>(members.size());
  Value* role = e.getInt32(outsider);
  int threads = 0;
  for (unsigned i = 0; i < outsider; i++) {
    role = e.CreateSelect(e.value(invoke_parts(e.kernel[members[i]]).member), e.getInt32(i), role);
    threads += e.kernel[members[i]].info<InvokeInfo>().size;
  }
  if (in_whole_warps) role = e.of_first_lane(role);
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

void emit_exit(Emitter& e, const Op& op) {
  e.CreateBr(e.exits.at(op.info<ExitInfo>().target));
  e.SetInsertPoint(e.new_block());
}

Value* emit_param(Emitter& e, const Op& op) {
  const auto& [parameter, field] = op.info<ParamRef>();
  return e.from_memory(e.parameters[parameter][field], op.type);
}

void emit_op(Emitter& e, OpId id) {
  const Op& op = e.kernel[id];
  Value*& result = e.value(id);
  switch (op.kind) {
    case OpKind::Const: result = e.constant({op.type, op.info<Bits>()}); break;
    case OpKind::Param: result = emit_param(e, op); break;
    case OpKind::ThreadId:
    case OpKind::BlockId:
    case OpKind::BlockCount:
    case OpKind::BlockIndex:
    case OpKind::GridDim: result = e.emit_position(op); break;
#define PRIMITIVE(kind, ...) case OpKind::kind:
#include "ir/ops.def"
      result = emit_primitive(e, op);
      break;
    case OpKind::Var: e.CreateStore(e.value(op.operand()), result = e.new_slot(e.type_of(op.type))); break;
    case OpKind::Get: result = e.CreateLoad(e.type_of(op.type), e.value(op.operand())); break;
    case OpKind::Set: e.CreateStore(e.value(set_parts(op).value), e.value(set_parts(op).variable)); break;
    case OpKind::Buffer:
    case OpKind::State:
    case OpKind::Shared:
    case OpKind::Part:
    case OpKind::Local: declare_storage(e, id); break;
    case OpKind::Load:
    case OpKind::Store:
    case OpKind::Atomic:
    case OpKind::Address: emit_accesses(e, {&id, 1}); break;
    case OpKind::If: emit_if(e, op); break;
    case OpKind::Loop: emit_loop(e, id); break;
    case OpKind::For: emit_for(e, id); break;
    case OpKind::Block:
    case OpKind::Call: emit_block(e, id); break;
    case OpKind::Invoke: e.when(e.value(invoke_parts(op).member), [&] { emit_group(e, op); }); break;
    case OpKind::Exit: emit_exit(e, op); break;
    case OpKind::Barrier: e.emit_barrier(id); break;
    case OpKind::Arrive: result = e.emit_arrival(id); break;
    case OpKind::Shuffle: result = e.emit_shuffle(op); break;
    case OpKind::Vote: result = e.emit_vote(op); break;
    case OpKind::Check: result = e.emit_check(id); break;
    case OpKind::Admit: e.CreateAssumption(e.value(obligation_parts(op).condition)); break;
    case OpKind::Printf: e.emit_printf(op); break;
    case OpKind::Asm: e.emit_asm(op); break;
    case OpKind::Machine: e.results[id] = e.emit_machine(op); break;
    case OpKind::Result: result = e.results.at(op.operand())[op.info<Index>().value]; break;
    case OpKind::Array:
    case OpKind::Latch:
    case OpKind::Gap:
    case OpKind::Require:
    case OpKind::Uniform:
      break;
// The operations on tiles and rings, which lowering replaces, need no case of their own.
#define CASE_IF_All(kind)
#define CASE_IF_Proof(kind)
#define CASE_IF_Low(kind)
#define CASE_IF_High(kind) case OpKind::kind:
#define CASE_IF_LaidOut(kind) case OpKind::kind:
#define OP(kind, name, op_class, stages, ...) CASE_IF_##stages(kind)
#include "ir/ops.def"
    case OpKind::Unknown:
    case OpKind::Relayed:
    case OpKind::Scratch:
    case OpKind::Launch:
      throw InternalError(std::string(traits_of(op.kind).name) + " stands in a lowered kernel");
  }
}

// Loads or stores under one guard take one branch, behind which they can merge, as a struct's members should.
class GuardedRun {
 public:
  explicit GuardedRun(Emitter& e) : e_(e) {}

  // Emits the run, unless it can wait until after that operation.
  void make_way_for(const Op& op) {
    const auto is_waiting = [&](OpId operand) { return llvm::is_contained(run_, operand); };
    if (!run_.empty() &&
        ((effect_of(op.kind) != Effect::Pure && !goes_with_run(op)) || llvm::any_of(op.operands, is_waiting)))
      flush();
  }

  bool take(OpId id) {
    const Op& op = e_.kernel[id];
    if ((op.kind != OpKind::Load && op.kind != OpKind::Store) || constant_of(e_.kernel, guard_of(op)))
      return false;
    run_.push_back(id);
    return true;
  }

  void flush() {
    if (!run_.empty()) emit_accesses(e_, std::exchange(run_, {}));
  }

 private:
  OpId guard_of(const Op& access) const { return access_parts(e_.kernel, access).guard; }

  bool goes_with_run(const Op& op) const {
    const Op& first = e_.kernel[run_.front()];
    return op.kind == first.kind && guard_of(op) == guard_of(first);
  }

  Emitter& e_;
  std::vector<OpId> run_;
};

}  // namespace

void emit_ops(Emitter& e, const Region& region) {
  // A team's members wait here for the last, while the values between them are computed.
  std::vector<OpId> team;
  GuardedRun guarded(e);
  for (const OpId id : region) {
    const Op& op = e.kernel[id];
    guarded.make_way_for(op);
    if (!team.empty() && team_of(op) != team_of(e.kernel[team[0]]) && effect_of(op.kind) != Effect::Pure)
      emit_team(e, std::exchange(team, {}));
    if (op.span.file) e.SetCurrentDebugLocation(e.locate(op.span));
    e.before(id);
    if (team_of(op) != 0) {
      team.push_back(id);
    } else if (!guarded.take(id)) {
      emit_op(e, id);
    }
  }
  guarded.flush();
  if (!team.empty()) emit_team(e, team);
}

void emit_region(Emitter& e, const Region& region) {
  const size_t live = e.live_scopes.size();
  emit_ops(e, region);
  e.live_scopes.resize(live);
}

}  // namespace safecuda::codegen::emit
