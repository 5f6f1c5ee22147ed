#include "emulator/nvidia/copy_engines.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

namespace safecuda::emulator::nvidia {
namespace {

constexpr Time kEndOfTime = std::numeric_limits<Time>::max();

void move_pieces(Flight& flight, const Site& site) {
  for (const Flight::Piece& piece : flight.pieces) {
    write_elements(site, piece.from, piece.to, piece.bytes);
    std::fill(piece.to + piece.bytes, piece.to + piece.size, std::byte{});
  }
  flight.pieces.clear();
}

// A box of a tensor map, at the place that one instruction gives it.
class TensorBox {
 public:
  TensorBox(Chip& chip, const Step& step) : chip_(chip), step_(step) {}

  int bytes() const { return ir::element_count(map_.box) * site_.size; }

  // Its place in shared memory, or -1 after a fault.
  int64_t locate() {
    if (!test_map() || !test_origin()) return -1;
    return chip_.locate(step_, step_.op.address, bytes(),
                        std::max(kTensorAlignment, kSwizzleRows * map_.swizzle));
  }

  // Between the array and that place in some block.
  Flight flight(std::byte* shared, int64_t address) const {
    Flight flight{.op = step_.instruction.op, .thread = step_.thread.id, .global_site = step_.op.access};
    for (int row = 0; row < bytes() / row_bytes(); row++) {
      add_row(flight, start_of(row), shared, address + int64_t{row} * row_bytes());
    }
    return flight;
  }

 private:
  size_t last() const { return site_.dimensions.size() - 1; }
  int64_t value(Register place) const { return static_cast<int64_t>(step_.read(place)); }
  int64_t origin(size_t d) const { return value(site_.dimensions[d].coordinate); }
  int64_t extent(size_t d) const { return value(site_.dimensions[d].extent); }
  int64_t stride(size_t d) const { return value(site_.dimensions[d].stride); }
  int row_bytes() const { return map_.box.back() * site_.size; }
  bool stores() const { return site_.kind != AccessKind::Read; }

  bool test_map() const {
    const auto expect = [&](bool holds, std::string_view what) {
      return chip_.expect(step_, holds, "has a tensor map of `{}` that cannot be encoded: {}",
                          site_.array->name, what);
    };
    const auto base = reinterpret_cast<uintptr_t>(global_.data()) + site_.array->offset;
    bool is_valid =
        expect(last() < kMaxTensorRank, "its rank is over 5") &&
        expect(base % kChunkBytes == 0, "its base is not aligned to 16 bytes") &&
        expect(stride(last()) == site_.size || extent(last()) == 1, "its rows are not contiguous") &&
        expect(row_bytes() % kChunkBytes == 0, "the box's rows are not a multiple of 16 bytes") &&
        expect(map_.swizzle == 0 || map_.swizzle == 32 || map_.swizzle == 64 || map_.swizzle == 128,
               "there is no such swizzle") &&
        expect(map_.swizzle == 0 || map_.swizzle == row_bytes(),
               "the box's rows are not as wide as its swizzle");
    int64_t end = site_.array->offset + site_.size;
    for (size_t d = 0; is_valid && d <= last(); d++) {
      is_valid =
          expect(extent(d) >= 1 && extent(d) <= kMaxTensorExtent, "an extent is not from 1 to 2^32") &&
          expect(map_.box[d] >= 1 && map_.box[d] <= kMaxBoxSide, "a side of the box is not from 1 to 256") &&
          expect(d == last() ||
                     (stride(d) % kChunkBytes == 0 && stride(d) >= 0 && stride(d) < kTensorStrideLimit),
                 "a stride is not a multiple of 16 bytes below 2^40");
      end += (extent(d) - 1) * stride(d);
    }
    return is_valid && expect(end <= std::ssize(global_), "it reaches past the argument's memory");
  }

