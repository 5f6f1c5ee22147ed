// The table of passes, and the engines that it gives products to.
#include <gtest/gtest.h>

#include "base/error.h"
#include "checker/checker.h"
#include "codegen/codegen.h"
#include "frontend/frontend.h"
#include "ir/nvidia/machine.h"
#include "ir/text/printer.h"

namespace safecuda::codegen {
namespace {

Function checked_product(int threads) {
  const std::string source =
      "__global__ void product(int k, const half a[64][k], const half b[k][64], float c[64][64])\n"
      "    @ {block == 1, thread == " +
      std::to_string(threads) +
      "} {\n"
      "  auto sums = zeros<float, 64, 64>();\n"
      "  for (int p = 0; p < k; p += 32) sums = mma(load<64, 32>(a, 0, p), load<32, 64>(b, p, 0), sums);\n"
      "  store(c, 0, 0, sums);\n"
      "}\n";
  Sources sources;
  Diagnostics diagnostics;
  Module module = frontend::elaborate(sources, sources.add("test.scu", source), {}, diagnostics);
  checker::check(module, {}, diagnostics);
  EXPECT_EQ(diagnostics.error_count(), 0);

  return module.functions.back();
}

TEST(Passes, EachLeavesTheStageThatTheNextNeeds) {
  const Function checked = checked_product(128);
  Function kernel = checked;
  Diagnostics diagnostics;
  for (const std::string_view name : pass_names())
    run_pass(name, kernel, default_target(), Variant::Aligned, diagnostics);
  EXPECT_EQ(kernel.stage, Stage::Lowered);
  EXPECT_EQ(print(kernel), print(lower(checked, default_target(), Variant::Aligned, diagnostics)));
}

TEST(Passes, OneRunsOnlyAtItsStage) {
  Function kernel = checked_product(128);
  Diagnostics diagnostics;
  EXPECT_THROW(run_pass("lower_everything", kernel, default_target(), Variant::Aligned, diagnostics),
               UsageError);
  try {
    run_pass("expand_tiles", kernel, default_target(), Variant::Aligned, diagnostics);
    FAIL();
  } catch (const UsageError& error) {
    EXPECT_STREQ(error.what(),
                 "`expand_tiles` needs a function at the stage `laid_out`, and `product` is at `checked`");
  }
}

TEST(Engines, TheFirstThatFitsTakesAProduct) {
  const auto engine_for = [](int threads, std::string_view arch) -> std::string_view {
    Diagnostics diagnostics;
    const Function kernel =
        lower(checked_product(threads), *find_target(arch), Variant::Aligned, diagnostics);
    for (const Op& op : kernel.ops) {
      if (is_instruction(op, Instruction::Wgmma)) return "wgmma";
      if (is_instruction(op, Instruction::MmaSync)) return "mma.sync";
    }
    return "multiply-adds";
  };
  EXPECT_EQ(engine_for(128, "sm_90"), "wgmma");
  EXPECT_EQ(engine_for(128, "sm_80"), "mma.sync");
  EXPECT_EQ(engine_for(64, "sm_90"), "mma.sync");
  EXPECT_EQ(engine_for(80, "sm_90"), "multiply-adds");
}

}  // namespace
}  // namespace safecuda::codegen
