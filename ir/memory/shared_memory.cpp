#include "ir/memory/shared_memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "target/hardware.h"

namespace safecuda::ir {
namespace {

// Where memory is plentiful, a use this small keeps its bytes to itself, which saves a barrier.
constexpr int64_t kSmallUseBytes = 1024;

// Who sees to it that a barrier stands between two uses of the same bytes.
enum class Reuse : uint8_t {
  Checked,  // The checker, which treats them as it does any race.
  Ordered,  // The layout, which names the Gaps.
  Sparing,  // The same, and small uses share nothing.
};

// One way of counting a use, or a whole group's uses: its size, and how that came about.
struct Amount {
  int64_t bytes = 0;
  std::string sum{};
  std::vector<Note> notes{};
  int64_t alignment = 1;
};

struct Total {
  Amount budgeted;  // As the language counts.
  Amount actual;    // As it is laid out.
  std::vector<OpId> storages{};
};

// A Gap or a Barrier of the group, which control passes on every way to some later operation.
struct Point {
  OpId op{};
  int time = -1;
};

// The latest of each kind.
struct Approach {
  Point gap{};
  Point barrier{};
};

// A Shared storage, an Invoke or a call with a budget, as one group sees it.
struct Use {
  Total total;
  const InvokeInfo* sibling = nullptr;
  // How many uniform gaps the group had passed when it began, and when it ended.
  int first = 0;
  int last = 0;

  // These count the group's operations.
  int end = 0;
  Approach approach{};
  std::vector<int> loops{};  // When each loop around it began. One around the whole group began at 0.
  bool is_lowerings = false;
};

// The time after which a barrier must come, before `use`, if `other` has had its bytes.
std::optional<int> last_conflict(const Use& use, const Use& other, bool other_is_earlier) {
  if (other_is_earlier) return other.end;
  const auto shared_end = std::ranges::mismatch(use.loops, other.loops).in1;
  return shared_end == use.loops.begin() ? std::nullopt : std::optional(*std::prev(shared_end));
}

bool can_be_ordered(const Use& use, std::optional<int> conflict) {
  return !conflict || std::max(use.approach.gap.time, use.approach.barrier.time) > *conflict;
}

bool are_siblings(const Use& a, const Use& b) {
  return a.sibling != nullptr && b.sibling != nullptr && a.sibling->pattern == b.sibling->pattern;
}

bool may_share(const Use& earlier, const Use& later, Reuse reuse) {
  const bool side_by_side = are_siblings(earlier, later) && earlier.sibling->offset != later.sibling->offset;
  if (side_by_side || earlier.last >= later.first) return false;
  if (reuse == Reuse::Checked) return true;
  const bool is_small = std::min(earlier.total.actual.bytes, later.total.actual.bytes) <= kSmallUseBytes;
  return (reuse == Reuse::Ordered || !is_small) &&
         can_be_ordered(later, last_conflict(later, earlier, true)) &&
         can_be_ordered(earlier, last_conflict(earlier, later, false));
}

// Gives each use the lowest offset that is free of those that it may not share with.
std::vector<int64_t> place(const std::vector<Use>& uses, Amount Total::* amount, Reuse reuse, Amount& total) {
  std::vector<int64_t> sizes;
  for (const Use& use : uses) {
    // All invokes of one name take the room of the largest, so that they leave no holes between siblings.
    int64_t size = (use.total.*amount).bytes;
    for (const Use& other : uses) {
      if (are_siblings(use, other) && use.sibling->offset == other.sibling->offset) {
        size = std::max(size, (other.total.*amount).bytes);
      }
    }
    sizes.push_back(size);
  }
  std::vector<int64_t> offsets(uses.size());
  std::vector<std::optional<size_t>> below(uses.size());
  std::optional<size_t> top;
  for (size_t i = 0; i < uses.size(); i++) {
    const int64_t alignment = (uses[i].total.*amount).alignment;
    total.alignment = std::max(total.alignment, alignment);
    std::vector<size_t> rivals;
    for (size_t j = 0; j < i; j++) {
      if (!may_share(uses[j], uses[i], reuse)) rivals.push_back(j);
    }
    std::ranges::sort(rivals, {}, [&](size_t j) { return offsets[j]; });
    for (const size_t j : rivals) {
      if (offsets[j] < offsets[i] + sizes[i] && offsets[i] < offsets[j] + sizes[j]) {
        offsets[i] = round_up(offsets[j] + sizes[j], alignment);
        below[i] = j;
      }
    }
    if (offsets[i] + sizes[i] > total.bytes) {
      total.bytes = offsets[i] + sizes[i];
      top = i;
    }
  }
  for (; top; top = below[*top]) {
    const Amount& part = uses[*top].total.*amount;
    total.sum = total.sum.empty() ? part.sum : fmt::format("{} + {}", part.sum, total.sum);
    total.notes.insert(total.notes.begin(), part.notes.begin(), part.notes.end());
  }
  return offsets;
}

class Placer {
 public:
  Placer(Function& function, Reuse reuse, Diagnostics& diagnostics)
      : function_(function), reuse_(reuse), diagnostics_(diagnostics) {}

