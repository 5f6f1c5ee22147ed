#include "codegen/tiles/thread_code.h"

#include <algorithm>

#include "ir/nvidia/machine.h"
#include "ir/primitive.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr uint32_t kUpperHalf = 0xffff0000;

Bits head_of(OpKind kind, Type type, bool exact = false, MathFunction math = {}) {
  return static_cast<Bits>(kind) << 24 | static_cast<Bits>(type) << 16 | static_cast<Bits>(math) << 8 |
         static_cast<Bits>(exact);
}

// The word that the value was unpacked from, if it was at that place.
OpId word_of(const Function& kernel, OpId id, int place) {
  const Op& value = kernel[id];
  const bool is_unpacked = value.kind == OpKind::Result && value.info<Index>().value == place &&
                           is_instruction(kernel[value.operands[0]], Instruction::Unpack);
  return is_unpacked ? kernel[value.operands[0]].operands[0] : OpId{};
}

// The same, if the values are all of it and in order.
OpId unpacked_word(const Function& kernel, std::span<const OpId> values) {
  const OpId word = word_of(kernel, values[0], 0);
  int place = 0;
  return std::ranges::all_of(values, [&](OpId id) { return word_of(kernel, id, place++) == word; }) ? word
                                                                                                    : OpId{};
}

}  // namespace

OpId ThreadCode::once(const Expression& expression, const std::function<OpId()>& make) {
  if (const auto found = values_.find(expression); found != values_.end()) return found->second;
  written_.push_back(expression);
  return values_[expression] = make();
}

OpId ThreadCode::constant(Scalar value) {
  return once({head_of(OpKind::Const, value.type), value.bits}, [&] { return builder_.constant(value); });
}

OpId ThreadCode::integer(Type type, Wide value) { return constant(integer_scalar(type, value)); }

bool ThreadCode::is(OpId condition, bool value) const {
  const std::optional<Scalar> known = constant_of(kernel(), condition);
  return known && (known->bits != 0) == value;
}

OpId ThreadCode::primitive(const Op& model) {
  if (model.kind == OpKind::Convert && model.type == Type::F32 &&
      kernel()[model.operands[0]].type == Type::BF16) {
    // A word's upper bfloat16 is already in place, which LLVM and ptxas do not see.
    if (const OpId word = word_of(kernel(), model.operands[0], 1)) {
      return unary(OpKind::BitCast, Type::F32, binary(OpKind::And, word, integer(Type::U32, kUpperHalf)));
    }
  }
  const auto* math = std::get_if<MathFunction>(&model.attribute);
  Expression expression{
      head_of(model.kind, model.type, model.exact, math != nullptr ? *math : MathFunction{})};
  for (size_t i = 0; i < model.operands.size(); i++) expression.at(i + 1) = model.operands[i].index;
  return once(expression, [&] {
    const OpId id = builder_.primitive(model.kind, model.type, model.operands, model.attribute);
    if (Op& op = kernel()[id]; op.kind != OpKind::Const && std::ranges::count(model.operands, id) == 0) {
      op.exact = model.exact;
      op.range = model.range;
      if (model.span != Span{}) op.span = model.span;
    }
    return id;
  });
}

OpId ThreadCode::unary(OpKind kind, Type type, OpId operand) {
  return primitive({.kind = kind, .type = type, .span = {}, .operands = {operand}});
}

OpId ThreadCode::binary(OpKind kind, OpId left, OpId right) {
  const Type type = is_of(kind, OpClass::Comparison) ? Type::Bool : kernel()[left].type;
  return primitive({.kind = kind, .type = type, .span = {}, .operands = {left, right}});
}

OpId ThreadCode::convert(OpId value, Type type) {
  return kernel()[value].type == type ? value : unary(OpKind::Convert, type, value);
}

OpId ThreadCode::select(OpId condition, OpId then, OpId otherwise) {
  if (then == otherwise) return then;
  return primitive({.kind = OpKind::Select,
                    .type = kernel()[then].type,
                    .span = {},
                    .operands = {condition, then, otherwise}});
}

OpId ThreadCode::both(OpId left, OpId right) {
  if (is(left, false) || is(right, true)) return left;
  return is(right, false) || is(left, true) ? right : binary(OpKind::And, left, right);
}

OpId ThreadCode::plus(OpId value, int64_t amount) {
  if (amount == 0) return value;
  const Type type = kernel()[value].type;
  return primitive({.kind = OpKind::Add,
                    .type = type,
                    .span = {},
                    .operands = {value, integer(type, amount)},
                    .exact = true});
}

OpId ThreadCode::shuffle(ShuffleKind kind, OpId value, OpId lane) {
  return builder_.add(OpKind::Shuffle, kernel()[value].type, {value, lane, number(shuffle_width(group_))},
                      kind);
}

