// Computes what a value of a counted loop will be in another trip.
#pragma once

#include <map>

#include "codegen/analysis/uses.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/writer.h"

namespace safecuda::codegen {

class LookAhead {
 public:
  LookAhead(ir::Function& kernel, const Nesting& nesting, ir::OpId loop);

  // Whether it depends only on the trip's number and on what the loop does not change. Where a trip may not
  // reach the value, `is_certain` is false: then it may read no memory, and loses what the checker learned.
  bool can_compute(ir::OpId value, bool is_certain);

  // Appends, before the loop, the unsigned number of its last trip, which means nothing if it makes none.
  ir::OpId add_last_trip(Writer& writer) const;
  ir::OpId add_is_entered(Writer& writer) const;

  // Appends, before the loop, the first values of the variables that `can_compute` has met.
  void add_starts(Writer& writer);

  // The values of one trip, each appended when it is first asked for.
  class Trip {
   public:
    Trip(const LookAhead& owner, Writer& writer, ir::OpId number, bool is_certain)
        : owner_(owner), writer_(writer), number_(number), is_certain_(is_certain) {}
    ir::OpId operator()(ir::OpId value);

   private:
    ir::OpId after_steps(ir::OpKind kind, ir::OpId start, ir::OpId step, bool one_more);

    const LookAhead& owner_;
    Writer& writer_;
    ir::OpId number_;
    bool is_certain_;
    Replacements values_;
  };

 private:
  // A variable that each trip moves once, by the same amount.
  struct Induction {
    ir::OpId set;
    ir::OpKind kind = ir::OpKind::Add;
    ir::OpId step;
    ir::OpId start{};
  };

  bool is_inside(ir::OpId value) const { return nesting_.is_inside(value, loop_); }
  bool can_read(ir::OpId variable);
  ir::Type trip_type() const;

  ir::Function& kernel_;
  const Nesting& nesting_;
  ir::OpId loop_;
  std::map<std::pair<ir::OpId, bool>, bool> answers_;
  std::map<ir::OpId, Induction> inductions_;
};

}  // namespace safecuda::codegen
