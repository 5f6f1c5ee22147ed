#include "emulator/core/tiles.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace safecuda::emulator {

using ir::Bits;

void TileStep::perform() {
  test_operands();
  const auto result = std::make_shared<const Tile>(code_.action(*this));
  if (result->elements.empty()) return;
  // A captured value may differ between threads and not matter, so the function is tried with another's.
  if (Thread* const other = first_to_differ(code_.function.captures)) {
    thread_ = other;
    if (code_.action(*this) != *result) report_not_uniform("the captured values", *other);
  }
  Register place = result_;
  give(result, place);
  for (const Tile& member : result->later_members) give({result, &member}, ++place);
}

void TileStep::give(const std::shared_ptr<const Tile>& result, Register place) const {
  for (Thread& thread : threads_) {
    if (op.is_tile()) {
      thread.tiles[place] = result;
    } else {
      thread.registers[place] = result->elements[0];
    }
  }
}

Thread* TileStep::first_to_differ(std::span<const Register> registers) const {
  for (Thread& other : threads_) {
    for (const Register place : registers) {
      if (other.registers[place] != thread_->registers[place]) return &other;
    }
  }
  return nullptr;
}

void TileStep::report_not_uniform(std::string_view what, const Thread& other) const {
  run_.faults.add(FaultKind::FalseFact, op, other, [&] {
    return fmt::format("{} of {} must be uniform, but threads {} and {} differ", what,
                       run_.bytecode.name_of(op), threads_.front().id, other.id);
  });
}

void TileStep::test_operands() const {
  if (const Thread* const other = first_to_differ(code_.uniform)) report_not_uniform("the scalars", *other);
  for (const ir::OpId operand : op.operands) {
    if (!run_.kernel[operand].is_tile()) continue;
    const Tile& first = tile(operand);
    const auto other = std::ranges::find_if(threads_, [&](const Thread& thread) {
      const Tile& held = *thread.tiles[run_.bytecode.of(operand)];
      return &held != &first && held.elements != first.elements;
    });
    if (other != threads_.end()) report_not_uniform("the tiles", *other);
  }
}

void TileStep::call_function() const {
  const uint32_t position = std::exchange(thread_->position, code_.function.start);
  run_to_stop_(*thread_);
  thread_->position = position;
}

// Makes the access for the tile's element of that place and number. Gives the old value unless it is clipped.
std::optional<Bits> TileStep::access(const BoxCode& box, Place place, size_t element, Bits value) const {
  const auto& [array, storage, guard, origin, low, high] = box.parts;
  const Site& site = run_.bytecode.sites[box.site];
  if (number(guard) == 0) return std::nullopt;
  const size_t leading = origin.size() - (box.offsets.empty() ? place.size() : box.offsets.size());
  const auto offset = [&](size_t axis) {
    return box.offsets.empty() ? place[axis]
                               : static_cast<int64_t>(tile(box.offsets[axis]).elements[element]);
  };
  for (size_t d = 0; d < origin.size(); d++) {
    const ir::Wide coordinate = ir::Wide{number(origin[d])} + (d < leading ? 0 : offset(d - leading));
    if (coordinate < number(low[d]) || coordinate >= number(high[d])) return std::nullopt;
    thread_->registers[site.dimensions[d].coordinate] = static_cast<Bits>(coordinate);
  }
  thread_->registers[site.values[0]] = value;
  return run_.memory.access(block_, *thread_, box.site);
}

// Of the access that a scatter has just made. To the detector, two lanes of one thread would be in order.
void TileStep::note_lane(const BoxCode& box, size_t lane, std::map<std::string, size_t>& lanes) const {
  const Site& site = run_.bytecode.sites[box.site];
  if (!site.watched) return;
  const auto [first, is_new] = lanes.try_emplace(element_of(site, *thread_), lane);
  if (is_new) return;
  run_.faults.add(FaultKind::Race, op, *thread_, [&] {
    return fmt::format("`{}` is written by lanes {} and {} of one `store`", first->first, first->second,
                       lane);
  });
}

Tile TileStep::read(const BoxCode& box, Bits fill) const {
  Tile result{run_.bytecode.sites[box.site].array->element, box.shape};
  for_each_place(box.shape, [&](Place place) {
    result.elements.push_back(access(box, place, result.elements.size(), 0).value_or(fill));
  });
  return result;
}