  bool test_origin() const {
    bool is_valid = chip_.expect(step_, origin(last()) * site_.size % kChunkBytes == 0,
                                 "starts at column {} of `{}`, which is not a multiple of 16 bytes",
                                 origin(last()), site_.array->name);
    if (!stores()) return is_valid;
    for (size_t d = 0; d <= last(); d++) {
      is_valid &= chip_.expect(step_, origin(d) >= 0, "starts at the negative coordinate {} of `{}`",
                               origin(d), site_.array->name);
    }
    const bool crosses_end =
        origin(last()) < extent(last()) && origin(last()) + map_.box.back() > extent(last());
    return is_valid &&
           chip_.expect(
               step_, !crosses_end || extent(last()) * site_.size % kChunkBytes == 0,
               "may overrun the rows of `{}`, whose {} elements do not end at a multiple of 16 bytes",
               site_.array->name, extent(last()));
  }

  // Where the array's row starts that this row of the box lies in. None if it is clipped.
  std::optional<int64_t> start_of(int row) const {
    int64_t start = site_.array->offset;
    for (size_t d = last(); d-- > 0; row /= map_.box[d]) {
      const int64_t coordinate = origin(d) + row % map_.box[d];
      if (coordinate < 0 || coordinate >= extent(d)) return std::nullopt;
      start += coordinate * stride(d);
    }
    return start;
  }

  void add_row(Flight& flight, std::optional<int64_t> start, std::byte* shared, int64_t address) const {
    const int64_t length = extent(last()) * site_.size;
    for (int offset = 0; offset < row_bytes(); offset += kChunkBytes) {
      const int64_t column = origin(last()) * site_.size + offset;
      const int inside =
          start && column >= 0 ? static_cast<int>(std::clamp<int64_t>(length - column, 0, kChunkBytes)) : 0;
      const int64_t place = inside > 0 ? start.value_or(0) + column : 0;
      std::byte* const near = shared + swizzled(address + offset, map_.swizzle);
      std::byte* const far = global_.data() + place;
      flight.pieces.push_back(stores() ? Flight::Piece{near, far, inside, inside}
                                       : Flight::Piece{far, near, inside, kChunkBytes});
      if (inside > 0) flight.stretches.push_back({place, inside});
    }
  }

