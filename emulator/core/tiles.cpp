#include "emulator/core/tiles.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

namespace safecuda::emulator {

using ir::Bits;
using ir::OpKind;

// One execution. The group's first thread lends its registers, and its name to any fault.
class Tiles::Operation {
 public:
  Operation(const Tiles& unit, Block& block, Members members, const Instruction& instruction)
      : unit_(unit),
        block_(block),
        threads_(block.threads_of(members)),
        thread_(&threads_.front()),
        op_(*instruction.op),
        code_(unit.program_.group_codes[instruction.index]),
        result_(instruction.result) {}

  void perform() {
    test_operands();
    if (op_.kind == OpKind::Split) return split();
    if (op_.kind == OpKind::Copy) return write(0, read(1, 0));
    if (op_.kind == OpKind::StoreTile || op_.kind == OpKind::AtomicTile) return write(0, tile(1));
    if (op_.kind == OpKind::Scatter) return scatter();
    const auto result = std::make_shared<const Tile>(compute());
    test_captures(*result);
    for (Thread& thread : threads_) {
      if (op_.is_tile()) {
        thread.tiles[result_] = result;
      } else {
        thread.registers[result_] = result->elements[0];
      }
    }
  }

 private:
  const ir::Op& operand(size_t i) const { return unit_.kernel_[op_.operands[i]]; }
  const Tile& tile(size_t i) const { return *thread_->tiles[code_.operands[i]]; }
  Bits scalar(size_t i) const { return thread_->registers[code_.operands[i]]; }
  int64_t number_in(Register place) const { return static_cast<int64_t>(thread_->registers[place]); }

  Thread* first_to_differ(std::span<const Register> registers) const {
    for (Thread& other : threads_) {
      for (const Register place : registers) {
        if (other.registers[place] != thread_->registers[place]) return &other;
      }
    }
    return nullptr;
  }

  void report_not_uniform(std::string_view what, const Thread& other) const {
    unit_.faults_.add(FaultKind::FalseFact, op_, block_, other, [&] {
      return fmt::format("{} of `{}` must be uniform, but threads {} and {} differ", what,
                         ir::traits_of(op_.kind).name, threads_.front().id, other.id);
    });
  }

  void test_operands() const {
    if (const Thread* const other = first_to_differ(code_.uniform)) report_not_uniform("the scalars", *other);
    for (size_t i = 0; i < op_.operands.size(); i++) {
      if (!operand(i).is_tile()) continue;
      const auto other = std::ranges::find_if(threads_, [&](const Thread& thread) {
        const Tile& held = *thread.tiles[code_.operands[i]];
        return &held != &tile(i) && held.elements != tile(i).elements;
      });
      if (other != threads_.end()) report_not_uniform("the tiles", *other);
    }
  }

  // A captured value may differ between threads and not matter, so the function is tried with another's.
  void test_captures(const Tile& result) {
    Thread* const other = first_to_differ(code_.function.captures);
    if (other == nullptr) return;
    thread_ = other;
    if (compute().elements != result.elements) report_not_uniform("the captured values", *other);
  }

  Tile compute() const {
    const OpKind kind = op_.kind;
    const Combine combine = [this](Bits left, Bits right) {
      thread_->registers[code_.function.elements] = left;
      thread_->registers[code_.function.elements + 1] = right;
      return call_function();
    };
    if (kind == OpKind::LoadTile) return read(0, scalar(1));
    if (kind == OpKind::Gather) return gather();
    if (kind == OpKind::Map) return map();
    if (kind == OpKind::Reduce) return reduced(tile(0), op_.info<ir::FoldInfo>().axis, combine);
    if (kind == OpKind::Scan) return scanned(tile(0), op_.info<ir::FoldInfo>().axis, combine);
    if (kind == OpKind::Sort) return sorted(tile(0), op_.info<ir::Index>().value);
    if (kind == OpKind::Permute) return permuted(tile(0), op_.info<ir::AxisOrder>().axes);
    if (kind == OpKind::Reshape || kind == OpKind::Relayout) return {op_.type, op_.shape, tile(0).elements};
    if (kind == OpKind::Broadcast) return broadcast(tile(0), op_.shape);
    if (kind == OpKind::Cat) return concatenated(tile(0), tile(1), op_.info<ir::Index>().value);
    if (kind == OpKind::Extract) return extract();
    if (kind == OpKind::Join) return join();
    const auto& info = op_.info<ir::MmaInfo>();
    return multiply_add(factor(0, info.a_transposed), factor(1, info.b_transposed), tile(2));
  }

  Bits call_function() const {
    const uint32_t position = std::exchange(thread_->position, code_.function.start);
    unit_.run_(block_, *thread_);
    thread_->position = position;
    return thread_->registers[code_.function.yielded];
  }

