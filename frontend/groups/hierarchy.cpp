#include "frontend/groups/hierarchy.h"

#include <numeric>

#include "frontend/groups/needs.h"
#include "frontend/passes/passes.h"

namespace safecuda::frontend {

int64_t threads_in(LevelName level) {
  return level == LevelName::Warp ? kWarpSize : level == LevelName::Warpgroup ? kWarpgroupSize : 1;
}

Unit unit_of(LevelName level) {
  return level == LevelName::Grid ? Unit::Grid : level == LevelName::Block ? Unit::Block : Unit::Thread;
}

int64_t level_size(Context& cx, const LevelSyntax& syntax) {
  const int64_t most = syntax.name == LevelName::Grid ? 1 : ir::kMaxBlocks;
  const int64_t size = threads_in(syntax.name) *
                       (syntax.count ? evaluate_integer(cx, *syntax.count, "a level's count", 1, most) : 1);
  if (unit_of(syntax.name) == Unit::Thread && size > kMaxBlockSize) {
    fail(cx, Code::Resource, syntax.span, "this is {} threads, and a block has at most {}", size,
         kMaxBlockSize);
  }
  return size;
}

OpId own_id(ir::Builder& ir, Unit unit) {
  return ir.add(unit == Unit::Thread ? OpKind::ThreadId : OpKind::BlockId, ir::Type::I32);
}

Level thread_level(Context& cx) { return {Unit::Thread, 1, 1, cx.ir.i32(0)}; }

Level resolve_level(Context& cx, const LevelSyntax& syntax) {
  const Unit unit = unit_of(syntax.name);
  const int64_t size = level_size(cx, syntax);
  if (unit == Unit::Grid) return {unit, cx.grid->size.least, cx.grid->size.most, cx.ir.i32(0)};
  const bool is_one_warp = syntax.name != LevelName::Thread && size == threads_in(syntax.name);
  const StaticGroup* holder = is_one_warp ? nullptr : cx.group;
  while (holder && (holder->unit != unit || holder->size.most < size)) holder = holder->parent;
  const OpId id = own_id(cx.ir.at(syntax.span), unit);
  if (!holder || holder->alignment % size == 0)
    return {unit, size, size, cx.ir.binary(OpKind::Div, id, size)};
  if (holder->size.most == size) return {unit, size, size, holder->first};
  const OpId place = cx.ir.binary(OpKind::Rem, cx.ir.binary(OpKind::Sub, id, holder->first), size);
  return {unit, size, size, cx.ir.binary(OpKind::Sub, id, place)};
}

Level level_of(Context& cx, const StaticGroup& group) {
  return {group.unit, group.size.least, group.size.most, group.first, &group, cx.frame ? cx.frame->depth : 0};
}

bool may_be_wider(Context& cx, const Level& left, const Level& right) {
  if (right.unit == Unit::Grid) return false;
  for (const StaticGroup* group = left.group; group; group = group->parent) {
    if (group == right.group) return false;
  }
  if (left.unit == Unit::Thread) return right.unit == Unit::Thread && left.most > right.least;
  if (right.unit == Unit::Block) return left.most > right.least;
  return left.most > 1 || cx.block.most > right.least;
}

void require_uniform(Context& cx, OpId value, const Level& level, std::string what, Span span,
                     OpId variable) {
  if ((level.unit == Unit::Thread && level.most == 1) || (!variable && cx.ir.constant_of(value))) return;
  if (cx.ir[value].is_tile()) return;
  std::vector<OpId> operands = {value, level.key};
  if (variable) operands.push_back(variable);
  const int count = level.unit == Unit::Grid ? 1 : static_cast<int>(level.most);
  cx.ir.at(span).add(OpKind::Uniform, ir::Type::Void, std::move(operands),
                     ir::UniformInfo{{level.unit, count}, std::move(what)});
}

OpId launch_value(Context& cx, OpKind kind, ir::Attribute attribute) {
  if (!cx.mode.is_muted()) {
    if ((kind == OpKind::BlockId || kind == OpKind::BlockIndex) && !cx.uses_block_id)
      cx.uses_block_id = cx.ir.span();
    cx.uses_grid_size |= kind == OpKind::GridDim;
  }
  return cx.ir.add(kind, ir::Type::I32, {}, std::move(attribute));
}

OpId thread_rank(Context& cx) {
  if (cx.group->is_one_thread()) return cx.ir.i32(0);
  const OpId id = cx.ir.add(OpKind::ThreadId, ir::Type::I32);
  return cx.group->unit == Unit::Thread ? cx.ir.binary(OpKind::Sub, id, cx.group->first) : id;
}

Value query_group(Context& cx, const Expr& expr) {
  const bool is_size = expr.kind == ExprKind::Size;
  const std::string_view word = is_size ? "size" : "rank";
  const Unit unit = unit_of(expr.level.name);
  const int64_t each = level_size(cx, expr.level);
  if (cx.function.kind == ir::FunctionKind::Host && !cx.mode.is_exact())
    fail(cx, expr.span, "a host function has no threads to count");
  if (cx.mode.is_per_element()) {
    fail(cx, Code::Level, expr.span, "any thread may compute a tile's element, so `{}` means nothing here",
         word, Fix{"`iota` gives an element's position"});
  }
  infer(cx, {.counts_group = true});
  if (cx.frame && cx.frame->needs_nothing) {
    fail(cx, Code::Resource, expr.span,
         "`{}` needs no group, so each thread runs it alone and `{}` means nothing", cx.frame->callee->name,
         word, Fix{"to run in the caller's group, add `@ {thread >= 1}` after its parameters"});
  }
  const Count threads = thread_count(cx);
  const bool fills_block = cx.group->unit != Unit::Thread || threads.least == cx.block.most;
  const bool has_one = unit == Unit::Grid    ? cx.group == cx.grid
                       : unit == Unit::Block ? fills_block
                                             : each <= threads.most;
  if (!has_one && !is_size) {
    reject(cx, Code::Resource, expr.span, "the current group is {}, which holds no whole `{}`", *cx.group,
           expr.level.span,
           Fix{"take the rank before the `invoke`, or use `__threadId` and `__blockId`, which are absolute"});
  }
  cx.ir.at(expr.span);
  if (!has_one || unit == Unit::Grid) return number(cx, cx.ir.i32(is_size && has_one ? 1 : 0));

  const bool spans = cx.group->may_span_blocks();
  if (is_size) {
    cx.uses_unfixed_size |=
        (spans && !cx.group->size.is_fixed()) || (unit == Unit::Thread && !threads.is_fixed());
    cx.uses_grid_size |= cx.group == cx.grid && !cx.mode.is_muted();
  }
  OpId blocks = cx.ir.i32(is_size ? 1 : 0);
  if (spans && is_size) blocks = cx.group->size.value;
  if (spans && !is_size) {
    const OpId own =
        cx.group == cx.grid ? launch_value(cx, OpKind::BlockId) : cx.ir.add(OpKind::BlockId, ir::Type::I32);
    blocks = cx.ir.binary(OpKind::Sub, own, cx.group->first);
  }
  if (unit == Unit::Block) return number(cx, cx.ir.binary(OpKind::Div, blocks, each));
  const OpId in_block = cx.ir.binary(OpKind::Div, is_size ? threads.value : thread_rank(cx), each);
  if (!spans) return number(cx, in_block);
  const std::string rest = words(cx, " threads is not made of whole `{}` groups", expr.level.span);
  require_multiple(cx, cx.block, each, {Code::Resource, {"a block of ", rest}}, expr.span);
  const OpId per_block = cx.ir.convert(cx.ir.binary(OpKind::Div, cx.block.value, each), ir::Type::I64);
  const OpId before = cx.ir.binary(OpKind::Mul, cx.ir.convert(blocks, ir::Type::I64), per_block);
  return number(cx, is_size ? before : cx.ir.plus(before, cx.ir.convert(in_block, ir::Type::I64)));
}

Count fixed_count(Context& cx, int64_t count) { return {cx.ir.i32(count), count, count, count}; }

Count thread_count(Context& cx) { return cx.group->unit == Unit::Thread ? cx.group->size : cx.block; }

const StaticGroup* assume_group(Context& cx, Unit unit, const Count& size, int64_t alignment) {
  return &cx.groups.emplace_back(StaticGroup{unit, cx.ir.i32(0), size, alignment, cx.group});
}

std::optional<Level> stated_level(Context& cx, const TypeSyntax& type) {
  return type.level ? std::optional(resolve_level(cx, *type.level)) : std::nullopt;
}

bool is_current_level(Context& cx, const Level& level) {
  return !may_be_wider(cx, level, current_level(cx)) && !may_be_wider(cx, current_level(cx), level);
}

void require_uniform_value(Context& cx, const Value& value, const std::optional<Level>& level,
                           std::string_view name, Span span) {
  if (!level) return;
  for (const OpId scalar : value.scalars())
    require_uniform(cx, scalar, *level, fmt::format("`{}`", name), span);
}

void add_barrier(Context& cx, std::string what) {
  const auto reach = cx.group->unit == Unit::Thread ? ir::BarrierReach::Group : ir::BarrierReach::Block;
  cx.ir.add(OpKind::Barrier, ir::Type::Void, {}, ir::BarrierInfo{reach, std::move(what)});
}

void gap(Context& cx, Span span) {
  if (!cx.group->is_one_thread() && !cx.mode.is_constant()) add_gap(cx.ir.at(span));
}

void require_multiple(Context& cx, const Count& count, int64_t multiple, ir::RequireInfo info, Span span) {
  if (count.multiple % multiple == 0 || cx.mode.is_muted()) return;
  if (count.value == cx.grid->size.value && cx.launcher_picks_grid) {
    ir::Plan& plan = cx.function.plan;
    const int64_t combined = std::lcm<int64_t>(plan.block_multiple, multiple);
    if (ir::kMaxChosenBlocks / combined * combined < plan.min_blocks) {
      return reject(cx, Code::Resource, span, "no grid of up to {} blocks is a multiple of {}",
                    ir::kMaxChosenBlocks, combined);
    }
    plan.block_multiple = static_cast<int>(combined);
  } else if (count.is_fixed()) {
    const ir::Wide shown = count.least;
    reject(cx, Code::Resource, span, "{}", ir::format_message(info.message, {&shown, 1}), Fix{info.fix});
  } else {
    const OpId left_over = cx.ir.at(span).binary(OpKind::Rem, count.value, multiple);
    require(cx, OpKind::Require, cx.ir.equals(left_over, 0), std::move(info), {count.value});
  }
}

void make_cluster(Context& cx, int64_t blocks, std::string_view what, Span span) {
  const bool is_kernel = cx.function.kind == ir::FunctionKind::Kernel;
  ir::Plan& plan = cx.function.plan;
  const Target& target = *cx.program.options.target;
  if (!target.has_clusters)
    return reject(cx, Code::Resource, span, "{} of {} blocks needs a cluster, and {} has none", what, blocks,
                  target.name, Fix{"compile for sm_90 or later"});
  if (blocks > kMaxClusterSize)
    return reject(cx, Code::Resource, span, "{} of {} blocks needs a cluster, which has at most {}", what,
                  blocks, kMaxClusterSize);
  if (is_kernel && cx.group->alignment % blocks != 0) {
    return reject(cx, Code::Resource, span,
                  "a cluster of {0} blocks starts at a multiple of {0}, and this group may not", blocks);
  }
  if (plan.cluster_size != 1 && plan.cluster_size != blocks) {
    return reject(cx, Code::Resource, span,
                  "a kernel has clusters of one size, and this one would have {} and {} blocks",
                  plan.cluster_size, blocks);
  }
  if (cx.mode.is_muted()) return;
  plan.cluster_size = static_cast<int>(blocks);
  const std::string rest = fmt::format(" blocks is not made of whole clusters of {}", blocks);
  if (is_kernel) require_multiple(cx, cx.grid->size, blocks, {Code::Resource, {"a grid of ", rest}}, span);
}

}  // namespace safecuda::frontend