  Chip& chip_;
  const Step& step_;
  const ir::TensorMap& map_ = chip_.run.plan.tensor_maps.at(step_.info().map);
  const Site& site_ = chip_.site(step_.op.access);
  std::span<std::byte> global_ = chip_.run.memory.space_of(site_, step_.block, step_.thread);
};

void record_shared(Chip& chip, const Step& step, Time issued, Agent stream, Block& target, int64_t address,
                   int bytes) {
  chip.async.record({{issued, stream, step.instruction.op}, step.op.address, step.clock(), step.thread},
                    target, address, bytes);
}

}  // namespace

void Flights::issue(Chip& chip, const Step& step, Flight flight) {
  for (const auto& [address, bytes] : flight.stretches) {
    chip.async.test_global_proxy(chip.site(flight.global_site), address, bytes, step.block, step.thread);
    chip.run.memory.record(flight.global_site, address, bytes, step.block, step.thread);
  }
  if (!chip.run.memory.shadow_of(chip.site(flight.global_site))) flight.stretches = {};
  flight.issued = chip.run.order.tick();
  if (chip.run.settings.finish == Finish::Early) move_pieces(flight, chip.site(flight.global_site));
  flights_.push_back(std::move(flight));
}

void Flights::finish_reading(Time time) {
  for (auto flight = flights_.rbegin(); flight != flights_.rend() && flight->held.empty(); ++flight) {
    if (flight->issued >= time) continue;
    flight->held.resize((flight->pieces.size() + 1) * kChunkBytes);
    std::byte* next = flight->held.data();
    for (Flight::Piece& piece : flight->pieces) {
      std::memcpy(next, piece.from, piece.bytes);
      piece.from = std::exchange(next, next + kChunkBytes);
    }
  }
}

void Flights::finish(Chip& chip, const Block& block, Time time, bool through_barrier) {
  for (; !flights_.empty() && flights_.front().issued < time; flights_.pop_front()) {
    Flight& flight = flights_.front();
    const Thread& thread = block.threads[flight.thread];
    move_pieces(flight, chip.site(flight.global_site));
    for (const auto& [address, bytes] : flight.stretches) {
      chip.async.test_untouched(chip.site(flight.global_site), address, bytes, flight.issued, thread);
    }
    if (through_barrier) continue;
    for (const auto& [address, bytes] : flight.stretches) {
      chip.run.memory.watch_global(flight.global_site, address, bytes, thread);
    }
  }
}

CopyEngines::CopyQueue& CopyEngines::queue_of(const Step& step, StreamKind kind) {
  const auto [entry, is_new] = queues_[step.block.id].try_emplace({kind, step.thread.id});
  if (is_new) entry->second.stream = chip_.stream(step.block, kind, step.thread.id);
  return entry->second;
}

void CopyEngines::copy(const Step& step) {
  const int size = step.info().count;
  const Site& source = chip_.site(step.op.access);
  const int bytes = step.thread.registers[source.guard] != 0 ? static_cast<int>(step.number()) : 0;
  if (!chip_.expect(step, bytes >= 0 && bytes <= size, "reads {} of its {} bytes", bytes, size)) return;
  const int64_t to = chip_.locate(step, step.op.address, size, size);
  const int64_t from = bytes > 0 ? chip_.locate(step, step.op.access, bytes, size) : 0;
  if (to < 0 || from < 0) return;

  CopyQueue& queue = queue_of(step, StreamKind::Copies);
  Flight flight{.op = step.instruction.op, .thread = step.thread.id, .global_site = step.op.access};
  flight.pieces = {{chip_.run.memory.space_of(source, step.block, step.thread).data() + from,
                    &step.block.shared[to], bytes, size}};
  if (bytes > 0) flight.stretches = {{from, bytes}};
  queue.flights.issue(chip_, step, std::move(flight));
  record_shared(chip_, step, chip_.run.order.now(), queue.stream, step.block, to, size);
}

void CopyEngines::arrive_after_copies(const Step& step) {
  barriers_.arrive_after(step, queue_of(step, StreamKind::Copies).flights);
}

void CopyEngines::load_box(const Step& step) {
  TensorBox box(chip_, step);
  const int64_t address = box.locate();
  if (address < 0) return;
  const auto own = 1U << (step.block.id % chip_.run.plan.cluster_size);
  for (unsigned mask = step.info().count != 0 ? step.info().count : own; mask != 0; mask &= mask - 1) {
    Block* const target = chip_.peer(step, std::countr_zero(mask));
    if (target == nullptr) continue;
    const Time issued = chip_.run.order.now();
    const auto stream =
        barriers_.count_load(step, *target, box.flight(target->shared.data(), address), box.bytes());
    if (stream) record_shared(chip_, step, issued, *stream, *target, address, box.bytes());
  }
}

void CopyEngines::store_box(const Step& step) {
  TensorBox box(chip_, step);
  const int64_t address = box.locate();
  if (address < 0) return;
  CopyQueue& queue = queue_of(step, StreamKind::StoreReads);
  queue.flights.issue(chip_, step, box.flight(step.block.shared.data(), address));
  record_shared(chip_, step, chip_.run.order.now(), queue.stream, step.block, address, box.bytes());
}

void CopyEngines::commit(const Step& step, StreamKind kind) {
  queue_of(step, kind).groups.commit(chip_.run.order.tick());
}

void CopyEngines::wait(const Step& step, StreamKind kind) {
  CopyQueue& queue = queue_of(step, kind);
  const Time time = queue.groups.finished(step.info().count);
  if (step.info().instruction == ir::Instruction::TensorWaitRead) {
    queue.flights.finish_reading(time);
  } else {
    queue.flights.finish(chip_, step.block, time);
  }
  Order::learn(step.block.order, step.thread.id, 1, queue.stream, time);
}

// A store may go on writing after its block, but must have read its source.
void CopyEngines::exit(const Block& block, const Times& seen) {
  for (auto& [key, queue] : queues_[block.id]) {
    const Flight* const flight = queue.flights.newest();
    if (flight != nullptr && !seen.covers(queue.stream, flight->issued))
      chip_.report(*flight->op, block, flight->thread, "is in flight when its block exits");
    queue.flights.finish(chip_, block, kEndOfTime);
  }
  queues_.erase(block.id);
}

}  // namespace safecuda::emulator::nvidia
