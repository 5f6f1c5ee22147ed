// An array, a pointer or an element in memory. A view leaves no trace in the ir but checks and coordinates.
#pragma once

#include <memory>

#include "frontend/core/levels.h"
#include "frontend/core/types.h"
#include "ir/build/builder.h"

namespace safecuda::frontend {

struct Context;

// Where a view is declared: by a variable, or by a parameter that a call gives its argument.
enum class ViewOf : uint8_t { Variable, Parameter };

// Only its own operations change its bounds, and each keeps this true: where the guard holds, the elements
// within the extents lie inside the root array. In `float part[8] <> a[i][j]`, for instance, the axis of `i`
// is checked and hidden, and the other has the origin `j` and the extent 8.
class View {
 public:
  // Its coordinate in the root array is origin + offset.
  struct Axis {
    OpId origin;
    OpId offset;
    OpId extent{};            // Each access checks 0 <= offset < extent. None where nothing is left to check.
    std::string what{};       // For messages: "`b`", "dimension 1 of `a`".
    bool is_pointer = false;  // The extent is the source's, and not this view's own.

    OpId own_extent() const { return is_pointer ? OpId{} : extent; }
  };
  using Axes = std::span<const Axis>;

  // All of the storage, which has one Array for each scalar member of the element. With no extents it is one
  // variable, the only element of its Arrays.
  View(ir::Builder& ir, const Type* element, std::string name, OpId storage, std::vector<OpId> arrays,
       std::span<const OpId> extents);

  OpId storage() const { return storage_; }
  const std::vector<OpId>& arrays() const { return *arrays_; }
  OpId guard() const { return guard_; }
  Axes axes() const { return axes_; }
  Axes own_axes() const { return axes().subspan(hidden_); }    // Without those that belong to a source.
  Axes open_axes() const { return axes().subspan(indexed_); }  // Those that have no index yet.
  size_t indexed() const { return indexed_; }
  size_t rank() const { return axes_.size() - indexed_; }
  std::vector<OpId> coordinates(ir::Builder& ir) const;  // In the root array, of the first element.

  void index(ir::Builder& ir, OpId index);
  void advance(ir::Builder& ir, OpId distance);
  void take_address(Context& cx, Span span);  // Of an element.
  void take_member(ir::Builder& ir, const Field& field);
  void add_guard(ir::Builder& ir, OpId passed) { guard_ = ir.both(guard_, passed); }
  // Checks the indices now, so that any number of accesses share the checks. Those axes have no extent left
  // to check against, so they are hidden: no pointer or window can move along them again.
  void settle(Context& cx, Span span);

  // A view is declared in steps: it keeps its last axes, and makes each of them a pointer or a window.
  void keep_last_axes(size_t count) { hidden_ = indexed_ = axes_.size() - count; }
  void make_pointer(size_t axis) { axes_[indexed_ + axis].is_pointer = true; }
  // Checks at once that the window lies inside its source.
  void make_window(Context& cx, size_t axis, OpId length, std::string_view window, ViewOf declarer);
  // Of a root whose leading axes tell its owners apart. An extent that is none is a pointer's, and unknown.
  void keep_part_of(ir::Builder& ir, std::span<const OpId> owner, std::span<const OpId> extents);

  bool can_select(const View& other) const;
  void select(ir::Builder& ir, OpId condition, const View& otherwise);

  const Type* type;  // Of an element.
  std::string name;
  Level level;
  Span declared_at{};  // Nowhere for a root.
  // Of an array that was passed by name to a narrower parameter: the error, if more than atomics use it.
  std::shared_ptr<const Diagnostic> unless_atomic{};
  bool is_const = false;
  bool is_streaming = false;
  bool is_member = false;  // Its elements are parts of the root's.
  bool is_bare = true;     // A name, with no index since.
  bool decays = false;     // To C++ it is a pointer, so a lambda that captures it copies no elements.

 private:
  void add_axes(ir::Builder& ir, std::span<const OpId> extents);

  OpId storage_;
  std::shared_ptr<const std::vector<OpId>> arrays_;  // Shared, since a large struct has thousands.
  OpId guard_;
  std::vector<Axis> axes_;
  size_t hidden_ = 0;  // Both count leading axes.
  size_t indexed_ = 0;
};

}  // namespace safecuda::frontend
