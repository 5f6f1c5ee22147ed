#include "report/structure.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "codegen/nvidia/barrier_plan.h"
#include "ir/memory/shared_memory.h"
#include "report/sample/flow.h"
#include "report/words.h"
#include "target/hardware.h"

namespace safecuda::report {

using namespace ir;

namespace {

std::string name_of_group(Level level) {
  if (level.unit == Unit::Grid) return "the grid";
  if (level.unit == Unit::Block)
    return level.count == 1 ? "the block" : fmt::format("a cluster of {} blocks", level.count);
  return level.count == kWarpSize ? "a warp" : fmt::format("a group of {}", counted(level.count, "thread"));
}

std::string describe_invoke(const InvokeInfo& info) {
  std::string text = info.what + ": ";
  if (info.unit != Unit::Thread)
    return text + (info.size == 1 ? "each block" : fmt::format("groups of {} blocks", info.size));
  text += fmt::format("{} of {}", counted(info.repetitions, "group"), counted(info.size, "thread"));
  if (info.size < info.period) text += fmt::format(", from thread {} of each {}", info.offset, info.period);
  if (info.registers) text += fmt::format(", with {} registers", *info.registers);
  return text;
}

class Outliner {
 public:
  explicit Outliner(const Function& checked) : kernel_(checked), flow_(checked) {}

  Structure run() {
    std::vector<std::string_view> extents;
    for (const Expression& extent : kernel_.plan.grid) extents.emplace_back(extent.text);
    const std::string blocks = extents.empty() ? "as many blocks as fill the GPU, each"
                                               : fmt::format("`{}` blocks", fmt::join(extents, "` x `"));
    structure_.grid = {"grid",
                       fmt::format("the grid: {} of {}", blocks, counted(kernel_.plan.threads, "thread")),
                       kernel_.span};
    visit(kernel_.body, {Unit::Grid}, {}, structure_.grid);
    return std::move(structure_);
  }

 private:
  void visit(const Region& region, Level level, OpId call, Scope& parent) {
    for (const OpId id : region) {
      const Op& op = kernel_[id];
      if (op.kind == OpKind::Barrier) add_barrier(op, level);
      if (op.kind == OpKind::Check && !op.info<CheckInfo>().proved) add_check(id, op, call);
      std::optional<Scope> scope = scope_of(op);
      if (scope) scope->span = op.span;
      const auto* invoke = std::get_if<InvokeInfo>(&op.attribute);
      const Level within = invoke != nullptr ? Level{invoke->unit, invoke->size} : level;
      for (const Region& inner : op.regions)
        visit(inner, within, op.kind == OpKind::Call ? id : call, scope ? *scope : parent);
      const bool is_plain =
          op.kind == OpKind::Call ? !op.info<CallInfo>().shared_budget : is_threads_call(op);
      if (scope && !(is_plain && scope->inside.empty())) parent.inside.push_back(std::move(*scope));
    }
  }

  std::optional<Scope> scope_of(const Op& op) const {
    if (op.kind == OpKind::Invoke) return Scope{"group", describe_invoke(op.info<InvokeInfo>())};
    if (op.kind == OpKind::Call) {
      const auto& budget = op.info<CallInfo>().shared_budget;
      return Scope{"call",
                   fmt::format("`{}`{}", op.info<CallInfo>().name,
                               budget ? ", with a budget of " + counted(budget->bytes, "shared byte") : "")};
    }
    if (op.kind == OpKind::Shared) {
      const auto& info = op.info<StorageInfo>();
      return Scope{"shared",
                   fmt::format("shared {}: {}", quoted_name(info.name), counted(info.bytes, "byte"))};
    }
    if (op.kind == OpKind::Pipeline) {
      const auto& info = op.info<PipelineInfo>();
      return Scope{"pipeline", fmt::format("pipeline `{}`: {} of {}", info.name, counted(info.depth, "slot"),
                                           counted(info.slot_bytes, "byte"))};
    }
    if (op.kind != OpKind::Produce && op.kind != OpKind::Consume) return std::nullopt;
    const std::string_view verb = traits_of(op.kind).name;
    return Scope{verb,
                 fmt::format("{}s slots of `{}`", verb, kernel_[op.operand()].info<PipelineInfo>().name)};
  }

