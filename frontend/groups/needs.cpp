#include "frontend/groups/needs.h"

#include "frontend/groups/hierarchy.h"
#include "frontend/groups/patterns.h"

namespace safecuda::frontend {
namespace {

// Whether the current group has what the callee needs, as threads or as blocks.
void check_need(Context& cx, Unit unit, const Count& count, const Need& need, bool may_cut,
                const Callee& callee, Span span) {
  const std::string_view units = unit == Unit::Thread ? "threads" : "blocks";
  const auto refusal = [&](const std::string& wanted) {
    const std::string start =
        fmt::format("`{}` needs {} {}, and here there are ", callee.name, wanted, units);
    return ir::RequireInfo{Code::Resource, {start, ""}, {}, {need.span, "the need"}};
  };
  const auto demand = [&](bool is_met, bool may_be_met, OpKind comparison, ir::RequireInfo info) {
    if (is_met) return;
    const ir::Wide most = count.most;
    if (!may_be_met)
      fail(cx, Code::Resource, span, "{}", ir::format_message(info.message, {&most, 1}), info.origin);
    const OpId holds = cx.ir.at(span).binary(comparison, cx.ir.i32(need.least), count.value);
    require(cx, OpKind::Require, holds, std::move(info), {count.value});
  };
  const bool may_reach = count.most >= need.least;
  if (need.is_exact && !may_cut) {
    return demand(count.is_fixed() && count.least == need.least, may_reach && count.least <= need.least,
                  OpKind::Eq, refusal(fmt::format("exactly {}", need.least)));
  }
  if (!need.is_exact || !may_reach) {
    demand(count.least >= need.least || (may_reach && need.least == need.multiple), may_reach, OpKind::Le,
           refusal(fmt::format("at least {}", need.least)));
  }
  const int64_t multiple = need.is_exact ? need.least : need.multiple;
  require_multiple(cx, count, multiple, refusal(fmt::format("a multiple of {}", multiple)), span);
  if (count.is_fixed() && count.least % multiple != 0) abandon(cx);
}

void check_needs(Context& cx, const Needs& needs, const Callee& callee, Span span) {
  const bool lacks_block = needs.blocks && cx.group->unit == Unit::Thread &&
                           (cx.group->size.least < cx.block.most || needs.blocks->least > 1);
  const bool lacks_grid = needs.grid && may_be_wider(cx, level_of(cx, *cx.grid), current_level(cx));
  if (lacks_block || lacks_grid) {
    const std::string_view lacked = lacks_grid ? "the grid" : "whole blocks";
    fail(cx, Code::Resource, span, "`{}` needs {}, and the current group is {}", callee.name, lacked,
         *cx.group, Fix{"call it from a wider scope"},
         lacks_block ? Note{needs.blocks->span, "the need"} : Note{});
  }
  if (needs.blocks && cx.group->unit != Unit::Thread)
    check_need(cx, Unit::Block, cx.group->size, *needs.blocks, true, callee, span);
  if (!needs.threads) return;
  check_need(cx, Unit::Thread, thread_count(cx), *needs.threads, !needs.blocks && !needs.grid, callee, span);
  if (cx.group->unit == Unit::Thread && cx.group->alignment % needs.threads->alignment != 0) {
    fail(cx, Code::Resource, span,
         "`{}` needs a group that starts at a multiple of {} threads, and this one may not", callee.name,
         needs.threads->alignment, Note{needs.threads->span, "the need"});
  }
}

// What the last annotation among the callee's declarations says. The others must have the same `key`.
template <typename Said>
Said agreed(Context& cx, const Callee& callee, const auto& read, const auto& key) {
  Said said;
  const FunctionSyntax* stated = nullptr;
  for (const FunctionSyntax* declaration : callee.declarations()) {
    if (declaration->clauses.empty()) continue;
    const Said own = in_scope(cx, callee.scope, [&] { return read(declaration->clauses); });
    if (stated && key(own) != key(said)) fail_differing(cx, *declaration, *stated);
    stated = declaration;
    said = own;
  }
  return said;
}

}  // namespace

void infer(Context& cx, const Needs& needs) {
  if (cx.frame && cx.frame->inferred && cx.frame->group == cx.group) cx.frame->inferred->add(needs);
}

void infer_level(Context& cx, const Level& level, Span span) {
  const Need need{
      .least = level.least, .alignment = level.least % kWarpSize == 0 ? kWarpSize : 1, .span = span};
  if (level.unit == Unit::Grid) infer(cx, {.grid = true});
  if (level.unit == Unit::Block) infer(cx, {.blocks = need});
  if (level.unit == Unit::Thread && level.least > 1) infer(cx, {.threads = need});
}

void infer_block_local(Context& cx, Span span) {
  infer(cx, {.threads = Need{.span = span}, .stays_in_block = true});
}

Needs needs_of_clauses(Context& cx, const std::vector<Clause>& clauses) {
  Needs needs;
  for (const Clause& clause : clauses) {
    if (!clause.is_on_group()) continue;
    const int64_t size = level_size(cx, {clause.level, clause.value, clause.span});
    if (clause.level == LevelName::Grid) {
      needs.grid = true;
      continue;
    }
    const bool of_blocks = clause.level == LevelName::Block;
    std::optional<Need>& need = of_blocks ? needs.blocks : needs.threads;
    const int64_t unit = threads_in(clause.level);
    const Need before = need.value_or(Need{});
    const Need added{size, unit, unit, false, clause.span};
    needs.add(of_blocks ? Needs{.blocks = added} : Needs{.threads = added});
    need->is_exact |= clause.kind == Clause::Kind::Exactly;
    if ((before.is_exact && need->least != before.least) ||
        (clause.kind == Clause::Kind::Exactly && need->least != size)) {
      fail(cx, Code::Resource, clause.span, "no group meets this clause and the ones before it");
    }
  }
  return needs;
}

Needs declared_needs(Context& cx, const Callee& callee) {
  const auto read = [&](const std::vector<Clause>& clauses) { return needs_of_clauses(cx, clauses); };
  const auto key = [](const Needs& needs) { return std::tie(needs.threads, needs.blocks, needs.grid); };
  Needs needs = agreed<Needs>(cx, callee, read, key);
  needs.is_inferred = !needs.any();
  return needs;
}

void fail_differing(Context& cx, const FunctionSyntax& later, const FunctionSyntax& earlier) {
  fail(cx, Code::Resource, later.span, "the annotation of `{}` differs from its prototype's", later.name,
       Fix{"make them equal, or leave it off the definition"}, Note{earlier.span, "the prototype"});
}

std::optional<ir::SharedBudget> declared_amount(Context& cx, const Callee& callee, Clause::Kind kind) {
  using Amount = std::optional<ir::SharedBudget>;
  const auto read = [&](const std::vector<Clause>& clauses) {
    Amount amount;
    for (const Clause& clause : clauses) {
      if (clause.kind != kind) continue;
      if (amount) fail(cx, Code::Resource, clause.span, "the annotation already has this clause");
      amount = {evaluate_integer(cx, *clause.value, "a budget", 0, ir::kMaxArrayBytes), clause.span};
    }
    return amount;
  };
  return agreed<Amount>(cx, callee, read, [](const Amount& amount) { return amount ? amount->bytes : -1; });
}

void check_registers(Context& cx, Frame& frame) {
  const std::optional<ir::SharedBudget> clause = declared_amount(cx, *frame.callee, Clause::Kind::Registers);
  if (!clause) return;
  frame.registers = clause->bytes;
  const auto refuse = [&](const std::string& message) {
    if (!frame.call.file) return reject(cx, Code::Resource, clause->span, "{}", message);
    const Override at_call(cx.frame, frame.caller);
    reject(cx, Code::Resource, frame.call, "{}", message, Note{clause->span, "its budget"});
  };
  if (cx.group->registers && clause->bytes > 0) {
    if (clause->bytes > *cx.group->registers)
      refuse(fmt::format("`{}` may use {} registers, and its group has {}", frame.callee->name, clause->bytes,
                         *cx.group->registers));
    return;
  }
  const int64_t most = most_registers(static_cast<int>(cx.block.least));
  if (clause->bytes < 1 || clause->bytes > most) {
    return refuse(fmt::format("`{}` asks for {} registers a thread, and a block of {} threads allows 1 to {}",
                              frame.callee->name, clause->bytes, cx.block.least, most));
  }
  for (const Frame* caller = frame.caller; caller; caller = caller->caller) {
    if (caller->registers.value_or(most) >= clause->bytes) continue;
    return refuse(fmt::format("`{}` may use {} registers, and `{}` allows {}", frame.callee->name,
                              clause->bytes, caller->callee->name, *caller->registers));
  }
}

bool keeps_wide_group(Context& cx, const Needs& needs, const Callee& callee, const Arguments& arguments) {
  if (!needs.uses_tiles || needs.stays_in_block || needs.blocks || needs.threads != Need{}) return false;
  for (size_t i = 0; i < arguments.size(); i++) {
    const TypeSyntax& parameter = callee.syntax->parameters[i].type;
    const Value& given = arguments[i].value;
    const bool is_lent_whole = parameter.is_array_or_pointer() && !parameter.is_const && !parameter.level &&
                               given.is_array() && !given.is_const() && given.view().is_bare;
    if (is_lent_whole && cx.group->may_span_blocks() && may_be_wider(cx, given.view().level, {Unit::Block}))
      return true;
  }
  return false;
}

void in_needed_group(Context& cx, const Needs& needs, const Callee& callee, Span span,
                     const std::function<void()>& body) {
  if (cx.program.listener) cx.program.listener->meet_call(span, callee, needs);
  // An inferred lambda is its body in place, where each collective and write answers for itself.
  const bool is_in_place = needs.is_inferred && !callee.symbol;
  if (!is_in_place) check_needs(cx, needs, callee, span);
  Unit unit = Unit::Block;
  int64_t size = 0;
  if (needs.blocks || needs.grid || (needs.writes_from && !needs.threads)) {
    if (needs.blocks && needs.blocks->is_exact && cx.group->unit != Unit::Thread) size = needs.blocks->least;
  } else if (needs.threads ? needs.threads->is_exact : !(is_in_place && needs.counts_group)) {
    unit = Unit::Thread;
    size = needs.threads ? needs.threads->least : 1;
  } else if (cx.group->unit != Unit::Thread && (!is_in_place || needs.stays_in_block)) {
    size = 1;
  }
  if (size == 0 || (cx.group->unit == unit && cx.group->size.most == size)) return body();
  cx.pattern_count++;
  cx.ir.at(span);
  Cut own = cut_group(cx, unit, size, 0, size, fmt::format("the call to `{}`", callee.name));
  own.info.of_call = true;
  if (needs.is_of_warps) {
    // Its parameters belong to its block, and yet that need not enter it together.
    const Override inner(cx.group, own.group);
    return body();
  }
  enter(cx, own, body);
}

void require_one_block(Context& cx, std::string_view what, Span span) {
  infer_block_local(cx, span);
  if (!cx.group->may_span_blocks()) return;
  fail(cx, Code::Resource, span, "`{}` works in one block at most, and here the group is {}", what, *cx.group,
       Fix{"put it inside `invoke(block:1) { ... }`"});
}

void use_tiles(Context& cx, Span span) {
  if (cx.function.kind == ir::FunctionKind::Host && !cx.mode.is_constant())
    fail(cx, span, "a host function has no threads to hold a tile", Fix{"use tiles in a kernel"});
  infer(cx, {.threads = Need{.span = span}, .uses_tiles = true});
}

}  // namespace safecuda::frontend
