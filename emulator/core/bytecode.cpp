#include "emulator/core/bytecode.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "emulator/core/assembler.h"
#include "emulator/core/trace.h"

namespace safecuda::emulator {
namespace {

using ir::AtomicKind;
using ir::Op;
using ir::OpId;
using ir::OpKind;

Touch touch_of(const Op& access) {
  if (access.kind != OpKind::Atomic) return access.kind == OpKind::Load ? Touch::Read : Touch::Write;
  return access.info<ir::AccessInfo>().atomic == AtomicKind::Load ? Touch::AtomicRead : Touch::AtomicWrite;
}

// A GPU adds floats in global memory with its cache's adder, to which a subnormal number is a signed zero.
ir::Bits add_flushing(ir::Bits old, ir::Bits value, ir::Bits) {
  static const ir::Evaluator add = ir::evaluator_of({OpKind::Add, ir::Type::F32, ir::Type::F32});
  const auto flushed = [](ir::Bits bits) { return (bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits; };
  return flushed(add(flushed(old), flushed(value), 0));
}

ir::Evaluator arithmetic_of(AtomicKind atomic, ir::Type type, Space space) {
  const auto primitive = [type](OpKind kind) { return ir::evaluator_of({kind, type, type}); };
  switch (atomic) {
    case AtomicKind::Add:
      return type == ir::Type::F32 && space == Space::Global ? add_flushing : primitive(OpKind::Add);
    case AtomicKind::Min: return primitive(OpKind::Min);
    case AtomicKind::Max: return primitive(OpKind::Max);
    case AtomicKind::And: return primitive(OpKind::And);
    case AtomicKind::Or: return primitive(OpKind::Or);
    case AtomicKind::Xor: return primitive(OpKind::Xor);
    case AtomicKind::Exchange:
    case AtomicKind::Store: return [](ir::Bits, ir::Bits value, ir::Bits) { return value; };
    case AtomicKind::Load: return [](ir::Bits old, ir::Bits, ir::Bits) { return old; };
    case AtomicKind::Cas:
      return
          [](ir::Bits old, ir::Bits expected, ir::Bits desired) { return old == expected ? desired : old; };
    case AtomicKind::Take:
      return [](ir::Bits old, ir::Bits count, ir::Bits) {
        return std::min<ir::Bits>(old + count, ir::kCounterLimit);
      };
  }
  return nullptr;
}

}  // namespace

Program Assembler::assemble() {
  program_.registers.resize(kFixedRegisters);
  program_.registers[kOne] = 1;
  find_tokens();
  program_.groups.emplace_back();
  ir::walk(kernel_, kernel_.setup, [this](OpId id) { place_constants(id); });
  ir::walk(kernel_, kernel_.body, [this](OpId id) { place_constants(id); });
  next_register_ = static_cast<Register>(program_.registers.size());

  for (const OpId id : kernel_.setup) {
    add_op(id);
    if (kernel_[id].kind == OpKind::Var) program_.setup_variables.push_back(registers_[id.index]);
  }
  emit({.opcode = Opcode::Stop});
  program_.body = here();
  add_region(kernel_.body);
  emit({.opcode = Opcode::Stop});
  return std::move(program_);
}

Register Assembler::constant(ir::Bits bits) {
  const auto [entry, is_new] = constants_.try_emplace(bits, program_.registers.size());
  if (is_new) program_.registers.push_back(bits);
  return entry->second;
}

void Assembler::place_constants(OpId id) {
  const Op& op = kernel_[id];
  if (op.kind == OpKind::Const) registers_[id.index] = constant(op.info<ir::Bits>());
  if (op.kind == OpKind::Buffer) registers_[id.index] = constant(0);
  if (op.kind == OpKind::Pipeline) constant(op.info<ir::PipelineInfo>().blocks);
  if (op.kind == OpKind::Invoke) constant(op.info<ir::InvokeInfo>().shared_stride);
  if (op.kind == OpKind::State || op.kind == OpKind::Shared) {
    registers_[id.index] = constant(op.info<ir::StorageInfo>().offset);
  }
  if (op.kind == OpKind::Shared) constant(op.info<ir::StorageInfo>().bytes);
  if (op.kind == OpKind::Local && !op.info<ir::StorageInfo>().table.empty()) {
    registers_[id.index] = constant(0);
  } else if (op.kind == OpKind::Local) {
    registers_[id.index] = constant(program_.local_bytes);
    program_.local_bytes += op.info<ir::StorageInfo>().bytes;
    constant(op.info<ir::StorageInfo>().bytes);
  }
}

Register Assembler::new_register() {
  if (next_register_ == program_.registers.size()) program_.registers.push_back(0);
  return next_register_++;
}

uint32_t Assembler::list_of(std::span<const OpId> values) {
  std::vector<Register>& list = program_.register_lists.emplace_back();
  for (const OpId value : values) list.push_back(of(value));
  return static_cast<uint32_t>(program_.register_lists.size() - 1);
}

uint32_t Assembler::emit(Instruction instruction) {
  instruction.depth = depth_;
  program_.code.push_back(instruction);
  return here() - 1;
}

Instruction& Assembler::emit_for(const Op& op, Opcode opcode, Register result) {
  emit({.opcode = opcode, .result = result, .a = operand(op, 0), .b = operand(op, 1), .c = operand(op, 2)});
  program_.code.back().op = &op;
  return program_.code.back();
}

void Assembler::add_region(const ir::Region& region) {
  const Register outer = next_register_;
  if (traced_body_) add_trace(std::exchange(traced_body_, {}));
  for (const OpId id : region) {
    region_ = &region;
    add_op(id);
  }
  end_pipelines(region);
  next_register_ = outer;
}

void Assembler::add_op(OpId id) {
  const Op& op = kernel_[id];
  const bool is_shown = traces_ && program_.body != 0 && is_traced(kernel_, op);
  if (is_shown && has_body(op)) traced_body_ = id;
  settle_operands(op);
  add_effect(id, op);
  if (is_shown && !has_body(op)) add_trace(id);
  if (op.regions.empty() && op.kind != OpKind::Var && !op.is_tile()) add_range_test(id);
  if (const auto exits = exits_.extract(id)) {
    for (const uint32_t jump : exits.mapped()) land(jump);
  }
}

void Assembler::add_trace(OpId id) {
  const Op& op = kernel_[id];
  const size_t count = ir::is_access(op.kind) ? program_.sites.size() : program_.group_codes.size();
  emit({.opcode = Opcode::Trace,
        .a = op.kind == OpKind::Set ? operand(op, 0) : of(id),
        .index = static_cast<uint32_t>(count - 1),
        .op = &op});
}

void Assembler::add_range_test(OpId id) {
  if (kernel_[id].range) emit({.opcode = Opcode::InRange, .a = of(id), .op = &kernel_[id]});
}

void Assembler::add_effect(OpId id, const Op& op) {
  const bool is_variable = is_of(op.kind, ir::OpClass::Variable);
  if (is_variable && kernel_[op.operands[0]].is_tile()) return add_tile_variable(id, op);
  Register& value = registers_[id.index];
  switch (op.kind) {
    case OpKind::Const:
    case OpKind::Buffer:
    case OpKind::State:
    case OpKind::Array:
    case OpKind::Box:
    case OpKind::Yield:
    case OpKind::Slot:
    case OpKind::Gap: break;
    case OpKind::Param: emit_for(op, Opcode::Param, define(id)); break;
    case OpKind::ThreadId: value = kThreadId; break;
    case OpKind::BlockId: value = kBlockId; break;
    case OpKind::BlockCount: value = kBlockCount; break;
    case OpKind::BlockIndex: value = kBlockIndex + static_cast<Register>(op.info<ir::Axis>()); break;
    case OpKind::GridDim: value = kGridDim + static_cast<Register>(op.info<ir::Axis>()); break;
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
    case OpKind::Math: add_primitive(id, op); break;
    case OpKind::Var:
    case OpKind::Get: emit_for(op, Opcode::Copy, define(id)); break;
    case OpKind::Set: emit({.opcode = Opcode::Copy, .result = operand(op, 0), .a = operand(op, 1)}); break;
    case OpKind::Shared: add_shared(id); break;
    case OpKind::Local:
      if (!op.info<ir::StorageInfo>().table.empty()) break;
      emit({.opcode = Opcode::ClearLocal, .a = value, .b = constants_.at(op.info<ir::StorageInfo>().bytes)});
      break;
    case OpKind::Load:
    case OpKind::Store:
    case OpKind::Atomic: add_access(id, op); break;
    case OpKind::If: add_if(op); break;
    case OpKind::Loop: add_loop(op); break;
    case OpKind::For: add_for(id, op); break;
    case OpKind::Block:
    case OpKind::Call: add_region(op.regions[0]); break;
    case OpKind::Invoke: add_invoke(op); break;
    case OpKind::Exit:
      exits_[op.info<ir::ExitInfo>().target].push_back(emit({.opcode = Opcode::Jump}));
      break;
    case OpKind::Barrier: add_barrier(op); break;
    case OpKind::Shuffle: emit_for(op, Opcode::Exchange, define(id)); break;
    case OpKind::Vote: emit_for(op, Opcode::Exchange, define(id)).c = operand(op, 1); break;
    case OpKind::Relayed: value = emit_for(op, Opcode::Relayed).a; break;
    case OpKind::Check:
    case OpKind::Require:
    case OpKind::Admit:
      value = operand(op, 0);
      emit_for(op, Opcode::Check).index = list_of(std::span(op.operands).subspan(1));
      break;
    case OpKind::Uniform: emit_for(op, Opcode::Uniform); break;
    case OpKind::Printf: emit_for(op, Opcode::Printf).index = list_of(op.operands); break;
    case OpKind::Address:
    case OpKind::Asm: throw LaunchError("the CPU device cannot run `asm`: run this kernel on a GPU");
    case OpKind::Scratch:
    case OpKind::Launch: throw InternalError("a kernel holds a host function's operation");
    case OpKind::LoadTile:
    case OpKind::StoreTile:
    case OpKind::AtomicTile:
    case OpKind::Gather:
    case OpKind::Scatter:
    case OpKind::Map:
    case OpKind::Reduce:
    case OpKind::Scan:
    case OpKind::Sort:
    case OpKind::Permute:
    case OpKind::Reshape:
    case OpKind::Broadcast:
    case OpKind::Cat:
    case OpKind::Extract:
    case OpKind::Mma:
    case OpKind::Join:
    case OpKind::Split:
    case OpKind::Copy:
    case OpKind::Relayout: add_tile_operation(id, op); break;
    case OpKind::Element: value = function_.elements + op.info<ir::Index>().value; break;
    case OpKind::Coordinate: value = function_.coordinates + op.info<ir::Index>().value; break;
    case OpKind::Result: value = operand(op, 0) + op.info<ir::Index>().value; break;
    case OpKind::Pipeline: add_pipeline(id, op); break;
    case OpKind::Produce:
    case OpKind::Consume:
    case OpKind::Release: add_ring_operation(op); break;
    case OpKind::Part: break;
    case OpKind::Machine: add_machine(id, op); break;
    case OpKind::Unknown: throw LaunchError("the kernel calls a function that has no body");
  }
}

void Assembler::add_primitive(OpId id, const Op& op) {
  ir::Primitive primitive{op.kind, op.type, kernel_[op.operands.back()].type};
  if (op.kind == OpKind::Math) primitive.math = op.info<ir::MathFunction>();
  const bool holds_every_value = op.kind == OpKind::Convert && ir::is_integer(op.type) &&
                                 !ir::is_float(primitive.operand) &&
                                 ir::min_of(op.type) <= ir::min_of(primitive.operand) &&
                                 ir::max_of(op.type) >= ir::max_of(primitive.operand);
  if (holds_every_value) {
    registers_[id.index] = operand(op, 0);
    return;
  }
  if (op.exact) emit_for(op, Opcode::Exact).index = static_cast<uint32_t>(primitive.operand);
  emit_for(op, Opcode::Evaluate, define(id)).evaluator = ir::evaluator_of(primitive);
}

void Assembler::add_shared(OpId id) {
  for (const auto& [number, stride] : repetitions_) {
    const Register before = of(id);
    emit({.opcode = Opcode::AddScaled, .result = define(id), .a = before, .b = number, .c = stride});
  }
  shared_names_[id] = emit_for(kernel_[id], Opcode::NameShared, new_register()).result;
}

Site Assembler::site_of(const Op& op, OpId array, Touch touch, std::span<const Register> coordinates) const {
  const ir::ArrayParts parts = ir::array_parts(kernel_[array]);
  Site site{.op = &op, .array = &kernel_[array].info<ir::ArrayInfo>(), .touch = touch};
  site.size = ir::size_of(site.array->element);
  set_storage(site, parts.storage);
  for (size_t d = 0; d < coordinates.size(); d++) {
    site.dimensions.push_back({coordinates[d], of(parts.extents[d]), of(parts.strides[d])});
  }
  if (touch == Touch::AtomicRead || touch == Touch::AtomicWrite) {
    site.combine = arithmetic_of(op.info<ir::AccessInfo>().atomic, site.array->element, site.space);
  }
  return site;
}

void Assembler::add_access(OpId id, const Op& op) {
  const ir::AccessParts access = ir::access_parts(kernel_, op);
  std::vector<Register> coordinates;
  for (const OpId coordinate : access.coordinates) coordinates.push_back(of(coordinate));
  Site site = site_of(op, access.array, touch_of(op), coordinates);
  site.watched = !op.info<ir::AccessInfo>().unsafe;
  site.guard = of(access.guard);
  for (const OpId value : access.values) site.values.push_back(of(value));
  site.values.resize(2);
  emit_for(op, Opcode::Access, define(id)).index = static_cast<uint32_t>(program_.sites.size());
  program_.sites.push_back(std::move(site));
}

void Assembler::set_storage(Site& site, OpId id) const {
  const Op& storage = kernel_[id];
  if (storage.kind == OpKind::Slot) return set_slot(site, storage);
  if (storage.kind == OpKind::Part) {
    site.part = operand(storage, 1);
    return set_storage(site, storage.operands[0]);
  }
  site.base = of(id);
  if (storage.kind == OpKind::Buffer) {
    site.buffer = storage.info<ir::ParamRef>().parameter;
    site.storage_bytes = std::numeric_limits<int64_t>::max();
    return;
  }
  site.storage_bytes = storage.info<ir::StorageInfo>().bytes;
  site.buffer = static_cast<int>(kernel_.plan.parameters.size());
  site.start = storage.info<ir::StorageInfo>().start;
  site.table = storage.info<ir::StorageInfo>().table;
  if (storage.kind == OpKind::Local) site.space = Space::Local;
  if (storage.kind == OpKind::Shared) {
    site.space = Space::Shared;
    site.shared_name = shared_names_.at(id);
  }
}

void Assembler::add_if(const Op& op) {
  uint32_t skip = emit({.opcode = Opcode::JumpUnless, .a = operand(op, 0)});
  add_region(op.regions[0]);
  if (!op.regions[1].empty()) {
    land(std::exchange(skip, emit({.opcode = Opcode::Jump})));
    add_region(op.regions[1]);
  }
  land(skip);
}

void Assembler::enter_loop() {
  depth_++;
  program_.loop_depth = std::max<int>(program_.loop_depth, depth_);
  emit({.opcode = Opcode::EnterLoop});
}

void Assembler::add_loop(const Op& op) {
  enter_loop();
  const uint32_t top = here();
  add_region(op.regions[0]);
  emit({.opcode = Opcode::Repeat, .index = top, .op = &op});
  depth_--;
}

void Assembler::add_for(OpId id, const Op& op) {
  const Register counter = emit_for(op, Opcode::Copy, define(id)).result;
  enter_loop();
  const uint32_t top = emit({.opcode = Opcode::TestCounter});
  const auto& loop = op.info<ir::LoopInfo>();
  program_.code[top].evaluator =
      ir::evaluator_of({loop.inclusive ? OpKind::Le : OpKind::Lt, ir::Type::Bool, op.type});
  program_.code[top].b = loop.down ? operand(op, 1) : counter;
  program_.code[top].c = loop.down ? counter : operand(op, 1);
  add_range_test(id);
  add_region(op.regions[0]);
  emit({.opcode = Opcode::StepCounter, .result = counter, .a = operand(op, 2), .index = top, .op = &op});
  depth_--;
  land(top);
}

void Assembler::add_invoke(const Op& op) {
  const auto& info = op.info<ir::InvokeInfo>();
  const uint32_t skip = emit({.opcode = Opcode::JumpUnless, .a = operand(op, 0)});
  const uint32_t parent = std::exchange(group_, program_.groups.size());
  program_.groups.push_back({info.unit, operand(op, 1), operand(op, 2), info.size});
  emit_for(op, Opcode::Invoke).index = group_;
  const size_t outer = repetitions_.size();
  if (info.shared_stride != 0) repetitions_.push_back({operand(op, 3), constants_.at(info.shared_stride)});
  add_region(op.regions[0]);
  repetitions_.resize(outer);
  group_ = parent;
  land(skip);
}

void Assembler::add_barrier(const Op& op) {
  emit_for(op, Opcode::Barrier).index = group_;
  program_.has_narrow_barriers |= op.info<ir::BarrierInfo>().reach == ir::BarrierReach::Warp ||
                                  program_.groups[group_].unit == ir::Unit::Thread;
}

Program assemble(const ir::Function& kernel, bool traces) { return Assembler(kernel, traces).assemble(); }

}  // namespace safecuda::emulator