  void add_barrier(const Op& op, Level level) {
    const auto& info = op.info<BarrierInfo>();
    if (info.reach == BarrierReach::Warp)
      level = {Unit::Thread, level.unit == Unit::Thread ? std::min(level.count, kWarpSize) : kWarpSize};
    if (info.reach == BarrierReach::Block) level = {Unit::Block};
    Barrier barrier{op.span, name_of_group(level), info.what, info.after, info.before};
    const auto same = std::ranges::find_if(structure_.barriers, [&](const Barrier& other) {
      return std::tie(other.span, other.group, other.after, other.before) ==
             std::tie(barrier.span, barrier.group, barrier.after, barrier.before);
    });
    if (same == structure_.barriers.end()) return structure_.barriers.push_back(std::move(barrier));
    same->count++;
  }

  // One index may need several Checks.
  void add_check(OpId id, const Op& op, OpId call) {
    if (!checked_places_.emplace(call, op.span).second) return;
    const auto same = std::ranges::find(structure_.checks, op.span, &RuntimeCheck::span);
    if (same != structure_.checks.end()) {
      same->count++;
      return;
    }
    const auto& info = op.info<CheckInfo>();
    structure_.checks.push_back(
        {op.span, fmt::to_string(fmt::join(info.message, "?")),
         (info.remedy ? info.remedy->title + " to remove it: " : "") + reason_for(id, info)});
  }

  std::string reason_for(OpId id, const CheckInfo& info) const {
    if (const OpId array = flow_.data_of(id); array && info.on_data)
      return fmt::format("it depends on what `{}` holds", kernel_[array].info<ArrayInfo>().name);
    if (info.kind == CheckKind::Assert) return "it does not follow from the parameters' conditions";
    return info.on_data ? "it depends on data, or on a value that the checker does not track"
                        : "the solver gave up on it";
  }

