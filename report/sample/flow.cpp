#include "report/sample/flow.h"

#include <algorithm>
#include <set>

#include "ir/nvidia/machine.h"

namespace safecuda::report {

using namespace ir;

namespace {

bool reads(const Op& access) {
  return access.kind != OpKind::Store && !is_instruction(access, Instruction::StoreWide);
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
  while (!kernel[storage].operands.empty()) storage = kernel[storage].operands[0];
  return storage;
}

std::optional<AccessParts> element_access(const Function& kernel, const Op& op) {
  if (op.kind == OpKind::Machine) return machine_access(kernel, op);
  if (!is_access(op.kind) || op.kind == OpKind::Address) return std::nullopt;
  return access_parts(kernel, op);
}

Flow::Flow(const Function& kernel)
    : kernel_(kernel),
      steers_(kernel.ops.size()),
      data_(kernel.ops.size()),
      declared_under_(kernel.ops.size()) {
  std::vector<OpId> ops;
  walk(kernel, kernel.body, [&](OpId id) {
    ops.push_back(id);
    if (!kernel[id].regions.empty()) contents_[id] = survey(id);
  });
  for (const OpId id : kernel.setup) steers_[id.index] = kernel[id].kind != OpKind::Buffer;
  find_steering(ops);
  do {
    changed_ = false;
    trace_data(kernel.body, {});
  } while (changed_);
}

Contents Flow::survey(OpId id) const {
  Contents contents;
  std::set<OpId> inside;
  std::set<OpId> assigned;
  std::set<OpId> loaded;
  std::set<OpId> stored;
  bool takes = false;
  const auto visit = [&](OpId inner) {
    const Op& op = kernel_[inner];
    if (op.kind == OpKind::Var || !op.regions.empty()) inside.insert(inner);
    if (op.kind == OpKind::Set && !inside.contains(op.operands[0])) assigned.insert(op.operands[0]);
    contents.leaves |= op.kind == OpKind::Exit && !inside.contains(op.info<ExitInfo>().target);
    contents.operations += is_access(op.kind) || (is_primitive(op.kind) && op.kind != OpKind::Convert);
    contents.loops |= is_loop(op.kind) && op.info<LoopInfo>().unroll != 0;
    contents.collectives |= effect_of(op.kind) == Effect::Collective;
    const std::optional<AccessParts> access = element_access(kernel_, op);
    const OpId root = access ? root_of(kernel_, access->storage) : OpId{};
    if (!root || kernel_[root].kind == OpKind::Local) return;
    contents.memory = true;
    (reads(op) ? loaded : stored).insert(root);
    if (op.kind != OpKind::Atomic) return;
    const AtomicKind atomic = op.info<AccessInfo>().atomic;
    takes |= atomic == AtomicKind::Take;
    contents.waits_on_memory |= atomic == AtomicKind::Load && kernel_[root].kind != OpKind::Shared;
  };
  for (const Region& region : kernel_[id].regions) walk(kernel_, region, visit);
  contents.waits_on_memory &= contents.leaves && !takes;
  contents.updates = std::ranges::any_of(stored, [&](OpId root) { return loaded.contains(root); });
  contents.assigned.assign(assigned.begin(), assigned.end());
  return contents;
}

// Marks all that addresses and branches are computed from. A write steers if what it writes to does.
void Flow::find_steering(const std::vector<OpId>& ops) {
  std::unordered_multimap<OpId, OpId> writers;
  std::vector<OpId> pending;
  const auto want = [&](std::span<const OpId> values) {
    pending.insert(pending.end(), values.begin(), values.end());
  };
  for (const OpId id : ops) {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::Set) writers.emplace(op.operands[0], id);
    if (op.kind == OpKind::If || op.kind == OpKind::For || op.kind == OpKind::Invoke) pending.push_back(id);
    if (op.kind == OpKind::Machine) want(address_operands(op));
    const std::optional<AccessParts> access = element_access(kernel_, op);
    if (!access) continue;
    const OpId root = root_of(kernel_, access->storage);
    if (!access->values.empty()) writers.emplace(root, id);
    if (kernel_[root].kind == OpKind::Local) continue;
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
    OpId written = id;
    if (const std::optional<AccessParts> access = element_access(kernel_, op); access && reads(op)) {
      written = root_of(kernel_, access->storage);
      if (steers_[written.index]) written = {};
      if (written) steers_[written.index] = true;
    }
    for (auto [writer, end] = writers.equal_range(written); writer != end; ++writer)
      pending.push_back(writer->second);
    if (op.kind != OpKind::Machine || element_access(kernel_, op)) want(op.operands);
  }
}

void Flow::mark_data(OpId id, OpId array) {
  if (!array || data_[id.index]) return;
  data_[id.index] = array;
  changed_ = true;
}

// What an atomic gives depends on the order of the threads, as if it were data.
void Flow::trace_read(OpId id, OpId array) {
  const OpId root = root_of(kernel_, array);
  mark_data(
      id, kernel_[root].kind == OpKind::Buffer || kernel_[id].kind == OpKind::Atomic ? array : data_of(root));
}

// A storage's data is that of its contents, and a loop's that of the conditions under which it is left.
void Flow::trace_data(const Region& region, OpId control) {
  for (const OpId id : region) {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::Array || is_storage(op.kind) || op.kind == OpKind::Pipeline) continue;
    const std::optional<AccessParts> access = element_access(kernel_, op);
    if (access || op.kind == OpKind::Box) trace_read(id, access ? access->array : op.operands[0]);
    const size_t used = op.kind == OpKind::For ? 1 : op.operands.size();
    for (const OpId operand : std::span(op.operands).first(used)) mark_data(id, data_of(operand));
    if (op.kind == OpKind::Var) declared_under_[id.index] = control;
    if (op.kind == OpKind::Exit) mark_data(op.info<ExitInfo>().target, control);
    if (op.kind == OpKind::Set) {
      const OpId variable = op.operands[0];
      mark_data(variable, data_of(id));
      if (control != declared_under_[variable.index]) mark_data(variable, control);
    }
    if (access) {
      for (const OpId value : access->values) mark_data(root_of(kernel_, access->storage), data_of(value));
    }
    if (is_instruction(op, Instruction::CopyAsync)) mark_data(root_of(kernel_, op.operands[0]), data_of(id));
    for (const Region& inner : op.regions) trace_data(inner, data_of(id) ? data_of(id) : control);
  }
}

}  // namespace safecuda::report
