#include "ir/shared_memory.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/abi.h"

namespace safecuda::ir {
namespace {

int64_t padded(int64_t bytes) { return (bytes + kWideAccessBytes - 1) / kWideAccessBytes * kWideAccessBytes; }

// One way of counting a use, or a whole group's uses: its size, and how that came about.
struct Amount {
  int64_t bytes = 0;
  std::string sum{};
  std::vector<Note> notes{};
};

struct Total {
  Amount budgeted;  // As the language counts.
  Amount actual;    // As it is laid out.
  std::vector<OpId> storages{};
};

// A Shared storage, an Invoke or a call with a budget, as one group sees it.
struct Use {
  Total total;
  const InvokeInfo* sibling = nullptr;
  // How many uniform gaps the group had passed when it began, and when it ended.
  int first = 0;
  int last = 0;
};

bool are_siblings(const Use& a, const Use& b) {
  return a.sibling != nullptr && b.sibling != nullptr && a.sibling->pattern == b.sibling->pattern;
}

bool may_share(const Use& earlier, const Use& later) {
  const bool side_by_side = are_siblings(earlier, later) && earlier.sibling->offset != later.sibling->offset;
  return !side_by_side && earlier.last < later.first;
}

// Gives each use the lowest offset that is free of those that it may not share with.
std::vector<int64_t> place(const std::vector<Use>& uses, Amount Total::* amount, Amount& total) {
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
    std::vector<size_t> rivals;
    for (size_t j = 0; j < i; j++) {
      if (!may_share(uses[j], uses[i])) rivals.push_back(j);
    }
    std::ranges::sort(rivals, {}, [&](size_t j) { return offsets[j]; });
    for (const size_t j : rivals) {
      if (offsets[j] < offsets[i] + sizes[i] && offsets[i] < offsets[j] + sizes[j]) {
        offsets[i] = offsets[j] + sizes[j];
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
  Placer(Function& function, Diagnostics& diagnostics) : function_(function), diagnostics_(diagnostics) {}

  // Offsets come out relative to the start of the group's own share.
  Total of_group(const Region& region) {
    Group group;
    collect(region, group);
    Total total;
    place(group.uses, &Total::budgeted, total.budgeted);
    const std::vector<int64_t> offsets = place(group.uses, &Total::actual, total.actual);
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
         .remarks = {
             fmt::format("the sum is {}", amount.sum),
             "uses that follow one another share their memory: end one with a brace before the next begins, "
             "make them smaller, or allow more"}});
    return false;
  }

 private:
  struct Group {
    std::vector<Use> uses;
    int gaps = 0;
  };

  void collect(const Region& region, Group& group) {
    std::vector<size_t> declared;
    const auto add = [&](Total total, const InvokeInfo* sibling) {
      if (total.budgeted.bytes > 0 || !total.storages.empty()) {
        group.uses.push_back({std::move(total), sibling, group.gaps, group.gaps});
      }
    };
    for (const OpId id : region) {
      Op& op = function_[id];
      if (op.kind == OpKind::Gap) {
        group.gaps += op.info<GapInfo>().uniform ? 1 : 0;
      } else if (op.kind == OpKind::Shared) {
        declared.push_back(group.uses.size());
        add(of_storage(id), nullptr);
      } else if (op.kind == OpKind::Invoke) {
        const InvokeInfo& info = op.info<InvokeInfo>();
        add(of_invoke(op), info.unit == Unit::Thread ? &info : nullptr);
      } else if (op.kind == OpKind::Call && op.info<CallInfo>().shared_budget) {
        add(of_call(op), nullptr);
      } else {
        for (const Region& inner : op.regions) collect(inner, group);
      }
    }
    for (const size_t use : declared) group.uses[use].last = group.gaps;
  }

  Total of_storage(OpId id) {
    StorageInfo& info = function_[id].info<StorageInfo>();
    info.offset = 0;
    const auto amount = [&](int64_t bytes) {
      return Amount{bytes,
                    fmt::format("{} for `{}`", bytes, info.name),
                    {{function_[id].span, fmt::format("{} bytes", bytes)}}};
    };
    return {info.budgeted ? amount(info.bytes) : Amount{}, amount(padded(info.bytes)), {id}};
  }

  Total of_invoke(Op& op) {
    InvokeInfo& info = op.info<InvokeInfo>();
    Total total = of_group(op.regions[0]);
    const bool repeats = info.unit == Unit::Thread && info.repetitions > 1;
    info.shared_stride = repeats ? total.actual.bytes : 0;
    for (Amount* amount : {&total.budgeted, &total.actual}) {
      if (!repeats || amount->bytes == 0) continue;
      amount->bytes *= info.repetitions;
      amount->sum = fmt::format("{} groups x ({})", info.repetitions, amount->sum);
    }
    return total;
  }

  Total of_call(const Op& op) {
    const CallInfo& info = op.info<CallInfo>();
    const SharedBudget budget = info.shared_budget.value_or(SharedBudget{});
    Total total = of_group(op.regions[0]);
    fits(total.budgeted, budget.bytes, budget.span, info.name, "its budget is");
    total.budgeted = {budget.bytes,
                      fmt::format("{} for the budget of `{}`", budget.bytes, info.name),
                      {{op.span, fmt::format("`{}` may use {} bytes", info.name, budget.bytes)}}};
    return total;
  }

  Function& function_;
  Diagnostics& diagnostics_;
};

}  // namespace

void lay_out_shared_memory(Function& function, const Target& target, Diagnostics& diagnostics) {
  Placer layout(function, diagnostics);
  const Total total = layout.of_group(function.body);
  function.plan.budgeted_shared_bytes = total.budgeted.bytes;
  function.plan.shared_bytes = total.actual.bytes;
  if (function.kind != FunctionKind::Kernel) return;
  if (const auto& budget = function.shared_budget) {
    layout.fits(total.budgeted, budget->bytes, budget->span, function.name, "its budget is");
  }
  const std::string whose = fmt::format("a block on {} can have", target.name);
  if (layout.fits(total.budgeted, target.shared_bytes, function.span, function.name, whose)) {
    layout.fits(total.actual, target.shared_bytes, function.span, function.name, whose);
  }
}

}  // namespace safecuda::ir
