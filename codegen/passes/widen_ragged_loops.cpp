// Where data says at which element a thread starts, `for (e = first; e < end; e++) use(a[e])` becomes
//
//   if (there are 8 elements or more, and the aligned runs of 8 that hold them lie inside `a`)
//     for (base = first & -8; base < end; base += 8) { load the run; use each element from `first` to before
//     `end`; }
//   else the loop as written
//
// The lanes of a warp read far apart, so no cache keeps the rest of what a load has fetched until a later
// trip.
#include <algorithm>
#include <map>

#include "codegen/analysis/integers.h"
#include "codegen/analysis/neighbours.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

constexpr int kFetchedBytes = 64;  // At a time, from global memory.
constexpr int kLongestRun = 16;

// Lanes sit out some trips at both ends of their range, which only a light body can afford.
constexpr int kMostWork = 64;
constexpr int kWorkOfFunction = 16;

int work_in(const Function& kernel, const Region& body) {
  int work = 0;
  walk(kernel, body, [&](OpId id) {
    const Op& op = kernel[id];
    const bool is_function = op.kind == OpKind::Div || op.kind == OpKind::Rem ||
                             (op.kind == OpKind::Math && op.info<MathFunction>() != MathFunction::Fma);
    work += is_loop(op.kind) ? kMostWork : is_function ? kWorkOfFunction : op.kind == OpKind::Const ? 0 : 1;
  });
  return work;
}

class RunLoader {
 public:
  RunLoader(const Lowering& lowering, const std::set<OpId>& written, OpId loop)
      : lowering_(lowering), written_(written), loop_(loop), rule_(kernel_[loop]) {}

  // Appends what stands for the loop, or gives false if the loop should stay as it is.
  bool widen(Builder& b) {
    if (rule_.down || constant_integer(kernel_, rule_.step) != 1 || size_of(rule_.type) < 4 ||
        rule_.type == Type::U64 || kernel_[loop_].info<LoopInfo>().unroll ||
        !starts_at_own_data(kernel_, rule_))
      return false;
    walk(kernel_, body(), [&](OpId id) { consider(id); });
    if (loads_.empty() || work_in(kernel_, body()) > kMostWork || !can_copy_loop(kernel_, loop_) ||
        !exits_from(kernel_, body()).empty())
      return false;

    const OpId last =
        b.binary(OpKind::Or, b.plus(b.convert(rule_.bound, Type::I64), rule_.slack()), run_ - 1);
    const OpId first = b.convert(rule_.start, Type::I64);
    OpId fits = b.both(b.binary(OpKind::Le, b.i64(0), first),
                       b.binary(OpKind::Le, first, b.plus(b.convert(rule_.bound, Type::I64), -run_)));
    for (const auto& [array, loads] : loads_)
      fits = b.both(fits, b.binary(OpKind::Lt, last, array_parts(kernel_[array]).extents.front()));
    b.branch(fits, [&] { add_loop_over_runs(b); }, [&] { b.append({loop_}); });
    kernel_[loop_].info<LoopInfo>().unroll = 2;
    return true;
  }

 private:
  const Region& body() const { return kernel_[loop_].body(); }

  void consider(OpId id) {
    if (kernel_[id].kind != OpKind::Load || kernel_[id].info<AccessInfo>().unsafe) return;
    const AccessParts parts = access_parts(kernel_, kernel_[id]);
    const auto& info = kernel_[parts.array].info<ArrayInfo>();
    const int size = size_of(info.element);
    if (std::ranges::count(kernel_.setup, parts.array) == 0 ||
        kernel_[parts.storage].kind != OpKind::Buffer || parts.coordinates.size() != 1 || info.offset != 0 ||
        constant_integer(kernel_, array_parts(kernel_[parts.array]).strides.front()) != size ||
        !are_equal(kernel_, parts.coordinates.front(), loop_) || written_.contains(parts.storage))
      return;
    loads_[parts.array].push_back(id);
    run_ = std::min(run_, kFetchedBytes / size);
  }

  Registers load_run(Builder& b, OpId array, OpId base) const {
    const Op& load = kernel_[loads_.at(array).front()];
    const int count = std::min(run_, kWideAccessBytes / size_of(load.type));
    Registers elements;
    for (int first = 0; first < run_; first += count) {
      const Access access = {array, b.boolean(true), {b.plus(b.convert(base, Type::I64), first)}};
      append(elements, lowering_.backend.load(b.at(load.span), access, count, load.info<AccessInfo>()));
    }
    return elements;
  }

  void add_loop_over_runs(Builder& b) const {
    LoopInfo info = kernel_[loop_].info<LoopInfo>();
    info.unroll = 1;
    const OpId base =
        b.add(OpKind::For, rule_.type,
              {b.binary(OpKind::And, rule_.start, -run_), rule_.bound, b.integer(rule_.type, run_)}, info);
    b.within(base, [&] {
      std::map<OpId, Registers> runs;
      for (const auto& [array, loads] : loads_) runs[array] = load_run(b, array, base);
      lowering_.backend.keep_order(b);
      for (int place = 0; place < run_; place++) {
        const OpId counter = b.at(kernel_[loop_].span).plus(base, place);
        b[counter].exact = place > 0;
        const OpId is_due =
            b.both(b.binary(OpKind::Le, rule_.start, counter), b.binary(rule_.test(), counter, rule_.bound));
        add_predicated(b, is_due, b.collect([&] { add_trip(b, counter, runs, place); }));
      }
    });
  }

  void add_trip(Builder& b, OpId counter, const std::map<OpId, Registers>& runs, int place) const {
    Replacements copies = {{loop_, counter}};
    for (const OpId id : body()) b.append({clone(kernel_, id, copies)});
    Region& trip = b.region();
    for (const auto& [array, loads] : loads_) {
      for (const OpId load : loads) {
        const OpId copy = copies.at(load);
        insert_before_each(kernel_, trip, Operands(&copy, 1), [&](Builder& there) {
          Op& op = kernel_[copy];
          op.operands = {access_parts(kernel_, op).guard, runs.at(array)[place], there.zero(op.type)};
          op.kind = OpKind::Select;
          op.attribute = {};
        });
      }
    }
  }

  const Lowering& lowering_;
  Function& kernel_ = lowering_.kernel;
  const std::set<OpId>& written_;
  OpId loop_;
  CountedLoop rule_;
  std::map<OpId, std::vector<OpId>> loads_;  // Of the counter's element, by their Array.
  int run_ = kLongestRun;
};

}  // namespace

void widen_ragged_loops(const Lowering& lowering) {
  if (lowering.variant != Variant::Aligned) return;
  const std::set<OpId> written = written_storages(lowering.kernel);
  rewrite_ops(lowering.kernel, [&](Builder& b, OpId id, const ThreadGroup&) {
    return b[id].kind == OpKind::For && RunLoader(lowering, written, id).widen(b) ? OpId{} : id;
  });
}

}  // namespace safecuda::codegen
