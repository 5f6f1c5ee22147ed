#include "checker/witness.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "checker/shrink.h"
#include "ir/primitive.h"

namespace safecuda::checker {
namespace {

constexpr int kMaxLoopCorrections = 4;

}  // namespace

Witness::Witness(const Analysis& analysis, Term fault, const std::vector<Term>& facts,
                 std::optional<Apart> apart)
    : a_(analysis),
      t_(analysis.terms),
      fault_(fault),
      formula_(t_.all({fault, t_.all(facts)})),
      apart_(apart) {
  std::vector<Term> before_listed_overflows;
  for (const ListedOverflow& listed : a_.trace.listed_overflows) {
    for (const Term iteration : for_each_thread(listed.iteration)) {
      if (contains(t_, fault, iteration))
        before_listed_overflows.push_back(t_.lt(iteration, t_.constant(listed.from)));
    }
  }
  if (!t_.has(formula_, kOverflow) && before_listed_overflows.empty()) {
    verdict_ = find(formula_);
    return;
  }
  std::vector<Term> nothing_wraps;
  Rewriter unbounded(t_, kOverflow, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
    if (t_[term].kind != Kind::Overflow) return std::nullopt;
    nothing_wraps.push_back(t_.inside(args[0], t_.range(term)));
    return args[0];
  });
  const Term ideal = t_.all({unbounded(formula_), t_.all(before_listed_overflows)});
  verdict_ = find(t_.all({ideal, t_.all(nothing_wraps)}));
  if (verdict_ == Verdict::Possible) return;
  const Verdict without_wraps = verdict_;
  verdict_ = find(formula_);
  if (verdict_ != Verdict::Possible) return;
  const Verdict if_unbounded = a_.prover.solve(ideal, Effort::Full).verdict;
  needs_overflow_ = if_unbounded == Verdict::Impossible ||
                    (if_unbounded == Verdict::Unknown && without_wraps == Verdict::Impossible);
}

std::vector<Term> Witness::for_each_thread(Term term) {
  return apart_ ? std::vector{term, a_.threads.second(term, *apart_)} : std::vector{term};
}

Model& Witness::model() {
  if (!model_) throw InternalError("an example was asked of a fault that has none");
  return *model_;
}

// An example in which every run-time check passes is the more convincing.
Verdict Witness::find(Term formula) {
  std::vector<Term> passes;
  for (const Obligation& check : a_.trace.obligations) {
    if (!t_.has(check.claim, kData) || !t_.has(fault_, kData)) continue;
    for (const Term term : for_each_thread(t_.implies(check.at.condition, check.claim)))
      passes.push_back(term);
  }
  const bool is_found =
      !passes.empty() && search(t_.all({formula, t_.all(passes)}), Effort::Quick) == Verdict::Possible;
  return is_found ? Verdict::Possible : search(formula, Effort::Full);
}

Verdict Witness::search(Term formula, Effort effort) {
  Answer answer = a_.prover.solve(formula, effort);
  for (int round = 0; answer.model && round < kMaxLoopCorrections; round++) {
    model_ = shrink(t_, a_.prover, formula, std::move(*answer.model), round > 0);
    const std::optional<Term> correction = loop_contradiction(formula);
    if (!correction) return Verdict::Possible;
    formula = t_.all({formula, *correction});
    answer = a_.prover.solve(formula, effort);
  }
  return answer.verdict == Verdict::Impossible ? Verdict::Impossible : Verdict::Unknown;
}

// The formula knows only a few iterations of a loop without a closed form. If the example has one go on
// past an iteration that would end it, this gives the fact that rules that out.
std::optional<Term> Witness::loop_contradiction(Term formula) {
  Rewriter concrete(t_, kParameter, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
    return t_[term].kind == Kind::Apply && args.empty() ? std::optional(t_.constant(value(term)))
                                                        : std::nullopt;
  });
  for (const Term last : applications(t_, formula, kExit)) {
    if (t_[t_[last].leaf()].role != Role::Exit) continue;
    const ExitRule& rule = a_.trace.exits.at(t_[last].leaf());
    std::vector<Term> inputs;
    for (const Term input : t_[last].args) inputs.push_back(t_.constant(value(input)));
    const Term stops = t_.negation(concrete(goes_on_after(t_, rule, inputs, rule.iteration)));
    Answer earlier =
        a_.prover.solve(t_.all({stops, t_.lt(rule.iteration, t_.constant(value(last)))}), Effort::Full);
    if (earlier.verdict == Verdict::Impossible) continue;
    const Term iteration = t_.constant(earlier.model ? earlier.model->value(rule.iteration) : 0);
    return t_.implies(t_.lt(iteration, last), goes_on_after(t_, rule, t_[last].args, iteration));
  }
  return std::nullopt;
}

std::string Witness::thread(Term thread, Term block) {
  const bool one_block = a_.trace.block.empty() ||
                         (a_.function.kind == ir::FunctionKind::Definition && !(apart_ && apart_->block));
  if (one_block) return fmt::format("thread {}", value(thread));
  return fmt::format("block {}, thread {}", value(block), value(thread));
}

std::string Witness::second_thread() {
  const Apart apart = apart_.value_or(Apart{});
  return thread(a_.threads.second(a_.trace.thread, apart), a_.threads.second(a_.trace.block_id, apart));
}

std::vector<Example::Touch> Witness::touches(Span span) {
  const auto touch = [&](Term thread, Term block) {
    return Example::Touch{span, static_cast<int64_t>(value(block)), static_cast<int>(value(thread))};
  };
  if (a_.function.kind == ir::FunctionKind::Host) return {};
  std::vector<Example::Touch> touches = {touch(a_.trace.thread, a_.trace.block_id)};
  if (apart_)
    touches.push_back(
        touch(a_.threads.second(a_.trace.thread, *apart_), a_.threads.second(a_.trace.block_id, *apart_)));
  return touches;
}

