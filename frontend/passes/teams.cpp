// Forms teams, and checks their registers and the bodies of their pipelines.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "frontend/passes/pass.h"

namespace safecuda::frontend {
namespace {

bool holds_slot(const ir::Op& op) { return op.kind == OpKind::Produce || op.kind == OpKind::Consume; }

class Teams {
 public:
  explicit Teams(PassRun& run) : run_(run), function_(run.function) {}

  void form() {
    survey(function_.body);
    if (run_.errors.empty()) form_in(function_.body);
  }

 private:
  const ir::InvokeInfo& info(OpId invoke) const { return function_[invoke].info<ir::InvokeInfo>(); }
  Note declared(OpId ring) const { return {function_[ring].span, "the pipeline"}; }
  const std::string& name_of(OpId ring) const { return function_[ring].info<ir::PipelineInfo>().name; }

  void survey(const Region& region) {
    const size_t outer = around_.size();
    for (const OpId id : region) {
      const ir::Op& op = function_[id];
      if (op.kind == OpKind::Exit) check_jump(op);
      if (holds_slot(op)) note_use(op);
      around_.push_back(id);
      for (const Region& inner : op.regions) survey(inner);
      if (op.kind != OpKind::Pipeline) around_.pop_back();
    }
    around_.resize(outer);
  }

  void check_jump(const ir::Op& jump) {
    for (auto left = around_.rbegin(); *left != jump.info<ir::ExitInfo>().target; ++left) {
      const ir::Op& op = function_[*left];
      if (holds_slot(op)) {
        return run_.reject(Code::Divergence, jump.span,
                           fmt::format("no jump leaves the body of `{}`", ir::traits_of(op.kind).name),
                           {{op.span, "its slot would never be handed on"}},
                           {"set a variable inside, and test it after the body"});
      }
      if (op.kind == OpKind::Pipeline && op.info<ir::PipelineInfo>().blocks > 1) {
        return run_.reject(
            Code::Divergence, jump.span,
            fmt::format("no jump passes the closing brace of `{}`, which is a barrier of its cluster",
                        name_of(*left)),
            {declared(*left)}, {"put the work under an `if`, or jump before the declaration"});
      }
    }
  }

  void note_use(const ir::Op& use) {
    const OpId ring = use.operand();
    for (auto outer = around_.rbegin(); *outer != ring; ++outer) {
      const ir::Op& op = function_[*outer];
      if (op.kind == OpKind::Invoke && users_[ring].insert(*outer).second) rings_[*outer].push_back(ring);
      if (!holds_slot(op) || op.operand() != ring) continue;
      return run_.reject(Code::Deadlock, use.span,
                         fmt::format("the bodies of `{}` do not nest", name_of(ring)),
                         {{op.span, "this one still holds its slot"}, declared(ring)},
                         {"end the outer body first, or use a second pipeline"});
    }
  }

  // An invoke of another name of its pattern that uses the ring, and that is not among `members`.
  OpId partner_outside(OpId invoke, OpId ring, std::span<const OpId> members) const {
    for (const OpId other : users_.at(ring)) {
      const auto has_its_name = [&](OpId member) { return info(member).offset == info(other).offset; };
      if (info(other).pattern == info(invoke).pattern && std::ranges::none_of(members, has_its_name))
        return other;
    }
    return {};
  }

  bool is_linked(OpId id) {
    if (function_[id].kind != OpKind::Invoke) return false;
    return info(id).registers || std::ranges::any_of(rings_[id], [&](OpId ring) {
             return bool(partner_outside(id, ring, {&id, 1}));
           });
  }

  // The invokes that follow one another from `start`, naming each group once, up to the last linked one.
  std::vector<OpId> members_from(const Region& region, size_t start) {
    std::vector<OpId> members;
    for (const OpId id : std::span(region).subspan(start)) {
      if (function_[id].kind == OpKind::Gap) continue;
      const auto excludes = [&](OpId member) {
        return info(member).pattern != info(id).pattern || info(member).offset == info(id).offset;
      };
      if (function_[id].kind != OpKind::Invoke || std::ranges::any_of(members, excludes)) break;
      members.push_back(id);
    }
    while (!is_linked(members.back())) members.pop_back();
    return members;
  }

  void form_in(Region& region) {
    for (size_t i = 0; i < region.size(); i++) {
      if (is_linked(region[i]) && info(region[i]).team == 0) {
        const std::vector<OpId> members = members_from(region, i);
        if (is_complete(members)) check_registers(members);
        team_count_++;
        for (const OpId member : members) function_[member].info<ir::InvokeInfo>().team = team_count_;
        const auto first = region.begin() + static_cast<ptrdiff_t>(i);
        const auto end = std::find(first, region.end(), members.back()) + 1;
        region.erase(std::ranges::copy(members, first).out, end);
      }
      for (Region& inner : function_[region[i]].regions) form_in(inner);
    }
  }

  bool is_complete(const std::vector<OpId>& members) {
    for (const OpId member : members) {
      for (const OpId ring : rings_[member]) {
        const OpId missing = partner_outside(member, ring, members);
        if (!missing) continue;
        if (!broken_.insert(ring).second) return false;
        run_.reject(Code::Deadlock, function_[member].span,
                    fmt::format("`{}` links {} to {}, so they must run side by side, as a team",
                                name_of(ring), info(member).what, info(missing).what),
                    {{function_[missing].span, "this is not part of its team"}, declared(ring)},
                    {"write the invokes one after the other, with nothing between them, and each name once"});
        return false;
      }
    }
    return true;
  }

  // The threads that have no `REGS` keep what they were launched with.
  void check_registers(const std::vector<OpId>& members) {
    if (function_.kind != ir::FunctionKind::Kernel) return;
    const int launched = launch_registers(function_.plan.threads, function_.plan.max_registers);
    const int threads = info(members[0]).period;
    int others = threads;
    int needed = 0;
    std::vector<std::string> sum;
    std::vector<Note> notes;
    for (const OpId member : members) {
      const ir::InvokeInfo& name = info(member);
      if (!name.registers) continue;
      others -= name.size;
      needed += name.size * *name.registers;
      sum.push_back(fmt::format("{} threads x {} for {}", name.size, *name.registers, name.what));
      const ir::Op& cut = function_[ir::invoke_parts(function_[member]).member];
      if (cut.kind != OpKind::Const)
        notes.push_back({cut.span, fmt::format("{} registers", *name.registers)});
    }
    if (sum.empty()) return;
    if (run_.target.can_move_registers()) function_.plan.max_registers = launched;
    needed += others * launched;
    if (needed <= threads * launched) return;
    if (others > 0) sum.push_back(fmt::format("{} other threads x {}", others, launched));
    notes.push_back({function_.span, fmt::format("its blocks start with {} registers a thread", launched)});
    run_.reject(Code::Resource, function_[members[0]].span,
                fmt::format("this team needs {} registers, and its {} threads are launched with {}", needed,
                            threads, threads * launched),
                std::move(notes),
                {fmt::format("the sum is {}", fmt::join(sum, " + ")),
                 "a group gains only what another, of the same team, gives up: lower a `REGS`"});
  }

  PassRun& run_;
  ir::Function& function_;
  std::vector<OpId> around_;                 // The operations that hold the current one, and the live rings.
  std::map<OpId, std::set<OpId>> users_;     // For each ring, the invokes inside its life that use it,
  std::map<OpId, std::vector<OpId>> rings_;  // and the other way round.
  std::set<OpId> broken_;
  int team_count_ = 0;
};

}  // namespace

void form_teams(PassRun& run) { Teams(run).form(); }

}  // namespace safecuda::frontend
