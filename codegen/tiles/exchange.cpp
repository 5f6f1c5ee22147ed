#include "codegen/tiles/exchange.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "codegen/analysis/boxes.h"
#include "codegen/analysis/integers.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr int kBanks = 32;
constexpr int kBankBytes = 4;
constexpr int kBankRowBytes = kBanks * kBankBytes;
constexpr int kMostUnrolledRounds = 4;

// Where the elements of a space are in the scratch. Rows are padded rather than swizzled, which suits any
// extent and keeps each address a base plus a constant.
struct Arrangement {
  Point strides;  // In elements.
  int inner = 0;  // The axis whose stride is 1.
  int size = 0;
  int cost = 0;  // In passes through the banks, and instructions.
};

int dot(const Point& point, const Point& strides) {
  return std::inner_product(point.begin(), point.end(), strides.begin(), 0);
}

// `order` lists the axes from the innermost, and `pads` what follows each.
Arrangement arrange(const Shape& space, const std::vector<int>& order, const Point& pads) {
  Arrangement arrangement{.strides = Point(space.size()), .inner = order[0], .size = 1};
  for (size_t i = 0; i < order.size(); i++) {
    arrangement.strides[order[i]] = arrangement.size;
    arrangement.size = arrangement.size * space[order[i]] + pads[i];
  }
  return arrangement;
}

std::vector<int> order_from(int inner, size_t rank) {
  std::vector<int> order{inner};
  for (int axis = static_cast<int>(rank) - 1; axis >= 0; axis--) {
    if (axis != inner) order.push_back(axis);
  }
  return order;
}

Arrangement row_major(const Shape& shape) {
  return arrange(shape, order_from(static_cast<int>(shape.size()) - 1, shape.size()), Point(shape.size()));
}

// The neighbours that one access takes: all aligned, and all or none of them padding or outside.
int run_in(const Function& kernel, const Side& side, const Shape& space, const Arrangement& arrangement) {
  const Tile& tile = side.tile;
  const int inner = arrangement.inner;
  int run = std::gcd(run_of(tile.layout, inner), kWideAccessBytes / size_of(tile.type));
  run = std::gcd(run, std::gcd(tile.shape[inner], space[inner]));
  if (!side.origin.empty()) run = std::gcd(run, static_cast<int>(known_multiple(kernel, side.origin[inner])));
  for (size_t axis = 0; axis < space.size(); axis++) {
    if (std::cmp_not_equal(axis, inner)) run = std::gcd(run, arrangement.strides[axis]);
  }
  return run;
}

// How often the banks are used for one access of a warp. They serve as many lanes at once as fill a row.
int passes_of(const std::vector<int>& addresses, int bytes) {
  const size_t together = kBankRowBytes / std::max(bytes, kBankBytes);
  int passes = 0;
  for (size_t first = 0; first < addresses.size(); first += together) {
    std::set<int> words;
    for (size_t lane = first; lane < std::min(first + together, addresses.size()); lane++) {
      words.insert(addresses[lane] / kBankBytes);
    }
    std::array<int, kBanks> uses{};
    for (const int word : words) uses.at(word % kBanks)++;
    passes += std::ranges::max(uses);
  }
  return passes;
}

int cost_of(const Function& kernel, const Side& side, const Shape& space, const Arrangement& arrangement) {
  const Layout& layout = side.tile.layout;
  const int element = size_of(side.tile.type);
  std::vector<int> addresses(std::min(kWarpSize, count_of(layout.threads)));
  for (int lane = 0; std::cmp_less(lane, addresses.size()); lane++) {
    for (int axis = 0; std::cmp_less(axis, space.size()); axis++) {
      addresses[lane] += offset_of(layout.threads, lane, axis) * arrangement.strides[axis] * element;
    }
  }
  const int run = run_in(kernel, side, space, arrangement);
  return count_of(layout.registers) / run * (1 + passes_of(addresses, run * element));
}

