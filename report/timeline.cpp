#include "report/timeline.h"

#include <map>
#include <set>
#include <utility>

#include "report/structure.h"

namespace safecuda::report {

using namespace ir;

namespace {

using Kind = Bar::Kind;

constexpr Effort kEffort{.steps = 4'000'000, .whole_trips = 10};
constexpr int kMaxLength = 72;
constexpr int kMaxStepsOfWarp = 400;

// A bar, or one end of a bar that stands around others.
struct BarEdge {
  size_t bar = 0;
  int length = 0;
  bool opens = true;
  bool closes = true;
};

// Lists each group's steps as the sampler meets them, which is one member of a team after another.
class StepLister final : public Observer {
 public:
  StepLister(const Sampler& sampler, Timeline& timeline)
      : sampler_(sampler), kernel_(sampler.subject().kernel), timeline_(timeline) {}

  const std::vector<BarEdge>& steps() const { return steps_; }

  void perform(OpId id) override {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::Barrier) {
      const auto& info = op.info<BarrierInfo>();
      add({Kind::Barrier, info.after.file ? "" : info.what, op.span}, 1, info.reach);
      since_barrier_.clear();
    } else if (const std::optional<Bar> work = work_of(op);
               work && since_barrier_.insert({op.span, work->kind}).second) {
      add(*work, op.kind == OpKind::Mma ? 3 : 1);
    }
  }

  void enter(OpId id) override {
    const Op& op = kernel_[id];
    if (!is_drawn(op)) return;
    since_barrier_.clear();
    Bar bar{.kind = op.kind == OpKind::Produce ? Kind::Produce : Kind::Consume, .span = op.span};
    if (op.kind == OpKind::Invoke) {
      bar.kind = Kind::Group;
      bar.label = op.info<InvokeInfo>().what;
    } else {
      const auto [entry, is_new] = pipelines_.try_emplace(op.operand(), timeline_.pipelines.size());
      if (is_new) timeline_.pipelines.push_back(kernel_[op.operand()].info<PipelineInfo>());
      bar.pipeline = entry->second;
      bar.label = timeline_.pipelines[bar.pipeline].name;
    }
    const size_t first = steps_.size();
    add(bar, 0);
    std::vector<size_t>& bars = open_.emplace_back();
    for (BarEdge& step : std::span(steps_).subspan(first)) {
      step.closes = false;
      bars.push_back(step.bar);
      Bar& added = timeline_.bars[step.bar];
      if (bar.pipeline >= 0) added.item = items_[{bar.pipeline, bar.kind, added.warps}]++;
    }
  }

  void leave(OpId id) override {
    if (!is_drawn(kernel_[id])) return;
    since_barrier_.clear();
    for (const size_t bar : open_.back()) steps_.push_back({.bar = bar, .opens = false});
    open_.pop_back();
  }

 private:
  static bool is_drawn(const Op& op) {
    return op.kind == OpKind::Produce || op.kind == OpKind::Consume ||
           (op.kind == OpKind::Invoke && op.info<InvokeInfo>().unit == Unit::Thread && !is_threads_call(op));
  }

  std::optional<Bar> work_of(const Op& op) const {
    const OpKind kind = op.kind;
    if (kind == OpKind::Mma || kind == OpKind::Reduce || kind == OpKind::Scan || kind == OpKind::Sort ||
        is_of(kind, OpClass::Exchange)) {
      return Bar{Kind::Compute, std::string(traits_of(kind).name), op.span};
    }
    const std::vector<MemoryAccess> accesses = accesses_of(kernel_, op);
    if (accesses.empty() || kernel_[accesses[0].storage].kind == OpKind::Local) return std::nullopt;
    const Memory memory = traits_of(kind).memory;
    const Kind verb = memory == Memory::Copies   ? Kind::Copy
                      : memory == Memory::Reads  ? Kind::Read
                      : memory == Memory::Writes ? Kind::Write
                                                 : Kind::Update;
    return Bar{verb, kernel_[accesses[0].array].info<ArrayInfo>().name, op.span};
  }

