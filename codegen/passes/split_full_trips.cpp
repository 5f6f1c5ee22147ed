// With `first + j < n` as its guard, `for (j = 0; j < 4; j++) if (guard) body` becomes
//
//   if (the guard holds for j = 0, 1, 2 and 3) for (j = 0; j < 4; j++) body; else the loop as written
//
// A bound of `min(4, rest)` is a guard too, and so is a guard in a short loop inside. The test only computes
// values, so it needs no proof. Where data decides whether a constant array is read, the copy reads it
// anyway, and the test shows that this stays inside.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "codegen/analysis/integers.h"
#include "codegen/analysis/neighbours.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

constexpr size_t kMaxTestedTrips = 64;  // Of all the loops together.

// The outcome that a condition has on a full trip.
struct Guard {
  OpId user;  // An If or a Select.
  OpId condition;
  bool outcome = true;
};

class Splitter {
 public:
  Splitter(Function& kernel, const std::set<OpId>& written, OpId loop)
      : kernel_(kernel), written_(written), loop_(loop), rule_(kernel[loop]) {
    walk(kernel, kernel[loop].body(), [&](OpId id) { body_.push_back(id); });
  }

  // Appends what stands for the loop, or gives false if the loop should stay as it is.
  bool split(Builder& b) {
    if (!is_worth_copying() || !find_full_bound(b)) return false;
    find_guards();
    if (guards_.empty() && eager_.empty() && full_bound_ == rule_.bound) return false;
    const OpId is_full = makes_every_trip(b);
    if (!is_full || b.integer_of(is_full) == 0) return false;

    const OpId copy = unguarded_copy(b);
    const OpId choice = b.add(OpKind::If, Type::Void, {is_full});
    kernel_[choice].regions = {{copy}, {loop_}};
    if (full_bound_ != rule_.bound) move_bound_inside();
    return true;
  }

 private:
  bool is_worth_copying() const {
    const auto is_fixed = [&](OpId id) { return is_loop(kernel_[id].kind) && !is_short_loop(kernel_, id); };
    const bool is_nest = std::ranges::any_of(body_, [&](OpId id) { return is_loop(kernel_[id].kind); });
    const auto gains = [&](OpId id) {
      return is_access(kernel_[id].kind) &&
             (has_neighbours(id) || (!is_nest && steps_through_a_local(kernel_[id])));
    };
    return can_copy_loop(kernel_, loop_) && std::ranges::none_of(body_, is_fixed) &&
           std::ranges::any_of(body_, gains);
  }

  bool has_neighbours(OpId access) const {
    return std::ranges::count(loops_over_neighbours(kernel_, kernel_[access]), loop_) > 0;
  }

  bool steps_through_a_local(const Op& access) const {
    const AccessParts parts = access_parts(kernel_, access);
    return kernel_[parts.storage].kind == OpKind::Local &&
           std::ranges::any_of(parts.coordinates, [&](OpId coordinate) {
             return linear_form(kernel_, coordinate, Expansion::Offsets).terms.contains(loop_);
           });
  }

  // Finds a value that the bound never passes, a few steps from the start.
  bool find_full_bound(Builder& b) {
    CountedLoop full = rule_;
    const Op& bound = kernel_[full.bound];
    std::vector<OpId> candidates = {full.bound};
    if (full.advance() == OpKind::Add) {
      if (bound.kind == OpKind::Min) append(candidates, bound.operands);
      if (bound.range && bound.range->high <= kMaxMergedTrips)
        candidates.push_back(b.integer(bound.type, bound.range->high));
    }
    return std::ranges::any_of(candidates, [&](OpId candidate) {
      full.bound = full_bound_ = candidate;
      trips_ = constant_trips(kernel_, full).value_or(0);
      return trips_ > 1 && trips_ <= kMaxMergedTrips;
    });
  }

