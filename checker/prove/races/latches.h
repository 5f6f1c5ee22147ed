// When latches order two accesses.
//
// A row is filled only once each of its seats is taken. So if whoever takes some one seat does that after an
// access, the row *awaits* the access, and so does all that its filler does afterwards. The advisor names the
// seats. Nothing is claimed of what a thread will go on to do, so it may as well never arrive.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

inline constexpr Apart kAnyTwo{.block = true, .iterations = true};

// No seat is taken twice, and the threads of a group agree on theirs. All else here counts on that.
void prove_seats(const Analysis& analysis);

class LatchOrder {
 public:
  explicit LatchOrder(const Analysis& analysis) : a_(analysis), t_(analysis.terms) {}

  // The condition under which the first thread's access precedes the second's. Each has its own block.
  Term leads(const Access& first, const Access& second, Barriers barriers);

 private:
  Term theirs(Term term) { return a_.threads.second(term, kAnyTwo); }
  Term precedes(const Point& first, const Point& second, Term together, const Barriers& barriers);
  Term follows_filling(const std::vector<Seat>& seats, const Point& second, const Barriers& barriers);
  bool awaits(const Seat& seat, const Point& first, const std::vector<Seat>& known, const Barriers& barriers);

  const Analysis& a_;
  Terms& t_;
  // Arrivals that are at fault would make a race of all that they were meant to order.
  bool has_failed_ = !a_.failures.empty();
};

}  // namespace safecuda::checker
