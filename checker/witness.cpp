#include "checker/witness.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"

namespace safecuda::checker {
namespace {

constexpr int kMaxShrinkQuestions = 150;
constexpr int kMaxLoopCorrections = 6;

// Parameters are made small first, as they are what the reader is shown.
int shrink_order(Role role) {
  switch (role) {
    case Role::Parameter: return 0;
    case Role::Block: return 1;
    case Role::Iteration: return 2;
    case Role::Exit: return 3;
    case Role::Thread: return 4;
    case Role::Loaded:
    case Role::Taken:
    case Role::Opaque:
    case Role::Placeholder: break;
  }
  return 5;
}

}  // namespace

Witness::Witness(const Analysis& analysis, Term fault, const std::vector<Term>& facts,
                 std::optional<Apart> apart)
    : a_(analysis),
      t_(analysis.terms),
      fault_(fault),
      formula_(t_.all({fault, t_.all(facts)})),
      apart_(apart) {
  if (!t_.has(formula_, kOverflow)) {
    verdict_ = find(formula_);
    return;
  }
  std::vector<Term> nothing_wraps;
  Rewriter unbounded(t_, kOverflow, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
    if (t_[term].kind != Kind::Overflow) return std::nullopt;
    nothing_wraps.push_back(t_.inside(args[0], t_.range(term)));
    return args[0];
  });
  const Term ideal = unbounded(formula_);
  verdict_ = find(t_.all({ideal, t_.all(nothing_wraps)}));
  if (verdict_ == Verdict::Possible) return;
  const Verdict without_wraps = verdict_;
  verdict_ = find(formula_);
  if (verdict_ != Verdict::Possible) return;
  const Verdict if_unbounded = a_.prover.solve(ideal, Effort::Full).verdict;
  needs_overflow_ = if_unbounded == Verdict::Impossible ||
                    (if_unbounded == Verdict::Unknown && without_wraps == Verdict::Impossible);
}

Model& Witness::model() {
  if (!model_) throw InternalError("an example was asked of a fault that has none");
  return *model_;
}

Verdict Witness::find(Term formula) {
  for (int round = 0; round < kMaxLoopCorrections; round++) {
    Answer answer = a_.prover.solve(formula, Effort::Full);
    if (answer.verdict != Verdict::Possible) return answer.verdict;
    model_ = std::move(answer.model);
    shrink(formula);
    const std::optional<Term> correction = loop_contradiction(formula);
    if (!correction) return Verdict::Possible;
    formula = t_.all({formula, *correction});
  }
  return Verdict::Unknown;
}

// Fixes one leaf after another at the least size that still allows the fault.
void Witness::shrink(Term formula) {
  std::vector<Term> leaves = applications(t_, formula, ~Traits{0});
  const auto role = [&](Term leaf) { return t_[t_[leaf].leaf()].role; };
  std::erase_if(leaves, [&](Term leaf) { return role(leaf) == Role::Opaque; });
  std::ranges::stable_sort(leaves, {}, [&](Term leaf) { return shrink_order(role(leaf)); });
  int questions = 0;
  Rewriter fixed(t_, ~Traits{0});
  std::vector<std::pair<Term, Term>> values;
  for (const Term original : leaves) {
    const Term leaf = fixed(original);
    const auto allows = [&](Term bound) {
      Answer answer = questions++ < kMaxShrinkQuestions
                          ? a_.prover.solve(t_.all({formula, bound}), Effort::Quick)
                          : Answer{};
      if (answer.model) model_ = std::move(answer.model);
      return answer.verdict == Verdict::Possible;
    };
    if (value(leaf) < 0) allows(t_.not_negative(leaf));
    const Wide sign = value(leaf) < 0 ? -1 : 1;
    const Term size = t_.scale(leaf, sign);
    // Try small sizes in growing steps, then halve the gap.
    for (Wide low = std::max<Wide>(t_.range(size).low, 0);
         low < value(size) && questions < kMaxShrinkQuestions;) {
      const Wide guess = std::min(low < 1024 ? 2 * low : low * low, (low + value(size) - 1) / 2);
      if (!allows(t_.inside(size, {0, guess}))) low = guess + 1;
    }
    const Term chosen = t_.constant(value(leaf));
    if (t_[leaf].args.empty()) {
      formula = substitute(t_, formula, leaf, chosen);
      values.emplace_back(leaf, chosen);
      fixed = Rewriter(t_, ~Traits{0});
      for (const auto& [symbol, constant] : values) fixed.replace(symbol, constant);
    }
    formula = t_.all({formula, t_.eq(leaf, chosen)});
  }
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
    element.coordinates.push_back(static_cast<int64_t>(value(coordinate)));
  }
  return element;
}

void Witness::illustrate(Diagnostic& diagnostic) {
  Example example{a_.function.name, {}, {}, 0, a_.function.kind != ir::FunctionKind::Definition};
  std::vector<std::string> words;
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
      if (a_.function.kind == ir::FunctionKind::Definition)
        say(fmt::format("{} = {}", leaf.name, value(term)));
    } else if (leaf.role != Role::Exit) {
      example.complete = false;
    }
  }
  if (needs_overflow_) blame_overflow(diagnostic);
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
  for (const Overflow& overflow : a_.trace.overflows) {
    for (const Term term :
         {overflow.term, apart_ ? a_.threads.second(overflow.term, *apart_) : overflow.term}) {
      const Node& node = t_[term];
      if (node.kind != Kind::Overflow || !contains(t_, formula_, term) || value(term) == value(node.args[0]))
        continue;
      diagnostic.notes.insert(diagnostic.notes.begin(), {diagnostic.span, "so " + diagnostic.message});
      diagnostic.span = a_.function[overflow.op].span;
      diagnostic.message = fmt::format("this may not fit in `{}`", ir::name_of(node.type()));
      diagnostic.label = fmt::format("{} wraps to {}", value(node.args[0]), value(term));
      return;
    }
  }
  diagnostic.message = "a value wraps around, and so " + diagnostic.message;
}

}  // namespace safecuda::checker
