// Pipelines. The tracer only notes where their operations stand: checker/pipelines/ counts them.
#include "checker/trace/tracer.h"

namespace safecuda::checker {

using ir::OpKind;

void Tracer::run_pipeline_operation(OpId id) {
  const OpKind kind = function_[id].kind;
  if (kind == OpKind::Slot) return run_storage(id);
  run_collective(id);
  if (kind == OpKind::Copy) return run_copy(id);
  if (kind != OpKind::Pipeline) return run_turn(id);
  if (!probing_) trace_.rings[id] = {here(id)};
}

void Tracer::run_turn(OpId id) {
  const size_t turn = trace_.turns.size();
  if (!probing_) trace_.turns.push_back({here(id)});
  run(function_[id].regions[0]);
  if (!probing_) trace_.turns[turn].end = here(id).position;
}

void Tracer::run_copy(OpId id) {
  const Op& op = function_[id];
  const auto& info = op.info<ir::CopyInfo>();
  trace_box(id, op.operands[1], {.unsafe = info.unsafe, .view = info.view});
  trace_box(id, op.operands[0], {.writes = true, .unsafe = info.unsafe});
  if (probing_) return;
  Copy& copy = trace_.copies.emplace_back(Copy{here(id), {}});
  for (const OpId box : op.operands) {
    for (const OpId operand : std::span(function_[box].operands).subspan(1))
      copy.boxes.push_back(value(operand));
  }
}

void Tracer::close_rings(const ir::Region& region) {
  if (probing_ || trace_.rings.empty()) return;
  for (const OpId id : region) {
    const auto found = trace_.rings.find(id);
    if (found == trace_.rings.end()) continue;
    Ring& ring = found->second;
    ring.end = here(id);
    ring.end.condition = ring.at.condition;
    const int blocks = function_[id].info<ir::PipelineInfo>().blocks;
    if (blocks == 1) continue;
    const Group cluster{ir::Unit::Block, t_.scale(t_.div(trace_.block_id, blocks), blocks),
                        t_.constant(blocks)};
    ring.barriers = {{ring.at, cluster, t_.boolean(true)}, {ring.end, cluster, t_.boolean(true)}};
  }
}

}  // namespace safecuda::checker
