// Guards the accesses that a counter's number keeps apart, where it has been put in 32 bits.
// A product of it, or a type of 8 or 16 bits, is taken to wrap on purpose, and gets no check.
#include <fmt/format.h>

#include <map>

#include "base/lists.h"
#include "frontend/passes/pass.h"
#include "ir/build/edit.h"
#include "ir/effects.h"

namespace safecuda::frontend {
namespace {

class NarrowedTakes {
 public:
  explicit NarrowedTakes(const ir::Function& function) : function_(function) {
    ir::walk(function, function.body, [&](OpId id) {
      if (function[id].kind != OpKind::Set) return;
      const ir::SetParts set = ir::set_parts(function[id]);
      assigned_[set.variable].push_back(set.value);
    });
  }

  // The conversions of which a plain access's indices are sums or multiples.
  std::set<OpId> behind(const ir::Op& op) {
    if ((op.kind != OpKind::Load && op.kind != OpKind::Store) || is_unsafe(op)) return {};
    const ir::AccessParts access = ir::access_parts(function_, op);
    if (function_[access.storage].kind == OpKind::Local) return {};
    std::set<OpId> found = reachable(std::vector(access.coordinates.begin(), access.coordinates.end()),
                                     [&](OpId id) { return addends_of(function_[id]); });
    std::erase_if(found, [&](OpId id) { return !narrows_a_take(function_[id]); });
    return found;
  }

 private:
  static std::vector<OpId> addends_of(const ir::Op& op) {
    const bool is_linear = op.kind == OpKind::Add || op.kind == OpKind::Sub || op.kind == OpKind::Mul ||
                           op.kind == OpKind::Convert;
    return is_linear && ir::is_integer(op.type) ? op.operands : std::vector<OpId>{};
  }

  std::vector<OpId> sources_of(OpId id) {
    const ir::Op& op = function_[id];
    if (op.kind == OpKind::Get) return assigned_[op.operand()];
    if (op.kind == OpKind::Mul) return {};
    return op.kind == OpKind::Shuffle || op.kind == OpKind::Relayed ? op.operands : addends_of(op);
  }

  bool narrows_a_take(const ir::Op& op) {
    if (op.kind != OpKind::Convert || !ir::is_integer(op.type) || ir::size_of(op.type) != 4 ||
        function_[op.operand()].type != ir::Type::I64)
      return false;
    return std::ranges::any_of(reachable(op.operands, [&](OpId id) { return sources_of(id); }),
                               [&](OpId id) { return is_take(function_[id]); });
  }

  const ir::Function& function_;
  std::map<OpId, std::vector<OpId>> assigned_;
};

}  // namespace

void check_narrowed_takes(PassRun& run) {
  ir::Function& function = run.function;
  if (std::ranges::none_of(function.ops, ir::is_take)) return;
  NarrowedTakes takes(function);
  std::set<OpId> scattered;
  ir::walk(function, function.body, [&](OpId id) {
    if (function[id].kind == OpKind::Store && !takes.behind(function[id]).empty())
      scattered.insert(ir::access_parts(function, function[id]).storage);
  });
  ir::surround_ops(function, function.body, [&](ir::Builder& b, OpId id) {
    for (const OpId narrow : takes.behind(b[id])) {
      if (!scattered.contains(ir::access_parts(function, b[id]).storage)) return;
      const OpId wide = b[narrow].operand();
      const OpId fits = b.binary(OpKind::Eq, b.convert(narrow, ir::Type::I64), wide);
      const OpId check =
          b.add(OpKind::Check, ir::Type::Bool, {fits, wide},
                ir::CheckInfo{.message = {"the counter's number ",
                                          fmt::format(" does not fit in `{}`", name_of(b[narrow].type))},
                              .fix = "keep what `take` gives in a `long`"});
      const OpId guard = b.both(ir::access_parts(function, b[id]).guard, check);
      ir::guard_of(b[id]) = guard;
    }
  });
}

}  // namespace safecuda::frontend
