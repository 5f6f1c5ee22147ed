#include "checker/smt/solver.h"

#include <array>

#include "base/interruption.h"
#include "checker/smt/encoding.h"

namespace safecuda::checker {
namespace {

// The steps that the solver's context has taken so far.
uint64_t steps_taken(const z3::solver& solver) {
  const z3::stats statistics = solver.statistics();
  for (unsigned i = 0; i < statistics.size(); i++) {
    if (statistics.key(i) != "rlimit count") continue;
    return statistics.is_uint(i) ? statistics.uint_value(i)
                                 : static_cast<uint64_t>(statistics.double_value(i));
  }
  return 0;
}

z3::solver solver_for(z3::context& context, Theory theory) {
  if (theory == Theory::BitVectors) {
    const auto step = [&](const char* name) { return z3::tactic(context, name); };
    return (step("simplify") & step("solve-eqs") & step("ackermannize_bv") & step("simplify") &
            step("bit-blast") & step("sat"))
        .mk_solver();
  }
  z3::solver solver(context, z3::solver::simple());
  solver.set("arith.enable_hnf", false);  // These cuts can run for minutes without counting a step.
  return solver;
}

std::string as_smt_lib(const z3::expr_vector& assertions, Theory theory, z3::check_result result) {
  constexpr std::array kLogics = {"QF_UFLIA", "QF_UFNIA", "QF_UFBV"};
  const z3::array<Z3_ast> asserted(assertions);
  return Z3_benchmark_to_smtlib_string(assertions.ctx(),
                                       "A question of safecuda's checker. Only unsat proves anything.",
                                       kLogics.at(static_cast<size_t>(theory)),
                                       result == z3::sat     ? "sat"
                                       : result == z3::unsat ? "unsat"
                                                             : "unknown",
                                       "", asserted.size() - 1, asserted.ptr(), assertions.back());
}

}  // namespace

struct Solver::State {
  z3::context context;
  // Most questions are linear and small, and setting a solver up would take longer than answering.
  std::optional<z3::solver> linear;
};

Solver::Solver(QuerySink on_query) : on_query_(std::move(on_query)) {}
Solver::~Solver() = default;

Solution Solver::solve(const Terms& terms, Term formula, Theory theory, unsigned effort) {
  if (!state_) state_ = std::make_unique<State>();
  z3::context& context = state_->context;
  const std::stop_callback on_stop(Stoppable::token(), [&] { context.interrupt(); });
  poll_interruption();
  const std::unique_ptr<Encoding> encoding =
      theory == Theory::BitVectors ? bit_vector_encoding(context, terms)
                                   : integer_encoding(context, terms, theory == Theory::Nonlinear);
  std::optional<z3::solver>& kept = state_->linear;
  const bool reuses = theory == Theory::Linear;
  z3::solver solver = reuses && kept ? *std::exchange(kept, std::nullopt) : solver_for(context, theory);
  solver.set("rlimit", effort);
  solver.set("ctrl_c", false);
  if (reuses) solver.push();
  const z3::expr_vector assertions = encoding->encode(formula);
  solver.add(assertions);
  const z3::check_result result = solver.check();
  poll_interruption();
  effort_spent_ = steps_taken(solver);
  if (on_query_) on_query_(as_smt_lib(assertions, theory, result));
  if (result == z3::unknown) return {Verdict::Unknown};
  Solution solution{Verdict::Impossible};
  if (result == z3::sat) solution = {Verdict::Possible, encoding->leaf_values(solver.get_model())};
  if (reuses) {
    solver.pop();
    kept = solver;
  }
  return solution;
}

}  // namespace safecuda::checker
