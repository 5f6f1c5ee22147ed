// That Arrays lie apart in their storage, and Shared storage in the block's memory. This is arithmetic on
// constants, and needs no solver.
#include <numeric>
#include <ranges>

#include "checker/prove/proofs.h"
#include "target/hardware.h"

namespace safecuda::checker {
namespace {

// The axes of an Array that have constant extents and strides, the widest stride first.
struct Footprint {
  ir::OpId array;
  Wide begin = 0;
  std::vector<Wide> strides{};
  std::vector<Wide> ends{};  // For each axis, just past the elements that it and the later ones reach. Then
                             // past the first element.
};

std::optional<Footprint> footprint_of(const ir::Function& function, ir::OpId array, size_t first_axis) {
  const auto& info = function[array].info<ir::ArrayInfo>();
  const ir::ArrayParts parts = ir::array_parts(function[array]);
  std::vector<std::pair<Wide, Wide>> axes;
  for (size_t d = first_axis; d < parts.extents.size(); d++) {
    const Wide extent = ir::constant_integer(function, parts.extents[d]).value_or(-1);
    const Wide stride = ir::constant_integer(function, parts.strides[d]).value_or(-1);
    if (extent == 0) return Footprint{array, 0, {}, {0}};
    if (std::min(extent, stride) < 0 || extent * stride > ir::kMaxArrayBytes) return std::nullopt;
    if (extent > 1) axes.emplace_back(stride, extent);
  }
  std::ranges::sort(axes);
  Footprint footprint{array, info.offset, {}, {Wide{info.offset} + ir::size_of(info.element)}};
  for (const auto& [stride, extent] : axes) {
    footprint.strides.insert(footprint.strides.begin(), stride);
    footprint.ends.insert(footprint.ends.begin(), footprint.ends.front() + (extent - 1) * stride);
  }
  return footprint;
}

// One that may overlap itself or another. They are in order, and their earlier axes are known to keep them
// apart. Those that interleave, as a struct's members do, must step alike along this axis, by at least what
// they span together along the later ones.
ir::OpId overlapping(std::span<const Footprint> arrays, size_t axis) {
  while (!arrays.empty()) {
    size_t count = 1;
    for (Wide end = arrays.front().ends[axis]; count < arrays.size() && arrays[count].begin < end; count++)
      end = std::max(end, arrays[count].ends[axis]);
    const std::span<const Footprint> interleaved = arrays.first(count);
    const Footprint& first = interleaved.front();
    arrays = arrays.subspan(count);
    if (count == 1 && axis == first.strides.size()) continue;
    for (const Footprint& each : interleaved) {
      if (axis == each.strides.size() || each.strides[axis] != first.strides[axis] ||
          each.ends[axis + 1] - first.begin > first.strides[axis])
        return each.array;
    }
    if (const ir::OpId found = overlapping(interleaved, axis + 1)) return found;
  }
  return {};
}

// A product of a constant, modulo 2^64, and some values. It does not look into the plan's own expressions.
struct Monomial {
  ir::Bits constant = 1;
  std::multiset<ir::OpId> factors{};

  bool operator==(const Monomial&) const = default;

