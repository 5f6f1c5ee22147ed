// Copies that the threads of a group share among them.
#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/analysis/integers.h"
#include "codegen/layout/choice.h"
#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/pipelines/copies.h"
#include "codegen/nvidia/swizzle.h"

namespace safecuda::codegen {
namespace {

// What a thread handles in one trip of its loop: runs whose addresses it keeps in registers, or else the
// registers that its loads fill.
constexpr int kAsyncBatch = 16;
constexpr int kLeanAsyncBatch = 4;
constexpr int kLoadBatch = 16;
constexpr int kLeanLoadBatch = 8;
constexpr int kLeanRegisters = 64;
constexpr int kLeanestRegisters = 32;

// An I32 with the value of an I64, if one is at hand.
OpId narrow_form(Builder& b, OpId value) {
  if (const OpId source = narrow_source(b.function(), value)) return source;
  const std::optional<Wide> constant = b.integer_of(value);
  return constant && *constant >= 0 && *constant <= max_of(Type::I32) ? b.i32(*constant) : OpId{};
}

// `bound - origin` as an I32, for a bound that is not negative. It is exact from 0 to `size`.
OpId add_distance(Builder& b, OpId origin, OpId bound, int size) {
  const OpId narrow_origin = narrow_form(b, origin);
  const OpId narrow_bound = narrow_form(b, bound);
  if (narrow_origin && narrow_bound) {
    const OpId from = is_non_negative(b.function(), origin)
                          ? narrow_origin
                          : b.binary(OpKind::Max, narrow_origin, b.plus(narrow_bound, -size));
    return b.binary(OpKind::Sub, b.binary(OpKind::Max, narrow_bound, from), from);
  }
  const OpId from = b.binary(OpKind::Min, b.binary(OpKind::Max, origin, b.plus(bound, -size)), bound);
  return b.convert(b.binary(OpKind::Sub, bound, from), Type::I32);
}

// A constant stays outermost, so that accesses which differ only by it share the rest of their address.
OpId add_to_origin(Builder& b, OpId origin, OpId offset) {
  if (const auto sum = sum_with_constant(b.function(), offset))
    return b.plus(add_to_origin(b, origin, sum->first), *b.integer_of(sum->second));
  return b.plus(origin, b.convert(offset, Type::I64));
}

Type element_of(const Function& kernel, const Op& box) { return array_info(kernel, box).element; }

// Whether it has no room to keep addresses from one Copy to the next.
bool is_lean(const ThreadCopy& plan) {
  return plan.registers <= kLeanRegisters || !plan.runs_if_aligned.empty();
}

class ThreadCopier {
 public:
  ThreadCopier(const Backend& backend, Builder& b, const Op& copy, const ThreadCopy& whole,
               const RunKind& plan, const ThreadGroup& group, OpId rank)
      : backend_(backend),
        b_(b),
        info_(copy.info<CopyInfo>()),
        to_(b[copy_parts(copy).to]),
        from_(b[copy_parts(copy).from]),
        plan_(plan),
        group_(group),
        whole_(whole),
        rank_(rank) {
    runs_.back() /= plan.run;
  }

  void write() {
    const int whole_trips = element_count(runs_) / group_.threads;
    const int batch = batch_size();
    const int batches = whole_trips / batch;
    if (batches > 1) {
      add_rolled_loop(b_, b_.i32(0), b_.i32(Wide{batches} * batch), batch,
                      [&](OpId first) { move(first, batch); });
    }
    const int done = batches > 1 ? batches * batch : 0;
    for (int first = done; first < whole_trips; first += batch)
      move(b_.i32(first), std::min(batch, whole_trips - first));
    if (const int rest = element_count(runs_) % group_.threads; rest != 0)
      b_.when(b_.binary(OpKind::Lt, rank_, rest), [&] { move(b_.i32(whole_trips), 1); });
  }

 private:
  int batch_size() const {
    if (plan_.is_async) return is_lean(whole_) ? kLeanAsyncBatch : kAsyncBatch;
    const int size = size_of(element_of(b_.function(), from_));
    const int words = plan_.loads_runs ? ceil_div(plan_.run * size, kRegisterBytes)
                                       : plan_.run * ceil_div(size, kRegisterBytes);
    return std::max((whole_.registers <= kLeanestRegisters ? kLeanLoadBatch : kLoadBatch) / words, 1);
  }

  // Where the group covers whole rows, a thread keeps its column and moves down by this many.
  int rows_in_trip() const { return group_.threads % runs_.back() == 0 ? group_.threads / runs_.back() : 0; }

