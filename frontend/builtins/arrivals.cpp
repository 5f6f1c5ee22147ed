// `arrive`, which takes seats of a latch.
#include "frontend/builtins/builtins.h"
#include "frontend/groups/hierarchy.h"
#include "frontend/groups/needs.h"
#include "frontend/values/conversions.h"

namespace safecuda::frontend {
namespace {

const Latch& seat_of(Context& cx, const Argument& argument) {
  const auto* latch = argument.value.get_if<Latch>();
  if (!latch) {
    fail(cx, argument.span, "`arrive` takes a seat of a latch, and this is {}", argument.value,
         Fix{"declare one at the kernel's top, as in `latch done[rows][seats];`, and write "
             "`arrive(done[r][s])`"});
  }
  if (latch->rank() > 0) {
    std::string missing;
    for (size_t d = 1; d < latch->rank(); d++) missing += "[row]";
    fail(cx, argument.span, "`arrive` takes a seat, and `{}` lacks {} of its indices", argument.span,
         latch->rank(), Fix{"write `{}{}[seat]`", quote(cx, argument.span), missing});
  }
  return *latch;
}

void check_latch_index(Context& cx, const Latch& latch, size_t dimension) {
  const OpId index = latch.indices[dimension].first;
  const OpId extent = latch.extents[dimension];
  const OpId from_start = cx.ir.binary(OpKind::Le, cx.ir.i64(0), index);
  const std::string axis = latch.extents.size() == 1 ? "" : fmt::format("dimension {} of ", dimension);
  check(cx, cx.ir.both(from_start, cx.ir.binary(OpKind::Lt, index, extent)),
        {.message = {"index ", fmt::format(" is outside {}`{}`, whose extent is ", axis, latch.name), ""},
         .fix = "test the index before the arrival, or state what rules this out in `requires`"},
        {index, extent});
}

void check_seats(Context& cx, const Latch& latch, OpId count) {
  ir::Builder& ir = cx.ir;
  const OpId seat = latch.indices.back().first;
  const OpId seats = latch.extents.back();
  OpId fits = ir.binary(OpKind::Le, ir.i64(0), count);
  fits = ir.both(fits, ir.binary(OpKind::Le, ir.i64(0), seat));
  fits = ir.both(fits, ir.binary(OpKind::Le, seat, seats));
  fits = ir.both(fits, ir.binary(OpKind::Le, count, ir.binary(OpKind::Sub, seats, seat)));
  check(cx, fits,
        {.message = {"`arrive` takes ", " seats from seat ",
                     fmt::format(", and a row of `{}` has ", latch.name), ""},
         .fix = "shorten the count at the row's end with `min`, or state the sizes in `requires`"},
        {count, seat, seats});
}

// The Arrive itself takes nothing outside its latch, so the checks only report.
Value arrive(Context& cx, const BuiltinCall& call) {
  const Latch& latch = seat_of(cx, call.arguments[0]);
  infer_block_local(cx, call.span);
  const Level level = cx.group->unit != Unit::Thread
                          ? resolve_level(cx, {LevelName::Block, nullptr, call.span})
                          : current_level(cx);
  std::vector<OpId> operands{latch.rows};
  for (const auto& [index, span] : latch.indices) {
    require_uniform(cx, index, level, fmt::format("the index of `{}`", latch.name), span);
    operands.push_back(index);
  }
  OpId count = cx.ir.i64(1);
  const bool has_count = call.arguments.size() == 2;
  if (has_count) {
    const Argument& given = call.arguments[1];
    count = to_integer(cx, given, "a number of seats");
    count = cx.ir.at(given.span).convert(count, ir::Type::I64);
    require_uniform(cx, count, level, "the number of seats", given.span);
  }
  cx.ir.at(call.arguments[0].span);
  for (size_t d = 0; d < latch.extents.size() - (has_count ? 1 : 0); d++) check_latch_index(cx, latch, d);
  cx.ir.at(call.span);
  if (has_count) check_seats(cx, latch, count);
  operands.insert(operands.end(), {count, latch.extents.back()});
  return number(cx, cx.ir.add(OpKind::Arrive, ir::Type::Bool, std::move(operands)));
}

}  // namespace

void add_arrivals(Builtins& builtins) { builtins["arrive"] = {1, 2, arrive}; }

}  // namespace safecuda::frontend
