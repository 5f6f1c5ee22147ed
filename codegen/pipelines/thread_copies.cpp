// Copies that the threads of a group share among them.
#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/analysis/boxes.h"
#include "codegen/analysis/integers.h"
#include "codegen/mma/swizzle.h"
#include "codegen/pipelines/copies.h"
#include "target/target.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr int kLeastAsyncBytes = 4;

// What a thread handles in one trip of its loop: runs whose addresses it keeps in registers, or else the
// registers that its loads fill.
constexpr int kAsyncBatch = 16;
constexpr int kLeanAsyncBatch = 4;
constexpr int kLoadBatch = 16;
constexpr int kLeanLoadBatch = 8;
constexpr int kLeanRegisters = 64;
constexpr int kLeanestRegisters = 32;

// The I32 that an I64 was widened from, if any.
OpId narrow_form(Writer& writer, OpId value) {
  const Function& kernel = writer.function();
  const Op& op = kernel[value];
  if (op.kind == OpKind::Convert && kernel[op.operands[0]].type == Type::I32) return op.operands[0];
  const std::optional<Wide> constant = integer_of(kernel, value);
  return constant && *constant >= 0 && *constant <= max_of(Type::I32) ? writer.i32(*constant) : OpId{};
}

// `bound - origin` as an I32, for a bound that is not negative. It is exact from 0 to `size`.
OpId add_distance(Writer& writer, OpId origin, OpId bound, int size) {
  const OpId narrow_origin = narrow_form(writer, origin);
  const OpId narrow_bound = narrow_form(writer, bound);
  if (narrow_origin && narrow_bound) {
    const OpId from = is_non_negative(writer.function(), origin)
                          ? narrow_origin
                          : writer.binary(OpKind::Max, narrow_origin, writer.plus(narrow_bound, -size));
    return writer.binary(OpKind::Sub, writer.binary(OpKind::Max, narrow_bound, from), from);
  }
  const OpId from =
      writer.binary(OpKind::Min, writer.binary(OpKind::Max, origin, writer.plus(bound, -size)), bound);
  return writer.convert(writer.binary(OpKind::Sub, bound, from), Type::I32);
}

// A constant stays outermost, so that accesses which differ only by it share the rest of their address.
OpId add_to_origin(Writer& writer, OpId origin, OpId offset) {
  const Op& op = writer.function()[offset];
  const std::optional<Wide> constant =
      op.kind == OpKind::Add ? integer_of(writer.function(), op.operands[1]) : std::nullopt;
  if (constant) return writer.plus(add_to_origin(writer, origin, op.operands[0]), *constant);
  return writer.plus(origin, writer.convert(offset, Type::I64));
}

Type element_of(const Function& kernel, const Op& box) {
  return kernel[box.operands[0]].info<ArrayInfo>().element;
}

// Whether it has no room to keep addresses from one Copy to the next.
bool is_lean(const ThreadCopy& plan) { return plan.registers <= kLeanRegisters || !plan.lucky_runs.empty(); }

class ThreadCopier {
 public:
  ThreadCopier(Writer& writer, const Op& copy, const ThreadCopy& whole, const RunKind& plan,
               const Group& group, OpId rank)
      : w_(writer),
        kernel_(writer.function()),
        info_(copy.info<CopyInfo>()),
        to_(kernel_[copy.operands[0]]),
        from_(kernel_[copy.operands[1]]),
        plan_(plan),
        group_(group),
        registers_(whole.registers),
        is_lean_(is_lean(whole)),
        runs_(to_.shape),
        rank_(rank),
        clipping_(writer, from_) {
    runs_.back() /= plan.run;
  }

  void write() {
    const int whole_trips = element_count(runs_) / group_.threads;
    const int batch = batch_size();
    const int batches = whole_trips / batch;
    if (batches > 1) {
      w_.repeat(w_.i32(0), w_.i32(Wide{batches} * batch), batch, [&](OpId first) { move(first, batch); });
    }
    const int done = batches > 1 ? batches * batch : 0;
    for (int first = done; first < whole_trips; first += batch) {
      move(w_.i32(first), std::min(batch, whole_trips - first));
    }
    if (const int rest = element_count(runs_) % group_.threads; rest != 0) {
      w_.when(w_.binary(OpKind::Lt, rank_, rest), [&] { move(w_.i32(whole_trips), 1); });
    }
  }

