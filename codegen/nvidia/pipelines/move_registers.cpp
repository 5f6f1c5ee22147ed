// Moves registers between the members of a team.
#include <algorithm>
#include <map>

#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/pipelines/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

class RegisterMover {
 public:
  explicit RegisterMover(Function& kernel) : kernel_(kernel) {}

  void move() {
    std::map<int, std::vector<OpId>> teams;
    walk(kernel_, kernel_.body, [&](OpId id) {
      const auto* info = std::get_if<InvokeInfo>(&kernel_[id].attribute);
      if (info != nullptr && info->team != 0) teams[info->team].push_back(id);
    });
    for (const auto& [number, members] : teams) move_within(members);
  }

 private:
  const InvokeInfo& info_of(OpId member) const { return kernel_[member].info<InvokeInfo>(); }
  int wanted_by(OpId member) const { return info_of(member).registers.value_or(at_entry_); }
  int threads_of(OpId member) const { return info_of(member).size * info_of(member).repetitions; }

  // A team for which moving is not safe keeps what the block was launched with, which changes no result.
  void move_within(const std::vector<OpId>& team) {
    std::vector<OpId> members = team;
    std::erase_if(members, [&](OpId member) { return wanted_by(member) == at_entry_; });
    int excess = 0;
    int threads = 0;
    for (const OpId member : members) {
      excess += (wanted_by(member) - at_entry_) * threads_of(member);
      threads += threads_of(member);
    }
    if (members.empty() || excess > 0 || is_in_moved_team(team.back())) return;
    const bool restores = !ends_kernel(team.back());
    if (restores && !can_restore(team)) return;

    if (restores && !barrier_) barrier_ = kNamedBarriers - ++kernel_.plan.reserved_barriers;
    for (const OpId member : members) {
      Region& body = kernel_[member].body();
      const Span span = kernel_[member].span;
      insert_at(kernel_, body, 0, span, [&](Builder& b) { change(b, at_entry_, wanted_by(member)); });
      if (!restores) continue;
      insert_at(kernel_, body, body.size(), span, [&](Builder& b) {
        // A member that took its registers back before another had taken them would starve that one.
        issue(b, Instruction::NamedSync, {b.i32(barrier_.value_or(0))}, threads);
        change(b, wanted_by(member), at_entry_);
      });
    }
    append(moved_, team);
    if (!restores) return;
    Region& region = nesting_.region(team.back());
    insert_at(kernel_, region, position_of(region, team.back()) + 1, kernel_[team.back()].span,
              [](Builder& b) { add_barrier(b, BarrierReach::Block, "a team"); });
  }

  static void change(Builder& b, int from, int to) {
    issue(b, to > from ? Instruction::RaiseRegisters : Instruction::LowerRegisters, {}, to);
  }

  bool is_in_moved_team(OpId member) const {
    return std::ranges::any_of(moved_, [&](OpId outer) { return nesting_.is_inside(member, outer); });
  }

  bool can_restore(const std::vector<OpId>& team) const {
    const OpId parent = nesting_.scope(team.back());
    return (!parent || info_of(parent).size == kernel_.plan.threads) &&
           std::ranges::all_of(
               team, [&](OpId member) { return exits_from(kernel_, kernel_[member].body()).empty(); });
  }

  bool ends_kernel(OpId last) const {
    const auto does_something = [&](OpId id) {
      const Op& op = kernel_[id];
      const Effect effect = effect_of(op.kind);
      return effect != Effect::Pure && effect != Effect::Marker && op.kind != OpKind::Exit &&
             !is_instruction(op, Instruction::ClusterSync);
    };
    for (OpId id = last; id; id = nesting_.parent(id)) {
      if (is_loop(kernel_[id].kind) || std::ranges::any_of(nesting_.after(id), does_something)) return false;
    }
    return true;
  }

  Function& kernel_;
  Nesting nesting_{kernel_};
  int at_entry_ = launch_registers(kernel_.plan.threads, kernel_.plan.max_registers);
  std::optional<int> barrier_;
  std::vector<OpId> moved_;
};

}  // namespace

// The front end fixes the launch's registers in a kernel whose teams have `REGS`.
// ptxas may find no way to give out registers that move where there is a call, and printf is always one.
void move_registers(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  if (lowering.target.can_move_registers() && kernel.plan.max_registers &&
      !contains(kernel, kernel.body, OpKind::Printf))
    RegisterMover(kernel).move();
}

bool forget_unmoved_registers(const Function& lowered, Function& source) {
  const auto raises = [&](OpId id) { return is_instruction(lowered[id], Instruction::RaiseRegisters); };
  bool found = false;
  walk(lowered, lowered.body, [&](OpId id) {
    const auto* info = std::get_if<InvokeInfo>(&lowered[id].attribute);
    if (info == nullptr || info->registers <= lowered.plan.max_registers || contains(lowered, id, raises))
      return;
    source[id].info<InvokeInfo>().registers.reset();
    found = true;
  });
  return found;
}

}  // namespace safecuda::codegen