// Tries each axis as the innermost, and then pads one axis after another.
Arrangement best_arrangement(const Function& kernel, const Exchange& exchange) {
  const Shape& space = exchange.space;
  const auto priced = [&](const std::vector<int>& order, const Point& pads) {
    Arrangement arrangement = arrange(space, order, pads);
    arrangement.cost = cost_of(kernel, exchange.target, space, arrangement);
    for (const Side& source : exchange.sources) arrangement.cost += cost_of(kernel, source, space, arrangement);
    return arrangement;
  };
  std::optional<Arrangement> best;
  for (int inner = static_cast<int>(space.size()) - 1; inner >= 0; inner--) {
    const std::vector<int> order = order_from(inner, space.size());
    Point pads(space.size());
    Arrangement here = priced(order, pads);
    for (size_t level = 0; level + 1 < order.size(); level++) {
      Point tried = pads;
      const int element = size_of(exchange.target.tile.type);
      const int row = here.strides[order[level + 1]];
      // The padded row starts a power of two past a whole row of the banks.
      for (int past = std::max(1, kBankBytes / element); past * element < kBankRowBytes; past *= 2) {
        tried[level] = ((past - row) % (2 * past) + 2 * past) % (2 * past);
        if (Arrangement other = priced(order, tried); other.cost < here.cost) {
          here = std::move(other);
          pads = tried;
        }
      }
    }
    if (!best || here.cost < best->cost) best = std::move(here);
  }
  return *best;
}

// The same exchange with its last axis cut into rows of the banks, between which there can be padding.
std::optional<Exchange> with_short_rows(Exchange exchange) {
  const Shape whole = exchange.space;
  const int row = kBankRowBytes / size_of(exchange.target.tile.type);
  if (whole.back() % row != 0 || whole.back() == row) return std::nullopt;
  exchange.space.back() /= row;
  exchange.space.push_back(row);
  for (Side* side : {&exchange.target, exchange.sources.data()}) {
    const std::optional<Layout> layout =
        side->tile.shape == whole && side->origin.empty() ? reshaped(side->tile.layout, whole, exchange.space) : std::nullopt;
    if (!layout) return std::nullopt;
    side->tile.shape = exchange.space;
    side->tile.layout = *layout;
  }
  return exchange;
}

// One run of a thread's registers, and its place in the scratch.
struct Transfer {
  std::vector<int> numbers;
  Registers values;  // Of a source.
  OpId guard;
  OpId base;  // I32.
  int offset = 0;
  Range places;  // Over all threads.
};

OpId is_in_space(ThreadCode& code, const Side& side, const Shape& space, const Point& point) {
  OpId inside = code.truth(true);
  for (int axis = 0; std::cmp_less(axis, side.origin.size()); axis++) {
    const std::optional<Wide> known = integer_of(code.kernel(), side.origin[axis]);
    if (known && *known >= 0 && *known + side.tile.shape[axis] <= space[axis]) continue;
    const OpId start = code.binary(OpKind::Add, side.origin[axis], code.thread_offset(side.tile.layout.threads, axis));
    const OpId place = code.convert(code.plus(start, point[axis]), Type::U32);
    inside = code.both(inside, code.binary(OpKind::Lt, place, code.integer(Type::U32, space[axis])));
  }
  return inside;
}