// The element that a load reads, if nothing can have written it since the launch.
std::optional<Example::Element> Witness::input_element(Term load) {
  const Node& node = t_[load];
  const ir::OpId array = t_[node.leaf()].op;
  const auto& info = a_.function[array].info<ir::ArrayInfo>();
  if (a_.function[ir::array_parts(a_.function[array]).storage].kind != ir::OpKind::Buffer ||
      ir::is_float(info.element) || node.args[0] != t_.constant(array.index)) {
    return std::nullopt;
  }
  Example::Element element{info.name, {}, static_cast<int64_t>(value(load))};
  for (const Term coordinate : std::span(node.args).last(info.rank)) {
    if (value(coordinate) < 0) return std::nullopt;
    element.coordinates.push_back(static_cast<int64_t>(value(coordinate)));
  }
  return element;
}

// The group's place and size are worth saying only where they are not the least.
void Witness::describe_argument(Term argument, std::map<std::string, std::vector<Wide>>& arguments) {
  const Leaf& leaf = t_[t_[argument].leaf()];
  if (value(argument) == leaf.range.low && std::ranges::count(a_.function.setup, leaf.op) > 0) return;
  std::vector<Wide>& values = arguments[leaf.name];
  if (std::ranges::count(values, value(argument)) == 0) values.push_back(value(argument));
}

void Witness::illustrate(Diagnostic& diagnostic) {
  Example example{a_.function.name, {}, {}, 0, a_.function.kind != ir::FunctionKind::Definition};
  std::vector<std::string> words;
  bool untracked = false;
  std::map<std::string, std::vector<Wide>> arguments;
  const auto say = [&](std::string word) {
    if (std::ranges::count(words, word) == 0) words.push_back(std::move(word));
  };
  for (const auto& [name, term] : a_.trace.parameters) {
    example.scalars.push_back({name, static_cast<int64_t>(value(term))});
    if (contains(t_, formula_, term) || t_.value_of(term)) say(fmt::format("{} = {}", name, value(term)));
  }
  if (a_.trace.chosen_blocks) {
    example.blocks = static_cast<int64_t>(value(a_.trace.chosen_blocks));
    say(fmt::format("{} block{}", example.blocks, example.blocks == 1 ? "" : "s"));
  }
  for (const Term term : applications(t_, fault_, kParameter | kData)) {
    const Leaf& leaf = t_[t_[term].leaf()];
    const auto element = leaf.role == Role::Loaded ? input_element(term) : std::nullopt;
    if (element) {
      say(fmt::format("{}[{}] = {}", element->array, fmt::join(element->coordinates, "]["), value(term)));
      example.elements.push_back(*element);
    } else if (leaf.role == Role::Parameter) {
      if (a_.function.kind == ir::FunctionKind::Definition) describe_argument(term, arguments);
    } else if (leaf.role != Role::Exit) {
      example.complete = false;
      untracked |= leaf.role == Role::Opaque;
    }
  }
  for (const auto& [name, values] : arguments) {
    say(fmt::format("{} = {}", name, fmt::join(values, " in one thread and ")) +
        (values.size() > 1 ? " in the other" : ""));
  }
  // A `requires` may speak of a float, to which the example gives no value.
  for (const Term term : applications(t_, formula_, kData)) {
    const ir::OpId op = t_[t_[term].leaf()].op;
    if (op && a_.function[op].kind == ir::OpKind::Param) example.complete = false;
  }
  example.touches = touches(diagnostic.span);
  example.threads = a_.function.plan.threads;
  if (needs_overflow_) blame_overflow(diagnostic);
  if (untracked) {
    diagnostic.remarks.insert(
        diagnostic.remarks.begin(),
        "it also takes values that the checker does not track, and those may never arise");
  }
  if (!words.empty()) {
    diagnostic.remarks.insert(diagnostic.remarks.begin(),
                              fmt::format("for example with {}", fmt::join(words, ", ")));
  }
  diagnostic.example = std::move(example);
}

void Witness::blame_overflow(Diagnostic& diagnostic) {
  diagnostic.code = Code::Overflow;
  diagnostic.remarks = {
      "compute it in a wider type, as in `(long)a * b`, or bound its operands with `requires`"};
  const auto blame = [&](ir::OpId op, Wide exact) {
    const ir::Type type = a_.function[op].type;
    diagnostic.notes.insert(diagnostic.notes.begin(), {diagnostic.span, "so " + diagnostic.message});
    diagnostic.span = a_.function[op].span;
    diagnostic.message = fmt::format("this may not fit in `{}`", ir::name_of(type));
    diagnostic.label =
        fmt::format("{} wraps to {}", exact, ir::integer_value(ir::integer_scalar(type, exact)));
  };
  for (const ListedOverflow& listed : a_.trace.listed_overflows) {
    for (const Term iteration : for_each_thread(listed.iteration)) {
      if (contains(t_, fault_, iteration) && value(iteration) >= listed.from)
        return blame(listed.op, listed.exact);
    }
  }
  for (const Overflow& overflow : a_.trace.overflows) {
    for (const Term term : for_each_thread(overflow.term)) {
      const Node& node = t_[term];
      if (node.kind == Kind::Overflow && contains(t_, formula_, term) && value(term) != value(node.args[0])) {
        return blame(overflow.op, value(node.args[0]));
      }
    }
  }
  diagnostic.message = "a value wraps around, and so " + diagnostic.message;
}

}  // namespace safecuda::checker