  Orderings lay_out(const Target& target) {
    const Total total = of_group(function_.body, false);
    function_.plan.budgeted_shared_bytes = total.budgeted.bytes;
    function_.plan.shared_bytes = total.actual.bytes;
    if (function_.kind != FunctionKind::Kernel) return {};
    if (const auto& budget = function_.shared_budget) {
      count_against(*budget, total.budgeted, function_.name);
    }
    const std::string whose = fmt::format("a block on {} can have", target.name);
    if (fits(total.budgeted, target.shared_bytes, function_.span, function_.name, whose)) {
      fits(total.actual, target.shared_bytes, function_.span, function_.name, whose);
    }
    return std::move(ordering_);
  }

  const std::vector<SharedUse>& uses() const { return uses_; }

 private:
  void count_against(const SharedBudget& budget, const Amount& amount, const std::string& who) {
    fits(amount, budget.bytes, budget.span, who, "its budget is");
    uses_.push_back({who, budget.span, amount.bytes, budget.bytes, amount.sum});
  }

  // Offsets come out relative to the start of the group's own share.
  Total of_group(const Region& region, bool repeats) {
    Timeline group;
    if (repeats) group.loops.push_back(0);
    collect(region, group, {});
    Total total;
    place(group.uses, &Total::budgeted, Reuse::Checked, total.budgeted);
    const std::vector<int64_t> offsets = place(group.uses, &Total::actual, reuse_, total.actual);
    if (reuse_ != Reuse::Checked) order(group.uses, offsets);
    for (size_t i = 0; i < offsets.size(); i++) {
      for (const OpId storage : group.uses[i].total.storages) {
        function_[storage].info<StorageInfo>().offset += offsets[i];
        total.storages.push_back(storage);
      }
    }
    return total;
  }

  bool fits(const Amount& amount, int64_t limit, Span span, const std::string& who,
            const std::string& whose) {
    if (amount.bytes <= limit) return true;
    diagnostics_.report(
        {.code = Code::Resource,
         .span = span,
         .message =
             fmt::format("`{}` needs {} bytes of shared memory, and {} {}", who, amount.bytes, whose, limit),
         .notes = amount.notes,
         .remarks =
             {fmt::format("the sum is {}", amount.sum),
              "uses that follow one another share their memory: end one with a brace before the next begins, "
              "make them smaller, or allow more"},
         .repair = span == function_.span
                       ? std::nullopt
                       : std::optional(Repair{fmt::format("allow {} bytes", amount.bytes),
                                              {{span, fmt::format("SMEM: {}B", amount.bytes)}}})});
    return false;
  }

  // The uses of one group, in order.
  struct Timeline {
    std::vector<Use> uses;
    int gaps = 0;
    int time = 0;
    std::vector<int> loops;
  };

  // The checker has ordered the program's own storage against itself, wherever it lies.
  void order(const std::vector<Use>& uses, const std::vector<int64_t>& offsets) {
    const auto reaches = [&](size_t i, size_t j) {
      return offsets[j] < offsets[i] + uses[i].total.actual.bytes;
    };
    for (size_t i = 0; i < uses.size(); i++) {
      std::optional<int> conflict;
      std::vector<OpId> storages = uses[i].total.storages;
      for (size_t j = 0; j < uses.size(); j++) {
        const bool meet = i == j ? uses[i].is_lowerings : reaches(i, j) && reaches(j, i);
        const std::optional<int> own = meet ? last_conflict(uses[i], uses[j], j < i) : std::nullopt;
        if (own) std::ranges::copy(uses[j].total.storages, std::back_inserter(storages));
        conflict = std::max(conflict, own);
      }
      const Approach& approach = uses[i].approach;
      if (!conflict) continue;
      const OpId point = approach.barrier.time > *conflict ? approach.barrier.op : approach.gap.op;
      std::ranges::copy(storages, std::back_inserter(ordering_[point]));
    }
  }

