// Cuts the current group with `at`, and enters the pieces with `invoke`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include "frontend/elaborator.h"

namespace safecuda::frontend {

// The message shows the count. The launcher sees to a grid whose size it picks.
void Elaborator::require_multiple(const Count& count, int64_t multiple, ir::RequireInfo info, Span span) {
  if (count.multiple % multiple == 0 || mode_.is_muted) return;
  if (count.value == grid_->size.value && launcher_picks_grid_) {
    ir::Plan& plan = ir_.function().plan;
    const int64_t combined = std::lcm<int64_t>(plan.block_multiple, multiple);
    if (ir::kMaxChosenBlocks / combined * combined < plan.min_blocks) {
      return reject(
          Code::Resource, span,
          fmt::format("no grid of up to {} blocks is a multiple of {}", ir::kMaxChosenBlocks, combined));
    }
    plan.block_multiple = static_cast<int>(combined);
  } else if (count.is_fixed()) {
    const ir::Wide shown = count.least;
    reject(Code::Resource, span, ir::format_message(info.message, {&shown, 1}), info.fix);
  } else {
    const OpId left_over = ir_.at(span).binary(OpKind::Rem, count.value, ir_.i32(multiple));
    require(OpKind::Require, ir_.binary(OpKind::Eq, left_over, ir_.i32(0)), std::move(info), {count.value});
  }
}

Cut Elaborator::cut(Unit unit, int64_t size, int64_t offset, int64_t period, std::string what) {
  // Threads that fill their block are as good as the block.
  if (unit == Unit::Block && group_->unit == Unit::Thread) {
    unit = Unit::Thread;
    size = period = group_->size.most;
  }
  const bool cuts_blocks = unit == Unit::Thread && group_->unit != Unit::Thread;
  const Count parent = cuts_blocks ? block_ : group_->size;
  const OpId start = cuts_blocks ? ir_.i32(0) : group_->first;
  const bool repeats = parent.most > period;
  const OpId own = ir_.add(unit == Unit::Thread ? OpKind::ThreadId : OpKind::BlockId, ir::Type::I32);
  const OpId rank = ir_.binary(OpKind::Sub, own, start);

  Cut result{.member = ir_.boolean(true),
             .id = repeats ? ir_.binary(OpKind::Div, rank, ir_.i32(period)) : ir_.i32(0)};
  result.count = ir_.binary(OpKind::Div, parent.value, ir_.i32(period));
  const OpId place = repeats ? ir_.binary(OpKind::Rem, rank, ir_.i32(period)) : rank;
  if (offset > 0) result.member = ir_.binary(OpKind::Le, ir_.i32(offset), place);
  if (offset + size < period)
    result.member = ir_.both(result.member, ir_.binary(OpKind::Lt, place, ir_.i32(offset + size)));
  const OpId skipped =
      ir_.binary(OpKind::Add, ir_.binary(OpKind::Mul, result.id, ir_.i32(period)), ir_.i32(offset));
  const OpId first = period == 1 ? own : ir_.binary(OpKind::Add, start, skipped);
  const int64_t alignment =
      std::gcd(std::gcd(cuts_blocks ? 0 : group_->alignment, offset), repeats ? period : 0);
  result.group =
      &groups_.emplace_back(Group{unit, first, fixed_count(size), alignment, group_, group_->registers});
  const int64_t repetitions = unit == Unit::Thread ? std::max<int64_t>(parent.most / period, 1) : 1;
  result.info = {unit,
                 static_cast<int>(size),
                 static_cast<int>(offset),
                 static_cast<int>(period),
                 static_cast<int>(repetitions),
                 pattern_count_,
                 std::move(what)};
  return result;
}

OpId Elaborator::enter(const Cut& cut, const std::function<void()>& body) {
  const OpId invoke = ir_.add(OpKind::Invoke, ir::Type::Void,
                              {cut.member, cut.group->first, cut.group->size.value, cut.id}, cut.info);
  entered_at_[cut.group] = ir_.span();
  const Override inner(group_, cut.group);
  ir_.within(invoke, body);
  return invoke;
}

// The names of adjacent `at` statements, or the one group of `invoke(LEVEL:n)`.
std::vector<Cut> Elaborator::cut_pattern(std::span<const Statement* const> pattern) {
  const Unit unit = unit_of(pattern[0]->level.name);
  std::vector<int64_t> sizes;
  for (const Statement* part : pattern) {
    if (!part->clauses.empty() && unit != Unit::Thread)
      fail(Code::Resource, part->clauses[0].span, "only an `at` of warpgroups takes a clause");
    if (unit_of(part->level.name) != unit) {
      fail(Code::Resource, part->level.span,
           "adjacent `at` statements form one pattern, which cuts either blocks or threads",
           "move the narrower one inside the `invoke` of the wider");
    }
    sizes.push_back(level_size(part->level));
  }
  if (unit == Unit::Grid) {
    infer({.grid = true});
    if (group_ != grid_ || pattern.size() > 1)
      fail(Code::Resource, pattern.back()->span,
           "the current group holds no more grids, and a scope never widens");
    return {{group_, ir_.boolean(true), ir_.i32(0), ir_.i32(1)}};
  }
  const int64_t period = std::min(std::reduce(sizes.begin(), sizes.end()), ir::kMaxBlocks);
  check_pattern(pattern, sizes, period);
  pattern_count_++;
  std::vector<Cut> cuts;
  int64_t offset = 0;
  for (size_t i = 0; i < pattern.size(); offset += sizes[i++]) {
    const Statement& part = *pattern[i];
    ir_.at(part.span);
    cuts.push_back(cut(
        unit, sizes[i], offset, period,
        fmt::format("`invoke({})`", part.kind == StatementKind::At ? part.name : quote(part.level.span))));
    if (!part.clauses.empty()) assign_registers(part, cuts.back());
    const int64_t unit_size = threads_in(part.level.name);
    if (cuts.back().group->alignment % unit_size != 0) {
      reject(Code::Resource, part.span,
             fmt::format("a {} starts at a multiple of {} threads, and here it may not",
                         unit_size == kWarpSize ? "warp" : "warpgroup", unit_size),
             "put the wider groups first, and pad the pattern to a multiple of their size");
    }
  }
  return cuts;
}

void Elaborator::check_pattern(std::span<const Statement* const> pattern, std::span<const int64_t> sizes,
                               int64_t period) {
  const Span span = pattern.back()->span;
  const bool of_threads = unit_of(pattern[0]->level.name) == Unit::Thread;
  Need need{period, period, 1, false, span};
  for (const Statement* part : pattern)
    need.alignment = std::max(need.alignment, threads_in(part->level.name));
  infer(of_threads ? Needs{.threads = need} : Needs{.blocks = need});

  const Count parent = of_threads ? threads_of(*group_) : group_->size;
  const bool leaves_block =
      !of_threads && group_->unit == Unit::Thread && (period > 1 || parent.least < block_.most);
  if (leaves_block || (sizes.size() == 1 && period > parent.most)) {
    return reject(
        Code::Resource, span,
        fmt::format("`{}` is wider than {}, and a scope never widens", quote(pattern[0]->level.span),
                    of_threads && group_->unit != Unit::Thread
                        ? fmt::format("a block of {} threads", parent.most)
                        : frontend::describe(*group_)));
  }
  if (!of_threads && group_->unit == Unit::Thread) return;
  const std::string_view units = of_threads ? "threads" : "blocks";
  require_multiple(
      parent, period,
      {Code::Resource,
       {fmt::format("a pattern of {}{} {} does not fill its parent of ",
                    sizes.size() > 1 ? fmt::format("{} = ", fmt::join(sizes, " + ")) : "", period, units),
        fmt::format(" {} exactly", units)},
       fmt::format("make the number of {} a multiple of {}", units, period)},
      span);
}

void Elaborator::declare_pattern(std::span<const Statement* const> pattern) {
  std::vector<Cut> cuts;
  attempt([&] { cuts = cut_pattern(pattern); });
  for (size_t i = 0; i < pattern.size(); i++) {
    declare(pattern[i]->name, pattern[i]->span,
            {.kind = ValueKind::ScopeName, .cut = cuts.empty() ? nullptr : &cuts_.emplace_back(cuts[i])});
  }
}

void Elaborator::invoke(const Statement& statement) {
  const Value* named = statement.name.empty() ? nullptr : find(statement.name, true);
  if (!named && !statement.level.span.file) {
    fail(Code::Name, statement.span, fmt::format("no scope is named `{}`", statement.name),
         fmt::format("declare it first: `at(warp:1) {};`", statement.name));
  }
  if (named && named->kind == ValueKind::Uncaptured) use(*named, {statement.name}, statement.span);
  if (named && !named->cut) abandon();
  const Statement* const alone = &statement;
  const Cut chosen = named ? *named->cut : cut_pattern({&alone, 1})[0];
  const bool is_grid = chosen.group == grid_;
  if ((is_grid ? grid_ : chosen.group->parent) != group_) {
    fail(Code::Resource, statement.span,
         fmt::format("`{}` cuts another group than the current one", statement.name),
         "invoke a name only in the scope that declares it");
  }
  if (is_grid) return execute_in_block(*statement.body);
  ir_.at(statement.span);
  enter(chosen, [&] { execute_body(*statement.body); });
}

Value Elaborator::scope_member(const Cut& cut, std::string_view name) {
  const bool cuts_grid = cut.group->unit == Unit::Block && cut.group->parent == grid_;
  if (name == "id") {
    if (cuts_grid) launch_value(OpKind::BlockId);
    return number(cut.id);
  }
  uses_grid_size_ |= cuts_grid && !mode_.is_muted;
  uses_unfixed_size_ |= !ir_.constant_of(cut.count);
  return number(cut.count);
}

}  // namespace safecuda::frontend
