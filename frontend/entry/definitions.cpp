// Checks a device function where it is defined, under a caller that stands for all that it admits.
#include <bit>

#include "frontend/calls/calls.h"
#include "frontend/calls/parameters.h"
#include "frontend/entry/kernels.h"
#include "frontend/groups/hierarchy.h"
#include "frontend/groups/needs.h"
#include "frontend/groups/patterns.h"

namespace safecuda::frontend {
namespace {

Count unknown_count(Context& cx, std::string name, const Need& need, int64_t most) {
  if (need.is_exact) return fixed_count(cx, need.least);
  const Count count{cx.ir.add(OpKind::Unknown, ir::Type::I32, {}, ir::Named{std::move(name)}), need.least,
                    most / need.multiple * need.multiple, need.multiple};
  admit(cx, cx.ir.binary(OpKind::Le, cx.ir.i32(count.least), count.value));
  admit(cx, cx.ir.binary(OpKind::Le, count.value, cx.ir.i32(count.most)));
  if (need.multiple > 1) admit(cx, cx.ir.equals(cx.ir.binary(OpKind::Rem, count.value, need.multiple), 0));
  return count;
}

// One group that meets the need, anywhere in the grid or the block.
Cut pick_group(Context& cx, Unit unit, const Need& need, const Count& parent) {
  const bool of_threads = unit == Unit::Thread;
  int64_t alignment = need.alignment;
  // `thread == 64` is `warp == 2`, and `thread == 8` is a short warp.
  if (of_threads && need.is_exact && alignment == 1) {
    alignment = need.least % kWarpSize == 0                              ? kWarpSize
                : std::has_single_bit(static_cast<uint64_t>(need.least)) ? need.least
                                                                         : 1;
  }
  StaticGroup group{.unit = unit, .alignment = alignment, .parent = cx.group};
  cx.ir.within(cx.function.setup, [&] {
    group.size = unknown_count(cx, of_threads ? "size(thread)" : "size(block)", need, parent.most);
    group.first = cx.ir.add(OpKind::Unknown, ir::Type::I32, {},
                            ir::Named{of_threads ? "the group's first thread" : "the group's first block"});
    admit(cx, cx.ir.binary(OpKind::Le, cx.ir.i32(0), group.first));
    admit(cx,
          cx.ir.binary(OpKind::Le, group.first, cx.ir.binary(OpKind::Sub, parent.value, group.size.value)));
    if (alignment > 1) admit(cx, cx.ir.equals(cx.ir.binary(OpKind::Rem, group.first, alignment), 0));
  });
  const OpId own = own_id(cx.ir, unit);
  const OpId from_first = cx.ir.binary(OpKind::Le, group.first, own);
  const OpId before_end = cx.ir.binary(OpKind::Lt, own, cx.ir.plus(group.first, group.size.value));
  const OpId member =
      group.size.most == 1 ? cx.ir.binary(OpKind::Eq, own, group.first) : cx.ir.both(from_first, before_end);
  const int most = static_cast<int>(group.size.most);
  const ir::InvokeInfo info{unit, most, 0, most, 1, ++cx.pattern_count, "the function's group"};
  return {&cx.groups.emplace_back(group), member, cx.ir.i32(0), cx.ir.i32(1), info};
}

void plan_unknown_launch(Context& cx, const Needs& needs) {
  ir::Function& function = cx.function;
  const bool has_blocks = needs.blocks || needs.grid;
  Need threads = needs.threads.value_or(Need{});
  if (!has_blocks) threads = {.least = threads.least};
  if (threads.least > kMaxBlockSize || needs.blocks.value_or(Need{}).least > ir::kMaxBlocks)
    fail(cx, Code::Resource, function.span, "`{}` needs a larger group than any launch has", function.name);
  function.setup.clear();
  cx.ir.within(function.setup, [&] {
    cx.block = unknown_count(cx, "blockDim.x", threads, kMaxBlockSize);
    for (const char* name : {"gridDim.x", "gridDim.y", "gridDim.z"}) {
      const OpId extent = cx.ir.convert(unknown_count(cx, name, {}, ir::kMaxBlocks).value, ir::Type::I64);
      function.plan.grid.push_back({extent, name});
    }
    const Need least = needs.grid ? needs.blocks.value_or(Need{}) : Need{};
    cx.grid->size = unknown_count(cx, "the number of blocks", least, ir::kMaxBlocks);
  });
  function.plan.threads = static_cast<int>(cx.block.most);
  admit(cx, cx.ir.binary(OpKind::Eq, cx.ir.add(OpKind::BlockCount, ir::Type::I32), cx.grid->size.value));
}

void define_alone(Context& cx, const Callee& callee, Needs& needs) {
  cx.ir.at(callee.syntax->span);
  cx.function.plan.parameters.resize(callee.syntax->parameters.size());
  needs = declared_needs(cx, callee);
  if (needs.is_inferred) {
    const Override trial(cx.group, assume_group(cx, Unit::Block, fixed_count(cx, 1), 1));
    needs = infer_needs(cx, callee, nullptr, {});
  }
  cx.uses_unfixed_size = false;
  cx.ir.at(callee.syntax->span);
  plan_unknown_launch(cx, needs);
  Frame frame{.callee = &callee};
  const auto run = [&] { run_function(cx, frame, nullptr, &needs); };
  if (needs.grid) return run();
  const Need one{.is_exact = true};
  enter(cx, pick_group(cx, Unit::Block, needs.blocks.value_or(one), cx.grid->size), [&] {
    if (needs.blocks) return run();
    enter(cx, pick_group(cx, Unit::Thread, needs.threads.value_or(one), cx.block), run);
  });
}

}  // namespace

void check_definition(Program& program, FunctionSymbol& symbol) {
  using State = FunctionSymbol::State;
  if (symbol.state != State::Unchecked) return;
  const FunctionSyntax& syntax = *symbol.syntax;
  symbol.state = syntax.is_broken ? State::Failed : State::CheckedAtCalls;
  if (syntax.is_broken || is_template(syntax) || symbol.owner) return;

  symbol.state = State::Running;
  const auto context = std::make_unique<Context>(program);  // Checks nest, and it would fill the stack.
  Context& cx = *context;
  cx.function.kind = ir::FunctionKind::Definition;
  cx.function.name = symbol.name;
  cx.function.span = syntax.span;
  Needs needs;
  try {
    attempt(cx, [&] { define_alone(cx, Callee::of(symbol), needs); });
  } catch (const SizeMakesTemplate&) {
    symbol.state = cx.failed ? State::Failed : State::CheckedAtCalls;
    return;
  }
  symbol.state = cx.failed ? State::Failed : State::Passed;
  symbol.needs = needs;
  // A `constexpr` helper is proved where it is called, on the numbers that it is given.
  symbol.has_definition = syntax.body && (syntax.says_device || !syntax.is_constexpr);
  if (symbol.has_definition) finish_function(cx);
}

}  // namespace safecuda::frontend
