// Levels, and the numbers that place a thread in its group.
#include <fmt/format.h>

#include "frontend/elaborator.h"

namespace safecuda::frontend {

int64_t threads_in(LevelName level) {
  return level == LevelName::Warp ? kWarpSize : level == LevelName::Warpgroup ? kWarpgroupSize : 1;
}

Unit unit_of(LevelName level) {
  return level == LevelName::Grid ? Unit::Grid : level == LevelName::Block ? Unit::Block : Unit::Thread;
}

// In threads or in blocks.
int64_t Elaborator::level_size(const LevelSyntax& syntax) {
  const int64_t most = syntax.name == LevelName::Grid ? 1 : ir::kMaxBlocks;
  const int64_t size = threads_in(syntax.name) *
                       (syntax.count ? constant_integer(*syntax.count, "a level's count", 1, most) : 1);
  if (unit_of(syntax.name) == Unit::Thread && size > kMaxBlockSize) {
    fail(Code::Resource, syntax.span,
         fmt::format("this is {} threads, and a block has at most {}", size, kMaxBlockSize));
  }
  return size;
}

Level Elaborator::thread_level() { return {Unit::Thread, 1, 1, ir_.i32(0)}; }

// The level's groups are cut from the innermost scope that is wide enough.
Level Elaborator::resolve_level(const LevelSyntax& syntax) {
  const Unit unit = unit_of(syntax.name);
  const int64_t size = level_size(syntax);
  if (unit == Unit::Grid) return {unit, grid_->size.least, grid_->size.most, ir_.i32(0)};
  const bool is_one_warp = syntax.name != LevelName::Thread && size == threads_in(syntax.name);
  const Group* holder = is_one_warp ? nullptr : group_;
  while (holder && (holder->unit != unit || holder->size.most < size)) holder = holder->parent;
  const OpId id =
      ir_.at(syntax.span).add(unit == Unit::Thread ? OpKind::ThreadId : OpKind::BlockId, ir::Type::I32);
  if (!holder || holder->alignment % size == 0)
    return {unit, size, size, ir_.binary(OpKind::Div, id, ir_.i32(size))};
  if (holder->size.most == size) return {unit, size, size, holder->first};
  const OpId place = ir_.binary(OpKind::Rem, ir_.binary(OpKind::Sub, id, holder->first), ir_.i32(size));
  return {unit, size, size, ir_.binary(OpKind::Sub, id, place)};
}

Level Elaborator::level_of(const Group& group) const {
  return {group.unit, group.size.least, group.size.most, group.first, &group, frame_ ? frame_->depth : 0};
}

// For some launch or caller that the function admits.
bool Elaborator::may_be_wider(const Level& left, const Level& right) const {
  if (right.unit == Unit::Grid) return false;
  for (const Group* group = left.group; group; group = group->parent) {
    if (group == right.group) return false;
  }
  if (left.unit == Unit::Thread) return right.unit == Unit::Thread && left.most > right.least;
  if (right.unit == Unit::Block) return left.most > right.least;
  return left.most > 1 || block_.most > right.least;
}

void Elaborator::require_uniform(OpId value, const Level& level, std::string what, Span span, OpId variable) {
  if ((level.unit == Unit::Thread && level.most == 1) || (!variable && ir_.constant_of(value))) return;
  if (ir_[value].is_tile()) return;
  std::vector<OpId> operands = {value, level.key};
  if (variable) operands.push_back(variable);
  const int count = level.unit == Unit::Grid ? 1 : static_cast<int>(level.most);
  ir_.at(span).add(OpKind::Uniform, ir::Type::Void, std::move(operands),
                   ir::UniformInfo{{level.unit, count}, std::move(what)});
}

// A number of the launch that the program asks for by name.
OpId Elaborator::launch_value(OpKind kind, ir::Attribute attribute) {
  if (!mode_.is_muted) {
    if ((kind == OpKind::BlockId || kind == OpKind::BlockIndex) && !uses_block_id_)
      uses_block_id_ = ir_.span();
    uses_grid_size_ |= kind == OpKind::GridDim;
  }
  return ir_.add(kind, ir::Type::I32, {}, std::move(attribute));
}

OpId Elaborator::block_size() {
  uses_unfixed_size_ |= !block_.is_fixed();
  return block_.value;
}

// Within the current group, or within the block if the group is wider.
OpId Elaborator::thread_rank() {
  if (group_->is_one_thread()) return ir_.i32(0);
  const OpId id = ir_.add(OpKind::ThreadId, ir::Type::I32);
  return group_->unit == Unit::Thread ? ir_.binary(OpKind::Sub, id, group_->first) : id;
}

Value Elaborator::query_group(const Expr& expr) {
  const bool is_size = expr.text == "size";
  const Unit unit = unit_of(expr.level.name);
  const int64_t each = level_size(expr.level);
  if (ir_.function().kind == ir::FunctionKind::Host && !mode_.is_exact)
    fail(Code::Type, expr.span, "a host function has no threads to count");
  if (mode_.is_per_element) {
    fail(Code::Level, expr.span,
         fmt::format("any thread may compute a tile's element, so `{}` means nothing here", expr.text),
         "`iota` gives an element's position");
  }
  infer({.counts_group = true});
  if (frame_ && frame_->needs_nothing) {
    fail(Code::Resource, expr.span,
         fmt::format("`{}` needs no group, so each thread runs it alone and `{}` means nothing",
                     frame_->callee->name, expr.text),
         "to run in the caller's group, add `@ {thread >= 1}` after its parameters");
  }
  const Count threads = threads_of(*group_);
  const bool fills_block = group_->unit != Unit::Thread || threads.least == block_.most;
  const bool has_one = unit == Unit::Grid    ? group_ == grid_
                       : unit == Unit::Block ? fills_block
                                             : each <= threads.most;
  if (!has_one && !is_size) {
    reject(Code::Resource, expr.span,
           fmt::format("the current group is {}, which holds no whole `{}`", frontend::describe(*group_),
                       quote(expr.level.span)),
           "take the rank before the `invoke`, or use `__threadId` and `__blockId`, which are absolute");
  }
  ir_.at(expr.span);
  if (!has_one || unit == Unit::Grid) return number(ir_.i32(is_size && has_one ? 1 : 0));

  const bool spans = group_->may_span_blocks();
  if (is_size) {
    uses_unfixed_size_ |=
        (spans && !group_->size.is_fixed()) || (unit == Unit::Thread && !threads.is_fixed());
    uses_grid_size_ |= group_ == grid_ && !mode_.is_muted;
  }
  OpId blocks = ir_.i32(is_size ? 1 : 0);
  if (spans && is_size) blocks = group_->size.value;
  if (spans && !is_size) {
    blocks =
        ir_.binary(OpKind::Sub,
                   group_ == grid_ ? launch_value(OpKind::BlockId) : ir_.add(OpKind::BlockId, ir::Type::I32),
                   group_->first);
  }
  if (unit == Unit::Block) return number(ir_.binary(OpKind::Div, blocks, ir_.i32(each)));
  const OpId in_block = ir_.binary(OpKind::Div, is_size ? threads.value : thread_rank(), ir_.i32(each));
  if (!spans) return number(in_block);
  require_multiple(
      block_, each,
      {Code::Resource,
       {"a block of ", fmt::format(" threads is not made of whole `{}` groups", quote(expr.level.span))}},
      expr.span);
  const OpId per_block = ir_.convert(ir_.binary(OpKind::Div, block_.value, ir_.i32(each)), ir::Type::I64);
  const OpId before = ir_.binary(OpKind::Mul, ir_.convert(blocks, ir::Type::I64), per_block);
  return number(is_size ? before : ir_.binary(OpKind::Add, before, ir_.convert(in_block, ir::Type::I64)));
}

}  // namespace safecuda::frontend