  void find_guards() {
    std::unordered_set<OpId> opaque;  // Not known before the loop runs.
    std::unordered_set<OpId> counted = {loop_};
    // For each operation, the outermost If of its loop that data decides.
    std::unordered_map<OpId, OpId> hiding;
    for (const OpId id : body_) {
      const Op& op = kernel_[id];
      const auto uses = [&](const std::unordered_set<OpId>& values, Operands operands) {
        return std::ranges::any_of(operands, [&](OpId operand) { return values.contains(operand); });
      };
      if (op.kind == OpKind::For) {
        counted.insert(id);
        walk(kernel_, op.body(), [&](OpId inner) { hiding.erase(inner); });
        continue;
      }
      if (effect_of(op.kind) != Effect::Pure || uses(opaque, op.operands)) opaque.insert(id);
      if (uses(counted, op.operands)) counted.insert(id);
      if (op.kind == OpKind::Load && hiding.contains(id) && !uses(opaque, op.operands) && can_read_anyway(id))
        eager_.emplace_back(id, hiding.at(id));
      if (op.kind != OpKind::If && op.kind != OpKind::Select) continue;
      const OpId condition = op.operands.front();
      if (op.kind == OpKind::If && opaque.contains(condition))
        walk(kernel_, {id}, [&](OpId inner) { hiding.emplace(inner, id); });
      if (!counted.contains(condition) || opaque.contains(condition) || !is_comparison(condition)) continue;
      const bool only_leaves =
          op.kind == OpKind::If && op.body().size() == 1 && kernel_[op.body().front()].kind == OpKind::Exit;
      guards_.push_back({id, condition, !only_leaves});
    }
  }

  bool can_read_anyway(OpId load) const {
    const AccessParts parts = access_parts(kernel_, kernel_[load]);
    return kernel_[parts.storage].kind == OpKind::Buffer && constant_integer(kernel_, parts.guard) == 1 &&
           has_neighbours(load) && !written_.contains(parts.storage);
  }

  // An equality, as in `j == lane`, would never hold on every trip.
  bool is_comparison(OpId condition) const {
    const OpKind kind = kernel_[condition].kind;
    return kind == OpKind::Lt || kind == OpKind::Le || kind == OpKind::And || kind == OpKind::Or ||
           kind == OpKind::Not;
  }

  // What those values are computed from in the loop, in program order, with its inner loops.
  std::vector<OpId> behind(std::vector<OpId> values) const {
    const std::set<OpId> wanted = reachable(std::move(values), [&](OpId id) {
      return is_primitive(kernel_[id].kind) && std::ranges::count(body_, id) > 0
                 ? Operands(kernel_[id].operands)
                 : Operands();
    });
    std::vector<OpId> found = body_;
    std::erase_if(found, [&](OpId id) { return !wanted.contains(id); });
    return found;
  }

  // The counters' values in each trip of the loop, and of the inner ones among those operations.
  std::vector<Replacements> trips_of(Builder& b, const std::vector<OpId>& ops) const {
    std::vector<Replacements> trips(1);
    const auto nest = [&](OpId loop, const CountedLoop& rule, Wide count) {
      const auto outside = [&](OpId id) { return b.constant_of(id) ? b.constant(*b.constant_of(id)) : id; };
      const OpId step = b.convert(outside(rule.step), rule.type);
      OpId counter = outside(rule.start);
      const std::vector<Replacements> outer = std::exchange(trips, {});
      for (Wide trip = 0; trip < count && trips.size() <= kMaxTestedTrips; trip++) {
        for (const Replacements& values : outer) trips.emplace_back(values)[loop] = counter;
        counter = b.binary(rule.advance(), counter, step);
      }
    };
    nest(loop_, rule_, trips_);
    for (const OpId id : ops) {
      if (kernel_[id].kind != OpKind::For) continue;
      const CountedLoop inner(kernel_[id]);
      nest(id, inner, constant_trips(kernel_, inner).value_or(0));
    }
    return trips;
  }

