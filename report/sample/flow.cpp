#include "report/sample/flow.h"

#include <algorithm>
#include <set>

#include "ir/nvidia/machine.h"

namespace safecuda::report {

using namespace ir;

namespace {

using Mode = MemoryAccess::Mode;

std::optional<ElementAccess> element_access(const Function& kernel, const Op& op) {
  const std::vector<MemoryAccess> accesses = accesses_of(kernel, op);
  if (accesses.empty()) return std::nullopt;
  const MemoryAccess& access = accesses.back();
  const Mode mode = access.mode;
  if (!access.array || access.box || mode == Mode::Any) return std::nullopt;
  const AccessParts parts =
      access_parts(kernel, {std::ranges::find(op.operands, access.array), op.operands.end()});
  const auto is_atomic = [&](AtomicKind kind) { return mode == Mode::Atomic && atomic_kind_of(op) == kind; };
  const Action action = mode == Mode::Read || is_atomic(AtomicKind::Load)     ? Action::Load
                        : mode == Mode::Write || is_atomic(AtomicKind::Store) ? Action::Store
                                                                              : Action::Atomic;
  return ElementAccess{parts, root_of(kernel, parts.storage), mode, action};
}

// The operands that say where an instruction with no `access` touches memory.
std::span<const OpId> address_operands(const Op& op) {
  if (is_instruction(op, Instruction::TensorLoad) || is_instruction(op, Instruction::TensorStore))
    return op.operands;
  if (is_instruction(op, Instruction::CopyAsync)) return std::span(op.operands).first(3);
  const bool moves_matrices =
      is_instruction(op, Instruction::LoadMatrix) || is_instruction(op, Instruction::StoreMatrix);
  return std::span(op.operands).first(moves_matrices ? 2 : 0);
}

}  // namespace

OpId root_of(const Function& kernel, OpId storage) {
  while (!kernel[storage].operands.empty()) storage = kernel[storage].operand();
  return storage;
}

Flow::Flow(const Function& kernel)
    : kernel_(kernel),
      accesses_(kernel.ops.size()),
      steers_(kernel.ops.size()),
      data_(kernel.ops.size()),
      declared_under_(kernel.ops.size()) {
  std::vector<OpId> ops;
  walk(kernel, kernel.body, [&](OpId id) {
    ops.push_back(id);
    accesses_[id.index] = element_access(kernel, kernel[id]);
  });
  for (const OpId id : ops) {
    if (!kernel[id].regions.empty()) summaries_[id] = survey(id);
  }
  for (const OpId id : kernel.setup) steers_[id.index] = kernel[id].kind != OpKind::Buffer;
  find_steering(ops);
  do {
    changed_ = false;
    trace_data(kernel.body, {});
  } while (changed_);
}

RegionSummary Flow::survey(OpId id) const {
  RegionSummary summary;
  std::set<OpId> inside;
  std::set<OpId> assigned;
  std::set<OpId> loaded;
  std::set<OpId> stored;
  bool takes = false;
  const auto visit = [&](OpId inner) {
    const Op& op = kernel_[inner];
    if (op.kind == OpKind::Var || !op.regions.empty()) inside.insert(inner);
    if (op.kind == OpKind::Set && !inside.contains(set_parts(op).variable))
      assigned.insert(set_parts(op).variable);
    summary.leaves |= op.kind == OpKind::Exit && !inside.contains(op.info<ExitInfo>().target);
    summary.operations += is_access(op.kind) || (is_primitive(op.kind) && op.kind != OpKind::Convert);
    summary.loops |= is_loop(op.kind) && op.info<LoopInfo>().unroll != 0;
    summary.collectives |= effect_of(op.kind) == Effect::Collective;
    const auto& access = access_of(inner);
    if (!access || kernel_[access->root].kind == OpKind::Local) return;
    summary.memory = true;
    (access->mode == Mode::Write ? stored : loaded).insert(access->root);
    if (access->mode != Mode::Atomic) return;
    const AtomicKind atomic = atomic_kind_of(op);
    takes |= atomic == AtomicKind::Take;
    summary.waits_on_memory |= atomic == AtomicKind::Load && kernel_[access->root].kind != OpKind::Shared;
  };
  for (const Region& region : kernel_[id].regions) walk(kernel_, region, visit);
  summary.waits_on_memory &= summary.leaves && !takes;
  summary.updates = std::ranges::any_of(stored, [&](OpId root) { return loaded.contains(root); });
  summary.assigned.assign(assigned.begin(), assigned.end());
  return summary;
}

// Marks all that addresses and branches are computed from. A write steers if what it writes to does.
void Flow::find_steering(const std::vector<OpId>& ops) {
  std::unordered_map<OpId, std::vector<OpId>> writers;
  std::vector<OpId> pending;
  const auto want = [&](std::span<const OpId> values) {
    pending.insert(pending.end(), values.begin(), values.end());
  };
  for (const OpId id : ops) {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::Set) writers[set_parts(op).variable].push_back(id);
    if (op.kind == OpKind::If || op.kind == OpKind::For || op.kind == OpKind::Invoke) pending.push_back(id);
    if (op.kind == OpKind::Machine) want(address_operands(op));
    const auto& access = access_of(id);
    if (!access) continue;
    if (access->action != Action::Load) writers[access->root].push_back(id);
    if (kernel_[access->root].kind == OpKind::Local) continue;
    want(std::array{access->array, access->guard});
    want(access->coordinates);
  }
  while (!pending.empty()) {
    const OpId id = pending.back();
    pending.pop_back();
    const Op& op = kernel_[id];
    // A root storage steers by its contents, which only a read asks for.
    if (steers_[id.index] || op.is_tile() || (is_storage(op.kind) && op.operands.empty())) continue;
    steers_[id.index] = true;
    const auto& access = access_of(id);
    const OpId written = access && access->mode != Mode::Write ? access->root : id;
    steers_[written.index] = true;
    if (const auto writes = writers.extract(written)) want(writes.mapped());
    if (op.kind != OpKind::Machine || access) want(op.operands);
  }
}

