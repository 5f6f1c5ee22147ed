// Formulas over mathematical integers, shared and kept in a normal form.
//
// Equal formulas get one id, integers are polynomials over atoms, and every integer knows its range. Most of
// the checker's questions are therefore answered as they are built, and never reach the solver.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "checker/logic/interval.h"
#include "ir/plan.h"

namespace safecuda::checker {

using Term = Id<struct TermTag>;
using LeafId = Id<struct LeafTag>;

enum class Role : uint8_t {
  Parameter,  // Fixed by the launch, or by a caller.
  Thread,
  Block,
  Iteration,
  Exit,  // The iteration in which a loop ends, where that depends on no data.
  Loaded,
  Taken,        // What a counter handed out.
  Opaque,       // Any other value that is not tracked.
  Placeholder,  // A variable at the head of a loop that is still being summarised.
};

// A symbol, or an uninterpreted function.
struct Leaf {
  Role role = Role::Opaque;
  Interval range;
  std::string name{};
  ir::OpId op{};
};

// No loop gets this far in any real run, so it stands for never ending.
inline constexpr Wide kEndless = Wide{1} << 62;

// Defines a leaf of (`inputs`...) as the first `iteration` in which `goes_on` is false, or else the greatest
// that the leaf can be.
struct ExitRule {
  std::vector<Term> inputs;
  Term iteration;
  Term goes_on;
};

// Defines a leaf of (count, `inputs`...) as the sum of `addend`, never negative, over the first iterations.
struct SumRule {
  std::vector<Term> inputs;
  Term iteration;
  Term addend;
};

// A claim that is true for all values of its symbols. It is brought to bear on each set of applications that
// resemble the `patterns`.
struct Law {
  std::vector<Term> patterns;
  Term claim;
};

// A fact of the plan, about the leaf whose last arguments are coordinates in an array of these extents.
struct FactRule {
  ir::FactKind kind = ir::FactKind::Ascending;
  LeafId leaf;
  size_t owner_axes = 0;
  std::vector<Term> extents;
  std::vector<Term> bounds;
};

// What occurs somewhere in a term.
using Traits = uint16_t;
inline constexpr Traits kThread = 1;
inline constexpr Traits kBlock = 2;
inline constexpr Traits kIteration = 4;
inline constexpr Traits kExit = 8;
inline constexpr Traits kData = 16;  // A Loaded, Taken or Opaque leaf.
inline constexpr Traits kTaken = 32;
inline constexpr Traits kPlaceholder = 64;
inline constexpr Traits kParameter = 128;
inline constexpr Traits kOverflow = 256;
inline constexpr Traits kNonlinear = 512;
inline constexpr Traits kBitwise = 1024;
inline constexpr Traits kTable = 2048;

enum class Kind : uint8_t {
  Constant,   // value
  Apply,      // The leaf numbered `value`, of args.
  Sum,        // value + coefficients[i] * args[i], of atoms and Products.
  Product,    // Of atoms.
  Div,        // args[0] / value, rounded down; value > 1.
  Mod,        // The remainder of that.
  Quotient,   // args[0] / args[1], rounded toward zero; 0 for a zero divisor.
  Remainder,  // The remainder of that, likewise.
  Wrap,       // args[0] wrapped into the ir::Type numbered `value`, as unsigned arithmetic means to.
  Overflow,   // The same, by signed arithmetic or a narrowing conversion.
  Min,
  BitAnd,
  BitOr,
  BitXor,
  Choice,  // args[0] ? args[1] : args[2]
  Table,   // args[1 + args[0]], with the index clamped to the entries.
  True,
  NotNegative,  // args[0] >= 0
  Zero,         // args[0] == 0
  Not,
  And,
};

struct Node {
  Kind kind = Kind::Constant;
  Wide value = 0;
  std::vector<Term> args{};
  std::vector<Wide> coefficients{};

  // These follow from the fields above.
  Interval range{};
  Traits traits = 0;
  bool tabular = false;  // A constant, or made only of Tables of constants.
  int size = 1;          // As a tree, up to a cap.

  bool is_boolean() const { return kind >= Kind::True; }
  LeafId leaf() const { return {static_cast<int32_t>(value)}; }
  ir::Type type() const { return static_cast<ir::Type>(value); }
};

// A term seen as a constant plus multiples of other terms, in order of id.
struct Polynomial {
  Wide constant = 0;
  std::vector<std::pair<Term, Wide>> parts;
};

// A formula has outgrown what the checker handles.
struct TooLarge : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Terms {
 public:
  Terms();

  const Node& operator[](Term term) const { return nodes_[term]; }
  const Leaf& operator[](LeafId leaf) const { return leaves_[leaf]; }
  Interval range(Term term) const { return nodes_[term].range; }
  bool has(Term term, Traits traits) const { return (nodes_[term].traits & traits) != 0; }
  std::optional<Wide> value_of(Term term) const;
  Polynomial polynomial(Term term) const;
  std::vector<Term> factors(Term monomial) const;

