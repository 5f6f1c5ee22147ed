// Recovers coordinates from an equation between flat indices.
//
// If `i * n + j == k * n + l`, and j and l are less than n apart, then `i == k` and `j == l`. Each of those
// is split in turn. A number that was taken apart by `/` and `%` is written in its digits, and two numbers
// whose digits all agree are equal, which is one more equation.
#pragma once

#include "checker/algebra/inequalities.h"

namespace safecuda::checker::algebra {

// The dividend is `divisor * quotient + remainder`.
struct Division {
  Poly dividend;
  Poly divisor;
  Poly quotient;
  Poly remainder;

  Poly equation() const { return dividend - divisor * quotient - remainder; }
};

// Atoms, and what each is known to equal.
using Values = std::map<Term, Poly>;

class Equations {
 public:
  // `unwrapped` has the operations that are known not to wrap.
  Equations(Terms& terms, Notes& notes, Inequalities& inequalities, Values unwrapped,
            std::vector<Division> divisions)
      : t_(terms),
        notes_(notes),
        inequalities_(inequalities),
        unwrapped_(std::move(unwrapped)),
        divisions_(std::move(divisions)) {}

  // Notes the lemmas for what follows from these being 0.
  void follow_all(const std::vector<Poly>& zeros);

 private:
  void write_in_digits(const Division& division);
  void follow(const Poly& zero);
  bool split(const Poly& zero);
  bool split(const Poly& radix, const Digits& digits);
  bool split_squares(Poly zero);
  std::vector<Poly> radices_of(const Poly& zero) const;
  bool solve(const Poly& zero);
  void follow_waiting();
  void compare_dividends();
  Poly substituted(Poly poly, const Values& values);

  Terms& t_;
  Notes& notes_;
  Inequalities& inequalities_;
  Values unwrapped_;
  std::vector<Division> divisions_;
  Values solved_;  // No atom leads back to itself.
  std::vector<Poly> waiting_;
  std::set<Poly> definitions_;  // Of the divisions.
  int detours_ = 0;
  std::set<Poly> tried_;
  bool is_refuted_ = false;
};

}  // namespace safecuda::checker::algebra