Tile TileStep::write(const BoxCode& box, const Tile& source) const {
  const Tile values = converted(source, run_.bytecode.sites[box.site].array->element);
  size_t next = 0;
  std::map<std::string, size_t> lanes;  // By element.
  for_each_place(box.shape, [&](Place place) {
    const bool is_unclipped = access(box, place, next, values.elements[next]).has_value();
    if (is_unclipped && op.kind == ir::OpKind::Scatter) note_lane(box, next, lanes);
    next++;
  });
  return {};
}

Tile TileStep::load() const {
  const ir::OpId fill = tile_access_parts(run_.kernel, op).value;
  return read(code_.boxes.front(), fill ? number(fill) : 0);
}

Tile TileStep::store() const {
  return write(code_.boxes.front(), tile(tile_access_parts(run_.kernel, op).value));
}

Tile TileStep::copy() const { return write(code_.boxes.front(), read(code_.boxes.back())); }

Tile TileStep::map() const {
  Tile result{op.type, op.shape};
  Bits* const registers = thread_->registers.data();
  for_each_place(op.shape, [&](Place place) {
    std::ranges::copy(place, registers + code_.function.coordinates);
    Bits* element = registers + code_.function.elements;
    for (const ir::OpId operand : op.operands) *element++ = tile(operand).elements[result.elements.size()];
    call_function();
    result.elements.push_back(registers[code_.function.yielded.front()]);
  });
  return result;
}

// It folds the numbers of rows in a table, which has a column for each member, and grows by each result.
Tile TileStep::fold() const {
  std::vector<std::vector<Bits>> columns =
      mapped(op.operands, [&](ir::OpId id) { return tile(id).elements; });
  const auto combine = [&](Bits earlier, Bits later) -> Bits {
    Register element = code_.function.elements;
    for (const std::vector<Bits>& column : columns) {
      for (const Bits row : {earlier, later}) thread_->registers[element++] = column[row];
    }
    call_function();
    for (size_t m = 0; m < columns.size(); m++)
      columns[m].push_back(thread_->registers[code_.function.yielded[m]]);
    return columns.front().size() - 1;
  };
  Tile rows{ir::Type::U64, input().shape, input().elements};
  std::iota(rows.elements.begin(), rows.elements.end(), Bits{0});
  rows = (op.kind == ir::OpKind::Scan ? scanned : reduced)(rows, op.info<ir::FoldInfo>().axis, combine);
  const auto member = [&](size_t m) {
    return Tile{tile(op.operands[m]).type, rows.shape,
                mapped(rows.elements, [&](Bits row) { return columns[m][row]; })};
  };
  Tile result = member(0);
  for (size_t m = 1; m < columns.size(); m++) result.later_members.push_back(member(m));
  return result;
}

Tile TileStep::extract() const {
  const auto origin = std::span(op.operands).last(op.shape.size());
  return extracted(input(), op.shape, mapped(origin, [&](ir::OpId id) { return number(id); }));
}

Tile TileStep::multiply() const {
  const auto [a, b, accumulator] = mma_parts(op);
  auto box = code_.boxes.begin();
  const auto factor = [&](ir::OpId value, bool is_transposed) {
    const Tile matrix = run_.kernel[value].is_tile() ? tile(value) : read(*box++);
    return is_transposed ? permuted(matrix, std::array{1, 0}) : matrix;
  };
  const Tile left = factor(a, op.info<ir::MmaInfo>().a_transposed);
  return multiply_add(left, factor(b, op.info<ir::MmaInfo>().b_transposed), tile(accumulator));
}

Tile TileStep::join() const {
  Tile result{op.type, op.shape, std::vector<Bits>(ir::element_count(op.shape))};
  for (int t = 0; t < std::ssize(threads_); t++) {
    for (int r = 0; r < std::ssize(op.operands); r++) {
      if (const auto index = element_held(op.info<ir::Layout>(), op.shape, t, r))
        result.elements[*index] = threads_[t].registers[run_.bytecode.of(op.operands[r])];
    }
  }
  return result;
}

Tile TileStep::split() const {
  const auto& layout = op.info<ir::Layout>();
  const Tile& whole = input();
  for (int t = 0; t < std::ssize(threads_); t++) {
    for (int r = 0; r < ir::count_of(layout.registers); r++) {
      const std::optional<size_t> index = element_held(layout, whole.shape, t, r);
      threads_[t].registers[result_ + r] = index ? whole.elements[*index] : 0;
    }
  }
  return {};
}

}  // namespace safecuda::emulator
