// The engine in which each thread loads its lines of both operands, and multiplies each pair of them.
#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/layout/algebra.h"
#include "codegen/passes/shorthand.h"
#include "codegen/products/factors.h"
#include "codegen/products/products.h"

namespace safecuda::codegen {
namespace {

constexpr int kSlabDepth = 4;   // How much of k a thread holds at once,
constexpr int kTripDepth = 16;  // and how much one trip of its loop covers.
constexpr int kMaxUnrolledProducts = 1024;

struct ScalarFactor : Factor {
  int run = 1;  // The neighbouring lines in one of its blocks.
};

struct ScalarPlan : Product {
  ScalarFactor a;
  ScalarFactor b;

  Layout layout_of(const ScalarFactor& factor) const {
    const int axis = factor.operand;
    const Digit dealt{factor.ways, axis, factor.run};
    return without_unit_digits(
        {{{depth, 1 - axis, 1}, {factor.run, axis, 1}, {factor.blocks, axis, factor.run * factor.ways}},
         axis == 0 ? Digits{{b.ways}, dealt} : Digits{dealt, {a.ways}}});
  }

  Layout accumulator_layout() const {
    return without_unit_digits(
        {{{b.run, 1, 1}, {b.blocks, 1, b.run * b.ways}, {a.run, 0, 1}, {a.blocks, 0, a.run * a.ways}},
         {{b.ways, 1, b.run}, {a.ways, 0, a.run}}});
  }
};

class LineReader : FactorReader {
 public:
  LineReader(Builder& builder, const ScalarPlan& plan, const ScalarFactor& factor)
      : FactorReader(builder, plan, factor, plan.layout_of(factor), factor.operand == 0 ? plan.b.ways : 1,
                     factor.run),
        plan_(plan),
        factor_(factor) {}

  // For each of the thread's lines, `count` elements from `base + first` along k. The base is a multiple of
  // kTripDepth, and 0 for a tile.
  std::vector<Registers> elements(OpId base, int first, int count) const {
    const int lines = factor_.blocks * factor_.run;
    std::vector all(lines, Registers(count));
    const int size = size_of(factor_.stored);
    int run = factor_.is_k_major ? std::gcd(std::gcd(first, count), kWideAccessBytes / size)
                                 : std::gcd(factor_.run, factor_.lines);
    while (run > 1 && (box_ == nullptr || !has_aligned_rows(b_.function(), *box_, run * size))) run /= 2;
    const int line_run = factor_.is_k_major ? 1 : run;
    for (int k = 0; k < count; k += run / line_run) {
      for (int i = 0; i < lines; i += line_run) {
        const int line = i / factor_.run * factor_.run * factor_.ways + i % factor_.run;
        const Registers values =
            box_ == nullptr
                ? std::vector{registers_[i * plan_.depth + first + k]}
                : load_run(
                      {clamped(b_.plus(first_line_, line), last_first_line_ + line, factor_.lines - line_run),
                       b_.plus(base, first + k)},
                      run);
        for (int j = 0; j < run; j++)
          (factor_.is_k_major ? all[i][k + j] : all[i + j][k]) = b_.convert(values[j], plan_.sum);
      }
    }
    return all;
  }

 private:
  const ScalarPlan& plan_;
  const ScalarFactor& factor_;
};

OpId multiply_add(Builder& builder, OpId a, OpId b, OpId sum) {
  const Type type = builder[sum].type;
  if (is_float(type)) return builder.primitive(OpKind::Math, type, {a, b, sum}, MathFunction::Fma);
  return builder.plus(builder.binary(OpKind::Mul, a, b), sum);
}

// Adds the products from `base + first` to `base + last` along k, in order.
void add_products(Builder& builder, const LineReader& a, const LineReader& b, OpId base, int first, int last,
                  Registers& sums) {
  for (; first < last; first += kSlabDepth) {
    const int count = std::min(kSlabDepth, last - first);
    const auto rows = a.elements(base, first, count);
    const auto columns = b.elements(base, first, count);
    for (int k = 0; k < count; k++) {
      for (size_t i = 0; i < sums.size(); i++)
        sums[i] = multiply_add(builder, rows[i / columns.size()][k], columns[i % columns.size()][k], sums[i]);
    }
  }
}

class MultiplyAdds final : public Engine {
 public:
  bool take(const Product& product) override {
    const auto cost = [](ScalarPlan& trial) {
      for (ScalarFactor* factor : {&trial.a, &trial.b}) {
        const int share = ceil_div(factor->lines, factor->ways);
        const bool has_neighbours = factor->is_box ? !factor->is_k_major : factor->operand == 1;
        factor->run = has_neighbours ? std::gcd(share, kWideAccessBytes / size_of(factor->stored)) : 1;
        factor->blocks = share / factor->run;
      }
      const int rows = trial.a.blocks * trial.a.run;
      const int columns = trial.b.blocks * trial.b.run;
      return std::optional(std::pair(rows * columns + rows + columns, columns));
    };
    const ScalarPlan plan{product, {factor_of(product, 0)}, {factor_of(product, 1)}};
    plans_.emplace(product.mma, *cheapest_split(plan, product.group.threads, cost));
    return true;
  }

  ProductLayouts layouts(OpId mma) const override {
    const ScalarPlan& plan = plans_.at(mma);
    return {plan.layout_of(plan.a), plan.layout_of(plan.b), plan.accumulator_layout()};
  }

  bool wants_staged(OpId mma, int operand, const Provenance& /*provenance*/) const override {
    const ScalarPlan& plan = plans_.at(mma);
    return !is_cheap_to_hold(plan.layout_of(operand == 0 ? plan.a : plan.b), plan.sum);
  }

  OpId write(Builder& builder, OpId mma) override {
    const ScalarPlan& plan = plans_.at(mma);
    Registers sums = add_split(builder, mma_parts(builder[mma]).accumulator, plan.accumulator_layout());
    const LineReader a(builder, plan, plan.a);
    const LineReader b(builder, plan, plan.b);
    const OpId zero = builder.i32(0);
    const int trips = plan.depth / kTripDepth;
    const bool loops =
        plan.a.is_box && plan.b.is_box && trips > 1 && std::ssize(sums) * plan.depth > kMaxUnrolledProducts;
    const int looped = loops ? trips * kTripDepth : 0;
    if (loops) {
      const Registers variables = add_variables(builder, sums, "sum");
      add_rolled_loop(builder, zero, builder.i32(looped), kTripDepth, [&](OpId k) {
        Registers partial = get_each(builder, variables);
        add_products(builder, a, b, k, 0, kTripDepth, partial);
        set_each(builder, variables, partial);
      });
      sums = get_each(builder, variables);
    }
    add_products(builder, a, b, zero, looped, plan.depth, sums);
    return add_join(builder, builder[mma], std::move(sums), plan.accumulator_layout());
  }

 private:
  std::unordered_map<OpId, ScalarPlan> plans_;
};

}  // namespace

std::unique_ptr<Engine> multiply_add_engine() { return std::make_unique<MultiplyAdds>(); }

}  // namespace safecuda::codegen