  Registers offsets_of(OpId first_trip, int trip) {
    Registers offsets;
    if (const int rows = rows_in_trip(); rows != 0 && runs_.size() > 1) {
      const OpId row = b_.plus(b_.binary(OpKind::Div, rank_, runs_.back()), b_.times(first_trip, rows));
      offsets = digits_of(b_, b_.plus(row, Wide{trip} * rows), std::span(runs_).first(runs_.size() - 1));
      offsets.push_back(b_.binary(OpKind::Rem, rank_, runs_.back()));
    } else {
      offsets = digits_of(b_, b_.plus(rank_, b_.times(b_.plus(first_trip, trip), group_.threads)), runs_);
    }
    offsets.back() = b_.times(offsets.back(), plan_.run);
    return offsets;
  }

  Access source_of(Operands offsets) {
    return clipping_.access(b_, offsets_in_source(b_, from_.shape, offsets));
  }

  void move(OpId first_trip, int trips) {
    std::vector<Registers> offsets;
    for (int trip = 0; trip < trips; trip++) offsets.push_back(offsets_of(first_trip, trip));
    if (plan_.is_async) return start(offsets);
    // All the loads come first, so that they overlap.
    const auto values = mapped(offsets, [&](const Registers& place) { return load(place); });
    for (int trip = 0; trip < trips; trip++) store(offsets[trip], values[trip]);
  }

  void start(const std::vector<Registers>& offsets) {
    const BoxParts to = box_parts(b_.function(), to_);
    const int size = size_of(element_of(b_.function(), to_));
    const MachineInfo info{
        .instruction = Instruction::CopyAsync, .count = plan_.run * size, .streaming = info_.streaming};
    for (const auto& place : offsets) {
      const OpId address = add_shared_offset(b_, to.array, add_shared_coordinates(b_, to_, place));
      OpId elements = b_.i32(plan_.run);
      if (plan_.has_short_runs)
        elements = b_.binary(OpKind::Min, elements, clipping_.left_in_row(b_, place.back()));
      Registers operands = source_of(place).operands();
      operands.insert(operands.begin(), {to.storage, address, b_.times(elements, size)});
      add_instruction(b_, info, std::move(operands));
    }
  }

  Registers load(Registers offsets) {
    const AccessInfo info{.view = info_.view, .unsafe = info_.unsafe, .streaming = info_.streaming};
    if (plan_.loads_runs) return backend_.load(b_, source_of(offsets), plan_.run, info);
    const OpId first = offsets.back();
    Registers values;
    for (int i = 0; i < plan_.run; i++) {
      offsets.back() = b_.plus(first, i);
      values.push_back(backend_.load(b_, source_of(offsets), 1, info).front());
    }
    return values;
  }

  void store(Operands offsets, Registers values) {
    for (OpId& value : values) value = b_.convert(value, element_of(b_.function(), to_));
    const size_t count = plan_.stores_runs ? values.size() : 1;
    for (size_t i = 0; i < values.size(); i += count) {
      Registers coordinates = add_shared_coordinates(b_, to_, offsets);
      coordinates.back() = b_.plus(coordinates.back(), i);
      const Access first = add_plain_access(b_, box_parts(b_.function(), to_).array, std::move(coordinates));
      backend_.store(b_, first, Operands(values).subspan(i, count), {});
    }
  }

