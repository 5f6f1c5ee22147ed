#include "codegen/tiles/exchange.h"

#include <algorithm>

#include "codegen/analysis/integers.h"
#include "codegen/tiles/transfers.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr int kMostUnrolledRounds = 4;

// From the whole down to one access, each a whole number of accesses.
std::vector<int64_t> sizes_of(int64_t bytes) {
  std::vector<int64_t> sizes{bytes};
  while (sizes.back() > kWideAccessBytes) {
    sizes.push_back(int64_t{ceil_div(static_cast<int>(sizes.back()), 2 * kWideAccessBytes)} *
                    kWideAccessBytes);
  }
  return sizes;
}

// Passes the elements through the scratch, one window of it at a time.
class Rounds {
 public:
  Rounds(ThreadCode& code, const Transfers& transfers, OpId storage, const Tile& target, int window)
      : code_(code),
        writes_(transfers.writes),
        reads_(transfers.reads),
        type_(target.type),
        window_(window),
        registers_(count_of(target.layout.registers), code.constant({type_, 0})) {
    array_ = code.builder().add(
        OpKind::Array, Type::Void,
        {storage, code.integer(Type::I64, window), code.integer(Type::I64, size_of(type_))},
        ArrayInfo{.name = code.kernel()[storage].info<StorageInfo>().name, .element = type_, .rank = 1});
  }

  Registers in_one(bool within_warps) {
    for (const Transfer& write : writes_)
      code_.store(access_of(write, write.base, write.guard), write.values);
    if (within_warps) {
      code_.builder().add(OpKind::Barrier, Type::Void, {},
                          BarrierInfo{.reach = BarrierReach::Warp, .what = "a tile operation"});
    } else {
      add_barrier(code_.builder(), code_.group());
    }
    for (const Transfer& read : reads_)
      keep(read, code_.load(access_of(read, read.base, read.guard), count_in(read)));
    return registers_;
  }

  Registers in_several(int size) {
    for (const Transfer& read : reads_) {
      const Registers zeros(read.numbers.size(), code_.constant({type_, 0}));
      variables_.push_back(code_.variables(code_.pack(zeros, each_of(read))));
    }
    if (ceil_div(size, window_) <= kMostUnrolledRounds) {
      for (int start = 0; start < size; start += window_) {
        if (start > 0) add_barrier(code_.builder(), code_.group());
        pass(code_.number(start));
      }
    } else {
      const OpId loop = code_.builder().add(OpKind::For, Type::I32,
                                            {code_.number(0), code_.number(size), code_.number(window_)},
                                            LoopInfo{.counter = "round", .unroll = 1});
      code_.within(loop, 0, [&] {
        pass(loop);
        add_barrier(code_.builder(), code_.group());
      });
    }
    for (size_t i = 0; i < reads_.size(); i++) {
      keep(reads_[i], code_.unpack(code_.get(variables_[i]), type_, each_of(reads_[i])));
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
    return code_.both(transfer.guard, code_.binary(OpKind::Lt, code_.convert(place, Type::U32),
                                                   code_.integer(Type::U32, window_)));
  }

  void pass(OpId start) {
    const auto access = [&](const Transfer& transfer, OpId guard) {
      return access_of(transfer, code_.binary(OpKind::Sub, transfer.base, start), guard);
    };
    for (const Transfer& write : writes_) {
      const OpId guard = is_in_window(write, start);
      if (!code_.is(guard, false)) code_.store(access(write, guard), write.values);
    }
    add_barrier(code_.builder(), code_.group());
    for (size_t i = 0; i < reads_.size(); i++) {
      code_.when(is_in_window(reads_[i], start), [&] {
        const Registers words = code_.pack(
            code_.load(access(reads_[i], code_.truth(true)), count_in(reads_[i])), each_of(reads_[i]));
        code_.set(variables_[i], words);
      });
    }
  }

  ThreadCode& code_;
  const std::vector<Transfer>& writes_;
  const std::vector<Transfer>& reads_;
  Type type_;
  int window_;
  Registers registers_;
  OpId array_;
  std::vector<Registers> variables_;  // For each read.
};

}  // namespace

Registers exchange(const Mover& mover, const Exchange& exchange) {
  ThreadCode& code = mover.code;
  const Transfers transfers = plan_transfers(code, exchange);
  const Tile& target = exchange.target.tile;
  const int element = size_of(target.type);

  ScratchWish wish{{}, sizes_of(int64_t{transfers.size} * element)};
  if (exchange.is_optional) wish.sizes = {wish.sizes.front(), 0};
  ScratchLedger& ledger = mover.ledger;
  const int64_t bytes = ledger.granted.empty() ? wish.sizes.front() : ledger.granted[ledger.wishes.size()];
  if (bytes > 0) wish.storage = begin_scratch(code.builder(), "the scratch of " + mover.purpose, bytes);
  ledger.wishes.push_back(wish);
  if (bytes == 0) return {};

  const int window = static_cast<int>(bytes / element);
  Rounds rounds(code, transfers, wish.storage, target, window);
  Registers registers =
      window == transfers.size ? rounds.in_one(exchange.within_warps) : rounds.in_several(transfers.size);
  end_scratch(code.builder());
  return registers;
}

}  // namespace safecuda::codegen
