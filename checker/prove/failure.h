// What the proofs could not show, as data. A function is accepted if it has no Failure.
#pragma once

#include <variant>

#include "checker/prove/two_threads.h"
#include "checker/smt/prover.h"
#include "checker/trace/network.h"

namespace safecuda::checker {

// Can the fault happen? `apart` is given if it involves a second thread.
struct Question {
  Term fault{};
  std::vector<Term> facts{};
  Topic topic = Topic::None;
  std::optional<Apart> apart{};
};

// Two accesses, the first of which comes earlier in program order.
struct Hazard {
  const Access* first = nullptr;
  const Access* second = nullptr;
  // They are in the same iteration of their outermost `depth` loops. If it is carried, the second is in a
  // later iteration of the next loop; if not, they share no other.
  size_t depth = 0;
  bool carried = false;
  bool across_blocks = false;

  bool is_with_clearing() const { return first->clears || second->clears; }
  Apart apart() const { return {.block = across_blocks, .iterations = true}; }
};

struct Barrier {
  const Collective* place = nullptr;  // A Barrier of the ir, a Gap, or one side of a Clearing.
  bool within_warps = false;
  std::optional<Hazard> cause{};  // Of one in a Gap.

  int position() const { return place->at.position; }
};

// In program order.
using Barriers = std::vector<Barrier>;

inline Barriers with_barrier(Barriers barriers, const Barrier& added) {
  barriers.insert(std::ranges::upper_bound(barriers, added.position(), {}, &Barrier::position), added);
  return barriers;
}

// The symbols that describe an endpoint in a question.
struct Progress {
  Endpoint end;
  std::vector<const SlotUse*> uses;
  Term handed;    // How many slots it has handed on.
  Term waits_in;  // The position of the use in which it waits, or -1.
};

// All that is ever claimed. Each is about the operation at its Failure's point.
namespace claim {

enum class Plain : uint8_t {
  CanRun,          // Something satisfies the function's conditions.
  Converges,       // All of the group get here, or none.
  StartsTogether,  // The same of the group around an Invoke, for a team or a pipeline.
  BoxIsUniform,
  ArrayFits,       // It lies in its storage, and overlaps neither itself nor another.
  InvokeIsAsSaid,  // Its operands make the groups that its InvokeInfo describes.
  GroupExists,     // Its scope and the plan give the device the group that it needs.
  CounterOnlyGrows,
};
struct Holds {
  const Obligation* obligation;
};
struct NeedsNoCheck {
  bool on_data;
};
struct InBounds {
  const Touch* touch;
};
struct SameValue {
  const UniformClaim* uniform;
};
struct Ordered {
  Hazard hazard;
  const Collective* gap;  // If a barrier there would serve, which --no-auto-sync does not insert.
};
// No seat is taken by both, unless they are one run of one arrival.
struct SeatsDiffer {
  const Arrival* first;
  const Arrival* second;
};
// The blocks of the cluster that shares one ring all get to this operation of another, or of the same.
struct BlocksAgree {
  ir::OpId shared;
  ir::OpId ring;
};
// A ring has one producer, and its consumers share no thread.
struct OneUser {
  Endpoint first;
  Endpoint second;
};
struct Counts {
  Term all;  // Holds each count that an example rests on.
  bool were_examined = false;
};
struct Balanced {
  Progress producer;
  Progress consumer;
  Counts counts;
};
struct NoDeadlock {
  std::vector<Progress> ends;
  Counts counts;
};
struct FitsSharedMemory {
  Diagnostic overrun;  // From ir/memory/shared_memory.h.
};
struct Tractable {
  TooLarge limit;
};

}  // namespace claim

using Claim = std::variant<claim::Plain, claim::Holds, claim::NeedsNoCheck, claim::InBounds, claim::SameValue,
                           claim::Ordered, claim::SeatsDiffer, claim::BlocksAgree, claim::OneUser,
                           claim::Balanced, claim::NoDeadlock, claim::FitsSharedMemory, claim::Tractable>;

struct Failure {
  Claim claim;
  Point at{};                    // With no context, it is of the whole function.
  Question question{};           // If the prover was asked.
  std::optional<Model> model{};  // Of the question, if the claim is refuted and not just unproved.
  bool is_past_limit = false;    // The prover was exhausted.
};

// Nothing can take one back.
class Failures {
 public:
  void add(Failure failure) { all_.push_back(std::move(failure)); }
  const std::vector<Failure>& all() const { return all_; }
  bool empty() const { return all_.empty(); }

 private:
  std::vector<Failure> all_;
};

}  // namespace safecuda::checker
