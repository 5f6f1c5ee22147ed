// Guesses the run of a store whose value a load of a shared cell, or of a slot, gives.
#include <ranges>

#include "checker/place/place.h"
#include "target/target.h"

namespace safecuda::checker {
namespace {

constexpr size_t kMostSources = 8;

class SourceGuesser {
 public:
  SourceGuesser(const Analysis& analysis, const Touch& load, const std::vector<const Touch*>& writes)
      : a_(analysis),
        t_(analysis.terms),
        load_(load),
        writes_(writes),
        declared_(*analysis.trace.declarations.at(backing_storage(analysis.function, load.memory.storage))),
        iterations_(analysis.trace.iterations(*load.at.context)) {}

  // Each loop that writes the cell brings the writes of its previous iteration, or else is in its first.
  std::vector<Source> for_cell() {
    Term given = t_.boolean(true);
    for (size_t depth = iterations_.size();; depth--) {
      std::vector<Term> run(iterations_.begin(), iterations_.begin() + static_cast<ptrdiff_t>(depth));
      given = go_back(given, run, [&](const Point& at) {
        return at.position < load_.at.position && common_depth(at, load_.at) == depth;
      });
      if (depth <= declared_.loops.size()) return sources_;
      const auto is_in_loop = [&](const Point& at) { return common_depth(at, load_.at) >= depth; };
      const Term k = std::exchange(run.back(), t_.add(run.back(), -1));
      go_back(given, run, is_in_loop);
      if (std::ranges::any_of(writes_, [&](const Touch* write) { return is_in_loop(write->at); }))
        given = t_.all({given, t_.zero(k)});
    }
  }

  // The producer is in the same iterations, less one for each slot that it has filled before its loop.
  std::vector<Source> for_slot() {
    const ir::OpId ring = a_.function[load_.memory.storage].operand();
    const size_t outer = declared_.loops.size();
    Wide lead = 0;
    for (const SlotUse& use : a_.trace.slot_uses) {
      const bool is_peeled = use.at.context->loops.size() == outer && use.end <= load_.at.position;
      if (use.ring == ring && a_.function[use.at.op].kind == ir::OpKind::Consume && is_peeled) lead--;
    }
    for (const SlotUse& fill : a_.trace.slot_uses) {
      if (fill.ring != ring || a_.function[fill.at.op].kind != ir::OpKind::Produce) continue;
      const std::vector<LoopId>& loops = fill.at.context->loops;
      std::vector<Term> run = iterations_;
      run.resize(loops.size(), t_.constant(0));
      if (loops.size() == outer) {
        lead++;
      } else {
        run[outer] = t_.add(run[outer], -lead);
      }
      const size_t earlier = sources_.size();
      go_back(t_.boolean(true), run, [&](const Point& at) { return fill.holds(at); });
      if (loops.size() == outer || iterations_.size() == outer) continue;
      // What shows that the two sides leave their loops together.
      for (Source& source : std::span(sources_).subspan(earlier)) {
        const Term last = in_run(a_.trace.loops[loops[outer]].last, source.run);
        source.ends.emplace_back(last, last);
        for (const Wide shift : {lead, lead - 1})
          source.ends.emplace_back(a_.trace.loops[load_.at.context->loops[outer]].last, t_.add(last, shift));
      }
    }
    return sources_;
  }

 private:
  Term in_run(Term term, const Run& run) {
    Rewriter rewriter(t_, kThread | kIteration);
    for (const auto& [symbol, value] : run) rewriter.replace(symbol, value);
    return rewriter(term);
  }

  Term hits(const Touch& write, const Run& run) {
    std::vector<Term> parts{in_run(write.at.condition, run)};
    for (size_t i = 0; i < write.coordinates.size(); i++)
      parts.push_back(t_.eq(in_run(write.coordinates[i], run), load_.coordinates[i]));
    return t_.all(parts);
  }

  // The one thread that can make the write: the same for all readers, or the same in each aligned group.
  Term only_thread(const Touch& write, Run run) {
    const Term writer = run[a_.trace.thread] = a_.threads.second(a_.trace.thread, {});
    std::vector<Term> parts = t_.conjuncts(hits(write, run));
    std::erase_if(
        parts, [&](Term part) { return !t_.has(part, kThread) || t_.has(part, kData | kExit | kNonlinear); });
    parts.push_back(a_.threads.first_holds_second(a_.trace.within_block(t_, declared_.scope), {}));
    const Term condition = t_.all(parts);
    Answer sample = a_.prover.solve(condition, Effort::Quick);
    if (!sample.model) return {};
    for (const Wide span : {a_.function.plan.threads, kWarpgroupSize, kWarpSize}) {
      const Term guess =
          t_.add(t_.scale(t_.div(a_.trace.thread, span), span), sample.model->value(writer) % span);
      if (rules_out(a_, {t_.all({condition, t_.negation(t_.eq(writer, guess))})}, Effort::Quick))
        return guess;
    }
    return {};
  }

  // Through the wanted writes, last first, in these iterations. Adds to `given` that none of them is made.
  Term go_back(Term given, const std::vector<Term>& iterations,
               const std::function<bool(const Point&)>& is_wanted) {
    for (const Touch* write : writes_ | std::views::reverse) {
      if (t_.is(given, false) || !is_wanted(write->at)) continue;
      const ir::Op& op = a_.function[write->at.op];
      const std::vector<LoopId>& loops = write->at.context->loops;
      if (op.kind != ir::OpKind::Store || !a_.trace.values[op.operands.back().index] ||
          loops.size() != iterations.size() || sources_.size() == kMostSources)
        return t_.boolean(false);
      Source source{write, {}, given, {}};
      for (size_t depth = 0; depth < loops.size(); depth++)
        source.run[a_.trace.loops[loops[depth]].iteration] = iterations[depth];
      source.run[a_.trace.thread] = a_.threads.second(a_.trace.thread, {});
      if (t_.is(hits(*write, source.run), false)) continue;
      const Term writer = only_thread(*write, source.run);
      if (!writer) return t_.boolean(false);
      source.run[a_.trace.thread] = writer;
      for (size_t depth = 0; depth < loops.size(); depth++)
        source.ends.emplace_back(in_run(a_.trace.loops[loops[depth]].last, source.run), iterations[depth]);
      given = t_.all({given, t_.negation(hits(*write, source.run))});
      sources_.push_back(std::move(source));
    }
    return given;
  }

  const Analysis& a_;
  Terms& t_;
  const Touch& load_;
  const std::vector<const Touch*>& writes_;
  const Context& declared_;
  std::vector<Term> iterations_;
  std::vector<Source> sources_;
};

}  // namespace

std::vector<Source> guess_sources(const Analysis& analysis, const Touch& load,
                                  const std::vector<const Touch*>& writes) {
  const ir::Op& storage = analysis.function[load.memory.storage];
  if (storage.kind == ir::OpKind::Slot) return SourceGuesser(analysis, load, writes).for_slot();
  // What the front end relays through a cell of its own, the tracer follows.
  if (storage.info<ir::StorageInfo>().internal) return {};
  return SourceGuesser(analysis, load, writes).for_cell();
}

}  // namespace safecuda::checker
