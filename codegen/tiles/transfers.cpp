// Arranges an exchange's elements in its scratch, so that accesses are wide and do not meet in a bank.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <set>

#include "codegen/analysis/boxes.h"
#include "codegen/tiles/exchange.h"

namespace safecuda::codegen {
namespace {

constexpr int kBankRowBytes = kBanks * kBankBytes;

// Where the elements of a space are in the scratch. Padding after each row suits any extent.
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
    for (size_t lane = first; lane < std::min(first + together, addresses.size()); lane++)
      words.insert(addresses[lane] / kBankBytes);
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
    for (int axis = 0; std::cmp_less(axis, space.size()); axis++)
      addresses[lane] += offset_of(layout.threads, lane, axis) * arrangement.strides[axis] * element;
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
    for (const Side& source : exchange.sources)
      arrangement.cost += cost_of(kernel, source, space, arrangement);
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

// All copies read, and the first writes.
OpId takes_part(ThreadCode& code, const Tile& tile, const Point& point) {
  return code.both(tile.registers.empty() ? code.boolean(true) : code.is_first_copy(tile.layout.threads),
                   code.is_inside(tile, point));
}

void add_transfers(ThreadCode& code, const Side& side, const Shape& space, const Arrangement& arrangement,
                   std::vector<Transfer>& transfers) {
  const Tile& tile = side.tile;
  OpId base = code.i32(0);
  int reach = 0;
  for (int axis = 0; std::cmp_less(axis, space.size()); axis++) {
    OpId start = code.thread_offset(tile.layout.threads, axis);
    if (!side.origin.empty()) start = code.plus(start, side.origin[axis]);
    base = code.plus(base, code.times(start, arrangement.strides[axis]));
    reach += reach_of(tile.layout.threads, axis) * arrangement.strides[axis];
  }
  const std::vector<Point> points = tile.points();
  const int run = run_in(code.function(), side, space, arrangement);
  for (const std::vector<int>& numbers : runs_of(tile.layout, space.size(), arrangement.inner, run)) {
    const Point& point = points[numbers[0]];
    const OpId guard = code.both(takes_part(code, tile, point), is_in_space(code, side, space, point));
    if (code.is(guard, false)) continue;
    const int offset = dot(point, arrangement.strides);
    transfers.push_back({&tile, numbers, guard, base, offset,
                         side.origin.empty() ? Range{offset, offset + reach} : Range{0, arrangement.size}});
  }
}

// Each register of the target is read by itself, from where its place says.
std::vector<Transfer> reads_at_places(ThreadCode& code, const Exchange& exchange,
                                      const Arrangement& arrangement) {
  const Tile& tile = exchange.target.tile;
  OpId line = code.i32(0);
  for (int axis = 0; std::cmp_less(axis, tile.shape.size()); axis++) {
    if (axis != exchange.axis)
      line = code.plus(line,
                       code.times(code.thread_offset(tile.layout.threads, axis), arrangement.strides[axis]));
  }
  std::vector<Transfer> reads;
  int next = 0;
  for (Point point : tile.points()) {
    const int number = next++;
    const OpId is_element = code.is_inside(tile, point);
    if (code.is(is_element, false)) continue;
    const OpId place = exchange.places[number];
    const OpId is_inside =
        code.binary(OpKind::Lt, code.convert(place, Type::U32), exchange.space[exchange.axis]);
    point[exchange.axis] = 0;
    reads.push_back({&tile,
                     {number},
                     code.both(is_element, is_inside),
                     code.plus(line, code.times(place, arrangement.strides[exchange.axis])),
                     dot(point, arrangement.strides),
                     {0, arrangement.size}});
  }
  return reads;
}

// A set of the bits of an element's row-major number.
using BitSet = unsigned;

BitSet lowest(BitSet bits) { return bits & -bits; }

// Where all is in powers of two, each bit of an element's number toggles some bits of its address. From the
// lowest, those choose a part of an access, a bank, and a row of the banks. Lanes that are served together
// must differ in the bank, so where the two sides' lanes cannot all have such a bit, a pair shares one.
class XorArrangement {
 public:
  static bool suits(const Exchange& exchange) {
    const auto is_binary = [](const Side& side) {
      const auto is_power = [](int number) { return std::has_single_bit(static_cast<unsigned>(number)); };
      const auto is_bits = [&](const Digit& digit) { return digit.axis == kCopies || is_power(digit.size); };
      return side.origin.empty() && std::ranges::all_of(side.tile.shape, is_power) &&
             std::ranges::all_of(side.tile.layout.registers, is_bits) &&
             std::ranges::all_of(side.tile.layout.threads, is_bits);
    };
    return is_binary(exchange.target) && std::ranges::all_of(exchange.sources, is_binary);
  }

