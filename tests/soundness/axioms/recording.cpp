#include "tests/soundness/axioms/recording.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include "checker/place/place.h"
#include "checker/positions/flow.h"
#include "emulator/emulator.h"
#include "ir/build/builder.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::soundness {
namespace {

using ir::OpId;
using ir::OpKind;
using ir::Type;

constexpr int kFollowedBlocks = 3;
constexpr size_t kMostEvents = 6000;
constexpr int64_t kRecordedSteps = 20'000;
constexpr char kMark = '\1';  // Tells a probe's line from the kernel's own.

class Prober {
 public:
  // Appends a probe's operations, given its number and its value.
  using Emit = std::function<OpId(ir::Builder&, size_t, OpId)>;

  Prober(ir::Function& function, Emit emit)
      : function_(function),
        emit_(std::move(emit)),
        relevant_(checker::find_relevant(function, checker::PositionFlow(function).all())) {}

  // `first` is code that the probes need.
  std::vector<ProbePlace> run(const std::function<void(ir::Builder&)>& first) {
    const ir::Region body = std::exchange(function_.body, {});
    ir::Builder builder(function_, function_.body);
    first(builder);
    add(builder, Moment::Top, {});
    for (const OpId id : function_.setup) {
      if (is_followed(id)) add(builder, Moment::Value, id, id);
    }
    copy(body, function_.body);
    return std::move(probes_);
  }

 private:
  bool is_followed(OpId id) const {
    const ir::Op& op = function_[id];
    return relevant_[id.index] && op.type != Type::Void && op.shape.empty() && op.kind != OpKind::Const &&
           op.kind != OpKind::Var && op.kind != OpKind::For && op.kind != OpKind::Split;
  }

  void add(ir::Builder& builder, Moment moment, OpId subject, OpId value = {}) {
    builder.at(subject ? function_[subject].span : function_.span);
    const OpId marker = emit_(builder, probes_.size(), value ? value : builder.boolean(true));
    probes_.push_back({moment, subject, marker, loops_});
  }

  // The invariants speak of these in every iteration, whether or not it reads them.
  void add_variables(ir::Builder& builder, OpId loop, const ir::Region& body) {
    std::set<OpId> declared;
    std::set<OpId> carried;
    ir::walk(function_, body, [&](OpId id) {
      const ir::Op& op = function_[id];
      if (op.kind == OpKind::Var) declared.insert(id);
      if (op.kind == OpKind::Set && !declared.contains(ir::set_parts(op).variable))
        carried.insert(ir::set_parts(op).variable);
    });
    for (const OpId variable : carried) {
      if (!relevant_[variable.index] || function_[variable].is_tile()) continue;
      builder.at(function_[loop].span);
      const OpId value = builder.add(OpKind::Get, function_[variable].type, {variable});
      add(builder, Moment::Value, value, value);
    }
  }

  void copy(const ir::Region& from, ir::Region& to) {
    ir::Builder builder(function_, to);
    for (const OpId id : from) {
      const ir::Op& op = function_[id];
      const bool is_slot_use = op.kind == OpKind::Produce || op.kind == OpKind::Consume;
      if (ir::is_access(op.kind)) add(builder, Moment::Access, id, ir::access_parts(function_, op).guard);
      if (op.kind == OpKind::Barrier) add(builder, Moment::Barrier, id);
      if (op.kind == OpKind::Pipeline) add(builder, Moment::Ring, id);
      if (ir::is_loop(op.kind)) add(builder, Moment::BeforeLoop, id);
      if (is_slot_use) add(builder, Moment::SlotUse, id);
      to.push_back(id);
      if (!checker::is_tile_operation(function_, op)) enter(id, is_slot_use);
      if (is_followed(id)) add(builder, Moment::Value, id, id);
    }
  }

  void enter(OpId id, bool is_slot_use) {
    const bool is_loop = ir::is_loop(function_[id].kind);
    for (ir::Region& region : function_[id].regions) {
      const ir::Region old = std::exchange(region, {});
      ir::Builder builder(function_, region);
      if (is_loop) {
        loops_.push_back(id);
        add(builder, Moment::Top, id);
        add_variables(builder, id, old);
      }
      copy(old, region);
      if (is_loop || is_slot_use) add(builder, is_loop ? Moment::Latch : Moment::SlotUseEnd, id);
      if (is_loop) loops_.pop_back();
    }
  }

