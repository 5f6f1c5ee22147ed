#include "runtime/launch/frozen.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"

namespace safecuda::runtime {
namespace {

// Past this many, a new fact is tested at each launch.
constexpr size_t kMaxVerdicts = 128;

int64_t verdicts_offset(int64_t array_bytes) { return round_up(array_bytes, int64_t{sizeof(ir::Verdict)}); }

}  // namespace

int64_t Frozen::bytes_for(int64_t array_bytes) {
  return verdicts_offset(array_bytes) + int64_t{kMaxVerdicts * sizeof(ir::Verdict)};
}

Frozen::Frozen(void* memory, const void* source, int64_t array_bytes, Queue& queue, Lane home)
    : data_(memory), bytes_(array_bytes), home_(home) {
  queue.copy(memory, source, array_bytes);
  auto* gpu = dynamic_cast<GpuQueue*>(&queue);
  if (gpu == nullptr) return;
  copied_ = Moment{gpu->lane(), gpu->record(nullptr)};
  capture_ = copied_->lane.capture;
  after_use(*gpu);
}

// A captured event has not happened, and orders only its own capture. A graph cannot wait for any other.
bool Frozen::Moment::precede(GpuQueue& queue) const {
  const Lane next = queue.lane();
  if (lane.capture != 0) {
    if (next.capture == lane.capture && next.stream != lane.stream) queue.follow(*event);
    return false;
  }
  if (next.capture != 0) event->wait();
  if (event->has_happened()) return true;
  queue.follow(*event);
  return false;
}

void Frozen::before_use(GpuQueue& queue) {
  const std::scoped_lock lock(mutex_);
  if (copied_ && copied_->precede(queue)) copied_.reset();
}

void Frozen::after_use(GpuQueue& queue) {
  const Lane lane = queue.lane();
  if (lane == home_) return;
  const std::scoped_lock lock(mutex_);
  if (lane.capture != 0) {
    is_in_a_graph_ = true;
  } else {
    last_uses_[lane.stream] = queue.record(nullptr);
  }
}

bool Frozen::wait_until_unused() {
  const std::scoped_lock lock(mutex_);
  if (is_in_a_graph_) return false;
  for (const auto& [stream, event] : last_uses_) event->wait();
  return true;
}

bool Frozen::has_proof_of(const BoundFact& fact) const {
  return std::ranges::any_of(
      tests_, [&](const Test& test) { return test.verdict == nullptr && test.fact.implies(fact); });
}

bool Frozen::knows(const BoundFact& fact) {
  const std::scoped_lock lock(mutex_);
  return has_proof_of(fact);
}

void Frozen::learn(const BoundFact& fact) {
  const std::scoped_lock lock(mutex_);
  if (tests_.size() < kMaxVerdicts) tests_.push_back({fact});
}

std::optional<const ir::Verdict*> Frozen::recall(const BoundFact& fact, GpuQueue& queue) {
  const std::scoped_lock lock(mutex_);
  if (has_proof_of(fact)) return nullptr;
  const uint64_t capture = queue.lane().capture;
  for (Test& test : tests_) {
    const uint64_t captured_in = test.end ? test.end->lane.capture : 0;
    if (!test.fact.implies(fact) || (captured_in != 0 && captured_in != capture)) continue;
    if (test.end && test.end->precede(queue)) {
      if (test.end->event->word() == 0) test.verdict = nullptr;
      test.end.reset();
    }
    // Narrower bounds may fail where these hold.
    if (test.verdict == nullptr || test.fact == fact) return test.verdict;
  }
  return std::nullopt;
}

bool Frozen::has_room(size_t count, const GpuQueue& queue) const {
  return reserved_ + count <= kMaxVerdicts && (capture_ == 0 || capture_ == queue.lane().capture);
}

bool Frozen::can_remember(const GpuQueue& queue) {
  const std::scoped_lock lock(mutex_);
  return has_room(1, queue);
}

ir::Verdict* Frozen::reserve(size_t count, const GpuQueue& queue) {
  const std::scoped_lock lock(mutex_);
  if (!has_room(count, queue)) return nullptr;
  auto* verdicts = reinterpret_cast<ir::Verdict*>(static_cast<char*>(data_) + verdicts_offset(bytes_));
  return verdicts + std::exchange(reserved_, reserved_ + count);
}

void Frozen::remember(const BoundFact& fact, const ir::Verdict* verdict, GpuQueue& queue) {
  const Lane lane = queue.lane();
  Moment end{lane, queue.record(lane.capture == 0 ? verdict : nullptr)};
  const std::scoped_lock lock(mutex_);
  tests_.push_back({fact, verdict, std::move(end)});
}

}  // namespace safecuda::runtime