  XorArrangement(const Tile& source, const Tile& target)
      : element_(size_of(source.type)), unplaced_(element_count(source.shape) - 1) {
    const bool reads_more = count_of(target.layout.registers) > count_of(source.layout.registers);
    const Tile& wide = reads_more ? target : source;
    const Tile& narrow = reads_more ? source : target;
    const BitSet common = register_bits(wide) & register_bits(narrow);
    while ((common & unplaced_) != 0 && bytes() < kWideAccessBytes) place(common);
    while (unplaced_ != 0 && bytes() < kBankBytes)
      place(register_bits(wide) & unplaced_ ? register_bits(wide) : unplaced_);
    const BitSet narrow_lanes = lane_bits(narrow);
    widen(register_bits(wide), narrow_lanes);
    const BitSet wide_lanes = lane_bits(wide);
    while ((wide_lanes & unplaced_) != 0) place(wide_lanes);
    BitSet partners = wide_lanes & ~narrow_lanes;
    while ((narrow_lanes & unplaced_) != 0) {
      const bool is_past_banks = bytes() >= kBankRowBytes;
      const BitSet bit = place(narrow_lanes);
      if (!is_past_banks || partners == 0) continue;
      toggles_[bit] |= toggles_[lowest(partners)];
      partners ^= lowest(partners);
    }
    // Rounds split the highest bits, and are cheapest where those number registers on both sides.
    while (unplaced_ != 0) place((unplaced_ & ~common) != 0 ? ~common : common);
  }

  std::vector<Transfer> transfers(ThreadCode& code, const Tile& tile) const {
    const Point strides = row_major(tile.shape).strides;
    const BitSet threads = bits_of(tile, tile.layout.threads, kMaxBlockSize);
    int varying = 0;
    for (const auto& [bit, toggles] : toggles_) varying |= (threads & bit) != 0 ? toggles : 0;
    const int run = static_cast<int>(lowest(varying | size_ | kWideAccessBytes / element_));
    const OpId base = thread_address(code, tile, threads);
    std::map<int, Transfer> runs;
    int number = 0;
    for (const Point& point : tile.points()) {
      const int address = address_of(dot(point, strides));
      const int first = address - address % run;
      if (const OpId guard = takes_part(code, tile, point); !code.is(guard, false)) {
        const int offset = first & ~varying;
        const OpId own = (first & varying) == 0 ? base : code.binary(OpKind::Xor, base, first & varying);
        const Transfer blank{&tile, std::vector<int>(run), guard, own, offset, {offset, offset + varying}};
        runs.try_emplace(first, blank).first->second.numbers[address % run] = number;
      }
      number++;
    }
    return mapped(runs, [](const auto& entry) { return entry.second; });
  }

 private:
  // Of the digits that count through the first `count` numbers.
  static BitSet bits_of(const Tile& tile, const Digits& digits, int count) {
    const Point strides = row_major(tile.shape).strides;
    BitSet bits = 0;
    int below = 1;
    for (const Digit& digit : digits) {
      for (int part = 1; digit.axis != kCopies && part < digit.size && below * part < count; part *= 2) {
        if (digit.step * part < tile.shape[digit.axis]) bits |= digit.step * part * strides[digit.axis];
      }
      below *= digit.size;
    }
    return bits;
  }

  static BitSet register_bits(const Tile& tile) {
    return bits_of(tile, tile.layout.registers, count_of(tile.layout.registers));
  }

  // Of the lanes that are served together, if each takes all that is placed so far.
  BitSet lane_bits(const Tile& tile) const {
    return bits_of(tile, tile.layout.threads, kBankRowBytes / std::max(bytes(), kBankBytes)) & unplaced_;
  }

  int bytes() const { return size_ * element_; }