void add_transfers(ThreadCode& code, const Side& side, const Shape& space, const Arrangement& arrangement,
                   std::vector<Transfer>& transfers) {
  const Tile& tile = side.tile;
  const bool writes = !tile.registers.empty();
  OpId base = code.number(0);
  int reach = 0;
  for (int axis = 0; std::cmp_less(axis, space.size()); axis++) {
    OpId start = code.thread_offset(tile.layout.threads, axis);
    if (!side.origin.empty()) start = code.binary(OpKind::Add, start, side.origin[axis]);
    base = code.binary(OpKind::Add, base, code.binary(OpKind::Mul, start, code.number(arrangement.strides[axis])));
    reach += reach_of(tile.layout.threads, axis) * arrangement.strides[axis];
  }
  const OpId takes_part = writes ? code.is_first_copy(tile.layout.threads) : code.truth(true);
  const std::vector<Point> points = tile.points();
  const int run = run_in(code.kernel(), side, space, arrangement);
  for (const std::vector<int>& numbers : runs_of(tile.layout, space.size(), arrangement.inner, run)) {
    const Point& point = points[numbers[0]];
    const OpId guard = code.both(code.both(takes_part, code.is_inside(tile, point)), is_in_space(code, side, space, point));
    if (code.is(guard, false)) continue;
    const int offset = dot(point, arrangement.strides);
    transfers.push_back({numbers, writes ? pick(tile.registers, numbers) : Registers{}, guard, base, offset,
                         side.origin.empty() ? Range{offset, offset + reach} : Range{0, arrangement.size}});
  }
}

// From the whole down to one access, each a whole number of accesses.
std::vector<int64_t> sizes_of(int64_t bytes) {
  std::vector<int64_t> sizes{bytes};
  while (sizes.back() > kWideAccessBytes) {
    sizes.push_back(int64_t{ceil_div(static_cast<int>(sizes.back()), 2 * kWideAccessBytes)} * kWideAccessBytes);
  }
  return sizes;
}

// Passes the arrangement through the scratch, one window of it at a time.
class Rounds {
 public:
  Rounds(ThreadCode& code, OpId storage, const Tile& target, int window)
      : code_(code), type_(target.type), window_(window), registers_(count_of(target.layout.registers), code.constant({type_, 0})) {
    array_ = code.builder().add(
        OpKind::Array, Type::Void, {storage, code.integer(Type::I64, window), code.integer(Type::I64, size_of(type_))},
        ArrayInfo{.name = code.kernel()[storage].info<StorageInfo>().name, .element = type_, .rank = 1});
  }

  std::vector<Transfer> writes;
  std::vector<Transfer> reads;

  Registers in_one(bool within_warps) {
    for (const Transfer& write : writes) code_.store(access_of(write, write.base, write.guard), write.values);
    if (within_warps) {
      code_.builder().add(OpKind::Barrier, Type::Void, {}, BarrierInfo{.reach = BarrierReach::Warp, .what = "a tile operation"});
    } else {
      add_barrier(code_.builder(), code_.group());
    }
    for (const Transfer& read : reads) keep(read, code_.load(access_of(read, read.base, read.guard), count_in(read)));
    return registers_;
  }

  Registers in_several(int size) {
    for (const Transfer& read : reads) {
      variables_.push_back(code_.pack(Registers(read.numbers.size(), code_.constant({type_, 0})), each_of(read)));
      for (OpId& word : variables_.back()) word = code_.variable(word);
    }
    if (ceil_div(size, window_) <= kMostUnrolledRounds) {
      for (int start = 0; start < size; start += window_) {
        if (start > 0) add_barrier(code_.builder(), code_.group());
        pass(code_.number(start));
      }
    } else {
      const OpId loop = code_.builder().add(OpKind::For, Type::I32, {code_.number(0), code_.number(size), code_.number(window_)},
                                            LoopInfo{.counter = "round", .unroll = 1});
      code_.within(loop, 0, [&] {
        pass(loop);
        add_barrier(code_.builder(), code_.group());
      });
    }
    for (size_t i = 0; i < reads.size(); i++) {
      for (OpId& word : variables_[i]) word = code_.get(word);
      keep(reads[i], code_.unpack(variables_[i], type_, each_of(reads[i])));
    }
    return registers_;
  }

 private:
  static int count_in(const Transfer& transfer) { return static_cast<int>(transfer.numbers.size()); }
  int each_of(const Transfer& transfer) const { return std::min(count_in(transfer), per_word(type_)); }

