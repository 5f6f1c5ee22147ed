// Barriers, `broadcast`, counters and `take`.
#include <fmt/format.h>

#include <bit>

#include "frontend/elaborator.h"

namespace safecuda::frontend {
namespace {

// No array is longer, and all of a GPU's threads can take this much past ir::kCounterLimit without a wrap.
constexpr int64_t kMostTaken = ir::kMaxArrayBytes;

// Whether the threads are all of one warp, or of an aligned part of one.
bool is_short_warp(const Count& threads, int64_t alignment) {
  return threads.is_fixed() && threads.least <= kWarpSize &&
         std::has_single_bit(static_cast<uint64_t>(threads.least)) && alignment % threads.least == 0;
}

int64_t alignment_of(const Group& group) { return group.unit == Unit::Thread ? group.alignment : 0; }

}  // namespace

OpId Elaborator::warp_width(std::string_view what, Span span) {
  infer({.threads = Need{kWarpSize, kWarpSize, kWarpSize, false, span}});
  const Count threads = threads_of(*group_);
  if (is_short_warp(threads, alignment_of(*group_))) return threads.value;
  const std::string rule =
      fmt::format("`{}` needs whole, aligned warps, or an aligned group of 1, 2, 4, 8 or 16 threads", what);
  const std::string fix =
      "ask for them with `@ {warp >= 1}` or `invoke(warp:1)`, in a block of a multiple of 32 threads";
  if (alignment_of(*group_) % kWarpSize != 0) {
    reject(Code::Resource, span,
           fmt::format("{}, and the current group is {} that may start inside a warp", rule,
                       frontend::describe(*group_)),
           fix);
  } else {
    require_multiple(threads, kWarpSize, {Code::Resource, {rule + ", and here there are ", " threads"}, fix},
                     span);
  }
  return ir_.i32(kWarpSize);
}

// Whether `warp_width` would accept the current group.
OpId Elaborator::can_shuffle() {
  infer({.counts_group = true});
  const Count threads = threads_of(*group_);
  uses_unfixed_size_ |= !threads.is_fixed();
  if (is_short_warp(threads, alignment_of(*group_))) return ir_.boolean(true);
  if (alignment_of(*group_) % kWarpSize != 0) return ir_.boolean(false);
  return ir_.binary(OpKind::Eq, ir_.binary(OpKind::Rem, threads.value, ir_.i32(kWarpSize)), ir_.i32(0));
}

void Elaborator::make_cluster(int64_t blocks, std::string_view what, Span span) {
  ir::Plan& plan = ir_.function().plan;
  const Target& target = *program_.options.target;
  if (!target.has_clusters)
    return reject(Code::Resource, span,
                  fmt::format("{} of {} blocks needs a cluster, and {} has none", what, blocks, target.name),
                  "compile for sm_90 or later");
  if (blocks > kMaxClusterSize)
    return reject(
        Code::Resource, span,
        fmt::format("{} of {} blocks needs a cluster, which has at most {}", what, blocks, kMaxClusterSize));
  if (ir_.function().kind == ir::FunctionKind::Kernel && group_->alignment % blocks != 0) {
    return reject(
        Code::Resource, span,
        fmt::format("a cluster of {0} blocks starts at a multiple of {0}, and this group may not", blocks));
  }
  if (plan.cluster_size != 1 && plan.cluster_size != blocks) {
    return reject(Code::Resource, span,
                  fmt::format("a kernel has clusters of one size, and this one would have {} and {} blocks",
                              plan.cluster_size, blocks));
  }
  if (mode_.is_muted) return;
  plan.cluster_size = static_cast<int>(blocks);
  if (ir_.function().kind == ir::FunctionKind::Kernel) {
    require_multiple(
        grid_->size, blocks,
        {Code::Resource, {"a grid of ", fmt::format(" blocks is not made of whole clusters of {}", blocks)}},
        span);
  }
}

void Elaborator::synchronize(bool is_block_barrier, Span span) {
  infer(is_block_barrier ? Needs{.blocks = Need{.span = span}} : Needs{.threads = Need{.span = span}});
  ir::BarrierInfo info{ir::BarrierReach::Group, is_block_barrier ? "`__syncthreads()`" : "`sync()`"};
  ir::Plan& plan = ir_.function().plan;
  if (group_->unit == Unit::Thread) {
    if (is_block_barrier && group_->size.least < block_.most) {
      reject(Code::Resource, span,
             fmt::format("`__syncthreads()` needs a whole block, and the current group is {}",
                         frontend::describe(*group_)),
             "use `sync()`, the barrier of the current group");
    }
  } else if (is_block_barrier || !group_->may_span_blocks()) {
    info.reach = ir::BarrierReach::Block;
  } else if (group_ != grid_ && group_->size.is_fixed()) {
    make_cluster(group_->size.least, "a barrier", span);
  } else if (ir_.function().kind == ir::FunctionKind::Kernel && !launcher_picks_grid_) {
    reject(Code::Resource, span,
           "a barrier of the grid needs all its blocks resident, so the launcher must pick their number",
           "declare `block >= 1` and loop over the work, or write `__syncthreads()` for the block's barrier");
  } else if (!mode_.is_muted) {
    plan.cooperative = true;
    plan.state_bytes = std::max(plan.state_bytes, ir::kGridBarrierBytes);
  }
  ir_.at(span).add(OpKind::Barrier, ir::Type::Void, {}, std::move(info));
}

void Elaborator::require_one_block(std::string_view what, Span span) {
  infer_block_local(span);
  if (!group_->may_span_blocks()) return;
  fail(Code::Resource, span,
       fmt::format("`{}` works in one block at most, and here the group is {}", what,
                   frontend::describe(*group_)),
       "put it inside `invoke(block:1) { ... }`");
}

// `source` is a uniform I32 rank within the group.
Value Elaborator::broadcast(const Value& value, OpId source, std::string_view what, Span span) {
  const Count threads = threads_of(*group_);
  Value result{ValueKind::Scalars, value.type, value.scalars};
  ir_.at(span);
  if (threads.most == 1) return result;
  if (is_short_warp(threads, alignment_of(*group_))) {
    for (OpId& scalar : result.scalars)
      scalar =
          ir_.add(OpKind::Shuffle, ir_[scalar].type, {scalar, source, threads.value}, ir::ShuffleKind::Index);
    return result;
  }
  const std::string name = fmt::format("the value of `{}`", what);
  for (OpId& scalar : result.scalars) scalar = ir_.variable(name, ir_.zero(ir_[scalar].type));
  ir_.within(ir_.add(OpKind::Block), [&] {
    const Override guarded(mode_.is_unsafe, false);
    const Value cell = make_internal(OpKind::Shared, name, value.type, threads.most > kWarpSize, span);
    ir_.gap();
    ir_.branch(ir_.binary(OpKind::Eq, thread_rank(), source), [&] { store(cell, value, span); });
    const auto reach = group_->unit == Unit::Thread ? ir::BarrierReach::Group : ir::BarrierReach::Block;
    ir_.add(OpKind::Barrier, ir::Type::Void, {}, ir::BarrierInfo{reach, fmt::format("`{}`", what)});
    const Value carried = load(cell, span);
    const OpId holder =
        group_->unit == Unit::Thread ? ir_.binary(OpKind::Add, group_->first, source) : source;
    for (size_t i = 0; i < carried.scalars.size(); i++) {
      ir_.set(result.scalars[i], ir_.add(OpKind::Relayed, ir_[carried.scalars[i]].type,
                                         {carried.scalars[i], value.scalars[i], holder}));
    }
    ir_.gap();
  });
  for (OpId& scalar : result.scalars) scalar = ir_.get(scalar);
  return result;
}

// One element of the compiler's own storage.
Value Elaborator::make_internal(OpKind kind, const std::string& name, const Type* type, bool is_budgeted,
                                Span span) {
  Value cell = make_storage(kind, name, type, span);
  if (cell.view->arrays.empty()) return cell;
  auto& info = ir_[ir_[cell.view->arrays[0]].operands[0]].info<ir::StorageInfo>();
  info.internal = true;
  info.budgeted = is_budgeted;
  if (kind == OpKind::State && !mode_.is_muted) {
    constexpr int64_t kStateAlignment = 16;
    int64_t& used = ir_.function().plan.state_bytes;
    info.offset = std::max(used, ir::kGridBarrierBytes);
    used = info.offset + kStateAlignment;
  }
  return cell;
}

Value Elaborator::declare_counter(const Variable& variable) {
  const std::string name(variable.name);
  if (variable.is_shared) {
    require_one_block("SHARED counter", variable.span);
  } else if (frame_->callee->syntax->role != FunctionRole::Kernel || group_ != grid_ ||
             frame_->jumps.on_continue) {
    fail(Code::Level, variable.span, "a `counter` is new at each launch, so it stands at the top of a kernel",
         "write `SHARED counter` for one that is new each time a group reaches it");
  }
  const Type* type = type_of(ir::Type::I64);
  Value counter =
      make_internal(variable.is_shared ? OpKind::Shared : OpKind::State, name, type, true, variable.span);
  if (variable.is_shared) {
    const Override guarded(mode_.is_unsafe, false);
    gap(variable.span);
    ir_.branch(ir_.binary(OpKind::Eq, thread_rank(), ir_.i32(0)),
               [&] { store(counter, number(ir_.i64(0)), variable.span); });
    const auto reach = group_->unit == Unit::Thread ? ir::BarrierReach::Group : ir::BarrierReach::Block;
    if (!group_->is_one_thread())
      ir_.add(OpKind::Barrier, ir::Type::Void, {}, ir::BarrierInfo{reach, "`SHARED counter`"});
  }
  counter.kind = ValueKind::Counter;
  return counter;
}

Value Elaborator::take(const Value& counter, const Argument& amount, Span span) {
  require_one_block("take", span);
  const Override guarded(mode_.is_unsafe, false);
  const OpId count = integer(amount, "the amount to take");
  require_uniform(count, level_of(*group_), "the amount to take", amount.span);
  Value cell = settle({.kind = ValueKind::Memory, .type = counter.type, .view = counter.view}, span);
  auto view = std::make_shared<View>(*cell.view);
  const ir::Type type = ir_[count].type;
  OpId is_allowed = ir_.at(amount.span).binary(OpKind::Le, ir_.zero(type), count);
  if (ir::max_of(type) > kMostTaken)
    is_allowed = ir_.both(is_allowed, ir_.binary(OpKind::Le, count, ir_.integer(type, kMostTaken)));
  view->guard = check(
      is_allowed, {.message = {"`take` is asked for ", " numbers"}, .fix = "take from 0 to 2^40"}, {count});
  cell.view = std::move(view);
  const OpId first = ir_.at(span).variable("the first number taken", ir_.i64(0));
  ir_.branch(ir_.binary(OpKind::Eq, thread_rank(), ir_.i32(0)), [&] {
    ir_.set(first, access(OpKind::Atomic, cell, {ir_.convert(count, ir::Type::I64)}, span,
                          {.atomic = ir::AtomicKind::Take}));
  });
  return broadcast(number(ir_.get(first)), ir_.i32(0), "take", span);
}

}  // namespace safecuda::frontend