  Monomial times(const ir::Function& function, const ir::Parameter& parameter, ir::OpId value) const {
    const ir::Op& op = function[value];
    const auto is_among = [&](const auto& planned) {
      return std::ranges::count(planned, value, &ir::Expression::value) > 0;
    };
    if (op.kind == ir::OpKind::Const) return {constant * op.info<ir::Bits>(), factors};
    if (op.kind == ir::OpKind::Mul && !is_among(parameter.extents) && !is_among(parameter.strides))
      return times(function, parameter, op.left()).times(function, parameter, op.right());
    Monomial product = *this;
    product.factors.insert(value);
    return product;
  }
};

// Whether the Array's first axes are those that the launcher has tested.
bool follows_plan(const ir::Function& function, const ir::ArrayParts& array, const ir::Parameter& parameter) {
  if (array.extents.size() < parameter.extents.size()) return false;
  const auto times = [&](const Monomial& product, ir::OpId value) {
    return product.times(function, parameter, value);
  };
  const Monomial element{static_cast<ir::Bits>(parameter.element_bytes)};
  Monomial row = element;
  for (size_t d = parameter.extents.size(); d-- > 0;) {
    const Monomial stride = parameter.strides.empty() ? row : times(element, parameter.strides[d].value);
    if (times({}, array.extents[d]) != times({}, parameter.extents[d].value) ||
        times({}, array.strides[d]) != stride)
      return false;
    row = times(row, parameter.extents[d].value);
  }
  return true;
}

// Of a Buffer, the plan's axes lead to one element, and the rest must stay in that.
ir::OpId misfit(const ir::Function& function, const ir::Op& storage, const std::vector<ir::OpId>& arrays) {
  const auto* ref = std::get_if<ir::ParamRef>(&storage.attribute);
  const ir::Parameter* parameter = ref ? &function.plan.parameters[ref->parameter] : nullptr;
  const int64_t bytes = parameter ? parameter->element_bytes
                        : storage.kind == ir::OpKind::Slot
                            ? function[storage.operand()].info<ir::PipelineInfo>().slot_bytes
                            : storage.info<ir::StorageInfo>().bytes;
  std::vector<Footprint> footprints;
  for (const ir::OpId array : arrays) {
    if (parameter && !follows_plan(function, ir::array_parts(function[array]), *parameter)) return array;
    std::optional<Footprint> footprint =
        footprint_of(function, array, parameter ? parameter->extents.size() : 0);
    if (!footprint || footprint->begin < 0 || footprint->ends.front() > bytes) return array;
    if (footprint->ends.front() > 0) footprints.push_back(std::move(*footprint));
  }
  std::ranges::stable_sort(footprints, {}, &Footprint::begin);
  return overlapping(footprints, 0);
}

// Adds the bytes of each Shared in the region, with those of all its copies. False if two may be wrongly one.
bool collect_shared(const ir::Function& function, const ir::Region& region, std::vector<Interval>& all) {
  // Storage lives to the end of its region, so going backwards it finds those that it must avoid.
  std::vector<Interval> later;
  for (const ir::OpId id : region | std::views::reverse) {
    const ir::Op& op = function[id];
    std::vector<Interval> inner;
    for (const ir::Region& nested : op.regions) {
      if (!collect_shared(function, nested, inner)) return false;
    }
    const auto* invoke = std::get_if<ir::InvokeInfo>(&op.attribute);
    if (invoke && !inner.empty()) {
      const Interval share = std::accumulate(inner.begin(), inner.end(), inner.front(), hull);
      const Wide stride = invoke->shared_stride;
      const bool repeats = invoke->unit == ir::Unit::Thread && invoke->repetitions > 1;
      if (repeats ? share.high - share.low >= stride || stride % kWideAccessBytes != 0 : stride != 0)
        return false;
      for (Interval& bytes : inner) bytes.high += (invoke->repetitions - 1) * stride;
    } else if (op.kind == ir::OpKind::Shared && op.info<ir::StorageInfo>().bytes > 0) {
      const auto& info = op.info<ir::StorageInfo>();
      const Interval own{info.offset, Wide{info.offset} + info.room() - 1};
      const auto meets = [&](Interval other) { return other.low <= own.high && own.low <= other.high; };
      if (info.offset % kWideAccessBytes != 0 || std::ranges::any_of(later, meets)) return false;
      inner.push_back(own);
    }
    later.insert(later.end(), inner.begin(), inner.end());
  }
  all.insert(all.end(), later.begin(), later.end());
  return true;
}

}  // namespace

bool is_shared_layout_sound(const ir::Function& function, const Target& target) {
  std::vector<Interval> all;
  const int64_t total = function.plan.shared_bytes;
  return (function.kind != ir::FunctionKind::Kernel || total <= target.shared_bytes) &&
         collect_shared(function, function.body, all) &&
         std::ranges::all_of(all, [&](Interval bytes) { return bytes.within({0, total - 1}); });
}

// The host tests each use of a Scratch against its size, and has no other thread to race with.
void prove_arrays(const ir::Function& function, Failures& failures) {
  std::map<ir::OpId, std::vector<ir::OpId>> by_storage;
  const auto collect = [&](ir::OpId id) {
    if (function[id].kind == ir::OpKind::Array && space_of(function, id) != ir::OpKind::Scratch)
      by_storage[ir::storage_under(function, id)].push_back(id);
  };
  ir::walk(function, function.setup, collect);
  ir::walk(function, function.body, collect);
  for (const auto& [storage, arrays] : by_storage) {
    if (const ir::OpId array = misfit(function, function[storage], arrays))
      failures.add({claim::Plain::ArrayFits, {array}});
  }
}

}  // namespace safecuda::checker