  const Function& kernel_;
  Flow flow_;
  Structure structure_;
  std::set<std::pair<OpId, Span>> checked_places_;
};

// What `describe` says of the body's operations, each thing once.
std::string list_users(const Function& kernel, const std::function<std::string(const Op&)>& describe) {
  std::vector<std::string> users;
  walk(kernel, kernel.body, [&](OpId id) {
    std::string user = describe(kernel[id]);
    if (!user.empty() && std::ranges::count(users, user) == 0) users.push_back(std::move(user));
  });
  return fmt::to_string(fmt::join(users, ", "));
}

std::string threads_used_by(const Op& op) {
  const auto* info = std::get_if<InvokeInfo>(&op.attribute);
  if (info == nullptr || info->unit != Unit::Thread || is_threads_call(op)) return "";
  return fmt::format("{} x {} for {}", info->repetitions, info->size, info->what);
}

std::string registers_used_by(const Op& op) {
  const auto* info = std::get_if<InvokeInfo>(&op.attribute);
  return info != nullptr && info->registers ? fmt::format("{} in {}", *info->registers, info->what) : "";
}

// The kernel's come last, from the lowered ir, which has the tiles' scratch.
void add_shared_budgets(const Function& checked, const Function& lowered, const Target& target,
                        const codegen::BarrierPlan& barriers, std::vector<Budget>& budgets) {
  const std::vector<SharedUse> uses = shared_uses(checked, target);
  for (const SharedUse& use : uses) {
    const bool is_listed = std::ranges::any_of(budgets, [&](const Budget& other) {
      return other.span == use.span && other.used == use.bytes && other.is_declared;
    });
    if (!is_listed)
      budgets.push_back(
          {"shared bytes", fmt::format("`{}`", use.owner), use.span, use.bytes, use.limit, true, use.sum});
  }
  std::set<std::pair<std::string, int64_t>> listed;
  int64_t sum = 0;
  std::string scratch = list_users(lowered, [&](const Op& op) {
    const auto* info = op.kind == OpKind::Shared ? &op.info<StorageInfo>() : nullptr;
    if (info != nullptr && listed.emplace(info->name, info->bytes).second) sum += info->bytes;
    return info == nullptr ? "" : fmt::format("{} for {}", info->bytes, quoted_name(info->name));
  });
  if (sum > lowered.plan.shared_bytes) scratch += " (some use the same bytes in turn)";
  if (checked.shared_budget && lowered.plan.budgeted_shared_bytes > *budgets.back().used) {
    budgets.back().used = lowered.plan.budgeted_shared_bytes;
    budgets.back().users = scratch;
  }
  const int64_t for_barriers = barriers.shared_bytes - lowered.plan.shared_bytes;
  if (for_barriers > 0)
    scratch += fmt::format("{}{} for barriers", scratch.empty() ? "" : ", ", for_barriers);
  budgets.push_back(
      {"shared bytes", "a block", checked.span, barriers.shared_bytes, target.shared_bytes, false, scratch});
}

// Lowering's own order the uses of scratch memory and set up rings.
void add_barriers_of_lowering(const Function& lowered, const Sources& sources,
                              const codegen::BarrierPlan& plan, std::vector<Barrier>& barriers) {
  walk(lowered, lowered.body, [&](OpId id) {
    const Op& op = lowered[id];
    if (op.kind != OpKind::Barrier || std::ranges::count(barriers, op.span, &Barrier::span) != 0) return;
    const codegen::BarrierChoice& choice = plan.choices.at(id);
    Level level{Unit::Thread, choice.threads};
    if (choice.mechanism == codegen::BarrierMechanism::Block) level = {Unit::Block};
    if (choice.mechanism == codegen::BarrierMechanism::Cluster)
      level = {Unit::Block, lowered.plan.cluster_size};
    const std::string whole =
        op.span.file ? fmt::format("`{}`", excerpt(op.span, sources)) : "a tile or pipeline operation";
    barriers.push_back({op.span, name_of_group(level), "a part of " + whole});
  });
}

void add_barrier_budget(const Function& lowered, const codegen::BarrierPlan& barriers,
                        std::vector<Budget>& budgets) {
  std::map<int, std::string> users;
  int used = 1 + lowered.plan.reserved_barriers;
  for (const auto& [id, choice] : barriers.choices) {
    if (choice.mechanism != codegen::BarrierMechanism::Named || users.contains(choice.slot)) continue;
    users[choice.slot] = fmt::format(", {} for groups of {} threads", choice.groups, choice.threads);
    used += choice.groups;
  }
  if (used == 1) return;
  std::string text = "1 for the block";
  for (const auto& [slot, user] : users) text += user;
  if (lowered.plan.reserved_barriers > 0)
    text += fmt::format(", {} to stagger warpgroups", lowered.plan.reserved_barriers);
  budgets.push_back({"named barriers", "a block", lowered.span, used, kNamedBarriers, false, text});
}

}  // namespace

bool is_threads_call(const Op& op) {
  const auto* info = std::get_if<InvokeInfo>(&op.attribute);
  return info != nullptr && info->unit == Unit::Thread && info->period == 1 && info->of_call;
}

Structure structure_of(const Function& checked, const Function& lowered, const Sources& sources,
                       const Target& target, std::optional<int> registers) {
  Structure structure = Outliner(checked).run();
  const codegen::BarrierPlan barriers = codegen::plan_barriers(lowered);
  add_barriers_of_lowering(lowered, sources, barriers, structure.barriers);
  const Plan& plan = checked.plan;
  structure.budgets = {
      {"threads", "a block", checked.span, plan.threads, kMaxBlockSize, false,
       list_users(checked, threads_used_by)},
      {"registers", "a thread", checked.span, registers, register_limit(plan.threads, plan.max_registers),
       plan.max_registers.has_value(), list_users(checked, registers_used_by)}};
  add_shared_budgets(checked, lowered, target, barriers, structure.budgets);
  add_barrier_budget(lowered, barriers, structure.budgets);
  return structure;
}

}  // namespace safecuda::report