void Flow::mark_data(OpId id, OpId array) {
  if (!array || data_[id.index]) return;
  data_[id.index] = array;
  changed_ = true;
}

// A storage's data is that of its contents, and a loop's that of the conditions under which it is left.
void Flow::trace_data(const Region& region, OpId control) {
  for (const OpId id : region) {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::Array || is_storage(op.kind) || op.kind == OpKind::Pipeline) continue;
    const auto& access = access_of(id);
    if (access || op.kind == OpKind::Box) {
      const OpId array = access ? access->array : box_parts(kernel_, op).array;
      const OpId root = root_of(kernel_, array);
      // What an atomic gives depends on the order of the threads, as if it were data.
      const bool is_atomic = access && access->mode == Mode::Atomic;
      mark_data(id, kernel_[root].kind == OpKind::Buffer || is_atomic ? array : data_of(root));
    }
    const size_t used = op.kind == OpKind::For ? 1 : op.operands.size();
    for (const OpId operand : std::span(op.operands).first(used)) mark_data(id, data_of(operand));
    if (op.kind == OpKind::Var) declared_under_[id.index] = control;
    if (op.kind == OpKind::Exit) mark_data(op.info<ExitInfo>().target, control);
    if (op.kind == OpKind::Set) {
      const OpId variable = set_parts(op).variable;
      mark_data(variable, data_of(id));
      if (control != declared_under_[variable.index]) mark_data(variable, control);
    }
    for (const OpId value : access ? access->values : Operands()) mark_data(access->root, data_of(value));
    if (is_instruction(op, Instruction::CopyAsync))
      mark_data(root_of(kernel_, address_parts(op).storage), data_of(id));
    for (const Region& inner : op.regions) trace_data(inner, data_of(id) ? data_of(id) : control);
  }
}

}  // namespace safecuda::report
