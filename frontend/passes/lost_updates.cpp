// Warns of an update that is made of an atomic load and an atomic store. It is no race, and is seldom meant.
#include <algorithm>

#include "base/lists.h"
#include "frontend/passes/pass.h"
#include "frontend/passes/passes.h"
#include "ir/effects.h"

namespace safecuda::frontend {
namespace {

bool is_atomic(const ir::Op& op, ir::AtomicKind kind) {
  return op.kind == OpKind::Atomic && op.info<ir::AccessInfo>().atomic == kind;
}

// An atomic load of the stored element, from which the stored value is computed.
OpId load_behind(const ir::Function& function, const ir::AccessParts& store) {
  const auto operands_of = [&](OpId id) {
    return ir::is_primitive(function[id].kind) ? function[id].operands : std::vector<OpId>{};
  };
  for (const OpId id : reachable(std::vector{store.values.back()}, operands_of)) {
    const ir::Op& op = function[id];
    if (!is_atomic(op, ir::AtomicKind::Load)) continue;
    const ir::AccessParts load = ir::access_parts(function, op);
    const auto are_alike = [&](OpId one, OpId other) { return are_spelled_alike(function, one, other); };
    if (load.array == store.array && std::ranges::equal(load.coordinates, store.coordinates, are_alike))
      return id;
  }
  return {};
}

}  // namespace

void warn_of_lost_updates(PassRun& run) {
  const ir::Function& function = run.function;
  ir::walk(function, function.body, [&](OpId id) {
    const ir::Op& op = function[id];
    // Unsafe code may hold a lock.
    if (!is_atomic(op, ir::AtomicKind::Store) || is_unsafe(op)) return;
    const OpId load = load_behind(function, ir::access_parts(function, op));
    if (!load) return;
    run.reject(Code::Race, op.span,
               "this update is lost if another thread changes the element after it is read",
               {{function[load].span, "it is read here"}},
               {"use one atomic, such as `atomic_add`, `atomic_max` or `atomic_cas`; or plain accesses, if "
                "no other thread touches it"});
    run.errors.back().severity = Severity::Warning;
  });
}

}  // namespace safecuda::frontend
