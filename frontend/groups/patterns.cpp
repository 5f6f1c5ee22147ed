#include "frontend/groups/patterns.h"

#include <fmt/ranges.h>

#include <numeric>

#include "frontend/groups/hierarchy.h"
#include "frontend/groups/needs.h"

namespace safecuda::frontend {
namespace {

void check_pattern(Context& cx, std::span<const Statement* const> pattern, std::span<const int64_t> sizes,
                   int64_t period) {
  const Span span = pattern.back()->span;
  const bool of_threads = unit_of(pattern[0]->level.name) == Unit::Thread;
  Need need{period, period, 1, false, span};
  for (const Statement* part : pattern)
    need.alignment = std::max(need.alignment, threads_in(part->level.name));
  infer(cx, of_threads ? Needs{.threads = need} : Needs{.blocks = need});

  const Count parent = of_threads ? thread_count(cx) : cx.group->size;
  const bool leaves_block =
      !of_threads && cx.group->unit == Unit::Thread && (period > 1 || parent.least < cx.block.most);
  if (leaves_block || (sizes.size() == 1 && period > parent.most)) {
    const std::string whole = of_threads && cx.group->unit != Unit::Thread
                                  ? fmt::format("a block of {} threads", parent.most)
                                  : describe(*cx.group);
    return reject(cx, Code::Resource, span, "`{}` is wider than {}, and a scope never widens",
                  pattern[0]->level.span, whole);
  }
  if (!of_threads && cx.group->unit == Unit::Thread) return;
  const std::string_view units = of_threads ? "threads" : "blocks";
  const std::string sum = sizes.size() > 1 ? fmt::format("{} = ", fmt::join(sizes, " + ")) : "";
  const ir::Message message = {
      fmt::format("a pattern of {}{} {} does not fill its parent of ", sum, period, units),
      fmt::format(" {} exactly", units)};
  const std::string fix = fmt::format("make the number of {} a multiple of {}", units, period);
  require_multiple(cx, parent, period, {Code::Resource, message, fix}, span);
}

void assign_registers(Context& cx, const Statement& name, Cut& cut) {
  const Clause& clause = name.clauses.back();
  if (name.clauses.size() > 1 || clause.kind != Clause::Kind::Registers)
    return reject(cx, Code::Resource, clause.span, "an `at` takes one clause, which is `REGS`");
  const int64_t registers = evaluate_integer(cx, *clause.value, "a budget", INT64_MIN, INT64_MAX);
  if (cut.info.size % kWarpgroupSize != 0 || cut.group->alignment % kWarpgroupSize != 0) {
    return reject(cx, Code::Resource, clause.span,
                  "registers move between whole, aligned warpgroups, and this group is not made of them",
                  Fix{"cut it as `at(warpgroup:n)`, and cut that again inside its `invoke`"});
  }
  if (!is_movable_register_count(registers)) {
    return reject(cx, Code::Resource, clause.span,
                  "a group's `REGS` is a multiple of {} from {} to {}, and this is {}", kRegisterUnit,
                  kLeastMovedRegisters, kMostMovedRegisters, registers);
  }
  if (cx.group->registers)
    return reject(cx, Code::Resource, clause.span, "a group that has `REGS` does not share them out again");
  StaticGroup& group = cx.groups.emplace_back(*cut.group);
  group.registers = cut.info.registers = static_cast<int>(registers);
  cut.group = &group;
}

}  // namespace

Cut cut_group(Context& cx, Unit unit, int64_t size, int64_t offset, int64_t period, std::string what) {
  // Threads that fill their block are as good as the block.
  if (unit == Unit::Block && cx.group->unit == Unit::Thread) {
    unit = Unit::Thread;
    size = period = cx.group->size.most;
  }
  const bool cuts_blocks = unit == Unit::Thread && cx.group->unit != Unit::Thread;
  const Count parent = cuts_blocks ? cx.block : cx.group->size;
  const OpId start = cuts_blocks ? cx.ir.i32(0) : cx.group->first;
  const bool repeats = parent.most > period;
  const OpId own = own_id(cx.ir, unit);
  const OpId rank = cx.ir.binary(OpKind::Sub, own, start);

  Cut result{.member = cx.ir.boolean(true),
             .id = repeats ? cx.ir.binary(OpKind::Div, rank, period) : cx.ir.i32(0)};
  result.count = cx.ir.binary(OpKind::Div, parent.value, period);
  const OpId place = repeats ? cx.ir.binary(OpKind::Rem, rank, period) : rank;
  if (offset > 0) result.member = cx.ir.binary(OpKind::Le, cx.ir.i32(offset), place);
  if (offset + size < period)
    result.member = cx.ir.both(result.member, cx.ir.binary(OpKind::Lt, place, offset + size));
  const OpId skipped = cx.ir.plus(cx.ir.binary(OpKind::Mul, result.id, period), cx.ir.i32(offset));
  const OpId first = period == 1 ? own : cx.ir.plus(start, skipped);
  const int64_t alignment =
      std::gcd(std::gcd(cuts_blocks ? 0 : cx.group->alignment, offset), repeats ? period : 0);
  result.group = &cx.groups.emplace_back(
      StaticGroup{unit, first, fixed_count(cx, size), alignment, cx.group, cx.group->registers});
  const int64_t repetitions = unit == Unit::Thread ? std::max<int64_t>(parent.most / period, 1) : 1;
  const auto whole = [](int64_t count) { return static_cast<int>(count); };
  result.info = {
      unit, whole(size), whole(offset), whole(period), whole(repetitions), cx.pattern_count, std::move(what)};
  return result;
}

OpId enter(Context& cx, const Cut& cut, const std::function<void()>& body) {
  const OpId invoke = cx.ir.add(OpKind::Invoke, ir::Type::Void,
                                {cut.member, cut.group->first, cut.group->size.value, cut.id}, cut.info);
  cx.entered_at[cut.group] = cx.ir.span();
  const Override inner(cx.group, cut.group);
  cx.ir.within(invoke, body);
  return invoke;
}

std::vector<Cut> cut_pattern(Context& cx, std::span<const Statement* const> pattern) {
  const Unit unit = unit_of(pattern[0]->level.name);
  std::vector<int64_t> sizes;
  for (const Statement* part : pattern) {
    if (!part->clauses.empty() && unit != Unit::Thread)
      fail(cx, Code::Resource, part->clauses[0].span, "only an `at` of warpgroups takes a clause");
    if (unit_of(part->level.name) != unit) {
      fail(cx, Code::Resource, part->level.span,
           "adjacent `at` statements form one pattern, which cuts either blocks or threads",
           Fix{"move the narrower one inside the `invoke` of the wider"});
    }
    sizes.push_back(level_size(cx, part->level));
  }
  if (unit == Unit::Grid) {
    infer(cx, {.grid = true});
    if (cx.group != cx.grid || pattern.size() > 1)
      fail(cx, Code::Resource, pattern.back()->span,
           "the current group holds no more grids, and a scope never widens");
    return {{cx.group, cx.ir.boolean(true), cx.ir.i32(0), cx.ir.i32(1)}};
  }
  const int64_t period = std::min(std::reduce(sizes.begin(), sizes.end()), ir::kMaxBlocks);
  check_pattern(cx, pattern, sizes, period);
  cx.pattern_count++;
  std::vector<Cut> cuts;
  int64_t offset = 0;
  for (size_t i = 0; i < pattern.size(); offset += sizes[i++]) {
    const Statement& part = *pattern[i];
    cx.ir.at(part.span);
    const std::string name =
        part.kind == StatementKind::At ? std::string(part.name) : quote(cx, part.level.span);
    cuts.push_back(cut_group(cx, unit, sizes[i], offset, period, fmt::format("`invoke({})`", name)));
    if (!part.clauses.empty()) assign_registers(cx, part, cuts.back());
    const int64_t unit_size = threads_in(part.level.name);
    if (cuts.back().group->alignment % unit_size != 0) {
      reject(cx, Code::Resource, part.span, "a {} starts at a multiple of {} threads, and here it may not",
             unit_size == kWarpSize ? "warp" : "warpgroup", unit_size,
             Fix{"put the wider groups first, and pad the pattern to a multiple of their size"});
    }
  }
  return cuts;
}

void declare_pattern(Context& cx, std::span<const Statement* const> pattern) {
  std::vector<Cut> cuts;
  attempt(cx, [&] { cuts = cut_pattern(cx, pattern); });
  for (size_t i = 0; i < pattern.size(); i++)
    declare(cx, pattern[i]->name, pattern[i]->span,
            GroupName{cuts.empty() ? nullptr : &cx.cuts.emplace_back(cuts[i])});
}

OpId id_of_group(Context& cx, const Cut& cut) {
  if (cut.group->unit == Unit::Block && cut.group->parent == cx.grid) launch_value(cx, OpKind::BlockId);
  return cut.id;
}

OpId count_of_groups(Context& cx, const Cut& cut) {
  cx.uses_grid_size |= cut.group->unit == Unit::Block && cut.group->parent == cx.grid && !cx.mode.is_muted();
  cx.uses_unfixed_size |= !cx.ir.constant_of(cut.count);
  return cut.count;
}

}  // namespace safecuda::frontend