OpId ThreadCode::thread_offset(const Digits& threads, int axis) {
  if (std::ranges::none_of(threads,
                           [&](const Digit& digit) { return digit.axis == axis && digit.size > 1; })) {
    return number(0);
  }
  for (const ThreadOffset& known : offsets_) {
    if (known.axis == axis && known.threads == threads) return known.value;
  }
  const OpId rank = once({head_of(OpKind::ThreadId, Type::I32)}, [&] { return add_rank(builder_, group_); });
  offsets_.push_back({threads, axis, add_thread_offset(builder_, threads, rank, axis)});
  return offsets_.back().value;
}

OpId ThreadCode::digit_value(const Digits& threads, size_t digit) {
  Digits alone;
  for (const Digit& other : threads) alone.push_back({other.size});
  alone[digit] = {threads[digit].size, 0, 1};
  return thread_offset(alone, 0);
}

OpId ThreadCode::is_first_copy(const Digits& threads) {
  return binary(OpKind::Eq, thread_offset(threads, kCopies), number(0));
}

OpId ThreadCode::is_inside(const Tile& tile, int axis, int offset) {
  const int room = tile.shape[axis] - offset;
  if (room <= 0 || room > reach_of(tile.layout.threads, axis)) return truth(room > 0);
  return binary(OpKind::Lt, thread_offset(tile.layout.threads, axis), number(room));
}

OpId ThreadCode::is_inside(const Tile& tile, const Point& point) {
  OpId inside = truth(true);
  for (size_t axis = 0; axis < point.size(); axis++) {
    inside = both(inside, is_inside(tile, static_cast<int>(axis), point[axis]));
  }
  return inside;
}

Registers ThreadCode::pack(std::span<const OpId> values, int each) {
  if (each == 1) return {values.begin(), values.end()};
  Registers words;
  Registers previous;
  for (size_t first = 0; first < values.size(); first += each) {
    Registers parts(values.begin() + static_cast<ptrdiff_t>(first),
                    values.begin() + static_cast<ptrdiff_t>(first) + each);
    parts.resize(per_word(kernel()[parts[0]].type), parts.back());
    OpId word = parts == previous ? words.back() : unpacked_word(kernel(), parts);
    if (!word) word = add_instruction(builder_, {.instruction = Instruction::Pack}, parts)[0];
    words.push_back(word);
    previous = std::move(parts);
  }
  return words;
}

Registers ThreadCode::unpack(std::span<const OpId> words, Type type, int each) {
  if (each == 1) return {words.begin(), words.end()};
  Registers values;
  for (const OpId word : words) {
    const Registers parts =
        add_instruction(builder_, {.instruction = Instruction::Unpack, .element = type}, {word});
    values.insert(values.end(), parts.begin(), parts.begin() + each);
  }
  return values;
}

Registers ThreadCode::variables(Registers initial, const Named& name) {
  for (OpId& value : initial) value = builder_.add(OpKind::Var, kernel()[value].type, {value}, name);
  return initial;
}

Registers ThreadCode::get(Registers variables) {
  for (OpId& variable : variables) variable = builder_.add(OpKind::Get, kernel()[variable].type, {variable});
  return variables;
}

void ThreadCode::set(const Registers& variables, const Registers& values) {
  for (size_t i = 0; i < variables.size(); i++)
    builder_.add(OpKind::Set, Type::Void, {variables[i], values[i]});
}

Registers ThreadCode::load(Registers access, int count, const AccessInfo& info) {
  const Type type = kernel()[access[0]].info<ArrayInfo>().element;
  if (count == 1) return {builder_.add(OpKind::Load, type, std::move(access), info)};
  return add_instruction(builder_,
                         {.instruction = Instruction::LoadWide, .count = count, .streaming = info.streaming},
                         std::move(access));
}

void ThreadCode::store(Registers access, std::span<const OpId> values, const AccessInfo& info) {
  const int count = static_cast<int>(values.size());
  access.insert(access.end(), values.begin(), values.end());
  if (count == 1) {
    builder_.add(OpKind::Store, Type::Void, std::move(access), info);
    return;
  }
  add_instruction(builder_,
                  {.instruction = Instruction::StoreWide, .count = count, .streaming = info.streaming},
                  std::move(access));
}

void ThreadCode::when(OpId condition, const Fill& then, const Fill& otherwise) {
  if (is(condition, true)) return then();
  if (is(condition, false)) {
    if (otherwise) otherwise();
    return;
  }
  const OpId branch = builder_.add(OpKind::If, Type::Void, {condition});
  within(branch, 0, then);
  if (otherwise) within(branch, 1, otherwise);
}

void ThreadCode::within(OpId owner, size_t region, const Fill& fill) {
  const size_t written = written_.size();
  const size_t offsets = offsets_.size();
  builder_.within(owner, region, fill);
  for (; written_.size() > written; written_.pop_back()) values_.erase(written_.back());
  offsets_.resize(offsets);
}

Registers pick(const Registers& values, std::span<const int> places) {
  Registers picked;
  picked.reserve(places.size());
  for (const int place : places) picked.push_back(values[place]);
  return picked;
}

}  // namespace safecuda::codegen