 private:
  int batch_size() const {
    if (plan_.is_async) return is_lean_ ? kLeanAsyncBatch : kAsyncBatch;
    const int size = size_of(element_of(kernel_, from_));
    const int words = plan_.loads_runs ? (plan_.run * size + 3) / 4 : plan_.run * ((size + 3) / 4);
    return std::max((registers_ <= kLeanestRegisters ? kLeanLoadBatch : kLoadBatch) / words, 1);
  }

  // Where the group covers whole rows, a thread keeps its column and moves down by this many.
  int rows_in_trip() const { return group_.threads % runs_.back() == 0 ? group_.threads / runs_.back() : 0; }

  std::vector<OpId> offsets_of(OpId first_trip, int trip) {
    std::vector<OpId> offsets;
    if (const int rows = rows_in_trip(); rows != 0 && runs_.size() > 1) {
      const OpId row = w_.plus(w_.binary(OpKind::Div, rank_, runs_.back()), w_.times(first_trip, rows));
      offsets = w_.digits(w_.plus(row, Wide{trip} * rows), std::span(runs_).first(runs_.size() - 1));
      offsets.push_back(w_.binary(OpKind::Rem, rank_, runs_.back()));
    } else {
      offsets = w_.digits(w_.plus(rank_, w_.times(w_.plus(first_trip, trip), group_.threads)), runs_);
    }
    offsets.back() = w_.times(offsets.back(), plan_.run);
    return offsets;
  }

  void move(OpId first_trip, int trips) {
    std::vector<std::vector<OpId>> offsets;
    offsets.reserve(trips);
    for (int trip = 0; trip < trips; trip++) offsets.push_back(offsets_of(first_trip, trip));
    if (plan_.is_async) return start(offsets);
    // All the loads come first, so that they overlap.
    std::vector<std::vector<OpId>> values;
    values.reserve(trips);
    for (const auto& place : offsets) values.push_back(load(place));
    for (int trip = 0; trip < trips; trip++) store(offsets[trip], values[trip]);
  }

  void start(const std::vector<std::vector<OpId>>& offsets) {
    const BoxParts to = box_parts(kernel_, to_);
    const int size = size_of(element_of(kernel_, to_));
    for (const auto& place : offsets) {
      const OpId address = add_shared_offset(w_, to.array, add_shared_coordinates(w_, to_, place));
      OpId elements = w_.i32(plan_.run);
      if (plan_.has_short_runs)
        elements = w_.binary(OpKind::Min, elements, clipping_.left_in_row(w_, place.back()));
      std::vector<OpId> operands = clipping_.access(w_, place);
      operands.insert(operands.begin(), {to.storage, address, w_.times(elements, size)});
      add_instruction(
          w_,
          {.instruction = Instruction::CopyAsync, .count = plan_.run * size, .streaming = info_.streaming},
          std::move(operands));
    }
  }

  std::vector<OpId> load(std::vector<OpId> offsets) {
    if (plan_.loads_runs) {
      return add_instruction(
          w_, {.instruction = Instruction::LoadWide, .count = plan_.run, .streaming = info_.streaming},
          clipping_.access(w_, offsets));
    }
    const OpId first = offsets.back();
    std::vector<OpId> values(plan_.run);
    for (int i = 0; i < plan_.run; i++) {
      offsets.back() = w_.plus(first, i);
      values[i] =
          w_.add(OpKind::Load, element_of(kernel_, from_), clipping_.access(w_, offsets),
                 AccessInfo{.view = info_.view, .unsafe = info_.unsafe, .streaming = info_.streaming});
    }
    return values;
  }

  void store(std::span<const OpId> offsets, std::vector<OpId> values) {
    for (OpId& value : values) value = w_.convert(value, element_of(kernel_, to_));
    const BoxParts to = box_parts(kernel_, to_);
    const auto access = [&](size_t index) {
      std::vector<OpId> operands = add_shared_coordinates(w_, to_, offsets);
      operands.back() = w_.plus(operands.back(), index);
      for (OpId& coordinate : operands) coordinate = w_.convert(coordinate, Type::I64);
      operands.insert(operands.begin(), {to.array, w_.boolean(true)});
      return operands;
    };
    if (plan_.stores_runs) {
      std::vector<OpId> operands = access(0);
      operands.insert(operands.end(), values.begin(), values.end());
      return w_.run(Instruction::StoreWide, std::move(operands), plan_.run);
    }
    for (size_t i = 0; i < values.size(); i++) {
      std::vector<OpId> operands = access(i);
      operands.push_back(values[i]);
      w_.add(OpKind::Store, Type::Void, std::move(operands), AccessInfo{});
    }
  }

