// The assembler's part for tiles and pipelines.
#include <algorithm>
#include <memory>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "emulator/core/assembler.h"

namespace safecuda::emulator {
namespace {

using ir::Op;
using ir::OpId;
using ir::OpKind;

Touch touch_of_box(const Op& op, size_t operand) {
  if (op.kind == OpKind::AtomicTile || op.kind == OpKind::Scatter) return Touch::AtomicWrite;
  const bool writes = op.kind == OpKind::StoreTile || (op.kind == OpKind::Copy && operand == 0);
  return writes ? Touch::Write : Touch::Read;
}

bool is_watched(const Op& op, size_t operand) {
  if (op.kind == OpKind::Copy) return operand == 0 || !op.info<ir::CopyInfo>().unsafe;
  return op.kind == OpKind::Mma || !op.info<ir::AccessInfo>().unsafe;
}

// Adds to `found` the threads that run an operation of that kind on the pipeline. The region is run by groups
// of `size` threads, one from each of `firsts`.
void find_users(const ir::Function& kernel, const ir::Region& region, OpKind kind, OpId pipeline,
                const std::vector<int>& firsts, int size, std::vector<int>& found) {
  for (const OpId id : region) {
    const Op& op = kernel[id];
    if (op.kind == kind && op.operands[0] == pipeline) {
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
    find_users(kernel, op.regions[0], kind, pipeline, parts, invoke->size, found);
  }
}

template <typename T>
void keep_distinct(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
}

}  // namespace

Register Assembler::define_tile(OpId id) { return registers_[id.index] = program_.tile_count++; }

Register Assembler::new_registers(size_t count) {
  const Register first = next_register_;
  for (size_t i = 0; i < count; i++) new_register();
  return first;
}

GroupCode Assembler::for_current_group() const {
  const Group& group = program_.groups[group_];
  if (group.unit != ir::Unit::Thread) return {.first_thread = kZero, .threads = kernel_.plan.threads};
  return {.first_thread = group.first, .threads = group.threads};
}

void Assembler::emit_together(const Op& op, GroupCode code, Register result) {
  keep_distinct(code.uniform);
  emit({.opcode = Opcode::Together,
        .result = result,
        .index = static_cast<uint32_t>(program_.group_codes.size()),
        .op = &op});
  program_.group_codes.push_back(std::move(code));
}

void Assembler::add_tile_variable(OpId id, const Op& op) {
  if (op.kind == OpKind::Set) {
    emit({.opcode = Opcode::CopyTile, .result = operand(op, 0), .a = operand(op, 1)});
  } else {
    emit_for(op, Opcode::CopyTile, define_tile(id));
  }
}

void Assembler::add_tile_operation(OpId id, const Op& op) {
  Register result = 0;
  if (op.is_tile()) {
    result = define_tile(id);
  } else if (op.kind == OpKind::Split) {
    result = registers_[id.index] = new_registers(ir::count_of(op.info<ir::Layout>().registers));
  } else if (op.kind == OpKind::Reduce) {
    result = define(id);
  }

  const Register outer = next_register_;
  const size_t first_site = program_.sites.size();
  GroupCode code = for_current_group();
  for (size_t i = 0; i < op.operands.size(); i++) {
    const Op& value = kernel_[op.operands[i]];
    code.operands.push_back(operand(op, i));
    if (value.kind == OpKind::Box) {
      code.boxes.push_back(add_box(op, i));
      for (const OpId scalar : std::span(value.operands).subspan(1)) code.uniform.push_back(of(scalar));
    } else if (!value.is_tile() && op.kind != OpKind::Join) {
      code.uniform.push_back(operand(op, i));
    }
  }
  if (!op.regions.empty()) code.function = add_function(op);
  for (Site& site : std::span(program_.sites).subspan(first_site)) {
    site.threads = code.threads;
    site.first_thread = code.first_thread;
  }
  emit_together(op, std::move(code), result);
  next_register_ = outer;
}

BoxCode Assembler::add_box(const Op& op, size_t operand) {
  const ir::BoxParts box = ir::box_parts(kernel_, kernel_[op.operands[operand]]);
  BoxCode code{.site = static_cast<uint32_t>(program_.sites.size()), .guard = of(box.guard)};
  std::vector<Register> coordinates;
  for (size_t d = 0; d < box.origin.size(); d++) {
    coordinates.push_back(new_register());
    code.origin.push_back(of(box.origin[d]));
    code.low.push_back(of(box.low[d]));
    code.high.push_back(of(box.high[d]));
  }
  Site site = site_of(op, box.array, touch_of_box(op, operand), coordinates);
  site.watched = is_watched(op, operand);
  site.guard = code.guard;
  site.values = {new_register(), kZero};
  program_.sites.push_back(std::move(site));
  return code;
}

FunctionCode Assembler::add_function(const Op& op) {
  const ir::Region& region = op.regions[0];
  const uint32_t skip = emit({.opcode = Opcode::Jump});
  function_ = {.start = here(),
               .elements = new_registers(std::max<size_t>(op.operands.size(), 2)),
               .coordinates = new_registers(op.shape.size())};
  const bool traces = std::exchange(traces_, false);
  add_region(region);
  traces_ = traces;
  emit({.opcode = Opcode::Stop});
  land(skip);
  function_.yielded = operand(kernel_[region.back()], 0);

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
  RingCode ring{&op, code.first_thread, operand(op, 0), shared_names_.at(op.operands[0]),
                &kernel_[op.operands[0]].info<ir::StorageInfo>()};
  find_users(kernel_, *region_, OpKind::Produce, id, {0}, code.threads, ring.producers);
  find_users(kernel_, *region_, OpKind::Consume, id, {0}, code.threads, ring.consumers);
  keep_distinct(ring.producers);
  keep_distinct(ring.consumers);
  registers_[id.index] = static_cast<uint32_t>(program_.rings.size());
  code.ring = of(id);
  program_.rings.push_back(std::move(ring));
  emit_together(op, std::move(code));
  add_cluster_barrier(op, "the declaration of");
}

void Assembler::end_pipelines(const ir::Region& scope) {
  for (const OpId id : scope) {
    if (kernel_[id].kind == OpKind::Pipeline) add_cluster_barrier(kernel_[id], "the end of");
  }
}

void Assembler::add_cluster_barrier(const Op& pipeline, std::string_view occasion) {
  const auto& info = pipeline.info<ir::PipelineInfo>();
  if (info.blocks == 1) return;
  const Register size = constants_.at(info.blocks);
  const Register first = new_register();
  for (const OpKind kind : {OpKind::Div, OpKind::Mul}) {
    emit({.opcode = Opcode::Evaluate,
          .result = first,
          .a = kind == OpKind::Div ? kBlockId : first,
          .b = size,
          .evaluator = ir::evaluator_of({kind, ir::Type::I32, ir::Type::I32})});
  }
  const Op& barrier = *program_.implied_ops.emplace_back(std::make_unique<Op>(
      Op{.kind = OpKind::Barrier,
         .span = pipeline.span,
         .attribute = ir::BarrierInfo{.what = std::string(occasion) + " `" + info.name + "`"}}));
  emit_for(barrier, Opcode::Barrier).index = static_cast<uint32_t>(program_.groups.size());
  program_.groups.push_back({ir::Unit::Block, first, size});
}

// The result is two registers: where the slot is, and the name that its memory has while it holds this item.
void Assembler::add_ring_operation(const Op& op) {
  GroupCode code = for_current_group();
  code.ring = operand(op, 0);
  if (op.kind == OpKind::Release) return emit_together(op, std::move(code));
  const Register slot = new_registers(2);
  emit_together(op, code, slot);
  const auto outer = loans_;
  loans_[op.operands[0]] = {slot, op.kind == OpKind::Produce ? Loan::Writable : Loan::ReadOnly};
  add_region(op.regions[0]);
  loans_ = outer;
  code.ends_body = true;
  emit_together(op, std::move(code));
}

void Assembler::set_slot(Site& site, const Op& slot) const {
  const auto loan = loans_.find(slot.operands[0]);
  if (loan == loans_.end()) throw InternalError("a slot is used outside the body that it is lent to");
  site.space = Space::Shared;
  site.base = loan->second.first;
  site.shared_name = site.base + 1;
  site.loan = loan->second.second;
  site.storage_bytes = kernel_[slot.operands[0]].info<ir::PipelineInfo>().slot_bytes;
}

}  // namespace safecuda::emulator