  Tile map() const {
    Tile result{op_.type, op_.shape};
    Bits* const registers = thread_->registers.data();
    for_each_place(op_.shape, [&](std::span<const int> place) {
      std::ranges::copy(place, registers + code_.function.coordinates);
      for (size_t i = 0; i < op_.operands.size(); i++) {
        registers[code_.function.elements + i] = tile(i).elements[result.elements.size()];
      }
      result.elements.push_back(call_function());
    });
    return result;
  }

  Tile extract() const {
    std::vector<int64_t> origin;
    for (const Register coordinate : std::span(code_.operands).subspan(1))
      origin.push_back(number_in(coordinate));
    return extracted(tile(0), op_.shape, origin);
  }

  Tile factor(size_t i, bool is_transposed) const {
    const Tile matrix = operand(i).kind == OpKind::Box ? read(i, 0) : tile(i);
    return is_transposed ? permuted(matrix, std::array{1, 0}) : matrix;
  }

  Tile join() const {
    Tile result{op_.type, op_.shape, std::vector<Bits>(ir::element_count(op_.shape))};
    for (int t = 0; t < std::ssize(threads_); t++) {
      for (int r = 0; r < std::ssize(code_.operands); r++) {
        if (const auto index = element_held(op_.info<ir::Layout>(), op_.shape, t, r)) {
          result.elements[*index] = threads_[t].registers[code_.operands[r]];
        }
      }
    }
    return result;
  }

  void split() const {
    const auto& layout = op_.info<ir::Layout>();
    for (int t = 0; t < std::ssize(threads_); t++) {
      for (int r = 0; r < ir::count_of(layout.registers); r++) {
        const std::optional<size_t> index = element_held(layout, tile(0).shape, t, r);
        threads_[t].registers[result_ + r] = index ? tile(0).elements[*index] : 0;
      }
    }
  }

  // Makes operand i's access at these offsets from its origin, and gives the old value unless it is clipped.
  template <typename Offset>
  std::optional<Bits> access(size_t i, std::span<const Offset> offsets, Bits value = 0) const {
    const BoxCode& box = code_.boxes[std::min(i, code_.boxes.size() - 1)];
    const Site& site = unit_.program_.sites[box.site];
    if (number_in(box.guard) == 0) return std::nullopt;
    const size_t leading = box.origin.size() - offsets.size();
    for (size_t d = 0; d < box.origin.size(); d++) {
      const ir::Wide coordinate =
          ir::Wide{number_in(box.origin[d])} + (d < leading ? 0 : offsets[d - leading]);
      if (coordinate < number_in(box.low[d]) || coordinate >= number_in(box.high[d])) return std::nullopt;
      thread_->registers[site.dimensions[d].coordinate] = static_cast<Bits>(coordinate);
    }
    thread_->registers[site.values[0]] = value;
    return unit_.memory_.access(block_, *thread_, box.site);
  }

  ir::Type element_of(size_t i) const {
    return unit_.kernel_[operand(i).operands[0]].info<ir::ArrayInfo>().element;
  }

  Tile read(size_t i, Bits fill) const {
    Tile result{element_of(i), operand(i).shape};
    for_each_place(result.shape, [&](std::span<const int> place) {
      result.elements.push_back(access(i, place).value_or(fill));
    });
    return result;
  }

  void write(size_t i, const Tile& source) const {
    const Tile values = converted(source, element_of(i));
    auto next = values.elements.begin();
    for_each_place(values.shape, [&](std::span<const int> place) { access(i, place, *next++); });
  }

  // The offsets of one element of a Gather or a Scatter, which are the last operands.
  std::vector<int64_t> offsets_of(size_t element) const {
    std::vector<int64_t> offsets;
    for (size_t i = op_.operands.size() - operand(0).shape.size(); i < op_.operands.size(); i++) {
      offsets.push_back(static_cast<int64_t>(tile(i).elements[element]));
    }
    return offsets;
  }

  Tile gather() const {
    Tile result{op_.type, op_.shape};
    for (size_t n = 0; n < tile(1).elements.size(); n++) {
      result.elements.push_back(access<int64_t>(0, offsets_of(n)).value_or(0));
    }
    return result;
  }

  void scatter() const {
    for (size_t n = 0; n < tile(1).elements.size(); n++)
      access<int64_t>(0, offsets_of(n), tile(1).elements[n]);
  }

  const Tiles& unit_;
  Block& block_;
  std::span<Thread> threads_;
  Thread* thread_;
  const ir::Op& op_;
  const GroupCode& code_;
  Register result_;
};

void Tiles::perform(Block& block, Members members, const Instruction& instruction) const {
  Operation(*this, block, members, instruction).perform();
}

}  // namespace safecuda::emulator
