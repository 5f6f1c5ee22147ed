// Which scratch the checker leaves to be cleared. The cases test what programs then see.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <stdexcept>

#include "base/io/render.h"
#include "checker/checker.h"
#include "frontend/frontend.h"

namespace safecuda::checker {
namespace {

bool is_scratch_cleared(std::string_view kernel, std::string_view host = "float t[n]; k(n, t);") {
  const std::string text = fmt::format(
      "struct P {{ float x, y; }}; __global__ void k{} __host__ void h(int n) requires(n > 1) {{ {} }}",
      kernel, host);
  Sources sources;
  Diagnostics diagnostics;
  ir::Module module = frontend::elaborate(sources, sources.add("test.scu", text), {}, diagnostics);
  check(module, {}, diagnostics);
  if (diagnostics.error_count() > 0) throw std::runtime_error(render(diagnostics, sources));
  return std::ranges::any_of(module.functions.back().ops, [](const ir::Op& op) {
    return op.kind == ir::OpKind::Scratch && op.info<ir::StorageInfo>().start == ir::Start::Zero;
  });
}

constexpr std::string_view kFill =
    "(int n, float a[n]) @ {block == ceil_div(n, 64), thread == 64} { if (rank(thread) < n) a[rank(thread)] "
    "= 1; }";

TEST(Scratch, IsNotClearedForAKernelThatFillsIt) {
  EXPECT_FALSE(is_scratch_cleared(kFill));
  EXPECT_FALSE(is_scratch_cleared(
      "(int n, float a[n]) { for (long i = rank(thread); i < n; i += size(thread)) a[i] = 1; }"));
  EXPECT_FALSE(
      is_scratch_cleared("(int n, float a[n]) @ {block == ceil_div(n, 512)} { store(a, __blockId * 512L, "
                         "full<float, 512>(1)); }"));
  EXPECT_FALSE(
      is_scratch_cleared("(int n, P a[n][n]) @ {block == n} { for (int j = __threadId; j < n; j += 256) "
                         "a[__blockId][j] = {1, 2}; }",
                         "P t[n][n]; k(n, t);"));
}

TEST(Scratch, IsClearedWhereTheKernelMayMissAnElement) {
  EXPECT_TRUE(
      is_scratch_cleared("(int n, float a[n]) @ {block == n / 64, thread == 64} { a[rank(thread)] = 1; }"));
  EXPECT_TRUE(is_scratch_cleared("(int n, float a[n]) @ {block == n, thread == 1} { a[__blockId] += 1; }"));
  EXPECT_TRUE(is_scratch_cleared("(int n, float a[1]) @ {block == min(n / 9, 1), thread == 1} { a[0] = 1; }",
                                 "float t[1]; k(n, t);"));
  EXPECT_TRUE(is_scratch_cleared("(int n, P a[n]) @ {block == n, thread == 1} { a[__blockId].x = 1; }",
                                 "P t[n]; k(n, t);"));
  EXPECT_TRUE(is_scratch_cleared(
      "(int n, float a[n]) @ {block == n, thread == 1} { float x; unsafe { x = a[0]; } a[__blockId] = x; }"));
}

TEST(Scratch, IsClearedWhereThatKernelIsNotItsFirstAndSureUse) {
  EXPECT_TRUE(is_scratch_cleared(kFill, "float t[n]; k(n - 1, t);"));
  EXPECT_TRUE(is_scratch_cleared(kFill, "float t[n][2]; k(2, t[0]);"));
  EXPECT_TRUE(is_scratch_cleared(kFill, "float t[n]; if (n > 5) k(n, t);"));
  EXPECT_TRUE(is_scratch_cleared(kFill, "float t[n]; for (int i = 5; i < n; i++) k(n, t);"));
  EXPECT_TRUE(is_scratch_cleared(kFill, R"(float t[n]; printf("%f", t[0]); k(n, t);)"));
}

}  // namespace
}  // namespace safecuda::checker
