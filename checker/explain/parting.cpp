#include "checker/explain/parting.h"

#include <fmt/format.h>

#include <ranges>

namespace safecuda::checker {
namespace {

using ir::OpId;
using ir::OpKind;

// The operations around the wanted one, outermost first, and then that one.
bool find_path(const ir::Function& function, const ir::Region& region, OpId wanted, std::vector<OpId>& path) {
  for (const OpId id : region) {
    path.push_back(id);
    const auto holds = [&](const ir::Region& inner) { return find_path(function, inner, wanted, path); };
    if (id == wanted || std::ranges::any_of(function[id].regions, holds)) return true;
    path.pop_back();
  }
  return false;
}

class SecondThread {
 public:
  SecondThread(const Analysis& analysis, Apart apart, Witness& witness)
      : a_(analysis), t_(analysis.terms), apart_(apart), witness_(witness) {}

  std::optional<Note> parting_from(OpId wanted) {
    std::vector<OpId> path;
    find_path(a_.function, a_.function.body, wanted, path);
    const ir::Region* region = &a_.function.body;
    for (size_t depth = 0; depth < path.size(); depth++) {
      const OpId id = path[depth];
      const ir::Op& op = a_.function[id];
      if (const OpId exit = jump_in({region->begin(), std::ranges::find(*region, id)})) return at_jump(exit);
      if (id == wanted) break;
      const auto leads_on = [&](const ir::Region& inner) {
        return std::ranges::count(inner, path[depth + 1]) > 0;
      };
      region = &*std::ranges::find_if(op.regions, leads_on);
      if (region != region_taken(op))
        return at(op.kind == OpKind::If ? a_.function[op.operand()].span : op.span);
      const Loop* loop = loop_of(id);
      if (!loop) continue;
      // It has left in an earlier iteration, or the header does not let it begin this one.
      if (value(loop->last) < value(loop->iteration) || !holds(loop->top)) {
        const OpId exit = jump_out_of(id, *loop);
        return exit ? at_jump(exit) : at(op.span);
      }
    }
    return std::nullopt;
  }

 private:
  Term in_run(Term term) {
    for (const Loop* loop : in_last_iteration_ | std::views::reverse)
      term = substitute(t_, term, loop->iteration, loop->last);
    return a_.threads.second(term, apart_);
  }
  Wide value(Term term) { return witness_.value(in_run(term)); }
  bool holds(Term condition) { return witness_.holds(in_run(condition)); }

  const Loop* loop_of(OpId id) const {
    const auto found = std::ranges::find_if(a_.trace.loops, [&](const Loop& loop) {
      return loop.last && t_[t_[loop.iteration].leaf()].op == id;
    });
    return found == a_.trace.loops.end() ? nullptr : &*found;
  }

  // Null if it enters none.
  const ir::Region* region_taken(const ir::Op& op) {
    if (op.kind != OpKind::If && op.kind != OpKind::Invoke) return op.regions.empty() ? nullptr : &op.body();
    const Term test =
        a_.trace.values[(op.kind == OpKind::If ? op.operand() : ir::invoke_parts(op).member).index];
    if (!test) return nullptr;
    return value(test) != 0 ? op.regions.data() : op.kind == OpKind::If ? &op.regions[1] : nullptr;
  }

  // The Exit by which it leaves the loop, unless the header ends that.
  OpId jump_out_of(OpId id, const Loop& loop) {
    if (!holds(loop.is_left)) return {};
    in_last_iteration_.push_back(&loop);
    const OpId exit = jump_in(a_.function[id].body());
    in_last_iteration_.pop_back();
    return exit;
  }

  // The Exit by which it leaves these operations, if it does not come to their end.
  OpId jump_in(std::span<const OpId> code) {
    for (const OpId id : code) {
      const ir::Op& op = a_.function[id];
      if (op.kind == OpKind::Exit) return id;
      const Loop* loop = ir::is_loop(op.kind) ? loop_of(id) : nullptr;
      const ir::Region* region = ir::is_loop(op.kind) ? nullptr : region_taken(op);
      const OpId exit = loop ? jump_out_of(id, *loop) : region ? jump_in(*region) : OpId{};
      if (exit && a_.function[exit].info<ir::ExitInfo>().target != id) return exit;
    }
    return {};
  }

  Note at(Span span) { return {span, fmt::format("{} goes another way here", witness_.second_thread())}; }

  Note at_jump(OpId exit) {
    const OpKind target = a_.function[a_.function[exit].info<ir::ExitInfo>().target].kind;
    return {a_.function[exit].span, fmt::format("{} {} here", witness_.second_thread(),
                                                ir::is_loop(target) ? "leaves the loop" : "jumps past it")};
  }

  const Analysis& a_;
  Terms& t_;
  Apart apart_;
  Witness& witness_;
  std::vector<const Loop*> in_last_iteration_;
};

}  // namespace

std::optional<Note> find_parting(const Analysis& analysis, const Point& at, Apart apart, Witness& witness) {
  return SecondThread(analysis, apart, witness).parting_from(at.op);
}

}  // namespace safecuda::checker
