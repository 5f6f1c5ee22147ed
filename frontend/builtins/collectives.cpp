// The built-in functions that threads perform together.
#include <bit>

#include "frontend/builtins/builtins.h"
#include "frontend/groups/hierarchy.h"
#include "frontend/groups/needs.h"
#include "frontend/passes/passes.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"

namespace safecuda::frontend {
namespace {

int64_t alignment_of(const StaticGroup& group) { return group.unit == Unit::Thread ? group.alignment : 0; }

// Whether the threads are all of one warp, or of an aligned part of one.
bool is_short_warp(const Count& threads, const StaticGroup& group) {
  return threads.is_fixed() && threads.least <= kWarpSize &&
         std::has_single_bit(static_cast<uint64_t>(threads.least)) &&
         alignment_of(group) % threads.least == 0;
}

OpId warp_width(Context& cx, std::string_view what, Span span) {
  infer(cx, {.threads = Need{kWarpSize, kWarpSize, kWarpSize, false, span}, .is_of_warps = true});
  const Count threads = thread_count(cx);
  if (is_short_warp(threads, *cx.group)) return threads.value;
  const std::string rule =
      fmt::format("`{}` needs whole, aligned warps, or an aligned group of 1, 2, 4, 8 or 16 threads", what);
  const std::string fix =
      "ask for them with `@ {warp >= 1}` or `invoke(warp:1)`, in a block of a multiple of 32 threads";
  if (alignment_of(*cx.group) % kWarpSize != 0) {
    reject(cx, Code::Resource, span, "{}, and the current group is {} that may start inside a warp", rule,
           *cx.group, Fix{fix});
  } else {
    require_multiple(cx, threads, kWarpSize,
                     {Code::Resource, {rule + ", and here there are ", " threads"}, fix}, span);
  }
  return cx.ir.i32(kWarpSize);
}

// Whether `warp_width` would accept the current group.
Value can_shuffle(Context& cx, const BuiltinCall&) {
  infer(cx, {.counts_group = true});
  const Count threads = thread_count(cx);
  cx.uses_unfixed_size |= !threads.is_fixed();
  if (is_short_warp(threads, *cx.group)) return number(cx, cx.ir.boolean(true));
  if (alignment_of(*cx.group) % kWarpSize != 0) return number(cx, cx.ir.boolean(false));
  return number(cx, cx.ir.equals(cx.ir.binary(OpKind::Rem, threads.value, kWarpSize), 0));
}

Value sync_block(Context& cx, const BuiltinCall& call) {
  infer(cx, {.blocks = Need{.span = call.span}});
  if (cx.group->unit == Unit::Thread && cx.group->size.least < cx.block.most) {
    reject(cx, Code::Resource, call.span,
           "`__syncthreads()` needs a whole block, and the current group is {}", *cx.group,
           Fix{"use `sync()`, the barrier of the current group"});
  }
  add_barrier(cx, "`__syncthreads()`");
  return {};
}

Value sync_group(Context& cx, const BuiltinCall& call) {
  infer(cx, {.threads = Need{.span = call.span}});
  if (!cx.group->may_span_blocks()) {
    add_barrier(cx, "`sync()`");
    return {};
  }
  if (cx.group != cx.grid && cx.group->size.is_fixed()) {
    make_cluster(cx, cx.group->size.least, "a barrier", call.span);
  } else if (cx.function.kind == ir::FunctionKind::Kernel && !cx.launcher_picks_grid) {
    reject(cx, Code::Resource, call.span,
           "a barrier of the grid needs all its blocks resident, so the launcher must pick their number",
           Fix{"declare `block >= 1` and loop over the work, or write `__syncthreads()` for the block's "
               "barrier"});
  } else if (!cx.mode.is_muted()) {
    cx.function.plan.cooperative = true;
    cx.function.plan.state_bytes = std::max(cx.function.plan.state_bytes, ir::kGridBarrierBytes);
  }
  cx.ir.add(OpKind::Barrier, ir::Type::Void, {}, ir::BarrierInfo{ir::BarrierReach::Group, "`sync()`"});
  return {};
}

const Value& carried(Context& cx, const BuiltinCall& call) {
  const Argument& argument = call.arguments[0];
  if (!argument.value.is<RValue>())
    fail(cx, argument.span, "`{}` carries a number or a struct, and this is {}", call.name, argument.value);
  return argument.value;
}

// What the thread of rank `source`, a uniform I32, holds.
RValue relay(Context& cx, const Value& value, OpId source, const BuiltinCall& call) {
  const Count threads = thread_count(cx);
  RValue result{value.type(), value.scalars()};
  cx.ir.at(call.span);
  if (threads.most == 1) return result;
  if (is_short_warp(threads, *cx.group)) {
    for (OpId& scalar : result.scalars)
      scalar = cx.ir.add(OpKind::Shuffle, cx.ir[scalar].type, {scalar, source, threads.value},
                         ir::ShuffleKind::Index);
    return result;
  }
  const std::string name = fmt::format("the value of `{}`", call.name);
  for (OpId& scalar : result.scalars) scalar = cx.ir.variable(name, cx.ir.zero(cx.ir[scalar].type));
  cx.ir.within(cx.ir.add(OpKind::Block), [&] {
    const Override guarded(cx.mode.safety, Safety::Checked);
    const ir::StorageInfo info{.name = name, .internal = true, .budgeted = threads.most > kWarpSize};
    const Value cell = make_storage(cx, OpKind::Shared, info, result.type, call.span);
    add_gap(cx.ir);
    cx.ir.branch(cx.ir.binary(OpKind::Eq, thread_rank(cx), source),
                 [&] { store(cx, cell, value, call.span); });
    add_barrier(cx, fmt::format("`{}`", call.name));
    const std::vector<OpId> read = load(cx, cell, call.span).scalars();
    const OpId holder = cx.group->unit == Unit::Thread ? cx.ir.plus(cx.group->first, source) : source;
    for (size_t i = 0; i < read.size(); i++)
      cx.ir.set(result.scalars[i],
                cx.ir.add(OpKind::Relayed, cx.ir[read[i]].type, {read[i], value.scalars()[i], holder}));
    add_gap(cx.ir);
  });
  for (OpId& scalar : result.scalars) scalar = cx.ir.get(scalar);
  return result;
}

// A lane, distance or mask that an `int` cannot hold is outside the warp, and must stay there.
OpId lane_of(Context& cx, const BuiltinCall& call) {
  ir::Builder& ir = cx.ir;
  OpId lane = to_integer(cx, call.arguments[1], "a lane");
  const ir::Type type = ir[lane].type;
  if (ir::max_of(type) > INT32_MAX) lane = ir.binary(OpKind::Min, lane, ir.integer(type, kWarpSize));
  if (ir::min_of(type) < INT32_MIN) lane = ir.binary(OpKind::Max, lane, ir.integer(type, -kWarpSize));
  return ir.convert(lane, ir::Type::I32);
}

Value shuffle(ir::ShuffleKind kind, Context& cx, const BuiltinCall& call) {
  RValue result{carried(cx, call).type(), carried(cx, call).scalars()};
  const OpId lane = lane_of(cx, call);
  const OpId width = warp_width(cx, call.name, call.span);
  for (OpId& scalar : result.scalars)
    scalar = cx.ir.at(call.span).add(OpKind::Shuffle, cx.ir[scalar].type, {scalar, lane, width}, kind);
  return result;
}

Value vote(ir::VoteKind kind, Context& cx, const BuiltinCall& call) {
  const Argument& argument = call.arguments[0];
  const bool matches = kind == ir::VoteKind::MatchAny;
  const OpId value =
      matches && argument.value.is_number() ? argument.value.scalar() : convert(cx, argument, ir::Type::Bool);
  const OpId width = warp_width(cx, call.name, call.span);
  const ir::Type type = matches || kind == ir::VoteKind::Ballot ? ir::Type::U32 : ir::Type::Bool;
  return number(cx, cx.ir.at(call.span).add(OpKind::Vote, type, {value, width}, kind));
}

Value broadcast(Context& cx, const BuiltinCall& call) {
  ir::Builder& ir = cx.ir;
  const Value& value = carried(cx, call);
  const Argument& source = call.arguments[1];
  require_one_block(cx, call.name, call.span);
  const OpId rank = ir.at(source.span).convert(to_integer(cx, source, "a thread's rank"), ir::Type::I64);
  require_uniform(cx, rank, current_level(cx), "the thread that `broadcast` reads", source.span);
  const Count threads = thread_count(cx);
  const OpId size = ir.convert(threads.value, ir::Type::I64);
  const OpId from_start = ir.binary(OpKind::Le, ir.i64(0), rank);
  const OpId inside =
      ir.integer_of(rank) == 0 ? ir.boolean(true) : ir.both(from_start, ir.binary(OpKind::Lt, rank, size));
  const OpId passed =
      check(cx, inside, {.message = {"`broadcast` reads thread ", " of a group of ", ""}}, {rank, size});
  // The result must be uniform even where the check fails.
  RValue result = relay(cx, value, ir.select(passed, ir.convert(rank, ir::Type::I32), ir.i32(0)), call);
  for (OpId& scalar : result.scalars) scalar = ir.select(passed, scalar, ir.zero(ir[scalar].type));
  return result;
}

Value take(Context& cx, const BuiltinCall& call) {
  const Argument& counter = call.arguments[0];
  const Argument& amount = call.arguments[1];
  if (!counter.value.is<Counter>())
    fail(cx, counter.span, "`take` takes from a counter",
         Fix{"declare one at the kernel's top: `counter next;`"});
  require_one_block(cx, "take", call.span);
  const Override guarded(cx.mode.safety, Safety::Checked);
  const OpId count = to_integer(cx, amount, "the amount to take");
  require_uniform(cx, count, current_level(cx), "the amount to take", amount.span);
  View cell = counter.value.as<Counter>().cell;
  cell.settle(cx, call.span);
  OpId is_allowed = cx.ir.at(amount.span).binary(OpKind::Le, cx.ir.zero(cx.ir[count].type), count);
  if (ir::max_of(cx.ir[count].type) > ir::kMostTaken)
    is_allowed = cx.ir.both(is_allowed, cx.ir.binary(OpKind::Le, count, ir::kMostTaken));
  const ir::CheckInfo info{.message = {"`take` is asked for ", " numbers"}, .fix = "take from 0 to 2^40"};
  cell.add_guard(cx.ir, check(cx, is_allowed, info, {count}));
  const OpId first = cx.ir.at(call.span).variable("the first number taken", cx.ir.i64(0));
  cx.ir.branch(cx.ir.equals(thread_rank(cx), 0), [&] {
    const OpId wide = cx.ir.convert(count, ir::Type::I64);
    cx.ir.set(first, access(cx, OpKind::Atomic, cell, {wide}, call.span, {.atomic = ir::AtomicKind::Take}));
  });
  return relay(cx, number(cx, cx.ir.get(first)), cx.ir.i32(0), call);
}

}  // namespace

void add_collectives(Builtins& builtins) {
  builtins["sync"] = {0, 0, sync_group};
  builtins["__syncthreads"] = {0, 0, sync_block};
  builtins["shuffle"] = {2, 2, std::bind_front(shuffle, ir::ShuffleKind::Index)};
  builtins["shuffle_up"] = {2, 2, std::bind_front(shuffle, ir::ShuffleKind::Up)};
  builtins["shuffle_down"] = {2, 2, std::bind_front(shuffle, ir::ShuffleKind::Down)};
  builtins["shuffle_xor"] = {2, 2, std::bind_front(shuffle, ir::ShuffleKind::Xor)};
  builtins["ballot"] = {1, 1, std::bind_front(vote, ir::VoteKind::Ballot)};
  builtins["all"] = {1, 1, std::bind_front(vote, ir::VoteKind::All)};
  builtins["any"] = {1, 1, std::bind_front(vote, ir::VoteKind::Any)};
  builtins["match_any"] = {1, 1, std::bind_front(vote, ir::VoteKind::MatchAny)};
  builtins["can_shuffle"] = {0, 0, can_shuffle};
  builtins["broadcast"] = {2, 2, broadcast};
  builtins["take"] = {2, 2, take};
}

}  // namespace safecuda::frontend
