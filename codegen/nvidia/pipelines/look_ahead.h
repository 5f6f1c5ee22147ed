// Computes what a value of a counted loop will be in another trip.
#pragma once

#include <map>
#include <set>

#include "codegen/analysis/uses.h"

namespace safecuda::codegen {

class LookAhead {
 public:
  LookAhead(Function& kernel, const Nesting& nesting, OpId loop)
      : kernel_(kernel), nesting_(nesting), loop_(loop), rule_(kernel[loop]) {}

  // Whether it depends only on the trip's number and on what the loop does not change. Where a trip may not
  // reach the value, `is_certain` is false: then it may read only tiles of whole arrays, and loses what the
  // checker learned.
  bool can_compute(OpId value, bool is_certain);

  // The loop's loads from which the values are computed, without those that lie behind others.
  std::set<OpId> loads_behind(std::vector<OpId> values) const;

  // Appends, before the loop, the unsigned number of its last trip, which means nothing if it makes none.
  OpId add_last_trip(Builder& b) const;
  OpId add_is_entered(Builder& b) const;

  // Appends, before the loop, the first values of the variables that `can_compute` has met.
  void add_starts(Builder& b);

  // The values of one trip, each appended when it is first asked for.
  class Trip {
   public:
    Trip(const LookAhead& owner, Builder& b, OpId number, bool is_certain)
        : owner_(owner), b_(b), number_(number), is_certain_(is_certain) {}
    OpId operator()(OpId value);
    void take_as_known(OpId value, OpId known) { values_[value] = known; }

   private:
    OpId copy_map(OpId map);
    OpId after_steps(OpKind kind, OpId start, OpId step, int extra_steps);

    const LookAhead& owner_;
    Builder& b_;
    OpId number_;
    bool is_certain_;
    Replacements values_;
  };

 private:
  // A variable that each trip moves once, by the same amount.
  struct Induction {
    OpId set;
    OpKind kind = OpKind::Add;
    OpId step;
    OpId start{};
  };

  bool is_inside(OpId value) const { return nesting_.is_inside(value, loop_); }
  bool can_read(OpId variable);
  std::vector<OpId> inputs_of(OpId value) const;

  Function& kernel_;
  const Nesting& nesting_;
  OpId loop_;
  CountedLoop rule_;
  std::map<std::pair<OpId, bool>, bool> answers_;
  std::map<OpId, Induction> inductions_;
};

}  // namespace safecuda::codegen