  // One bar for each group of the active warps.
  void add(Bar bar, int length, BarrierReach reach = BarrierReach::Group) {
    OpId first;  // Of the innermost group that is drawn.
    for (const OpId id : sampler_.scopes()) {
      if (kernel_[id].kind == OpKind::Invoke && is_drawn(kernel_[id]))
        first = invoke_parts(kernel_[id]).first;
    }
    std::map<Bits, uint32_t> groups;
    for (int warp = 0; warp < kMaxWarps; warp++) {
      const uint32_t lanes = sampler_.active().warps[warp];
      if (lanes == 0) continue;
      Bits key = reach == BarrierReach::Warp ? warp : 0;
      if (reach == BarrierReach::Group && first)
        key = sampler_.of(first)[warp * kWarpSize + std::countr_zero(lanes)];
      groups[key] |= 1U << warp;
    }
    for (const auto& [key, warps] : groups) {
      if (++steps_of_warp_[std::countr_zero(warps)] > kMaxStepsOfWarp) continue;
      bar.warps = warps;
      steps_.push_back({timeline_.bars.size(), length});
      timeline_.bars.push_back(bar);
    }
  }

  const Sampler& sampler_;
  const Function& kernel_;
  Timeline& timeline_;
  std::vector<BarEdge> steps_;
  std::array<int, kMaxWarps> steps_of_warp_{};
  std::vector<std::vector<size_t>> open_;
  std::set<std::pair<Span, Kind>> since_barrier_;  // A loop with no barrier shows one trip.
  std::map<OpId, int> pipelines_;
  std::map<std::tuple<int, Kind, uint32_t>, int> items_;
};

// Starts each step once its warps are free, and its slot has been handed to them.
class Scheduler {
 public:
  explicit Scheduler(Timeline& timeline) : timeline_(timeline), is_done_(timeline.bars.size()) {
    for (size_t i = 0; i < timeline.bars.size(); i++) {
      const Bar& bar = timeline.bars[i];
      if (bar.pipeline >= 0) holders_.emplace(std::tuple(bar.pipeline, bar.kind, bar.item), i);
    }
  }

  // Loops that were cut short may leave a group waiting for ever, and then the first step goes anyway.
  void run(std::vector<BarEdge> steps) {
    for (bool is_stuck = false; !steps.empty();) {
      std::vector<BarEdge> waiting;
      uint32_t blocked = 0;
      for (const BarEdge& step : steps) {
        const uint32_t warps = timeline_.bars[step.bar].warps;
        const std::optional<int> ready = std::exchange(is_stuck, false) ? 0
                                         : (warps & blocked) != 0       ? std::nullopt
                                                                        : handed_at(step);
        if (ready) {
          take(step, *ready);
        } else {
          blocked |= warps;
          waiting.push_back(step);
        }
      }
      is_stuck = waiting.size() == steps.size();
      steps = std::move(waiting);
    }
  }

 private:
  std::optional<int> handed_at(const BarEdge& step) const {
    const Bar& bar = timeline_.bars[step.bar];
    if (bar.pipeline < 0 || !step.opens) return 0;
    const bool produces = bar.kind == Kind::Produce;
    const int item = bar.item - (produces ? timeline_.pipelines[bar.pipeline].depth : 0);
    int time = 0;
    for (auto [holder, end] =
             holders_.equal_range({bar.pipeline, produces ? Kind::Consume : Kind::Produce, item});
         holder != end; ++holder) {
      if (!is_done_[holder->second]) return std::nullopt;
      time = std::max(time, timeline_.bars[holder->second].end);
    }
    return time;
  }

  void take(const BarEdge& step, int time) {
    Bar& bar = timeline_.bars[step.bar];
    for (uint32_t rest = bar.warps; rest != 0; rest &= rest - 1)
      time = std::max(time, clocks_[std::countr_zero(rest)]);
    if (step.opens) bar.start = time;
    bar.end = time + step.length;
    for (uint32_t rest = bar.warps; rest != 0; rest &= rest - 1) clocks_[std::countr_zero(rest)] = bar.end;
    is_done_[step.bar] = step.closes;
  }

  Timeline& timeline_;
  std::vector<bool> is_done_;
  std::multimap<std::tuple<int, Kind, int>, size_t> holders_;
  std::array<int, kMaxWarps> clocks_{};
};

}  // namespace

Timeline timeline_of(const Subject& subject) {
  Timeline timeline;
  Sampler sampler(subject, kEffort);
  StepLister lister(sampler, timeline);
  sampler.run(0, 1, lister);
  Scheduler(timeline).run(lister.steps());
  for (Bar& bar : timeline.bars) {
    timeline.is_cut |= bar.end > kMaxLength;
    bar.end = std::min(bar.end, kMaxLength);
    timeline.length = std::max(timeline.length, bar.end);
  }
  std::erase_if(timeline.bars, [](const Bar& bar) { return bar.start >= bar.end; });
  return timeline;
}

}  // namespace safecuda::report
