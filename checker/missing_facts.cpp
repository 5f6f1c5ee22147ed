#include "checker/missing_facts.h"

#include <fmt/format.h>

#include <ranges>

#include "checker/place/place.h"
#include "checker/positions/positions.h"

namespace safecuda::checker {
namespace {

// For one function.
constexpr size_t kMaxTrialProofs = 64;
constexpr uint64_t kMaxTrialSteps = 8'000'000;
// For one trial. The right facts mostly make a proof easy, and it is the trials that fail which take long.
constexpr uint64_t kMaxHardTrialSteps = 400'000;

// A trial wants only the verdicts, and the search for a small example takes far longer than they do.
Advisor for_trials(Advisor advisor) {
  advisor.heuristics.most_hard_steps = kMaxHardTrialSteps;
  advisor.convincing_example = [](const Analysis&, const Question&) { return std::optional<Model>(); };
  advisor.review = [](const Analysis&, Term, Model&, int) { return std::optional<Occasion>(); };
  return advisor;
}

bool may_take_facts(const ir::Function& function) {
  return function.room_for_facts.file &&
         std::ranges::any_of(function.plan.parameters, [](const ir::Parameter& parameter) {
           const bool may_hold_integers =
               parameter.fields.empty() || ir::is_integer(parameter.fields[0].type);
           return parameter.is_array() && !parameter.writable && may_hold_integers;
         });
}

}  // namespace

MissingFacts::MissingFacts(const Analysis& analysis, const VerifiedModule& module,
                           const PositionParameters& kernels)
    : analysis_(analysis),
      source_(may_take_facts(analysis.function) ? std::optional(analysis.function) : std::nullopt),
      options_{.target = analysis.options.target, .auto_sync = analysis.options.auto_sync},
      advisor_(for_trials(analysis.advisor)),
      module_(module),
      kernels_(kernels) {}

const MissingFacts::Outcome& MissingFacts::outcome_of(const Guesses& guesses) {
  const auto [known, is_new] = outcomes_.try_emplace(guesses);
  Outcome& outcome = known->second;
  if (!is_new) return outcome;
  has_given_up_ |= outcomes_.size() > kMaxTrialProofs || solver_.effort_spent() > kMaxTrialSteps;
  if (has_given_up_) return outcome;

  // The real proof has ended. Where it may add no check, its failures are not a trial's.
  const bool is_the_real_proof = guesses.empty() && !analysis_.options.deny_runtime_checks;
  ir::Function function = is_the_real_proof ? analysis_.function : *source_;
  outcome.facts = add_facts(function, guesses);
  const PositionFlow flow(function, kernels_);
  VerifiedModule module = module_;  // What it learns on a guess must not reach the real proofs.
  std::optional<Proof> proof;
  if (!is_the_real_proof) {
    proof.emplace(function, options_, advisor_, solver_).run(find_relevant(function, flow.all()), module);
    if (!proof->is_complete()) return outcome;
  }
  const Analysis& analysis = proof ? proof->analysis() : analysis_;
  for (const Failure& failure : analysis.failures.all()) outcome.failures.insert(failure.at.op);
  Diagnostics misplaced;
  try {
    Reporter reporter(misplaced);
    check_positions(function, analysis, flow, reporter);
  } catch (const TooLarge&) {
    return outcome;
  }
  outcome.misplaced = misplaced.error_count();
  ir::walk(function, function.body, [&](ir::OpId id) {
    const auto* check = std::get_if<ir::CheckInfo>(&function[id].attribute);
    if (check != nullptr && !check->proved) outcome.checks.insert(function[id].span);
  });
  outcome.is_complete = true;
  return outcome;
}

// The failure goes, or else the check, and no new error comes.
bool MissingFacts::settle(const Guesses& guesses, ir::OpId failed, Span check) {
  const Outcome& before = outcome_of({});
  const Outcome& after = outcome_of(guesses);
  return after.is_complete && std::ranges::includes(before.failures, after.failures) &&
         after.misplaced <= before.misplaced &&
         !(failed ? after.failures.contains(failed) : after.checks.contains(check));
}

// The first set of guesses that serves. A trial costs more with each array, and `distinct` claims the most.
std::optional<MissingFacts::Guesses> MissingFacts::enough_for(ir::OpId failed, Span check) {
  std::map<ir::OpId, bool> places_it;
  for (const FactGuess& guess : *guesses_) {
    if (!places_it.contains(guess.array))
      places_it[guess.array] = places_access(*source_, guess.array, failed);
  }
  for (const bool of_any_array : {false, true}) {
    for (const bool with_distinct : {false, true}) {
      Guesses some = *guesses_;
      std::erase_if(some, [&](const FactGuess& guess) {
        return (!of_any_array && !places_it[guess.array]) ||
               (!with_distinct && guess.kind == FactGuess::Kind::Distinct);
      });
      if (!some.empty() && settle(some, failed, check)) return some;
    }
  }
  return std::nullopt;
}

// From those it drops each `distinct`, then whole arrays, and then single guesses, the worst advice first.
std::optional<Repair> MissingFacts::repair_for(ir::OpId failed, Span check) {
  if (!source_) return std::nullopt;
  if (!guesses_) guesses_ = guess_facts(*source_);
  if (guesses_->empty() || settle({}, failed, check)) return std::nullopt;
  const std::optional<Guesses> enough = enough_for(failed, check);
  if (!enough) return std::nullopt;
  Guesses needed = *enough;
  const auto try_without = [&](const auto& is_dropped) {
    Guesses fewer = needed;
    if (std::erase_if(fewer, is_dropped) > 0 && settle(fewer, failed, check)) needed = std::move(fewer);
  };
  for (const FactGuess& guess : *guesses_)
    try_without(
        [&](const FactGuess& other) { return other == guess && other.kind == FactGuess::Kind::Distinct; });
  for (const FactGuess& guess : *guesses_)
    try_without([&](const FactGuess& other) { return other.array == guess.array; });
  // Bounds are the plain cure for a check, where an order might only happen to serve.
  if (!failed) {
    try_without([](const FactGuess& guess) {
      return guess.kind == FactGuess::Kind::Distinct || guess.kind == FactGuess::Kind::Ascending;
    });
  }
  for (const FactGuess& guess : *guesses_ | std::views::reverse)
    try_without([&](const FactGuess& other) { return other == guess; });
  if (has_given_up_) return std::nullopt;
  const std::string clause = fmt::format("requires({})", outcome_of(needed).facts);
  return Repair{fmt::format("add `{}`", clause), {{source_->room_for_facts, clause + " "}}};
}

void MissingFacts::offer(ir::OpId op, Diagnostic& error) {
  constexpr std::array kSettledByFacts = {Code::Race,     Code::Unproved, Code::Overflow,
                                          Code::Contract, Code::Deadlock, Code::Divergence};
  if (!source_ || !op || std::ranges::count(kSettledByFacts, error.code) == 0) return;
  if (!guesses_) guesses_ = guess_facts(*source_);
  if (guesses_->empty()) return;
  // An error that no proof fails on is about a check, or about a position, which gets one.
  const bool has_failed = outcome_of({}).failures.contains(op);
  std::optional<Repair> repair = repair_for(has_failed ? op : ir::OpId{}, (*source_)[op].span);
  if (!repair) return;
  const std::string advice =
      source_->kind == ir::FunctionKind::Definition
          ? fmt::format("{} to `{}`, and have its callers state the same of what they pass", repair->title,
                        source_->name)
          : fmt::format("{} to `{}`, and each launch will test that", repair->title, source_->name);
  // The last remark is the usual fix, which now comes second.
  error.remarks.insert(error.remarks.end() - (error.remarks.empty() ? 0 : 1), advice);
  error.repair = std::move(repair);
}

void MissingFacts::explain_checks(ir::Function& proved) {
  ir::walk(proved, proved.body, [&](ir::OpId id) {
    auto* check = std::get_if<ir::CheckInfo>(&proved[id].attribute);
    if (check != nullptr && !check->proved && check->on_data) check->remedy = repair_for({}, proved[id].span);
  });
}

}  // namespace safecuda::checker