  Registers access_of(const Transfer& transfer, OpId base, OpId guard) {
    return {array_, guard, code_.plus(code_.convert(base, Type::I64), transfer.offset)};
  }

  void keep(const Transfer& read, const Registers& values) {
    for (size_t k = 0; k < values.size(); k++) registers_[read.numbers[k]] = values[k];
  }

  OpId is_in_window(const Transfer& transfer, OpId start) {
    if (const std::optional<Wide> known = integer_of(code_.kernel(), start)) {
      const auto [low, high] = transfer.places;
      if (high < *known || low >= *known + window_) return code_.truth(false);
      if (low >= *known && high < *known + window_) return transfer.guard;
    }
    const OpId place = code_.plus(code_.binary(OpKind::Sub, transfer.base, start), transfer.offset);
    return code_.both(transfer.guard, code_.binary(OpKind::Lt, code_.convert(place, Type::U32), code_.integer(Type::U32, window_)));
  }

  void pass(OpId start) {
    const auto access = [&](const Transfer& transfer, OpId guard) {
      return access_of(transfer, code_.binary(OpKind::Sub, transfer.base, start), guard);
    };
    for (const Transfer& write : writes) {
      const OpId guard = is_in_window(write, start);
      if (!code_.is(guard, false)) code_.store(access(write, guard), write.values);
    }
    add_barrier(code_.builder(), code_.group());
    for (size_t i = 0; i < reads.size(); i++) {
      code_.when(is_in_window(reads[i], start), [&] {
        const Registers words = code_.pack(code_.load(access(reads[i], code_.truth(true)), count_in(reads[i])), each_of(reads[i]));
        for (size_t k = 0; k < words.size(); k++) code_.set(variables_[i][k], words[k]);
      });
    }
  }

  ThreadCode& code_;
  Type type_;
  int window_;
  Registers registers_;
  OpId array_;
  std::vector<Registers> variables_;  // For each read.
};

Arrangement settle(const Function& kernel, Exchange& exchange) {
  if (exchange.reshapes) return row_major(exchange.space);
  Arrangement best = best_arrangement(kernel, exchange);
  if (std::optional<Exchange> cut = with_short_rows(exchange)) {
    if (Arrangement other = best_arrangement(kernel, *cut); other.cost < best.cost) {
      exchange = std::move(*cut);
      return other;
    }
  }
  return best;
}

}  // namespace

Registers exchange(const Mover& mover, Exchange exchange) {
  ThreadCode& code = mover.code;
  const Arrangement arrangement = settle(code.kernel(), exchange);
  const Tile& target = exchange.target.tile;
  const int element = size_of(target.type);

  ScratchWish wish{{}, sizes_of(int64_t{arrangement.size} * element)};
  if (exchange.is_optional) wish.sizes = {wish.sizes.front(), 0};
  ScratchLedger& ledger = mover.ledger;
  const int64_t bytes = ledger.granted.empty() ? wish.sizes.front() : ledger.granted[ledger.wishes.size()];
  if (bytes > 0) wish.storage = begin_scratch(code.builder(), "the scratch of " + mover.purpose, bytes);
  ledger.wishes.push_back(wish);
  if (bytes == 0) return {};

  const int window = static_cast<int>(bytes / element);
  Rounds rounds(code, wish.storage, target, window);
  for (const Side& source : exchange.sources) add_transfers(code, source, exchange.space, arrangement, rounds.writes);
  if (exchange.reshapes) {
    add_transfers(code, exchange.target, target.shape, row_major(target.shape), rounds.reads);
  } else {
    add_transfers(code, exchange.target, exchange.space, arrangement, rounds.reads);
  }
  Registers registers = window == arrangement.size ? rounds.in_one(exchange.within_warps) : rounds.in_several(arrangement.size);
  end_scratch(code.builder());
  return registers;
}

}  // namespace safecuda::codegen
