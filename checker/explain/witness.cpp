#include "checker/explain/witness.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "checker/explain/examples.h"
#include "checker/logic/scrambling.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::checker {
namespace {

constexpr const char* kWiden =
    "compute it in a wider type, as in `(long)a * b`, or bound its operands with `requires`";

std::string wrap_of(ir::Type type, Wide exact) {
  return fmt::format("{} wraps to {}", exact, ir::integer_value(ir::integer_scalar(type, exact)));
}

}  // namespace

Witness::Witness(const Analysis& analysis, const Question& question, std::optional<Model> model)
    : a_(analysis),
      t_(analysis.terms),
      fault_(analysis.prover.with_axioms(question.fault, question.topic)),
      formula_(t_.all({fault_, t_.all(question.facts)})),
      apart_(question.apart),
      model_(std::move(model)) {
  std::vector<Term> before_listed_overflows;
  for (const ListedOverflow& listed : a_.trace.listed_overflows) {
    for (const Term iteration : for_each_thread(listed.iteration)) {
      if (contains(t_, fault_, iteration))
        before_listed_overflows.push_back(t_.lt(iteration, t_.constant(listed.from)));
    }
  }
  if (!t_.has(formula_, kOverflow) && before_listed_overflows.empty()) return;
  std::vector<Term> nothing_wraps;
  Rewriter unbounded(t_, kOverflow, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
    if (t_[term].kind != Kind::Overflow) return std::nullopt;
    nothing_wraps.push_back(t_.inside(args[0], t_.range(term)));
    return args[0];
  });
  unbounded_ = t_.all({unbounded(formula_), t_.all(before_listed_overflows)});
  without_wraps_ = t_.all({unbounded_, t_.all(nothing_wraps)});
}

std::optional<Model> Witness::find_convincing() {
  std::optional<Model> found = without_wraps_ ? with_checks_passing(without_wraps_) : std::nullopt;
  if (!found && without_wraps_) found = search(a_, without_wraps_, Effort::Full).model;
  return found ? found : with_checks_passing(formula_);
}

bool Witness::needs_overflow() {
  if (!without_wraps_ || holds(without_wraps_)) return false;
  Verdict verdict = a_.prover.solve(unbounded_, Effort::Full).verdict;
  if (verdict == Verdict::Unknown) verdict = search(a_, without_wraps_, Effort::Full).verdict;
  return verdict == Verdict::Impossible;
}

std::vector<Term> Witness::for_each_thread(Term term) {
  return apart_ ? std::vector{term, a_.threads.second(term, *apart_)} : std::vector{term};
}

Model& Witness::model() {
  if (!model_) throw InternalError("an example was asked of a fault that has none");
  return *model_;
}

std::optional<Model> Witness::with_checks_passing(Term formula) {
  std::vector<Term> passes;
  for (const Obligation& check : a_.trace.obligations) {
    if (!t_.has(check.claim, kData) || !t_.has(fault_, kData)) continue;
    for (const Term term : for_each_thread(t_.implies(check.at.condition, check.claim)))
      passes.push_back(term);
  }
  return passes.empty() ? std::nullopt : search(a_, t_.all({formula, t_.all(passes)}), Effort::Quick).model;
}

std::string Witness::message(const ir::Message& pieces, const std::vector<Term>& shown) {
  return ir::format_message(pieces, mapped(shown, [&](Term term) { return value(term); }));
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
  if (space_of(a_.function, array) != ir::OpKind::Buffer || ir::is_float(info.element) ||
      node.args[0] != t_.constant(array.index)) {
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
    if (misses_its_array(t_, term, model())) continue;
    const auto element = leaf.role == Role::Loaded ? input_element(term) : std::nullopt;
    if (element) {
      say(fmt::format("{}[{}] = {}", element->array, fmt::join(element->coordinates, "]["), value(term)));
      example.elements.push_back(*element);
    } else if (leaf.role == Role::Parameter) {
      if (a_.function.kind == ir::FunctionKind::Definition) describe_argument(term, arguments);
    } else if (leaf.role != Role::Exit) {
      example.complete = false;
      untracked |= leaf.role == Role::Opaque && !(leaf.op && a_.function[leaf.op].kind == ir::OpKind::Latch);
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
  if (needs_overflow()) {
    blame_overflow(diagnostic);
  } else {
    note_unsigned_wrap(diagnostic);
  }
  if (!holds(room_for_elements(t_, fault_))) {
    example.complete = false;
    diagnostic.remarks.insert(diagnostic.remarks.begin(),
                              "no such arrays have all the facts, but the checker does not count elements: "
                              "state the sizes that follow in `requires`");
  }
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

void Witness::illustrate_unless_overflow(Diagnostic& diagnostic) {
  if (!needs_overflow()) illustrate(diagnostic);
}

// Unsigned arithmetic may be meant to wrap, so the error keeps its code and its place.
void Witness::note_unsigned_wrap(Diagnostic& diagnostic) {
  std::vector<Term> nothing_wraps;
  Rewriter unbounded(t_, ~Traits{0}, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
    if (t_[term].kind != Kind::Wrap || holds_scrambled(t_, term)) return std::nullopt;
    nothing_wraps.push_back(t_.inside(args[0], t_.range(term)));
    return args[0];
  });
  // Other wraps may happen in the example, and lead to nothing.
  std::vector<Term> by_a_wrap = t_.conjuncts(fault_);
  try {
    std::erase_if(by_a_wrap, [&](Term conjunct) { return holds(unbounded(conjunct)); });
    if (by_a_wrap.empty()) return;
    const Term exact = unbounded(formula_);
    if (a_.prover.solve(t_.all({exact, t_.all(nothing_wraps)}), Effort::Quick).model) return;
  } catch (const TooLarge&) {
    return;  // Only a hash has such numbers.
  }
  const Term cause = t_.all(by_a_wrap);
  for (ir::OpId id{0}; id.index < std::ssize(a_.trace.values); id.index++) {
    const Term result = a_.trace.values[id.index];
    if (!result || t_[result].kind != Kind::Wrap || !a_.function[id].span.file) continue;
    for (const Term term : for_each_thread(result)) {
      if (t_[term].kind != Kind::Wrap || !contains(t_, cause, term)) continue;
      const Wide exact = value(t_[term].args[0]);
      if (exact == value(term)) continue;
      const ir::Type type = t_[term].type();
      diagnostic.notes.push_back(
          {a_.function[id].span,
           fmt::format("it takes this wrap in `{}`: {}", ir::name_of(type), wrap_of(type, exact))});
      diagnostic.remarks = {
          exact < 0 ? "an unsigned number cannot be negative: test for that first, or use a signed type"
                    : kWiden};
      return;
    }
  }
}

void Witness::blame_overflow(Diagnostic& diagnostic) {
  diagnostic.code = Code::Overflow;
  diagnostic.remarks = {kWiden};
  const auto blame = [&](ir::OpId op, Wide exact) {
    const ir::Type type = a_.function[op].type;
    diagnostic.notes.insert(diagnostic.notes.begin(), {diagnostic.span, "so " + diagnostic.message});
    diagnostic.span = a_.function[op].span;
    diagnostic.message = fmt::format("this may not fit in `{}`", ir::name_of(type));
    diagnostic.label = wrap_of(type, exact);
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