  LeafId declare(Leaf leaf) { return leaves_.add(std::move(leaf)); }
  Term apply(LeafId leaf, std::vector<Term> args = {});
  Term symbol(Leaf leaf) { return apply(declare(std::move(leaf))); }

  // What the axioms know of some leaves. A term that is no application of such a leaf has a null rule.
  void define(LeafId leaf, const ExitRule& rule) { exits_.try_emplace(leaf, rule); }
  void define(LeafId leaf, const SumRule& rule) { sums_.try_emplace(leaf, rule); }
  void define(FactRule rule) { fact_rules_.push_back(std::move(rule)); }
  const std::vector<FactRule>& fact_rules() const { return fact_rules_; }
  const ExitRule* exit_rule(Term term) const { return rule_in(exits_, term); }
  const SumRule* sum_rule(Term term) const { return rule_in(sums_, term); }
  void state(Law law) { laws_.push_back(std::move(law)); }
  const std::vector<Law>& laws() const { return laws_; }

  // Polynomials.
  Term constant(Wide value);
  Term sum(const Polynomial& polynomial);
  Term add(Term a, Term b) { return sum({0, {{a, 1}, {b, 1}}}); }
  Term add(Term a, Wide b) { return sum({b, {{a, 1}}}); }
  Term sub(Term a, Term b) { return sum({0, {{a, 1}, {b, -1}}}); }
  Term scale(Term a, Wide factor) { return sum({0, {{a, factor}}}); }
  Term mul(Term a, Term b);
  Term total(const std::vector<Term>& addends);
  Term product(const std::vector<Term>& factors);

  // Division and bits.
  Term div(Term a, Wide divisor);
  Term mod(Term a, Wide divisor);
  Term quotient(Term a, Term b);
  Term remainder(Term a, Term b);
  Term wrap(Kind kind, Term a, ir::Type type);
  Term bitwise(Kind kind, Term a, Term b);
  // Whether `wrap` has turned an Overflow into a constant.
  bool has_folded_overflows() const { return has_folded_overflows_; }

  // Choices.
  Term min(Term a, Term b);
  Term max(Term a, Term b) { return scale(min(scale(a, -1), scale(b, -1)), -1); }
  Term choice(Term condition, Term then, Term otherwise);
  Term table(Term index, std::vector<Term> entries);

  // Conditions. `flag` and `truth` convert to and from the integers 0 and 1.
  Term boolean(bool value) const { return value ? true_ : false_; }
  bool is(Term term, bool value) const { return term == boolean(value); }
  Term flag(Term condition);
  Term truth(Term flag);
  Term not_negative(Term a);
  Term zero(Term a);
  Term le(Term a, Term b) { return not_negative(sub(b, a)); }
  Term lt(Term a, Term b) { return not_negative(sum({-1, {{b, 1}, {a, -1}}})); }
  Term eq(Term a, Term b) { return zero(sub(a, b)); }
  Term inside(Term a, Interval interval);
  Term side_of(Term test);  // What an inequality says is not negative. Nothing for another condition.
  Term negation(Term a);
  Term all(const std::vector<Term>& conditions);
  Term any(std::vector<Term> conditions);
  Term implies(Term a, Term b) { return any({negation(a), b}); }
  std::vector<Term> conjuncts(Term condition) const;
  // The condition less those of its conjuncts that `known` has too.
  Term without(Term condition, Term known);

  // A term like this one, of other arguments.
  Term rebuild(Term term, const std::vector<Term>& args);

 private:
  template <typename Rule>
  const Rule* rule_in(const std::map<LeafId, Rule>& rules, Term term) const {
    const auto found = nodes_[term].kind == Kind::Apply ? rules.find(nodes_[term].leaf()) : rules.end();
    return found == rules.end() ? nullptr : &found->second;
  }
  Term intern(Node node);
  Term monomial(Term a, Term b);
  std::optional<Term> first_table(Term term) const;
  Term entry(Term term, Term index, size_t position);
  // Applies an operation to each entry of a Table in `a` or `b`, which makes it linear.
  Term by_entry(Term table, Term a, Term b, const std::function<Term(Term, Term)>& operation);
  std::optional<Term> masked(Term a, Wide mask);
  std::optional<Term> split_high_bits(Kind kind, Term a, Term small);

  Store<LeafId, Leaf> leaves_;
  Store<Term, Node> nodes_;
  std::map<LeafId, ExitRule> exits_;
  std::map<LeafId, SumRule> sums_;
  std::vector<Law> laws_;
  std::vector<FactRule> fact_rules_;
  std::unordered_multimap<size_t, Term> by_hash_;
  Term true_;
  Term false_;
  bool has_folded_overflows_ = false;
};

}  // namespace safecuda::checker
