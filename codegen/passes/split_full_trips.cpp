// With `first + j < n` as its guard, `for (j = 0; j < 4; j++) if (guard) body` becomes
//
//   if (the guard holds for j = 0, 1, 2 and 3) for (j = 0; j < 4; j++) body; else the loop as written
//
// A bound of `min(4, rest)` is a guard too. The test only computes values, so it needs no proof.
#include <algorithm>
#include <unordered_set>

#include "codegen/analysis/integers.h"
#include "codegen/analysis/neighbours.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {
namespace {

constexpr size_t kMaxCopiedOps = 400;

// The outcome that a condition has on a full trip.
struct Guard {
  OpId user;  // An If or a Select.
  OpId condition;
  bool outcome = true;
};

class Splitter {
 public:
  Splitter(Function& kernel, OpId loop) : kernel_(kernel), loop_(loop), rule_(kernel[loop]) {
    walk(kernel, kernel[loop].body(), [&](OpId id) { body_.push_back(id); });
  }

  // Appends what stands for the loop, or gives false if the loop should stay as it is.
  bool split(Builder& b) {
    if (!is_worth_copying() || !find_full_bound(b)) return false;
    find_guards();
    if (guards_.empty() && full_bound_ == rule_.bound) return false;

    const OpId copy = unguarded_copy(b);
    const OpId choice = b.add(OpKind::If, Type::Void, {makes_every_trip(b)});
    kernel_[choice].regions = {{copy}, {loop_}};
    if (full_bound_ != rule_.bound) move_bound_inside();
    return true;
  }

 private:
  // A collective must stay in one place, and a Check is known by its id. A local array would take its bytes
  // twice.
  bool is_worth_copying() const {
    const auto is_fixed = [&](OpId id) {
      const OpKind kind = kernel_[id].kind;
      return effect_of(kind) == Effect::Collective || is_loop(kind) || kind == OpKind::Check ||
             kind == OpKind::Asm ||
             (kind == OpKind::Local && kernel_[id].info<StorageInfo>().bytes > kMaxBytesInRegisters);
    };
    const auto gains = [&](OpId id) {
      if (!is_access(kernel_[id].kind)) return false;
      return std::ranges::count(loops_over_neighbours(kernel_, kernel_[id]), loop_) > 0 ||
             steps_through_a_local(kernel_[id]);
    };
    return body_.size() <= kMaxCopiedOps && std::ranges::none_of(body_, is_fixed) &&
           std::ranges::any_of(body_, gains);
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
    for (const OpId id : body_) {
      const Op& op = kernel_[id];
      const auto uses = [&](const std::unordered_set<OpId>& values) {
        return std::ranges::any_of(op.operands, [&](OpId operand) { return values.contains(operand); });
      };
      if (effect_of(op.kind) != Effect::Pure || uses(opaque)) opaque.insert(id);
      if (uses(counted)) counted.insert(id);
      if (op.kind != OpKind::If && op.kind != OpKind::Select) continue;
      const OpId condition = op.operands.front();
      if (!counted.contains(condition) || opaque.contains(condition) || !is_comparison(condition)) continue;
      const bool only_leaves =
          op.kind == OpKind::If && op.body().size() == 1 && kernel_[op.body().front()].kind == OpKind::Exit;
      guards_.push_back({id, condition, !only_leaves});
    }
  }

  // An equality, as in `j == lane`, would never hold on every trip.
  bool is_comparison(OpId condition) const {
    const OpKind kind = kernel_[condition].kind;
    return kind == OpKind::Lt || kind == OpKind::Le || kind == OpKind::And || kind == OpKind::Or ||
           kind == OpKind::Not;
  }

  OpId makes_every_trip(Builder& b) {
    OpId all = b.binary(OpKind::Eq, rule_.bound, full_bound_);
    const OpId step = b.convert(rule_.step, rule_.type);
    OpId counter = rule_.start;
    for (Wide trip = 0; trip < trips_; trip++) {
      Replacements values = {{loop_, counter}};
      compute_conditions(b, values);
      for (const Guard& guard : guards_)
        all = b.both(all, b.equals(values.at(guard.condition), guard.outcome ? 1 : 0));
      counter = b.binary(rule_.advance(), counter, step);
    }
    return all;
  }

  // Copies what the guards are computed from, without the checker's facts, which held only in place.
  void compute_conditions(Builder& b, Replacements& values) {
    std::unordered_set<OpId> wanted;
    for (const Guard& guard : guards_) wanted.insert(guard.condition);
    for (auto id = body_.rbegin(); id != body_.rend(); ++id) {
      if (wanted.contains(*id)) wanted.insert(kernel_[*id].operands.begin(), kernel_[*id].operands.end());
    }
    for (const OpId id : body_) {
      if (!wanted.contains(id)) continue;
      Op op = kernel_[id];
      replace_operands(op, values);
      values[id] = b.add(op.kind, op.type, op.operands, op.attribute);
    }
  }

  OpId unguarded_copy(Builder& b) {
    Replacements copies;
    const OpId copy = clone(kernel_, loop_, copies);
    kernel_[copy].operands = {rule_.start, full_bound_, rule_.step};
    for (const Guard& guard : guards_)
      kernel_[copies.at(guard.user)].operands.front() = b.boolean(guard.outcome);
    return copy;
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
  OpId loop_;
  CountedLoop rule_;
  std::vector<OpId> body_;  // At any depth, in program order.
  OpId full_bound_;
  Wide trips_ = 0;
  std::vector<Guard> guards_;
};

}  // namespace

void split_full_trips(const Lowering& lowering) {
  rewrite_ops(lowering.kernel, [&](Builder& b, OpId id, const ThreadGroup&) {
    return b[id].kind == OpKind::For && Splitter(lowering.kernel, id).split(b) ? OpId{} : id;
  });
}

}  // namespace safecuda::codegen
