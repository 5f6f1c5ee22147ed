// Terms as Z3's expressions.
#pragma once

#include <z3++.h>

#include <unordered_map>

#include "checker/logic/terms.h"

namespace safecuda::checker {

// Conditions and the walk are here; a subclass says what an integer is.
class Encoding {
 public:
  Encoding(z3::context& context, const Terms& terms)
      : context_(context), terms_(terms), assertions_(context) {}
  virtual ~Encoding() = default;
  Encoding(const Encoding&) = delete;
  Encoding& operator=(const Encoding&) = delete;

  // The formula, with all that defines its parts.
  z3::expr_vector encode(Term formula);
  std::unordered_map<Term, Wide> leaf_values(const z3::model& model) const;

 protected:
  virtual z3::expr integer(Term term) = 0;
  virtual z3::expr number(Wide value, const z3::expr& like) = 0;

  const z3::expr& operator[](Term term) const { return done_.at(term); }
  z3::expr function(const std::string& name, const z3::expr_vector& args, const z3::sort& result);
  z3::expr bounded(const z3::expr& value, Interval range);
  z3::expr table(const z3::expr& index, const z3::expr_vector& entries);

  z3::context& context_;
  const Terms& terms_;
  z3::expr_vector assertions_;

 private:
  z3::expr condition(const Node& node);

  std::unordered_map<Term, z3::expr> done_;
};

std::unique_ptr<Encoding> integer_encoding(z3::context& context, const Terms& terms, bool nonlinear);

// Needs every term to have a bounded range.
std::unique_ptr<Encoding> bit_vector_encoding(z3::context& context, const Terms& terms);

}  // namespace safecuda::checker
