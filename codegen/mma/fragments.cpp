#include "codegen/mma/fragments.h"

#include "codegen/mma/product.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

Layout without_ones(Layout layout) {
  for (auto* digits : {&layout.registers, &layout.threads})
    std::erase_if(*digits, [](const Digit& digit) { return digit.size == 1; });
  return layout;
}

Layout scalar_factor_layout(const Product& product, const Factor& factor) {
  const int axis = factor.operand;
  const Digit dealt{factor.ways, axis, factor.run};
  return {
      {{product.depth, 1 - axis, 1}, {factor.run, axis, 1}, {factor.blocks, axis, factor.run * factor.ways}},
      axis == 0 ? std::vector<Digit>{{product.b.ways}, dealt} : std::vector<Digit>{dealt, {product.a.ways}}};
}

}  // namespace

Layout accumulator_layout(const Product& product) {
  const Factor& a = product.a;
  const Factor& b = product.b;
  if (product.engine == Engine::Scalar) {
    return without_ones(
        {{{b.run, 1, 1}, {b.blocks, 1, b.run * b.ways}, {a.run, 0, 1}, {a.blocks, 0, a.run * a.ways}},
         {{b.ways, 1, b.run}, {a.ways, 0, a.run}}});
  }
  const int down = a.is_paired ? 2 : 1;
  const int across = b.is_paired ? 2 : 1;
  const int m = a.operand;
  const int n = b.operand;
  return without_ones({{{2, n, across},
                        {2, m, a.is_paired ? 1 : 8},
                        {across, n, 1},
                        {b.blocks / across, n, kFragmentColumns * across},
                        {a.blocks, m, kFragmentRows * a.ways}},
                       {{4, n, 2 * across},
                        {8, m, down},
                        {a.ways, m, kFragmentRows},
                        {b.ways, n, kFragmentColumns * b.blocks}}});
}

Layout factor_layout(const Product& product, const Factor& factor) {
  if (product.engine == Engine::Scalar) return without_ones(scalar_factor_layout(product, factor));
  const Factor& a = product.a;
  const Factor& b = product.b;
  const int word = product.word_elements();
  const int steps = product.steps();
  if (factor.operand == 0) {
    return without_ones(
        {{{word, 1, 1}, {2, 0, 8}, {2 * steps, 1, 4 * word}, {a.blocks, 0, kFragmentRows * a.ways}},
         {{4, 1, word}, {8, 0, 1}, {a.ways, 0, kFragmentRows}, {b.ways}}});
  }
  return without_ones({{{word, 0, 1}, {2 * steps, 0, 4 * word}, {b.blocks, 1, kFragmentColumns}},
                       {{4, 0, word}, {8, 1, 1}, {a.ways}, {b.ways, 1, kFragmentColumns * b.blocks}}});
}

MmaLayouts mma_layouts(const Lowering& lowering, OpId mma, const Group&) {
  const Product product = plan_products(lowering).at(mma);
  const auto layout_of = [&](const Factor& factor) {
    return factor.is_box ? std::nullopt : std::optional(factor_layout(product, factor));
  };
  return {layout_of(product.a), layout_of(product.b), accumulator_layout(product)};
}

}  // namespace safecuda::codegen