  Writer& w_;
  const Function& kernel_;
  const CopyInfo& info_;
  const Op& to_;
  const Op& from_;
  RunKind plan_;
  Group group_;
  int registers_;
  bool is_lean_;
  Shape runs_;  // The box's shape, with its last dimension counted in runs.
  OpId rank_;
  Clipping clipping_;
};

std::optional<RunKind> sure_async_runs(const Lowering& lowering, const Op& from, int stored) {
  const Function& kernel = lowering.kernel;
  const BoxParts source = box_parts(kernel, from);
  const int64_t start =
      std::gcd(known_multiple(kernel, source.low.back()), known_multiple(kernel, source.origin.back()));
  const int size = size_of(element_of(kernel, from));
  for (int run = std::min(widest_run(lowering, from), stored); run * size >= kLeastAsyncBytes; run /= 2) {
    if (clips_whole_runs(lowering, from, run)) return RunKind{.run = run, .is_async = true};
    if (start % run == 0 || stays_above_low(kernel, from, source.origin.size() - 1)) {
      return RunKind{.run = run, .is_async = true, .has_short_runs = true};
    }
  }
  return std::nullopt;
}

RunKind ordinary_runs(const Lowering& lowering, const Op& from, int stored) {
  int loaded = std::gcd(widest_run(lowering, from), from.shape.back());
  while (!clips_whole_runs(lowering, from, loaded)) loaded /= 2;
  const int run = loaded == 1   ? std::min(stored, kLeanLoadBatch)
                  : stored == 1 ? loaded
                                : std::min(loaded, stored);
  return {.run = run, .loads_runs = loaded > 1, .stores_runs = stored > 1};
}

// The values, and their units in bytes, of which the address of every run's start or clipped end is made.
std::vector<std::pair<OpId, int>> address_terms(const Function& kernel, const Op& box) {
  const BoxParts parts = box_parts(kernel, box);
  const std::span<const OpId> strides = array_parts(kernel[parts.array]).strides;
  const size_t last = strides.size() - 1;
  const int size = size_of(element_of(kernel, box));
  std::vector<std::pair<OpId, int>> terms = {{parts.origin[last], size}};
  if (!stays_above_low(kernel, box, last)) terms.emplace_back(parts.low[last], size);
  if (!stays_below_high(kernel, box, last)) terms.emplace_back(parts.high[last], size);
  for (const OpId stride : strides.first(last)) terms.emplace_back(stride, 1);
  return terms;
}

bool may_be_aligned(const Function& kernel, const Op& box, int run) {
  const auto& array = kernel[box.operands[0]].info<ArrayInfo>();
  const int bytes = run * size_of(array.element);
  return array.offset % bytes == 0 && std::ranges::all_of(address_terms(kernel, box), [&](const auto& term) {
           return integer_of(kernel, term.first).value_or(0) * term.second % bytes == 0;
         });
}

// An I32 whose low bits are zeros where those of all such addresses are.
OpId add_address_bits(Writer& writer, const Op& box) {
  OpId bits = add_instruction(writer, {Instruction::Misalignment}, {box.operands[0]})[0];
  for (const auto& [value, unit] : address_terms(writer.function(), box)) {
    bits = writer.binary(OpKind::Or, bits, writer.times(writer.convert(value, Type::I32), unit));
  }
  return bits;
}

}  // namespace

Clipping::Clipping(Writer& writer, const Op& box)
    : parts_(box_parts(writer.function(), box)), guard_(parts_.guard) {
  const size_t unspanned = parts_.origin.size() - box.shape.size();
  for (size_t d = 0; d < parts_.origin.size(); d++) {
    const OpId origin = parts_.origin[d];
    const bool has_low = !stays_above_low(writer.function(), box, d);
    const bool has_high = !stays_below_high(writer.function(), box, d);
    if (d < unspanned) {
      if (has_low) guard_ = writer.both(guard_, writer.binary(OpKind::Le, parts_.low[d], origin));
      if (has_high) guard_ = writer.both(guard_, writer.binary(OpKind::Lt, origin, parts_.high[d]));
      continue;
    }
    const int size = box.shape[d - unspanned];
    first_.push_back(has_low ? add_distance(writer, origin, parts_.low[d], size) : OpId{});
    end_.push_back(has_high ? add_distance(writer, origin, parts_.high[d], size) : OpId{});
  }
}