  const Backend& backend_;
  Builder& b_;
  const CopyInfo& info_;
  const Op& to_;
  const Op& from_;
  RunKind plan_;
  ThreadGroup group_;
  const ThreadCopy& whole_;
  Shape runs_ = to_.shape;  // The box's shape, with its last dimension counted in runs.
  OpId rank_;
  Clipping clipping_{b_, from_};
};

std::optional<RunKind> sure_async_runs(const Function& kernel, Variant variant, const Op& from, int stored) {
  const BoxParts source = box_parts(kernel, from);
  const int64_t start =
      std::gcd(known_multiple(kernel, source.low.back()), known_multiple(kernel, source.origin.back()));
  const int size = size_of(element_of(kernel, from));
  for (int run = std::min(widest_run(kernel, variant, from), stored); run * size >= kLeastAsyncBytes;
       run /= 2) {
    if (clips_whole_runs(kernel, variant, from, run)) return RunKind{.run = run, .is_async = true};
    if (start % run == 0 || stays_above_low(kernel, from, source.origin.size() - 1))
      return RunKind{.run = run, .is_async = true, .has_short_runs = true};
  }
  return std::nullopt;
}

RunKind ordinary_runs(const Function& kernel, Variant variant, const Op& from, int stored) {
  int loaded = std::gcd(widest_run(kernel, variant, from), from.shape.back());
  while (!clips_whole_runs(kernel, variant, from, loaded)) loaded /= 2;
  const int run = loaded == 1   ? std::min(stored, kLeanLoadBatch)
                  : stored == 1 ? loaded
                                : std::min(loaded, stored);
  return {.run = run, .loads_runs = loaded > 1, .stores_runs = stored > 1};
}

// The values, and their units in bytes, of which the address of every run's start or clipped end is made.
std::vector<std::pair<OpId, int>> address_terms(const Function& kernel, const Op& box) {
  const BoxParts parts = box_parts(kernel, box);
  const Operands strides = array_parts(kernel[parts.array]).strides;
  const size_t last = strides.size() - 1;
  const int size = size_of(element_of(kernel, box));
  std::vector<std::pair<OpId, int>> terms = {{parts.origin[last], size}};
  if (!stays_above_low(kernel, box, last)) terms.emplace_back(parts.low[last], size);
  if (!stays_below_high(kernel, box, last)) terms.emplace_back(parts.high[last], size);
  for (const OpId stride : strides.first(last)) terms.emplace_back(stride, 1);
  return terms;
}

bool may_be_aligned(const Function& kernel, const Op& box, int run) {
  const auto& array = array_info(kernel, box);
  const int bytes = run * size_of(array.element);
  return array.offset % bytes == 0 && std::ranges::all_of(address_terms(kernel, box), [&](const auto& term) {
           return constant_integer(kernel, term.first).value_or(0) * term.second % bytes == 0;
         });
}

// An I32 whose low bits are zeros where those of all such addresses are.
OpId add_address_bits(Builder& b, const Op& box) {
  OpId bits = issue(b, Instruction::Misalignment, {box_parts(b.function(), box).array}).front();
  for (const auto& [value, unit] : address_terms(b.function(), box))
    bits = b.binary(OpKind::Or, bits, b.times(b.convert(value, Type::I32), unit));
  return bits;
}

// Each thread has the offsets of its own runs, in the layout that `assign_layouts` has given them.
void add_gathering_copy(Builder& b, const Op& copy, const ThreadGroup& group) {
  const auto [to, from, tiles] = copy_parts(copy);
  const Shape& shape = b[to].shape;
  const int run = copy.info<CopyInfo>().run;
  const int bytes = run * size_of(element_of(b.function(), b[to]));
  const Layout layout = coalesced_layout(shape, run, group);
  const std::vector<Registers> offsets = mapped(tiles, [&](OpId tile) { return add_split(b, tile, layout); });
  const OpId rank = add_rank(b, group);
  const OpId is_first_copy = b.equals(add_thread_offset(b, layout.threads, rank, kCopies), 0);
  Registers start;
  for (int axis = 0; std::cmp_less(axis, shape.size()); axis++)
    start.push_back(add_thread_offset(b, layout.threads, rank, axis));
  const OpId guard = add_outer_guard(b, b[from]);
  const BoxParts destination = box_parts(b.function(), b[to]);
  const std::vector<Point> points = points_of(layout.registers, shape.size());
  for (const std::vector<int>& numbers :
       runs_of(layout, shape.size(), static_cast<int>(shape.size()) - 1, run)) {
    OpId takes_part = is_first_copy;
    Registers place;
    for (int axis = 0; std::cmp_less(axis, shape.size()); axis++) {
      const int offset = points[numbers[0]][axis];
      place.push_back(b.plus(start[axis], offset));
      if (offset + reach_of(layout.threads, axis) >= shape[axis])
        takes_part = b.both(takes_part, b.binary(OpKind::Lt, place.back(), shape[axis]));
    }
    b.when(takes_part, [&] {
      const OpId address = add_shared_offset(b, destination.array, add_shared_coordinates(b, b[to], place));
      Registers operands = add_indexed_access(b, b[from], guard, offsets, numbers[0]).operands();
      operands.insert(operands.begin(), {destination.storage, address, b.i32(bytes)});
      add_instruction(b,
                      {.instruction = Instruction::CopyAsync,
                       .count = bytes,
                       .streaming = copy.info<CopyInfo>().streaming},
                      std::move(operands));
    });
  }
}

}  // namespace

Registers offsets_in_source(Builder& b, const Shape& source, Operands offsets) {
  if (offsets.size() == source.size()) return {offsets.begin(), offsets.end()};
  Registers spread(source.size() - 1, b.i32(0));
  if (const std::optional<size_t> axis = axis_of_rows(source)) {
    if (!spread.empty()) spread[*axis] = offsets.front();
  } else {
    spread = digits_of(b, offsets.front(), std::span(source).first(spread.size()));
  }
  spread.push_back(offsets.back());
  return spread;
}

Clipping::Clipping(Builder& b, const Op& box)
    : parts_(box_parts(b.function(), box)), guard_(add_outer_guard(b, box)) {
  const size_t unspanned = parts_.origin.size() - box.shape.size();
  for (size_t d = unspanned; d < parts_.origin.size(); d++) {
    const OpId origin = parts_.origin[d];
    const bool has_low = !stays_above_low(b.function(), box, d);
    const bool has_high = !stays_below_high(b.function(), box, d);
    const int size = box.shape[d - unspanned];
    first_.push_back(has_low ? add_distance(b, origin, parts_.low[d], size) : OpId{});
    end_.push_back(has_high ? add_distance(b, origin, parts_.high[d], size) : OpId{});
  }
}

Access Clipping::access(Builder& b, Operands offsets) const {
  Access access{parts_.array, guard_, {parts_.origin.begin(), parts_.origin.end()}};
  const std::span<OpId> coordinates = std::span(access.coordinates).last(offsets.size());
  // The last dimension goes first, since a thread's runs mostly share that test.
  for (size_t d = offsets.size(); d-- > 0;) {
    if (first_[d]) access.guard = b.both(access.guard, b.binary(OpKind::Le, first_[d], offsets[d]));
    if (end_[d]) access.guard = b.both(access.guard, b.binary(OpKind::Lt, offsets[d], end_[d]));
    coordinates[d] = add_to_origin(b, coordinates[d], offsets[d]);
  }
  return access;
}

OpId Clipping::left_in_row(Builder& b, OpId offset) const {
  return b.binary(OpKind::Max, b.binary(OpKind::Sub, end_.back(), offset), 0);
}

ThreadCopy plan_thread_copy(const Lowering& lowering, const Op& copy, const ThreadGroup& group) {
  if (!copy_parts(copy).offsets.empty())
    return {.otherwise = {.run = copy.info<CopyInfo>().run, .is_async = true}};
  const Function& kernel = lowering.kernel;
  const Op& to = kernel[copy_parts(copy).to];
  const Op& from = kernel[copy_parts(copy).from];
  const BoxParts source = box_parts(kernel, from);
  const int size = size_of(element_of(kernel, from));
  const int stored = std::gcd(widest_run(kernel, lowering.variant, to), to.shape.back());
  const OpKind storage = kernel[source.storage].kind;
  const bool suits_async = element_of(kernel, from) == element_of(kernel, to) &&
                           (storage == OpKind::Buffer || storage == OpKind::State);
  const std::optional<RunKind> async =
      suits_async ? sure_async_runs(kernel, lowering.variant, from, stored) : std::nullopt;
  ThreadCopy plan = {.otherwise = async ? *async : ordinary_runs(kernel, lowering.variant, from, stored)};
  if (group.registers && lowering.target.can_move_registers()) plan.registers = *group.registers;
  if (!suits_async || storage != OpKind::Buffer ||
      constant_integer(kernel, array_parts(kernel[source.array]).strides.back()) != size)
    return plan;
  for (const int bytes : {kWideAccessBytes, kLeastAsyncBytes}) {
    const int run = bytes / size;
    if (run > (async ? async->run : 0) && run <= stored && may_be_aligned(kernel, from, run))
      plan.runs_if_aligned.push_back(run);
  }
  return plan;
}

void add_thread_copy(const Backend& backend, Builder& b, const Op& copy, const ThreadCopy& plan,
                     const ThreadGroup& group) {
  if (!copy_parts(copy).offsets.empty()) return add_gathering_copy(b, copy, group);
  const Op& from = b[copy_parts(copy).from];
  const OpId bits = plan.runs_if_aligned.empty() ? OpId{} : add_address_bits(b, from);
  const int size = size_of(element_of(b.function(), from));
  OpId rank = add_rank(b, group);
  // LLVM hoists nothing that depends on a shuffle.
  if (is_lean(plan) && group.is_made_of(kWarpSize))
    rank = shuffle_number(b, ShuffleKind::Xor, rank, group.threads);
  const std::function<void(size_t)> try_from = [&](size_t way) {
    if (way == plan.runs_if_aligned.size())
      return ThreadCopier(backend, b, copy, plan, plan.otherwise, group, rank).write();
    const int run = plan.runs_if_aligned[way];
    b.when(
        b.equals(b.binary(OpKind::And, bits, run * size - 1), 0),
        [&] { ThreadCopier(backend, b, copy, plan, {.run = run, .is_async = true}, group, rank).write(); },
        [&] { try_from(way + 1); });
  };
  try_from(0);
}

}  // namespace safecuda::codegen