  void collect(const Region& region, Timeline& group, Approach approach) {
    std::vector<size_t> declared;
    std::vector<size_t> brief;
    const auto add = [&](Total total, const InvokeInfo* sibling, bool is_lowerings = false) {
      if (total.budgeted.bytes == 0 && total.storages.empty()) return;
      group.uses.push_back({std::move(total), sibling, group.gaps, group.gaps, group.time, approach,
                            group.loops, is_lowerings});
    };
    const auto finish = [&](std::vector<size_t>& uses) {
      for (const size_t use : std::exchange(uses, {})) {
        group.uses[use].last = group.gaps;
        group.uses[use].end = group.time;
      }
    };
    for (const OpId id : region) {
      Op& op = function_[id];
      if (op.kind == OpKind::Gap) finish(brief);
      group.time++;
      if (op.kind == OpKind::Gap && op.info<GapInfo>().uniform) {
        group.gaps++;
        approach.gap = {id, group.time};
      } else if (op.kind == OpKind::Barrier && op.info<BarrierInfo>().reach != BarrierReach::Warp) {
        approach.barrier = {id, group.time};
      } else if (op.kind == OpKind::Shared) {
        const bool is_brief = op.info<StorageInfo>().brief;
        (is_brief ? brief : declared).push_back(group.uses.size());
        add(of_storage(id), nullptr, is_brief);
      } else if (op.kind == OpKind::Invoke) {
        const InvokeInfo& info = op.info<InvokeInfo>();
        add(of_invoke(op, !group.loops.empty()), info.unit == Unit::Thread ? &info : nullptr);
      } else if (op.kind == OpKind::Call && op.info<CallInfo>().shared_budget) {
        add(of_call(op, !group.loops.empty()), nullptr);
      } else {
        if (is_loop(op.kind)) group.loops.push_back(group.time);
        for (const Region& inner : op.regions) collect(inner, group, approach);
        if (is_loop(op.kind)) group.loops.pop_back();
      }
    }
    finish(brief);
    finish(declared);
  }

  Total of_storage(OpId id) {
    StorageInfo& info = function_[id].info<StorageInfo>();
    info.offset = 0;
    const auto amount = [&](int64_t bytes) {
      // The compiler's own names are phrases.
      const std::string name =
          info.name.find(' ') == std::string::npos ? fmt::format("`{}`", info.name) : info.name;
      return Amount{bytes,
                    fmt::format("{} for {}", bytes, name),
                    {{function_[id].span, fmt::format("{} bytes", bytes)}}};
    };
    Amount actual = amount(info.room());
    actual.alignment = info.alignment;
    return {info.budgeted ? amount(info.bytes - info.padding) : Amount{}, std::move(actual), {id}};
  }

  Total of_invoke(Op& op, bool in_loop) {
    InvokeInfo& info = op.info<InvokeInfo>();
    Total total = of_group(op.body(), in_loop);
    const bool repeats = info.unit == Unit::Thread && info.repetitions > 1;
    if (repeats) total.actual.bytes = round_up(total.actual.bytes, total.actual.alignment);
    info.shared_stride = repeats ? total.actual.bytes : 0;
    for (Amount* amount : {&total.budgeted, &total.actual}) {
      if (!repeats || amount->bytes == 0) continue;
      amount->bytes *= info.repetitions;
      amount->sum = fmt::format("{} groups x ({})", info.repetitions, amount->sum);
    }
    return total;
  }

  Total of_call(const Op& op, bool in_loop) {
    const CallInfo& info = op.info<CallInfo>();
    const SharedBudget budget = info.shared_budget.value_or(SharedBudget{});
    Total total = of_group(op.body(), in_loop);
    count_against(budget, total.budgeted, info.name);
    total.budgeted = {budget.bytes,
                      fmt::format("{} for the budget of `{}`", budget.bytes, info.name),
                      {{op.span, fmt::format("`{}` may use {} bytes", info.name, budget.bytes)}}};
    return total;
  }

  Function& function_;
  Reuse reuse_;
  Diagnostics& diagnostics_;
  Orderings ordering_;
  std::vector<SharedUse> uses_;
};

}  // namespace

bool has_tiles_or_teams(const Function& function) {
  return std::ranges::any_of(function.ops, [](const Op& op) {
    const auto* invoke = std::get_if<InvokeInfo>(&op.attribute);
    return !op.shape.empty() || op.kind == OpKind::Pipeline || (invoke != nullptr && invoke->team != 0);
  });
}

void lay_out_shared_memory(Function& function, const Target& target, Diagnostics& diagnostics) {
  Placer(function, Reuse::Checked, diagnostics).lay_out(target);
}

std::vector<SharedUse> shared_uses(Function function, const Target& target) {
  Diagnostics none;
  Placer placer(function, Reuse::Checked, none);
  placer.lay_out(target);
  return placer.uses();
}

Orderings lay_out_lowered_shared_memory(Function& kernel, const Target& target, Diagnostics& diagnostics) {
  if (!kernel.shared_budget) {
    Diagnostics overruns;
    Orderings ordering = Placer(kernel, Reuse::Sparing, overruns).lay_out(target);
    if (overruns.error_count() == 0) return ordering;
  }
  return Placer(kernel, Reuse::Ordered, diagnostics).lay_out(target);
}

}  // namespace safecuda::ir