std::vector<OpId> Clipping::access(Writer& writer, std::span<const OpId> offsets) const {
  std::vector<OpId> operands = {parts_.array, guard_};
  operands.insert(operands.end(), parts_.origin.begin(), parts_.origin.end());
  const std::span<OpId> coordinates = std::span(operands).last(offsets.size());
  // The last dimension goes first, since a thread's runs mostly share that test.
  for (size_t d = offsets.size(); d-- > 0;) {
    if (first_[d]) operands[1] = writer.both(operands[1], writer.binary(OpKind::Le, first_[d], offsets[d]));
    if (end_[d]) operands[1] = writer.both(operands[1], writer.binary(OpKind::Lt, offsets[d], end_[d]));
    coordinates[d] = add_to_origin(writer, coordinates[d], offsets[d]);
  }
  return operands;
}

OpId Clipping::left_in_row(Writer& writer, OpId offset) const {
  return writer.binary(OpKind::Max, writer.binary(OpKind::Sub, end_.back(), offset), 0);
}

std::vector<OpId> add_shared_coordinates(Writer& writer, const Op& box, std::span<const OpId> offsets) {
  std::vector<OpId> coordinates;
  for (const OpId origin : box_parts(writer.function(), box).origin) {
    coordinates.push_back(writer.convert(origin, Type::I32));
  }
  const std::span<OpId> spanned = std::span(coordinates).last(offsets.size());
  for (size_t d = 0; d < offsets.size(); d++) spanned[d] = writer.plus(spanned[d], offsets[d]);
  return coordinates;
}

ThreadCopy plan_thread_copy(const Lowering& lowering, const Op& copy) {
  const Function& kernel = lowering.kernel;
  const Op& to = kernel[copy.operands[0]];
  const Op& from = kernel[copy.operands[1]];
  const BoxParts source = box_parts(kernel, from);
  const int size = size_of(element_of(kernel, from));
  const int stored = std::gcd(widest_run(lowering, to), to.shape.back());
  const OpKind storage = kernel[source.storage].kind;
  const bool suits_async = element_of(kernel, from) == element_of(kernel, to) &&
                           (storage == OpKind::Buffer || storage == OpKind::State);
  const std::optional<RunKind> async = suits_async ? sure_async_runs(lowering, from, stored) : std::nullopt;
  ThreadCopy plan = {.otherwise = async ? *async : ordinary_runs(lowering, from, stored)};
  if (!suits_async || storage != OpKind::Buffer ||
      integer_of(kernel, array_parts(kernel[source.array]).strides.back()) != size) {
    return plan;
  }
  for (const int bytes : {kWideAccessBytes, kLeastAsyncBytes}) {
    const int run = bytes / size;
    if (run > (async ? async->run : 0) && run <= stored && may_be_aligned(kernel, from, run))
      plan.lucky_runs.push_back(run);
  }
  return plan;
}

void add_thread_copy(Writer& writer, const Op& copy, const ThreadCopy& plan, const Group& group) {
  const Op& from = writer.function()[copy.operands[1]];
  const OpId bits = plan.lucky_runs.empty() ? OpId{} : add_address_bits(writer, from);
  const int size = size_of(element_of(writer.function(), from));
  OpId rank = add_rank(writer, group);
  if (is_lean(plan) && group.is_made_of(kWarpSize)) {
    // LLVM hoists nothing that depends on a shuffle.
    rank = writer.add(OpKind::Shuffle, Type::I32, {rank, writer.i32(0), writer.i32(kWarpSize)},
                      ShuffleKind::Xor);
    writer.function()[rank].range = Range{0, group.threads - 1};
  }
  const std::function<void(size_t)> try_from = [&](size_t way) {
    if (way == plan.lucky_runs.size())
      return ThreadCopier(writer, copy, plan, plan.otherwise, group, rank).write();
    const int run = plan.lucky_runs[way];
    writer.when(
        writer.equals(writer.binary(OpKind::And, bits, run * size - 1), 0),
        [&] { ThreadCopier(writer, copy, plan, {.run = run, .is_async = true}, group, rank).write(); },
        [&] { try_from(way + 1); });
  };
  try_from(0);
}

}  // namespace safecuda::codegen
