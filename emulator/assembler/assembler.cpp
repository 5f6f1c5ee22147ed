#include "emulator/assembler/assembler.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "emulator/core/tiles.h"
#include "emulator/core/trace.h"

namespace safecuda::emulator {

using ir::Op;
using ir::OpId;
using ir::OpKind;

Bytecode Assembler::assemble() {
  bytecode_.registers.resize(kFixedRegisters);
  bytecode_.registers[kOne] = 1;
  bytecode_.places.resize(kernel_.ops.size());
  bytecode_.groups.emplace_back();
  ir::walk(kernel_, kernel_.setup, [this](OpId id) { place_constants(id); });
  ir::walk(kernel_, kernel_.body, [this](OpId id) { place_constants(id); });
  next_register_ = static_cast<Register>(bytecode_.registers.size());

  for (const OpId id : kernel_.setup) {
    add_op(id);
    if (kernel_[id].kind == OpKind::Var) bytecode_.setup_variables.push_back(of(id));
  }
  emit({.opcode = Opcode::Stop});
  bytecode_.body = here();
  add_region(kernel_.body);
  emit({.opcode = Opcode::Stop});
  for (const Site& site : bytecode_.sites) bytecode_.sync.threads.push_back(site.threads);
  return std::move(bytecode_);
}

Register Assembler::constant(ir::Bits bits) {
  const auto [entry, is_new] = constants_.try_emplace(bits, bytecode_.registers.size());
  if (is_new) bytecode_.registers.push_back(bits);
  return entry->second;
}

void Assembler::place_constants(OpId id) {
  const Op& op = kernel_[id];
  Register& place = bytecode_.places[id.index];
  if (op.kind == OpKind::Const) place = constant(op.info<ir::Bits>());
  if (op.kind == OpKind::Param) {
    const auto [parameter, field] = op.info<ir::ParamRef>();
    place = constant(launch_.arguments.at(parameter).fields.at(field));
  }
  if (op.kind == OpKind::Buffer || op.kind == OpKind::Local) place = kZero;
  if (op.kind == OpKind::Invoke) constant(op.info<ir::InvokeInfo>().shared_stride);
  const auto* const storage = std::get_if<ir::StorageInfo>(&op.attribute);
  if (storage == nullptr) return;
  constant(storage->bytes);
  if (op.kind != OpKind::Local) {
    place = constant(storage->offset);
  } else if (storage->table.empty()) {
    place = constant(std::exchange(bytecode_.local_bytes, bytecode_.local_bytes + storage->bytes));
  }
}

Register Assembler::new_registers(size_t count) {
  const Register first = std::exchange(next_register_, next_register_ + count);
  if (next_register_ > bytecode_.registers.size()) bytecode_.registers.resize(next_register_);
  return first;
}

uint32_t Assembler::emit(Instruction instruction) {
  instruction.depth = depth_;
  return append(bytecode_.code, instruction);
}

Instruction& Assembler::emit_for(const Op& op, Opcode opcode, Register result, std::array<OpId, 3> inputs) {
  const auto input = [&](size_t i) { return inputs.at(i) ? of(inputs.at(i)) : kZero; };
  emit({.opcode = opcode, .result = result, .a = input(0), .b = input(1), .c = input(2), .op = &op});
  return bytecode_.code.back();
}

void Assembler::add_region(const ir::Region& region) {
  const Register outer = next_register_;
  if (traced_body_) add_trace(std::exchange(traced_body_, {}));
  for (const OpId id : region) {
    region_ = &region;
    add_op(id);
  }
  for (const OpId id : region) {
    if (kernel_[id].kind == OpKind::Pipeline) add_ring_barrier(kernel_[id], "the end of");
  }
  next_register_ = outer;
}

void Assembler::add_op(OpId id) {
  const Op& op = kernel_[id];
  const bool is_shown = traces_ && bytecode_.body != 0 && is_traced(kernel_, op);
  if (is_shown && has_body(op)) traced_body_ = id;
  decoder_.before(*this, op);
  add_effect(id, op);
  if (is_shown && !has_body(op)) add_trace(id);
  if (op.range && op.regions.empty() && op.kind != OpKind::Var && !op.is_tile())
    emit_for(op, Opcode::InRange, 0, {id});
  if (const auto exits = exits_.extract(id)) {
    for (const uint32_t jump : exits.mapped()) land(jump);
  }
}

void Assembler::add_trace(OpId id) {
  const Op& op = kernel_[id];
  const size_t count = ir::is_access(op.kind) ? bytecode_.sites.size() : bytecode_.group_codes.size();
  emit_for(op, Opcode::Trace, 0, {op.kind == OpKind::Set ? set_parts(op).variable : id}).index =
      static_cast<uint32_t>(count - 1);
}

void Assembler::add_effect(OpId id, const Op& op) {
  using Step = const TileStep&;
  Register& value = bytecode_.places[id.index];
  switch (op.kind) {
    case OpKind::Const:
    case OpKind::Param:
    case OpKind::Buffer:
    case OpKind::State:
    case OpKind::Array:
    case OpKind::Box:
    case OpKind::Yield:
    case OpKind::Slot:
    case OpKind::Part:
    case OpKind::Latch:
    case OpKind::Gap: break;
    case OpKind::ThreadId: value = kThreadId; break;
    case OpKind::BlockId: value = kBlockId; break;
    case OpKind::BlockCount: value = kBlockCount; break;
    case OpKind::BlockIndex: value = kBlockIndex + static_cast<Register>(op.info<ir::Axis>()); break;
    case OpKind::GridDim: value = kGridDim + static_cast<Register>(op.info<ir::Axis>()); break;
#define PRIMITIVE(kind, ...) case OpKind::kind:
#include "ir/ops.def"
      add_primitive(id, op);
      break;
    case OpKind::Var:
    case OpKind::Get:
      value = op.is_tile() ? bytecode_.tile_count++ : new_registers();
      add_copy(op, id, op.operand());
      break;
    case OpKind::Set: add_copy(op, set_parts(op).variable, set_parts(op).value); break;
    case OpKind::Shared: add_shared(id); break;
    case OpKind::Local:
      if (!op.info<ir::StorageInfo>().table.empty()) break;
      emit({.opcode = Opcode::ClearLocal, .a = value, .b = holding(op.info<ir::StorageInfo>().bytes)});
      break;
    case OpKind::Load:
    case OpKind::Store:
    case OpKind::Atomic: add_access(id, op); break;
    case OpKind::If: add_if(op); break;
    case OpKind::Loop:
    case OpKind::For: add_loop(id, op); break;
    case OpKind::Block:
    case OpKind::Call: add_region(op.body()); break;
    case OpKind::Invoke: add_invoke(op); break;
    case OpKind::Exit:
      exits_[op.info<ir::ExitInfo>().target].push_back(emit({.opcode = Opcode::Jump}));
      break;
    case OpKind::Barrier: add_barrier(op); break;
    case OpKind::Arrive: add_arrival(id, op); break;
    case OpKind::Shuffle: add_exchange(id, shuffle_parts(op), "a shuffle"); break;
    case OpKind::Vote: add_exchange(id, {vote_parts(op).value, {}, vote_parts(op).width}, "a vote"); break;
    case OpKind::Relayed: {
      const auto [carried, original, thread] = relayed_parts(op);
      value = emit_for(op, Opcode::Relayed, 0, {carried, original, thread}).a;
      break;
    }
    case OpKind::Check:
    case OpKind::Require:
    case OpKind::Admit: value = emit_for(op, Opcode::Check, 0, {obligation_parts(op).condition}).a; break;
    case OpKind::Uniform:
      emit_for(op, Opcode::Uniform, 0, {uniform_parts(op).value, uniform_parts(op).key});
      break;
    case OpKind::Printf: emit_for(op, Opcode::Printf, 0); break;
    case OpKind::Address:
    case OpKind::Asm: throw LaunchError("the CPU device cannot run `asm`: run this kernel on a GPU");
    case OpKind::Scratch:
    case OpKind::Launch: throw InternalError("a kernel holds a host function's operation");
    case OpKind::LoadTile:
    case OpKind::Gather: add_tile_operation(id, &TileStep::load); break;
    case OpKind::StoreTile:
    case OpKind::AtomicTile:
    case OpKind::AtomicScatter:
    case OpKind::Scatter: add_tile_operation(id, &TileStep::store); break;
    case OpKind::Copy: add_tile_operation(id, &TileStep::copy); break;
    case OpKind::Map: add_tile_operation(id, &TileStep::map); break;
    case OpKind::Extract: add_tile_operation(id, &TileStep::extract); break;
    case OpKind::Mma: add_tile_operation(id, &TileStep::multiply); break;
    case OpKind::Join: add_tile_operation(id, &TileStep::join); break;
    case OpKind::Split: add_tile_operation(id, &TileStep::split); break;
    case OpKind::Reduce:
    case OpKind::Scan: add_tile_operation(id, &TileStep::fold); break;
    case OpKind::Pick:
      return add_tile_operation(id, [](Step s) {
        const auto [tile, places] = pick_parts(s.op);
        return picked(s.tile(tile), s.tile(places), s.op.info<ir::Index>().value);
      });
    case OpKind::Sort:
      return add_tile_operation(id, [](Step s) { return sorted(s.input(), s.op.info<ir::Index>().value); });
    case OpKind::Permute:
      return add_tile_operation(id,
                                [](Step s) { return permuted(s.input(), s.op.info<ir::AxisOrder>().axes); });
    case OpKind::Reshape:
    case OpKind::Relayout:
      return add_tile_operation(id, [](Step s) { return Tile{s.op.type, s.op.shape, s.input().elements}; });
    case OpKind::Broadcast:
      return add_tile_operation(id, [](Step s) { return broadcast(s.input(), s.op.shape); });
    case OpKind::Cat:
      return add_tile_operation(id, [](Step s) {
        return concatenated(s.tile(s.op.left()), s.tile(s.op.right()), s.op.info<ir::Index>().value);
      });
    case OpKind::Element: value = function_.elements + op.info<ir::Index>().value; break;
    case OpKind::Coordinate: value = function_.coordinates + op.info<ir::Index>().value; break;
    case OpKind::Member:
    case OpKind::Result: value = of(op.operand()) + op.info<ir::Index>().value; break;
    case OpKind::Pipeline: add_pipeline(id, op); break;
    case OpKind::Produce:
    case OpKind::Consume:
    case OpKind::Release: add_ring_operation(op); break;
    case OpKind::Machine: decoder_.add(*this, id); break;
    case OpKind::Unknown: throw LaunchError("the kernel calls a function that has no body");
  }
}

void Assembler::add_primitive(OpId id, const Op& op) {
  const ir::Primitive primitive = primitive_of(kernel_, op);
  const bool holds_every_value = op.kind == OpKind::Convert && ir::is_integer(op.type) &&
                                 !ir::is_float(primitive.operand) &&
                                 ir::min_of(op.type) <= ir::min_of(primitive.operand) &&
                                 ir::max_of(op.type) >= ir::max_of(primitive.operand);
  if (holds_every_value) {
    bytecode_.places[id.index] = of(op.operand());
    return;
  }
  std::array<OpId, 3> inputs{};
  std::ranges::copy(op.operands, inputs.begin());
  if (op.exact) emit_for(op, Opcode::Exact, 0, inputs).index = static_cast<uint32_t>(primitive.operand);
  emit_for(op, Opcode::Evaluate, define(id), inputs).evaluator = ir::evaluator_of(primitive);
}

void Assembler::add_copy(const Op& op, OpId to, OpId from) {
  emit_for(op, kernel_[from].is_tile() ? Opcode::CopyTile : Opcode::Copy, of(to), {from});
}

void Assembler::add_if(const Op& op) {
  uint32_t skip = emit({.opcode = Opcode::JumpUnless, .a = of(op.operand())});
  add_region(op.regions.front());
  if (!op.regions.back().empty()) {
    land(std::exchange(skip, emit({.opcode = Opcode::Jump})));
    add_region(op.regions.back());
  }
  land(skip);
}

void Assembler::add_loop(OpId id, const Op& op) {
  bytecode_.loop_depth = std::max<int>(bytecode_.loop_depth, ++depth_);
  emit({.opcode = Opcode::EnterLoop});
  if (op.kind == OpKind::Loop) {
    const uint32_t top = here();
    add_region(op.body());
    emit_for(op, Opcode::Repeat, 0).index = top;
  } else {
    const ir::CountedLoop loop(op);
    emit_for(op, Opcode::Copy, define(id), {loop.start});
    const uint32_t top = here();
    const auto [lesser, greater] = loop.in_order(id, loop.bound);
    emit_for(op, Opcode::TestCounter, 0, {OpId{}, lesser, greater}).evaluator =
        ir::evaluator_of({loop.test(), ir::Type::Bool, loop.type});
    if (op.range) emit_for(op, Opcode::InRange, 0, {id});
    add_region(op.body());
    Instruction& step = emit_for(op, Opcode::StepCounter, of(id), {loop.step});
    step.b = append(bytecode_.loops, loop);
    step.index = top;
    land(top);
  }
  depth_--;
}

}  // namespace safecuda::emulator