  ir::Function& function_;
  Emit emit_;
  std::vector<bool> relevant_;
  std::vector<OpId> loops_;
  std::vector<ProbePlace> probes_;
};

OpId as_bits(ir::Builder& builder, OpId value) {
  const Type type = builder.function()[value].type;
  if (ir::is_float(type)) {
    const int size = ir::size_of(type);
    value = builder.add(OpKind::BitCast,
                        size == 1   ? Type::U8
                        : size == 2 ? Type::U16
                        : size == 4 ? Type::U32
                                    : Type::U64,
                        {value});
  }
  return builder.convert(value, Type::U64);
}

// Numbers each thread's iterations, and notes where it leaves a loop.
class Log {
 public:
  explicit Log(const std::vector<ProbePlace>& probes) : probes_(probes) {}

  void add(Event event) {
    const ProbePlace& probe = probes_[event.probe];
    std::vector<Event>& open = open_loops_[{event.block, event.thread}];
    leave(open, probe.loops.size());
    for (const Event& loop : open) event.iterations.push_back(static_cast<int64_t>(loop.value));
    if (probe.moment == Moment::Latch) open.back().value++;
    if (probe.moment == Moment::BeforeLoop)
      open.push_back({event.probe, event.block, event.thread, 0, event.iterations, true});
    events_.push_back(std::move(event));
  }

  size_t size() const { return events_.size(); }

  Recording finish(bool is_whole) {
    for (auto& [thread, open] : open_loops_) leave(open, is_whole ? 0 : open.size());
    return {std::move(events_), is_whole};
  }

 private:
  void leave(std::vector<Event>& open, size_t kept) {
    for (; open.size() > kept; open.pop_back()) events_.push_back(std::move(open.back()));
  }

  const std::vector<ProbePlace>& probes_;
  std::map<std::pair<int64_t, int>, std::vector<Event>> open_loops_;
  std::vector<Event> events_;
};

template <typename Number>
Number next_number(std::string_view& text) {
  Number number = 0;
  const char* end = std::from_chars(text.data() + 1, text.data() + text.size(), number).ptr;
  text.remove_prefix(end - text.data());
  return number;
}

}  // namespace

Probed with_markers(const ir::Function& kernel) {
  Probed probed{kernel, {}};
  probed.probes = Prober(probed.function, [](ir::Builder& builder, size_t, OpId value) {
                    return builder.add(OpKind::Uniform, Type::Void, {value, builder.integer(Type::I32, 0)},
                                       ir::UniformInfo{});
                  }).run([](ir::Builder&) {});
  return probed;
}

Recording record(const ir::Function& kernel, const std::set<int>& threads, const Inputs& inputs) {
  ir::Function function = kernel;
  OpId block;
  OpId thread;
  OpId is_followed;
  std::vector<Type> types;
  const auto choose = [&](ir::Builder& builder) {
    block = builder.add(OpKind::BlockId, Type::I32);
    thread = builder.add(OpKind::ThreadId, Type::I32);
    OpId is_chosen = builder.boolean(false);
    for (const int id : threads) {
      is_chosen = builder.binary(OpKind::Or, is_chosen,
                                 builder.binary(OpKind::Eq, thread, builder.integer(Type::I32, id)));
    }
    is_followed =
        builder.binary(OpKind::And, is_chosen,
                       builder.binary(OpKind::Lt, block, builder.integer(Type::I32, kFollowedBlocks)));
  };
  const auto print = [&](ir::Builder& builder, size_t number, OpId value) {
    types.push_back(function[value].type);
    const OpId test = builder.add(OpKind::If, Type::Void, {is_followed});
    builder.within(test, 0, [&] {
      builder.add(OpKind::Printf, Type::Void, {block, thread, as_bits(builder, value)},
                  ir::PrintfInfo{fmt::format("{}{} %d %d %llu", kMark, number)});
    });
    return test;
  };
  const std::vector<ProbePlace> probes = Prober(function, print).run(choose);

  Log log(probes);
  const auto take = [&](std::string_view text) {
    if (!text.starts_with(kMark)) return;
    if (log.size() >= kMostEvents) throw emulator::StepLimitReached({});
    Event event{next_number<size_t>(text), next_number<int64_t>(text), next_number<int>(text)};
    const ir::Scalar scalar{types[event.probe], next_number<ir::Bits>(text)};
    event.value = ir::is_float(scalar.type) ? ir::Wide{scalar.bits} : ir::integer_value(scalar);
    log.add(std::move(event));
  };
  std::vector<std::byte> memory = inputs.memory;
  try {
    const std::vector<emulator::Fault> faults = emulator::run(function, inputs.launch_in(memory.data()),
                                                              {.print = take, .step_limit = kRecordedSteps});
    return log.finish(std::ranges::count(faults, emulator::FaultKind::Deadlock, &emulator::Fault::kind) == 0);
  } catch (const emulator::StepLimitReached&) {
    return log.finish(false);
  }
}

}  // namespace safecuda::soundness
