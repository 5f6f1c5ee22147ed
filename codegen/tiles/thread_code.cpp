#include "codegen/tiles/thread_code.h"

#include <algorithm>

#include "codegen/layout/choice.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {

OpId ThreadCode::once(const Op& model, const std::function<OpId()>& make) {
  const ValueKey key = value_key(model);
  if (const auto found = values_.find(key); found != values_.end()) return found->second;
  written_.push_back(key);
  return values_[key] = make();
}

OpId ThreadCode::constant(Scalar value) {
  return once({OpKind::Const, value.type, {}, {}, value.bits}, [&] { return Builder::constant(value); });
}

bool ThreadCode::is(OpId condition, bool value) const {
  const std::optional<Scalar> known = constant_of(condition);
  return known && (known->bits != 0) == value;
}

// The word that a value was unpacked from, if it was at that place.
OpId ThreadCode::word_of(OpId value, int place) const {
  const Op& op = function()[value];
  const bool is_unpacked = op.kind == OpKind::Result && op.info<Index>().value == place &&
                           lowering.backend.is_unpacking(function()[op.operand()]);
  return is_unpacked ? function()[op.operand()].operand() : OpId{};
}

OpId ThreadCode::primitive(OpKind kind, Type type, Registers operands, Attribute attribute) {
  return primitive_like({kind, type, {}, std::move(operands), std::move(attribute)});
}

OpId ThreadCode::primitive_like(const Op& model) {
  if (model.kind == OpKind::Convert && model.type == Type::F32 &&
      function()[model.operand()].type == Type::BF16) {
    // A word's upper bfloat16 is already in place, which later compilers do not see.
    constexpr uint32_t kUpperHalf = 0xffff0000;
    if (const OpId word = word_of(model.operand(), 1))
      return primitive(OpKind::BitCast, Type::F32, {binary(OpKind::And, word, kUpperHalf)});
  }
  return once(model, [&] {
    const OpId id = Builder::primitive(model.kind, model.type, model.operands, model.attribute);
    if (Op& op = function()[id]; op.kind != OpKind::Const && std::ranges::count(model.operands, id) == 0) {
      op.exact = model.exact;
      op.range = model.range;
      if (model.span != Span{}) op.span = model.span;
    }
    return id;
  });
}

OpId ThreadCode::plus_exactly(OpId value, int64_t amount) {
  if (amount == 0) return value;
  const Type type = function()[value].type;
  return primitive_like(
      {.kind = OpKind::Add, .type = type, .operands = {value, integer(type, amount)}, .exact = true});
}

Registers ThreadCode::shuffle(ShuffleKind kind, Registers values, OpId lane) {
  const OpId width = i32(shuffle_width(group));
  for (OpId& value : values) value = add(OpKind::Shuffle, function()[value].type, {value, lane, width}, kind);
  return values;
}

OpId ThreadCode::thread_offset(const Digits& threads, int axis) {
  const auto moves = [&](const Digit& digit) { return digit.axis == axis && digit.size > 1; };
  if (std::ranges::none_of(threads, moves)) return i32(0);
  for (const ThreadOffset& known : offsets_) {
    if (known.axis == axis && known.threads == threads) return known.value;
  }
  // These two record facts on what they write, so they must not be given older values.
  Builder plain(function(), region(), span());
  const OpId rank = once({OpKind::ThreadId, Type::I32, {}}, [&] { return add_rank(plain, group); });
  offsets_.push_back({threads, axis, add_thread_offset(plain, threads, rank, axis)});
  return offsets_.back().value;
}

OpId ThreadCode::digit_value(const Digits& threads, size_t digit) {
  Digits alone = mapped(threads, [](const Digit& other) { return Digit{other.size}; });
  alone[digit] = {threads[digit].size, 0, 1};
  return thread_offset(alone, 0);
}

OpId ThreadCode::is_first_copy(const Digits& threads) { return equals(thread_offset(threads, kCopies), 0); }

OpId ThreadCode::is_inside(const Tile& tile, int axis, int offset) {
  const int room = tile.shape[axis] - offset;
  if (room <= 0 || room > reach_of(tile.layout.threads, axis)) return boolean(room > 0);
  return binary(OpKind::Lt, thread_offset(tile.layout.threads, axis), room);
}

OpId ThreadCode::is_inside(const Tile& tile, const Point& point) {
  OpId inside = boolean(true);
  for (size_t axis = 0; axis < point.size(); axis++)
    inside = both(inside, is_inside(tile, static_cast<int>(axis), point[axis]));
  return inside;
}

Registers ThreadCode::pack(Operands values, int each) {
  if (each == 1) return {values.begin(), values.end()};
  Registers words;
  Registers previous;
  for (size_t first = 0; first < values.size(); first += each) {
    Registers parts(&values[first], &values[first] + each);
    parts.resize(per_word(function()[parts[0]].type), parts.back());
    const OpId source = word_of(parts.front(), 0);
    int place = 0;
    const bool is_whole =
        source && std::ranges::all_of(parts, [&](OpId id) { return word_of(id, place++) == source; });
    words.push_back(parts == previous ? words.back()
                    : is_whole        ? source
                                      : lowering.backend.pack(*this, parts));
    previous = std::move(parts);
  }
  return words;
}

Registers ThreadCode::unpack(Operands words, Type type, int each) {
  if (each == 1) return {words.begin(), words.end()};
  Registers values;
  for (const OpId word : words) {
    const Registers parts = lowering.backend.unpack(*this, word, type);
    values.insert(values.end(), parts.begin(), parts.begin() + each);
  }
  return values;
}

void ThreadCode::within(Region& region, const Fill& fill) {
  const size_t written = written_.size();
  const size_t offsets = offsets_.size();
  Builder::within(region, fill);
  for (; written_.size() > written; written_.pop_back()) values_.erase(written_.back());
  offsets_.resize(offsets);
}

}  // namespace safecuda::codegen
