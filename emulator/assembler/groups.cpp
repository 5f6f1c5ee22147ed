// The assembler's part for what groups do: invokes, barriers, tiles and pipelines.
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "emulator/assembler/assembler.h"

namespace safecuda::emulator {
namespace {

using ir::Op;
using ir::OpId;
using ir::OpKind;

// Adds to `found` the threads that run an operation of that kind on the pipeline. The region is run by groups
// of `size` threads, one from each of `firsts`.
void find_users(const ir::Function& kernel, const ir::Region& region, OpKind kind, OpId pipeline,
                const std::vector<int>& firsts, int size, std::vector<int>& found) {
  for (const OpId id : region) {
    const Op& op = kernel[id];
    if (op.kind == kind && op.operand() == pipeline) {
      for (const int first : firsts) {
        for (int thread = first; thread < first + size; thread++) found.push_back(thread);
      }
    }
    const auto* const invoke = std::get_if<ir::InvokeInfo>(&op.attribute);
    if (invoke == nullptr || invoke->unit != ir::Unit::Thread) {
      for (const ir::Region& inner : op.regions)
        find_users(kernel, inner, kind, pipeline, firsts, size, found);
      continue;
    }
    std::vector<int> parts;
    for (const int first : firsts) {
      for (int at = invoke->offset; at < size; at += invoke->period) parts.push_back(first + at);
    }
    find_users(kernel, op.body(), kind, pipeline, parts, invoke->size, found);
  }
}

template <typename T>
void keep_distinct(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
}

}  // namespace

void Assembler::add_invoke(const Op& op) {
  const auto& info = op.info<ir::InvokeInfo>();
  const auto [member, first, size, id] = invoke_parts(op);
  const uint32_t skip = emit({.opcode = Opcode::JumpUnless, .a = of(member)});
  const CurrentGroup group{info.unit, of(first), of(size), info.size};
  const uint32_t parent =
      std::exchange(group_, info.unit == ir::Unit::Grid ? 0 : append(bytecode_.groups, group));
  bytecode_.names[&op] = info.what.empty() ? "an invoke" : info.what;
  emit_for(op, Opcode::Invoke, 0).index = group_;
  const size_t outer = repetitions_.size();
  if (info.shared_stride != 0) repetitions_.push_back({of(id), holding(info.shared_stride)});
  add_region(op.body());
  repetitions_.resize(outer);
  group_ = parent;
  land(skip);
}

void Assembler::add_barrier(const Op& op) {
  const auto& info = op.info<ir::BarrierInfo>();
  bytecode_.names[&op] = info.what.empty() ? "a barrier" : info.what;
  emit_for(op, Opcode::Barrier, 0).index = group_;
  bytecode_.sync.has_narrow_barriers |=
      info.reach == ir::BarrierReach::Warp || bytecode_.groups[group_].unit == ir::Unit::Thread;
}

void Assembler::add_exchange(OpId id, ir::ShuffleParts parts, std::string name) {
  bytecode_.names[&kernel_[id]] = std::move(name);
  emit_for(kernel_[id], Opcode::Exchange, define(id), {parts.value, parts.lane, parts.width});
}

GroupCode Assembler::for_current_group() const {
  const CurrentGroup& group = bytecode_.groups[group_];
  if (group.unit != ir::Unit::Thread) return {.first_thread = kZero, .threads = kernel_.plan.threads};
  return {.first_thread = group.first, .threads = group.threads};
}

void Assembler::emit_for_group(const Op& op, GroupCode code, Register result) {
  keep_distinct(code.uniform);
  emit_for(op, Opcode::GroupOperation, result).index = append(bytecode_.group_codes, std::move(code));
}

void Assembler::add_arrival(OpId id, const Op& op) {
  GroupCode code = for_current_group();
  for (const OpId operand : ir::Operands(op.operands).subspan(1)) code.uniform.push_back(of(operand));
  emit_for(op, Opcode::Arrive, define(id)).index = append(bytecode_.group_codes, std::move(code));
  Synchronization& sync = bytecode_.sync;
  sync.has_latches = sync.has_signals = sync.has_narrow_barriers = true;
}

void Assembler::add_tile_operation(OpId id, TileAction action) {
  const Op& op = kernel_[id];
  // A fold's members follow it.
  const int members =
      std::holds_alternative<ir::FoldInfo>(op.attribute) ? static_cast<int>(op.operands.size()) : 1;
  if (op.is_tile()) {
    bytecode_.places[id.index] = std::exchange(bytecode_.tile_count, bytecode_.tile_count + members);
  } else if (op.kind == OpKind::Split) {
    define(id, ir::count_of(op.info<ir::Layout>().registers));
  } else if (op.type != ir::Type::Void) {
    define(id, members);
  }
  const Register outer = next_register_;
  const size_t first_site = bytecode_.sites.size();
  GroupCode code = for_current_group();
  code.action = std::move(action);
  for (const ir::MemoryAccess& access : accesses_of(kernel_, op)) add_box(op, access, code);
  for (const OpId operand : op.operands) {
    const Op& value = kernel_[operand];
    if (!ir::is_memory(value.kind) && !value.is_tile() && op.kind != OpKind::Join)
      code.uniform.push_back(of(operand));
  }
  if (!op.regions.empty()) code.function = add_function(op);
  for (Site& site : std::span(bytecode_.sites).subspan(first_site)) {
    site.threads = code.threads;
    site.first_thread = code.first_thread;
  }
  emit_for_group(op, std::move(code), of(id));
  next_register_ = outer;
}

FunctionCode Assembler::add_function(const Op& op) {
  const ir::Region& region = op.body();
  const uint32_t skip = emit({.opcode = Opcode::Jump});
  function_ = {.start = here(),
               .elements = new_registers(op.operands.size() * (op.kind == OpKind::Map ? 1 : 2)),
               .coordinates = new_registers(op.shape.size())};
  const bool traces = std::exchange(traces_, false);
  add_region(region);
  traces_ = traces;
  emit({.opcode = Opcode::Stop});
  land(skip);
  for (const OpId member : yields_of(kernel_, op)) function_.yielded.push_back(of(member));

  std::unordered_set<OpId> own;
  ir::walk(kernel_, region, [&](OpId id) {
    own.insert(id);
    if (kernel_[id].kind == OpKind::ThreadId) function_.captures.push_back(kThreadId);
    for (const OpId value : kernel_[id].operands) {
      if (!own.contains(value) && kernel_[value].type != ir::Type::Void)
        function_.captures.push_back(of(value));
    }
  });
  keep_distinct(function_.captures);
  return function_;
}

void Assembler::add_pipeline(OpId id, const Op& op) {
  GroupCode code = for_current_group();
  const OpId storage = op.operand();
  RingCode ring{&op, code.first_thread, of(storage), shared_names_.at(storage),
                &kernel_[storage].info<ir::StorageInfo>()};
  find_users(kernel_, *region_, OpKind::Produce, id, {0}, code.threads, ring.producers);
  find_users(kernel_, *region_, OpKind::Consume, id, {0}, code.threads, ring.consumers);
  keep_distinct(ring.producers);
  keep_distinct(ring.consumers);
  code.ring = bytecode_.places[id.index] = append(bytecode_.rings, std::move(ring));
  emit_for_group(op, std::move(code));
  add_ring_barrier(op, "the declaration of");
}

void Assembler::add_blocks_barrier(const Op& op, int blocks, std::string name) {
  const uint32_t number = append(bytecode_.barrier_names, std::move(name));
  emit({.opcode = Opcode::BlocksBarrier, .b = number, .index = static_cast<uint32_t>(blocks), .op = &op});
}

void Assembler::add_ring_barrier(const Op& pipeline, std::string_view occasion) {
  const auto& info = pipeline.info<ir::PipelineInfo>();
  if (info.blocks > 1)
    add_blocks_barrier(pipeline, info.blocks, std::string(occasion) + " `" + info.name + "`");
}

// The result is two registers: where the slot is, and the name that its memory has while it holds this item.
void Assembler::add_ring_operation(const Op& op) {
  GroupCode code = for_current_group();
  code.ring = of(op.operand());
  if (op.kind == OpKind::Release) return emit_for_group(op, std::move(code));
  const Register slot = new_registers(2);
  emit_for_group(op, code, slot);
  const auto outer = slots_;
  slots_[op.operand()] = {slot, op.kind == OpKind::Produce ? SlotUse::Writable : SlotUse::ReadOnly};
  add_region(op.body());
  slots_ = outer;
  code.ends_body = true;
  emit_for_group(op, std::move(code));
}

}  // namespace safecuda::emulator
