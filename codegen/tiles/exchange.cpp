#include "codegen/tiles/exchange.h"

#include <algorithm>

#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

constexpr int kMostUnrolledRounds = 4;

// From the whole down to one access, each a whole number of accesses.
std::vector<int64_t> sizes_of(int64_t bytes) {
  std::vector<int64_t> sizes{bytes};
  while (sizes.back() > kWideAccessBytes) sizes.push_back(round_up(sizes.back(), 2 * kWideAccessBytes) / 2);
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
        registers_(count_of(target.layout.registers), code.zero(type_)) {
    array_ = code.add(OpKind::Array, Type::Void, {storage, code.i64(window), code.i64(size_of(type_))},
                      ArrayInfo{.name = code[storage].info<StorageInfo>().name, .element = type_, .rank = 1});
  }

  Registers in_one(bool within_warps) {
    for (const Transfer& write : writes_)
      code_.store(access_of(write, write.base, write.guard), values_of(write));
    if (within_warps) {
      add_barrier(code_, BarrierReach::Warp, "a tile operation");
    } else {
      add_barrier(code_, code_.group);
    }
    for (const Transfer& read : reads_)
      put(registers_, read.numbers, code_.load(access_of(read, read.base, read.guard), count_in(read)));
    return registers_;
  }

  Registers in_several(int size) {
    for (const Transfer& read : reads_) {
      const Registers zeros(read.numbers.size(), code_.zero(type_));
      variables_.push_back(add_variables(code_, code_.pack(zeros, each_of(read))));
    }
    if (ceil_div(size, window_) <= kMostUnrolledRounds) {
      for (int start = 0; start < size; start += window_) {
        if (start > 0) add_barrier(code_, code_.group);
        pass(code_.i32(start));
      }
    } else {
      add_rolled_loop(code_, code_.i32(0), code_.i32(size), window_, [&](OpId start) {
        pass(start);
        add_barrier(code_, code_.group);
      });
    }
    for (size_t i = 0; i < reads_.size(); i++)
      put(registers_, reads_[i].numbers,
          code_.unpack(get_each(code_, variables_[i]), type_, each_of(reads_[i])));
    return registers_;
  }

 private:
  static Registers values_of(const Transfer& write) { return pick(write.tile->registers, write.numbers); }
  static int count_in(const Transfer& transfer) { return static_cast<int>(transfer.numbers.size()); }
  int each_of(const Transfer& transfer) const { return std::min(count_in(transfer), per_word(type_)); }

  Access access_of(const Transfer& transfer, OpId base, OpId guard) {
    return {array_, guard, {code_.plus_exactly(code_.convert(base, Type::I64), transfer.offset)}};
  }

  OpId is_in_window(const Transfer& transfer, OpId start) {
    if (const std::optional<Wide> known = code_.integer_of(start)) {
      const auto [low, high] = transfer.places;
      if (high < *known || low >= *known + window_) return code_.boolean(false);
      if (low >= *known && high < *known + window_) return transfer.guard;
    }
    const OpId place = code_.plus_exactly(code_.binary(OpKind::Sub, transfer.base, start), transfer.offset);
    return code_.both(transfer.guard, code_.binary(OpKind::Lt, code_.convert(place, Type::U32), window_));
  }

  void pass(OpId start) {
    const auto access = [&](const Transfer& transfer, OpId guard) {
      return access_of(transfer, code_.binary(OpKind::Sub, transfer.base, start), guard);
    };
    for (const Transfer& write : writes_) {
      const OpId guard = is_in_window(write, start);
      if (!code_.is(guard, false)) code_.store(access(write, guard), values_of(write));
    }
    add_barrier(code_, code_.group);
    for (size_t i = 0; i < reads_.size(); i++) {
      code_.when(is_in_window(reads_[i], start), [&] {
        const Registers words = code_.pack(
            code_.load(access(reads_[i], code_.boolean(true)), count_in(reads_[i])), each_of(reads_[i]));
        set_each(code_, variables_[i], words);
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

Registers exchange(ThreadCode& code, const Exchange& exchange) {
  const Transfers transfers = plan_transfers(code, exchange);
  const Tile& target = exchange.target.tile;
  const int element = size_of(target.type);

  ScratchRequest request{{}, sizes_of(int64_t{transfers.size} * element)};
  if (exchange.is_optional) request.sizes = {request.sizes.front(), 0};
  ScratchLedger& ledger = code.ledger;
  const int64_t bytes = ledger.granted.empty() ? request.sizes[0] : ledger.granted[ledger.requests.size()];
  if (bytes > 0) request.storage = begin_scratch(code, "the scratch of " + code.purpose, bytes);
  ledger.requests.push_back(request);
  if (bytes == 0) return {};

  const int window = static_cast<int>(bytes / element);
  Rounds rounds(code, transfers, request.storage, target, window);
  Registers registers =
      window == transfers.size ? rounds.in_one(exchange.within_warps) : rounds.in_several(transfers.size);
  end_scratch(code);
  return registers;
}

}  // namespace safecuda::codegen
