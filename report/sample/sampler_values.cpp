// The sampler's values and memory.
#include <utility>

#include "emulator/values/scalars.h"
#include "ir/nvidia/machine.h"
#include "report/sample/sampler.h"

namespace safecuda::report {

using namespace ir;

namespace {

// Each kind of memory has its own addresses, below those of any array.
constexpr Bits kStateBase = Bits{1} << 32;
constexpr Bits kLocalBase = Bits{1} << 62;
constexpr Bits kNoAddress = ~Bits{0};
constexpr int kWideBits = std::countr_zero(static_cast<unsigned>(kWideAccessBytes));

// As the command's `random` does: floats from 0 to 1, and integers from 0 to 99.
Bits made_up(Type type, Bits address) {
  Bits bits = address * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9 >> 32;
  if (is_float(type)) return float_scalar(type, static_cast<double>(bits) * 0x1p-32).bits;
  return bits % (type == Type::Bool ? 2 : 100);
}

}  // namespace

// An operation that is not named here, such as a tile's or an `asm`, gives 0.
void Sampler::evaluate(OpId id, const Op& op) {
  Lanes& result = values_[id.index];
  const OpKind kind = op.kind;
  if (is_primitive(kind)) {
    evaluate_primitive(id, op);
  } else if (kind == OpKind::Var || kind == OpKind::Get || kind == OpKind::Check || kind == OpKind::Relayed) {
    result = of(op.operand());  // Each gives its first operand.
    if (kind == OpKind::Var) variables_[id] = {active_, undecided_};
  } else if (kind == OpKind::Set) {
    assign(set_parts(op).variable, of(set_parts(op).value));
  } else if (kind == OpKind::ThreadId) {
    compute_each(result, [](int thread) { return thread; });
  } else if (is_given(kind)) {
    result = launch_value(op);
  } else if (is_storage(kind)) {
    result = storage_base(op);
  } else if (is_of(kind, OpClass::Exchange)) {
    exchange(id, op);
  } else if (kind == OpKind::Result) {
    read_result(id, op);
  } else if (const auto& parts = flow_.access_of(id)) {
    access(id, op, *parts);
  }
}

void Sampler::evaluate_primitive(OpId id, const Op& op) {
  Evaluator& cached = evaluators_[id.index];
  if (cached == nullptr) cached = evaluator_of(primitive_of(kernel_, op));
  const Evaluator evaluator = cached;
  // An operand that is the same in all threads is read with a step of 0.
  const auto operand = [&](size_t i) {
    const Lanes& value = values_[op.operands[std::min(i, op.operands.size() - 1)].index];
    return std::pair(value.bits.data(), value.is_uniform() ? 0 : 1);
  };
  const auto [a, a_step] = operand(0);
  const auto [b, b_step] = operand(1);
  const auto [c, c_step] = operand(2);
  Lanes& result = values_[id.index];
  if (a_step + b_step + c_step == 0) {
    result.bits.assign(1, evaluator(*a, *b, *c));
  } else {
    compute_each(result, [&](int t) { return evaluator(a[t * a_step], b[t * b_step], c[t * c_step]); });
  }
  result.known = std::min(known_bits(op), kAllBits);
}

int Sampler::known_zeros(const Lanes& value) const {
  return std::min(value.known, std::countr_zero(value[tally_.first]));
}

int Sampler::known_bits(const Op& op) const {
  if (std::ranges::all_of(op.operands, [&](OpId operand) { return values_[operand.index].is_constant(); }))
    return kAllBits;
  const OpKind kind = op.kind;
  const Lanes& a = of(op.operands.front());
  const Lanes& b = of(op.operands.back());
  if (kind == OpKind::Select) {
    const Lanes& then = of(select_parts(op).then);
    return a.is_constant() ? (a[tally_.first] != 0 ? then : b).known
                           : std::min({known_zeros(then), known_zeros(b), kAllBits - 1});
  }
  if (op.type == Type::Bool) {
    const Bits decides = kind == OpKind::Or ? 1 : 0;
    const auto is_decided = [&](const Lanes& x) { return x.is_constant() && x[tally_.first] == decides; };
    return (kind == OpKind::And || kind == OpKind::Or) && (is_decided(a) || is_decided(b)) ? kAllBits : 0;
  }
  if (!is_integer(op.type) || !is_integer(kernel_[op.left()].type)) return 0;
  const int both = std::min(a.known, b.known);
  const int most = kAllBits - 1;
  const Bits right = b[tally_.first];
  if (kind == OpKind::Add || kind == OpKind::Sub || kind == OpKind::Or || kind == OpKind::Xor ||
      kind == OpKind::Neg || kind == OpKind::Not || kind == OpKind::Convert) {
    return both;
  }
  if (kind == OpKind::Mul) return std::min({a.known + known_zeros(b), b.known + known_zeros(a), most});
  if (kind == OpKind::And) return std::max({both, known_zeros(a), known_zeros(b)});
  if (kind == OpKind::Min || kind == OpKind::Max) return std::min({known_zeros(a), known_zeros(b), most});
  if (!b.is_constant()) return 0;
  const int count = static_cast<int>(right % kAllBits);
  if (kind == OpKind::Shl) return std::min(a.known + count, most);
  if (kind == OpKind::Shr) return std::max(a.known - count, 0);
  if (!std::has_single_bit(right)) return 0;
  if (kind == OpKind::Div) return std::max(a.known - known_zeros(b), 0);
  if (kind == OpKind::Rem) return a.known >= known_zeros(b) ? kAllBits : a.known;
  return 0;
}

Lanes Sampler::launch_value(const Op& op) const {
  const auto& [x, y, z] = subject_.launch.grid;
  const auto number = [](int64_t value) { return Lanes{{static_cast<Bits>(value)}}; };
  if (op.kind == OpKind::Const) return {{op.info<Bits>()}, kAllBits};
  if (op.kind == OpKind::BlockId) return number(block_);
  if (op.kind == OpKind::BlockCount) return number(x * y * z);
  if (op.kind == OpKind::Param) {
    const auto [parameter, field] = op.info<ParamRef>();
    return {{subject_.launch.arguments[parameter].fields[field]}};
  }
  const auto axis = static_cast<size_t>(op.info<Axis>());
  if (op.kind == OpKind::GridDim) return number(subject_.launch.grid[axis]);
  return number(std::array{block_ % x, block_ / x % y, block_ / x / y}[axis]);
}

Lanes Sampler::storage_base(const Op& op) {
  Lanes base{.known = kWideBits};
  if (op.kind == OpKind::Buffer) {
    const int parameter = op.info<ParamRef>().parameter;
    base.bits[0] = reinterpret_cast<uintptr_t>(subject_.launch.arguments[parameter].data);
    if (std::ranges::count(subject_.aligned.bases, parameter) == 0)
      base.known = std::countr_zero(static_cast<Bits>(kernel_.plan.parameters[parameter].alignment));
  } else if (op.kind == OpKind::State) {
    base.bits[0] = kStateBase + op.info<StorageInfo>().offset;
  } else if (op.kind == OpKind::Local) {
    // Addresses that were never used read as zeros.
    const Bits bytes = op.info<StorageInfo>().bytes;
    const Bits apart = op.info<StorageInfo>().table.empty() ? bytes : 0;
    compute_each(base, [&](int thread) { return kLocalBase + next_local_ + thread * apart; });
    next_local_ += threads_ * bytes;
  } else if (op.kind == OpKind::Part) {
    const Lanes& whole = of(part_parts(op).storage);
    const Lanes& offset = of(part_parts(op).offset);
    compute_each(base, [&](int thread) { return whole[thread] + offset[thread]; });
    base.known = std::min(whole.known, offset.known);
  } else if (op.kind == OpKind::Shared) {
    compute_each(base, [&](int thread) {
      Bits offset = op.info<StorageInfo>().offset;
      for (const OpId id : scopes_) {
        if (const auto* invoke = std::get_if<InvokeInfo>(&kernel_[id].attribute))
          offset += of(invoke_parts(kernel_[id]).id)[thread] * invoke->shared_stride;
      }
      return offset;
    });
  }
  return base;
}

void Sampler::assign(OpId variable, const Lanes& value) {
  Lanes& held = values_[variable.index];
  const Variable& declared = variables_[variable];
  if (active_ == declared.owners) {
    held.bits = value.bits;
  } else {
    held.bits.resize(threads_, held.bits[0]);
    active_.for_each([&](int thread) { held.bits[thread] = value[thread]; });
  }
  held.known = undecided_ > declared.undecided ? 0 : value.known;
  steps_ += std::ssize(held.bits);
}

void Sampler::exchange(OpId id, const Op& op) {
  const bool votes = op.kind == OpKind::Vote;
  const ShuffleParts parts =
      votes ? ShuffleParts{vote_parts(op).value, {}, vote_parts(op).width} : shuffle_parts(op);
  const int width = std::max(static_cast<int>(of(parts.width)[tally_.first]), 1);
  compute_each(values_[id.index], [&](int thread) {
    const int first = thread / width * width;
    const int lanes = std::min(width, threads_ - first);
    const auto value_of = [&](int lane) { return of(parts.value)[first + lane]; };
    if (votes) return emulator::voted(op.info<VoteKind>(), thread - first, lanes, value_of);
    const auto argument = static_cast<int64_t>(of(parts.lane)[thread]);
    return emulator::shuffled(op.info<ShuffleKind>(), thread - first, lanes, argument, value_of);
  });
}

Lanes Sampler::address_of(const AccessParts& access) const {
  const Op& array = kernel_[access.array];
  const Op& storage = kernel_[access.storage];
  const std::span<const OpId> strides = array_parts(array).strides;
  const Lanes& base = of(access.storage);
  Lanes address = base;
  address.bits.resize(threads_, base.bits[0]);
  Bits* const bits = address.bits.data();
  Bits common = array.info<ArrayInfo>().offset;
  for (size_t d = 0; d < strides.size(); d++) {
    const Lanes& coordinate = of(access.coordinates[d]);
    const Lanes& stride = of(strides[d]);
    const bool is_wide = std::ranges::any_of(subject_.aligned.strides, [&](const auto& aligned) {
      return storage.kind == OpKind::Buffer && aligned.parameter == storage.info<ParamRef>().parameter &&
             aligned.dimension == static_cast<int>(d);
    });
    if (!is_wide) {
      address.known = std::min(
          {address.known, coordinate.known + known_zeros(stride), stride.known + known_zeros(coordinate)});
    }
    const Bits pitch = stride[tally_.first];
    if (coordinate.is_uniform()) {
      common += coordinate[0] * pitch;
      continue;
    }
    const Bits* const along = coordinate.bits.data();
    for (int thread = tally_.first; thread < tally_.end; thread++) bits[thread] += along[thread] * pitch;
  }
  for (int thread = tally_.first; thread < tally_.end; thread++) bits[thread] += common;
  return address;
}

Bits Sampler::load(OpId array, Bits address) {
  if (const auto found = written_.find(address); found != written_.end()) return found->second;
  const Type type = kernel_[array].info<ArrayInfo>().element;
  if (const std::string_view table = table_of(kernel_, array); !table.empty()) {
    const Bits offset = address - of(storage_under(kernel_, array))[0];
    return offset <= table.size() - size_of(type) ? load_scalar(type, &table[offset]).bits : 0;
  }
  if (kernel_[root_of(kernel_, array)].kind != OpKind::Buffer) return 0;
  if (const std::optional<Bits> given = subject_.read ? subject_.read(address, type) : std::nullopt)
    return *given;
  if (std::ranges::count(shortcuts_.made_up, array) == 0) shortcuts_.made_up.push_back(array);
  return made_up(type, address);
}

// The blocks take from a grid's counter in turn, and each as much as this one.
void Sampler::take(OpId id, const AccessParts& parts, const Threads& taking) {
  const Lanes& count = of(parts.values.front());
  const auto& [x, y, z] = subject_.launch.grid;
  Bits total = 0;
  taking.for_each([&](int thread) { total += count[thread]; });
  Bits& counter = written_[of(parts.storage)[0]];
  Bits next = counter + total * block_;
  counter += total * x * y * z;
  compute_each(values_[id.index], [&](int thread) {
    return taking.has(thread) ? std::exchange(next, next + count[thread]) : 0;
  });
}

// A LoadWide's value is its address, from which its Results are read.
void Sampler::access(OpId id, const Op& op, const ElementAccess& parts) {
  constexpr int kStepsPerElement = 8;
  const Lanes address = address_of(parts);
  const Threads touching = where(parts.guard);
  const bool is_atomic = parts.mode == MemoryAccess::Mode::Atomic;
  if (is_atomic && atomic_kind_of(op) == AtomicKind::Take && kernel_[parts.root].kind == OpKind::State)
    return take(id, parts, touching);
  const Type type = kernel_[parts.array].info<ArrayInfo>().element;
  const Evaluator combine = is_atomic ? emulator::arithmetic_of(atomic_kind_of(op), type) : nullptr;
  const bool is_wide_load = is_instruction(op, Instruction::LoadWide);
  steps_ += tally_.threads * kStepsPerElement;
  compute_each(values_[id.index], [&](int thread) -> Bits {
    if (!touching.has(thread)) return is_wide_load ? kNoAddress : 0;
    const Bits at = address[thread];
    if (is_wide_load) return at;
    if (parts.mode == MemoryAccess::Mode::Write) {
      for (size_t i = 0; i < parts.values.size(); i++)
        written_[at + i * size_of(type)] = of(parts.values[i])[thread];
      return 0;
    }
    const Bits old = load(parts.array, at);
    if (op.kind == OpKind::Machine) {
      for (size_t i = 0; i < parts.values.size(); i++) {
        const Bits place = at + i * size_of(type);
        written_[place] = combine(load(parts.array, place), of(parts.values[i])[thread], 0);
      }
    } else if (parts.action != Action::Load) {
      written_[at] = combine(old, of(parts.values.front())[thread], of(parts.values.back())[thread]);
    }
    return old;
  });
}

void Sampler::read_result(OpId id, const Op& op) {
  const Op& source = kernel_[op.operand()];
  if (is_instruction(source, Instruction::Elect)) {
    compute_each(values_[id.index], [](int thread) { return thread % kWarpSize == 0 ? 1 : 0; });
  }
  if (!is_instruction(source, Instruction::LoadWide)) return;
  const Lanes& address = of(op.operand());
  const Bits offset = op.info<Index>().value * size_of(op.type);
  compute_each(values_[id.index], [&](int thread) {
    return address[thread] == kNoAddress
               ? 0
               : load(access_parts(kernel_, source).array, address[thread] + offset);
  });
}

}  // namespace safecuda::report