  // Gives the next bit of the address to the lowest of these that has none.
  BitSet place(BitSet bits) {
    const BitSet bit = lowest(bits & unplaced_);
    unplaced_ ^= bit;
    toggles_[bit] = size_;
    size_ *= 2;
    return bit;
  }

  // Lengthens one side's accesses as far as that leaves enough banks for the other's lanes.
  void widen(BitSet registers, BitSet lanes) {
    while ((registers & unplaced_) != 0 && bytes() < kWideAccessBytes) {
      if ((registers & lanes & unplaced_) != 0) {
        place(registers & lanes);
      } else if ((2 * bytes()) << std::popcount(lanes & unplaced_) <= kBankRowBytes) {
        place(registers);
      } else {
        return;
      }
    }
  }

  int address_of(BitSet number) const {
    int address = 0;
    for (const auto& [bit, toggles] : toggles_) address ^= (number & bit) != 0 ? toggles : 0;
    return address;
  }

  // Bits that move equally far move together.
  OpId thread_address(ThreadCode& code, const Tile& tile, BitSet threads) const {
    const Point strides = row_major(tile.shape).strides;
    OpId number = code.i32(0);
    for (int axis = 0; std::cmp_less(axis, strides.size()); axis++) {
      const OpId part = code.times(code.thread_offset(tile.layout.threads, axis), strides[axis]);
      number = code.plus(number, part);
    }
    std::map<int, BitSet> moves;
    for (const auto& [bit, toggles] : toggles_) {
      for (BitSet rest = (threads & bit) != 0 ? toggles : 0; rest != 0; rest ^= lowest(rest))
        moves[std::countr_zero(rest) - std::countr_zero(bit)] |= bit;
    }
    OpId address = code.i32(0);
    for (const auto& [distance, bits] : moves) {
      const OpId part = code.binary(distance < 0 ? OpKind::Shr : OpKind::Shl,
                                    code.binary(OpKind::And, number, bits), std::abs(distance));
      address = code.binary(OpKind::Xor, address, part);
    }
    return address;
  }

  int element_;
  BitSet unplaced_;
  int size_ = 1;
  std::map<BitSet, int> toggles_;
};

}  // namespace

OpId is_in_space(ThreadCode& code, const Side& side, const Shape& space, const Point& point) {
  OpId inside = code.boolean(true);
  for (int axis = 0; std::cmp_less(axis, side.origin.size()); axis++) {
    const std::optional<Wide> known = code.integer_of(side.origin[axis]);
    if (known && *known >= 0 && *known + side.tile.shape[axis] <= space[axis]) continue;
    const int reach = reach_of(side.tile.layout.threads, axis);
    if (known && (*known + point[axis] >= space[axis] || *known + point[axis] + reach < 0))
      return code.boolean(false);
    const OpId start = code.plus(side.origin[axis], code.thread_offset(side.tile.layout.threads, axis));
    const OpId place = code.convert(code.plus_exactly(start, point[axis]), Type::U32);
    inside = code.both(inside, code.binary(OpKind::Lt, place, space[axis]));
  }
  return inside;
}

Transfers plan_transfers(ThreadCode& code, const Exchange& exchange) {
  const Tile& target = exchange.target.tile;
  if (!exchange.places.empty()) {
    const Arrangement arrangement = row_major(exchange.space);
    Transfers transfers{.size = arrangement.size, .reads = reads_at_places(code, exchange, arrangement)};
    add_transfers(code, exchange.sources.front(), exchange.space, arrangement, transfers.writes);
    return transfers;
  }
  if (XorArrangement::suits(exchange)) {
    const Tile& source = exchange.sources[0].tile;
    const XorArrangement swizzle(source, target);
    return {element_count(source.shape), swizzle.transfers(code, source), swizzle.transfers(code, target)};
  }
  const Arrangement arrangement =
      exchange.reshapes ? row_major(exchange.space) : best_arrangement(code.function(), exchange);
  Transfers transfers{arrangement.size};
  for (const Side& source : exchange.sources)
    add_transfers(code, source, exchange.space, arrangement, transfers.writes);
  const Shape& space = exchange.reshapes ? target.shape : exchange.space;
  add_transfers(code, exchange.target, space, exchange.reshapes ? row_major(space) : arrangement,
                transfers.reads);
  return transfers;
}

}  // namespace safecuda::codegen
