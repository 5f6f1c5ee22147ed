#include "frontend/core/view.h"

#include <fmt/format.h>

#include <algorithm>

#include "frontend/core/diagnose.h"

namespace safecuda::frontend {
namespace {

std::string describe_axis(std::string_view array, size_t axis, size_t rank) {
  return rank == 1 ? fmt::format("`{}`", array) : fmt::format("dimension {} of `{}`", axis, array);
}

}  // namespace

View::View(ir::Builder& ir, const Type* element, std::string name, OpId storage, std::vector<OpId> arrays,
           std::span<const OpId> extents)
    : type(element),
      name(std::move(name)),
      storage_(storage),
      arrays_(std::make_shared<std::vector<OpId>>(std::move(arrays))),
      guard_(ir.boolean(true)) {
  const OpId one = ir.i64(1);
  add_axes(ir, extents.empty() ? std::span(&one, 1) : extents);
  keep_last_axes(extents.size());
}

void View::add_axes(ir::Builder& ir, std::span<const OpId> extents) {
  for (size_t i = 0; i < extents.size(); i++)
    axes_.push_back({ir.i64(0), ir.i64(0), extents[i], describe_axis(name, i, extents.size()), !extents[i]});
}

std::vector<OpId> View::coordinates(ir::Builder& ir) const {
  return mapped(axes_, [&](const Axis& axis) { return ir.plus(axis.origin, axis.offset); });
}

void View::index(ir::Builder& ir, OpId index) {
  Axis& axis = axes_[indexed_++];
  axis.offset = ir.plus(axis.offset, index);
  is_bare = decays = false;
}

void View::advance(ir::Builder& ir, OpId distance) {
  axes_[indexed_].offset = ir.plus(axes_[indexed_].offset, distance);
  make_pointer(0);
  is_bare = false;
}

void View::take_address(Context& cx, Span span) {
  if (hidden_ == indexed_) {
    // A reference or a lone variable is an array of one element.
    settle(cx, span);
    Axis& only = axes_.back();
    only = {cx.ir.plus(only.origin, only.offset), cx.ir.i64(0), cx.ir.i64(1), describe_axis(name, 0, 1)};
    keep_last_axes(1);
  } else {
    axes_[--indexed_].is_pointer = true;
  }
  is_bare = false;
}

void View::take_member(ir::Builder& ir, const Field& field) {
  const auto first = arrays_->begin() + field.first_leaf;
  arrays_ = std::make_shared<std::vector<OpId>>(first, first + field.type->leaf_count);
  name += fmt::format(".{}", field.name);
  is_member = true;
  decays = false;
  std::vector<OpId> extents;
  for (type = field.type; type->kind == TypeKind::Array; type = type->element)
    extents.push_back(ir.i64(type->count));
  if (!extents.empty()) hidden_ = indexed_;
  add_axes(ir, extents);
}

void View::settle(Context& cx, Span span) {
  ir::Builder& ir = cx.ir.at(span);
  for (Axis& axis : std::span(axes_).first(indexed_)) {
    if (!axis.extent) continue;
    const OpId from_start = ir.binary(OpKind::Le, ir.i64(0), axis.offset);
    const OpId inside = ir.both(from_start, ir.binary(OpKind::Lt, axis.offset, axis.extent));
    ir::CheckInfo info{.message = {"index ", fmt::format(" is outside {}, whose extent is ", axis.what), ""},
                       .fix = "test the index before the access, or state what rules this out in `requires`",
                       .view = declared_at};
    add_guard(ir, check(cx, inside, std::move(info), {axis.offset, axis.extent}));
    axis.extent = {};
  }
  hidden_ = indexed_;
}

void View::make_window(Context& cx, size_t position, OpId length, std::string_view window, ViewOf declarer) {
  ir::Builder& ir = cx.ir;
  Axis& axis = axes_[indexed_ + position];
  // A launch refuses a negative extent when it comes to it.
  OpId fits = cx.mode.is_contract() ? ir.boolean(true) : ir.binary(OpKind::Le, ir.i64(0), length);
  ir::CheckInfo info{.message = {fmt::format("`{}` would have ", window), " elements"},
                     .fix = "shorten the window at the edge with `min`, or state the sizes in `requires`",
                     .view = declared_at};
  std::vector<OpId> shown = {length};
  if (axis.extent) {
    fits = ir.both(fits, ir.binary(OpKind::Le, ir.i64(0), axis.offset));
    if (ir.integer_of(axis.offset) != 0)
      fits = ir.both(fits, ir.binary(OpKind::Le, axis.offset, axis.extent));
    fits = ir.both(fits, ir.binary(OpKind::Le, length, ir.binary(OpKind::Sub, axis.extent, axis.offset)));
    info.message = {fmt::format("the window `{}`, of ", window), " elements from index ",
                    fmt::format(", is not inside {}, whose extent is ", axis.what), ""};
    if (declarer == ViewOf::Parameter) {
      const std::string dimension = rank() > 1 ? fmt::format("dimension {} of ", position) : "";
      info.message = {fmt::format("{}the parameter `{}` needs ", dimension, window), " elements from index ",
                      fmt::format(" of its argument, and {} has ", axis.what), ""};
      info.fix = "pass a larger array or a smaller size, or state the sizes in `requires`";
    }
    shown = {length, axis.offset, axis.extent};
  }
  add_guard(ir, check(cx, fits, std::move(info), std::move(shown)));
  axis = {ir.plus(axis.origin, axis.offset), ir.i64(0), length, describe_axis(window, position, rank())};
}

void View::keep_part_of(ir::Builder& ir, std::span<const OpId> owner, std::span<const OpId> extents) {
  axes_.clear();
  for (const OpId key : owner) axes_.push_back({ir.convert(key, ir::Type::I64), ir.i64(0)});
  add_axes(ir, extents);
  keep_last_axes(extents.size());
}

bool View::can_select(const View& other) const {
  const auto are_alike = [](const Axis& one, const Axis& another) { return !one.extent == !another.extent; };
  return type == other.type && arrays() == other.arrays() && indexed_ == other.indexed_ &&
         level.unit == other.level.unit && level.least == other.level.least &&
         level.most == other.level.most && std::ranges::equal(axes_, other.axes_, are_alike);
}

void View::select(ir::Builder& ir, OpId condition, const View& otherwise) {
  guard_ = ir.select(condition, guard_, otherwise.guard_);
  hidden_ = std::max(hidden_, otherwise.hidden_);
  for (size_t i = 0; i < axes_.size(); i++) {
    Axis& axis = axes_[i];
    const Axis& other = otherwise.axes_[i];
    axis.origin = ir.select(condition, axis.origin, other.origin);
    axis.offset = ir.select(condition, axis.offset, other.offset);
    axis.extent = ir.select(condition, axis.extent, other.extent);
    axis.is_pointer |= other.is_pointer;
  }
  is_const |= otherwise.is_const;
  if (!unless_atomic) unless_atomic = otherwise.unless_atomic;
}

}  // namespace safecuda::frontend