  // Copies operations without the checker's facts, which held only in place.
  void compute(Builder& b, const std::vector<OpId>& ops, Replacements& values) const {
    for (const OpId id : ops) {
      if (kernel_[id].kind == OpKind::For) continue;
      Op op = kernel_[id];
      replace_operands(op, values);
      values[id] = is_primitive(op.kind) ? b.primitive(op.kind, op.type, op.operands, op.attribute)
                                         : b.add(op.kind, op.type, op.operands, op.attribute);
    }
  }

  // Nothing if there are too many trips to test.
  OpId makes_every_trip(Builder& b) {
    std::vector<OpId> tested = mapped(guards_, &Guard::condition);
    for (const auto& [load, branch] : eager_)
      append(tested, access_parts(kernel_, kernel_[load]).coordinates);
    const std::vector<OpId> ops = behind(std::move(tested));
    std::vector<Replacements> trips = trips_of(b, ops);
    if (trips.size() > kMaxTestedTrips) return {};
    OpId all = b.binary(OpKind::Eq, rule_.bound, full_bound_);
    for (Replacements& values : trips) {
      compute(b, ops, values);
      for (const Guard& guard : guards_)
        all = b.both(all, b.equals(values.at(guard.condition), guard.outcome ? 1 : 0));
      for (const auto& [load, branch] : eager_) {
        Op read = kernel_[load];
        replace_operands(read, values);
        all = b.both(all, add_is_inside(b, access_parts(kernel_, read)));
      }
    }
    return all;
  }

  OpId unguarded_copy(Builder& b) {
    Replacements copies;
    const OpId copy = clone(kernel_, loop_, copies);
    kernel_[copy].operands = {rule_.start, full_bound_, rule_.step};
    for (const Guard& guard : guards_)
      kernel_[copies.at(guard.user)].operands.front() = b.boolean(guard.outcome);
    for (const auto& [load, branch] : eager_) read_before(copies.at(branch), load, branch, copies);
    return copy;
  }

  void read_before(OpId place, OpId load, OpId branch, const Replacements& copies) {
    std::vector<OpId> hidden = behind(kernel_[load].operands);
    std::erase_if(
        hidden, [&](OpId id) { return !contains(kernel_, branch, [&](OpId inner) { return inner == id; }); });
    hidden.push_back(load);
    Replacements values = copies;
    Region& body = kernel_[copies.at(loop_)].body();
    insert_before_each(kernel_, body, Operands(&place, 1),
                       [&](Builder& b) { compute(b.at(kernel_[load].span), hidden, values); });
    const Replacements early = {{copies.at(load), values.at(load)}};
    erase_ops(kernel_, body, [&](OpId id) { return early.contains(id); });
    walk(kernel_, body, [&](OpId id) { replace_operands(kernel_[id], early); });
  }

  // With a constant number of trips the guarded loop unrolls too, so a local array that it indexes stays in
  // registers.
  void move_bound_inside() {
    Op& loop = kernel_[loop_];
    insert_at(kernel_, loop.body(), 0, loop.span, [&](Builder& b) {
      b.branch(b.binary(rule_.test(), loop_, rule_.bound), [] {}, [&] { b.exit(loop_); });
    });
    loop.operands = {rule_.start, full_bound_, rule_.step};
    loop.range.reset();
  }

  Function& kernel_;
  const std::set<OpId>& written_;
  OpId loop_;
  CountedLoop rule_;
  std::vector<OpId> body_;  // At any depth, in program order.
  OpId full_bound_;
  Wide trips_ = 0;
  std::vector<Guard> guards_;
  std::vector<std::pair<OpId, OpId>> eager_;  // Loads, and the Ifs before which the copy makes them.
};

}  // namespace

void split_full_trips(const Lowering& lowering) {
  const std::set<OpId> written = written_storages(lowering.kernel);
  rewrite_ops(lowering.kernel, [&](Builder& b, OpId id, const ThreadGroup&) {
    return b[id].kind == OpKind::For && Splitter(lowering.kernel, written, id).split(b) ? OpId{} : id;
  });
}

}  // namespace safecuda::codegen
