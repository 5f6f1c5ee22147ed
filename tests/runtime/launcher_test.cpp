#include <random>
#include <set>

#include "runtime/cpu/cpu_queue.h"
#include "tests/runtime/calls.h"

namespace safecuda::runtime {
namespace {

class LauncherTest : public testing::Test {
 protected:
  // Binds a kernel with an empty body, and gives its scalars.
  std::vector<int64_t> bind(const std::string& parameters, const std::vector<Given>& givens,
                            const std::string& clauses = "") {
    const Program program = program_of(
        "struct P { float x; float y; };\n"
        "__device__ int padded(int n) { if (n % 2 == 0) return n; return n + 1; }\n"
        "__global__ void k(" +
        parameters + ") " + clauses + " {}");
    std::vector<int64_t> scalars;
    for (const ir::BoundArgument& bound :
         program.entry("k").launcher().bind(arguments_of(givens), queue).launch.arguments) {
      scalars.insert(scalars.end(), bound.fields.begin(), bound.fields.end());
    }
    return scalars;
  }

  template <typename Error = LaunchError>
  testing::AssertionResult refuses(std::string_view words, const std::string& parameters,
                                   const std::vector<Given>& givens, const std::string& clauses = "") {
    return fails_with<Error>(words, [&] { bind(parameters, givens, clauses); });
  }

  using Scalars = std::vector<int64_t>;

  CpuQueue queue;
  std::array<float, 1024> memory{};
  float* x = memory.data();
};

TEST_F(LauncherTest, InfersThroughArithmetic) {
  EXPECT_EQ(bind("int m, long n, float a[m][n]", {kInfer, kInfer, array(x, {3, 0})}), (Scalars{3, 0}));
  EXPECT_EQ(bind("int rows, float a[rows + 1]", {kInfer, array(x, {8})}), Scalars{7});
  EXPECT_EQ(bind("float a[2 * pairs], unsigned pairs", {array(x, {8}), kInfer}), Scalars{4});
  EXPECT_EQ(bind("int n, float a[n * n]", {kInfer, array(x, {81})}), Scalars{9});
  EXPECT_EQ(bind("int bits, float a[1 << bits]", {kInfer, array(x, {256})}), Scalars{8});
  EXPECT_EQ(bind("int n, float a[64 - n]", {kInfer, array(x, {60})}), Scalars{4});
  EXPECT_EQ(bind("int m, int ld, const float a[m * ld], const float b[m]",
                 {kInfer, kInfer, array(x, {35}), array(x, {5})}),
            (Scalars{5, 7}));
}

TEST_F(LauncherTest, NeverGuesses) {
  EXPECT_TRUE(refuses<UsageError>("`n`", "int n, float a[ceil_div(n, 4)]", {kInfer, array(x, {3})}));
  EXPECT_TRUE(refuses<UsageError>("`n`", "int n, float a[n % 4]", {kInfer, array(x, {3})}));
  EXPECT_TRUE(
      refuses<UsageError>("`m`, `n`", "int m, int n, float a[m * n]", {kInfer, kInfer, array(x, {6})}));
  EXPECT_TRUE(refuses<UsageError>("`n`", "int m, int n, float a[m * n]", {number(0), kInfer, array(x, {0})}));
  EXPECT_TRUE(refuses("7 for `2 * n`", "int n, float a[2 * n]", {kInfer, array(x, {7})}));
  EXPECT_TRUE(refuses("300 for `n`", "int8_t n, float a[n]", {kInfer, array(x, {300})}));
}

TEST_F(LauncherTest, InfersStrides) {
  const std::string rows = "int m, int n, int ld, float a[m][n] stride(ld, 1)";
  EXPECT_EQ(bind(rows, {kInfer, kInfer, kInfer, array(x, {3, 4}, {10, 1})}), (Scalars{3, 4, 10}));
  EXPECT_EQ(bind(rows, {kInfer, kInfer, kInfer, array(x, {1, 4}, {1, 1})}), (Scalars{1, 4, 4}));
  EXPECT_TRUE(
      refuses("the stride 1 along dimension 1", rows, {kInfer, kInfer, kInfer, array(x, {3, 4}, {1, 3})}));
  EXPECT_TRUE(refuses("negative", rows, {kInfer, kInfer, number(-4), array(x + 8, {3, 4}, {-4, 1})}));
  EXPECT_TRUE(refuses("contiguous", "float a[3][4]", {array(x, {3, 4}, {5, 1})}));
  EXPECT_NO_THROW(bind("float a[1][4]", {array(x, {1, 4}, {77, 1})}));
}

TEST_F(LauncherTest, RunsHelpersInExtents) {
  EXPECT_NO_THROW(bind("int n, float a[padded(n)]", {number(5), array(x, {6})}));
  EXPECT_NO_THROW(bind("int n, float a[padded(n)]", {number(4), array(x, {4})}));
  EXPECT_TRUE(refuses("must have the shape [6]", "int n, float a[padded(n)]", {number(5), array(x, {5})}));
}

TEST_F(LauncherTest, RefusesInexactArithmetic) {
  EXPECT_TRUE(refuses("overflows", "long n", {number(int64_t{1} << 32)}, "requires(n * n < 100)"));
  EXPECT_TRUE(refuses("zero", "int n", {number(0)}, "@ {block == 64 / n}"));
  EXPECT_NO_THROW(bind("int n", {number(0)}, "requires(n == 0 || 64 / n > 2)"));
  EXPECT_TRUE(refuses("cannot hold 4294967296", "int n", {number(int64_t{1} << 32)}));
}

TEST_F(LauncherTest, RoundsAsTheDeviceDoesWhateverItsCallerHasSet) {
  const ir::StandardRounding restored;
  std::fesetround(FE_DOWNWARD);
  EXPECT_NO_THROW(bind("float x", {number(1)}, "requires(x / 3 == 0.33333334f && 1.0f / 3 == 0.33333334f)"));
  EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
}

TEST_F(LauncherTest, QuotesAFailedCondition) {
  EXPECT_TRUE(refuses("n % 64 == 0", "int n", {number(100)}, "requires(n % 64 == 0)"));
  EXPECT_TRUE(refuses("n = 100", "int n", {number(100)}, "requires(n % 64 == 0)"));
}

TEST_F(LauncherTest, BoundsGridsAndArrays) {
  EXPECT_TRUE(refuses("negative", "int n", {number(-1)}, "@ {block == n}"));
  EXPECT_TRUE(refuses("negative", "int n", {number(-1)}, "@ {block == (0, n)}"));
  EXPECT_TRUE(refuses("2^31 - 1", "int n", {number(1 << 16)}, "@ {block == (n, n)}"));
  EXPECT_TRUE(refuses("negative", "int n, float a[n]", {number(-1), array(x, {-1})}));
  EXPECT_TRUE(refuses("2^40", "long n, float a[n]", {kInfer, array(x, {(int64_t{1} << 38) + 1})}));
  EXPECT_NO_THROW(bind("long n, float a[n]", {kInfer, array(x, {int64_t{1} << 38})}));
}

TEST_F(LauncherTest, ChecksTypeRankAndMemory) {
  EXPECT_TRUE(refuses("an array of int", "float a[4]", {array(x, {4}, {}, ir::Type::I32)}));
  EXPECT_TRUE(refuses("has 1 dimension", "float a[4]", {array(x, {4, 1})}));
  EXPECT_TRUE(refuses("is an array", "float a[4]", {number(1)}));
  EXPECT_TRUE(refuses("was given an array", "float a", {array(x, {1})}));
  EXPECT_TRUE(refuses("aligned to 4", "float a[4]", {array(reinterpret_cast<char*>(x) + 2, {4})}));
  EXPECT_TRUE(refuses("null", "float a[4]", {array(nullptr, {4})}));
  EXPECT_TRUE(
      refuses("a buffer of 15", "float a[4]", {{{.kind = Argument::Kind::Buffer, .data = x, .bytes = 15}}}));
  Given given = array(x, {4});
  given.argument.read_only = true;
  EXPECT_NO_THROW(bind("const float a[4]", {given}));
  EXPECT_TRUE(refuses("read-only", "float a[4]", {given}));
  given.argument.memory = 1;
  EXPECT_TRUE(refuses("is on GPU 1", "const float a[4]", {given}));
}

TEST_F(LauncherTest, TakesStructsAsRows) {
  EXPECT_EQ(bind("int n, P p[n]", {kInfer, array(x, {5, 2})}), Scalars{5});
  EXPECT_EQ(bind("int n, P p[n]", {kInfer, array(x, {5, 8}, {}, ir::Type::U8)}), Scalars{5});
  EXPECT_TRUE(refuses("holds P", "int n, P p[n]", {kInfer, array(x, {5, 3})}));
  EXPECT_TRUE(refuses("holds P", "int n, P p[n]", {kInfer, array(x, {5, 2}, {}, ir::Type::I32)}));
}

TEST_F(LauncherTest, RefusesOverlapOnlyWhereOneIsWritten) {
  EXPECT_NO_THROW(bind("const float a[4], const float b[4]", {array(x, {4}), array(x, {4})}));
  EXPECT_NO_THROW(bind("const float a[4], float b[4]", {array(x, {4}), array(x + 4, {4})}));
  EXPECT_TRUE(refuses("overlaps `a`", "const float a[4], float b[4]", {array(x, {4}), array(x + 3, {4})}));
  EXPECT_TRUE(refuses("itself", "int s, float a[4][4] stride(s, 1)", {kInfer, array(x, {4, 4}, {3, 1})}));
  EXPECT_NO_THROW(bind("int s, const float a[4][4] stride(s, 1)", {kInfer, array(x, {4, 4}, {0, 1})}));
  const std::string halves = "float a[3][4] stride(8, 1), float b[3][4] stride(8, 1)";
  EXPECT_NO_THROW(bind(halves, {array(x, {3, 4}, {8, 1}), array(x + 4, {3, 4}, {8, 1})}));
  EXPECT_TRUE(refuses("overlaps", halves, {array(x, {3, 4}, {8, 1}), array(x + 5, {3, 4}, {8, 1})}));
}

TEST_F(LauncherTest, TheCpuDevicePicksAFewBlocks) {
  const auto blocks_under = [&](const std::string& clause, const std::string& pattern) {
    int count = 0;
    launch(program_of("__global__ void k(int n[1]) @ {" + clause + "} { " + pattern +
                      " atomic_store(&n[0], gridDim.x); }"),
           queue, {array(&count, {1}, {}, ir::Type::I32)});
    return count;
  };
  EXPECT_EQ(blocks_under("block >= 1", ""), 3);
  EXPECT_EQ(blocks_under("block >= 5", ""), 5);
  EXPECT_EQ(blocks_under("block >= 2", "invoke(block:2) {}"), 4);
}

std::multiset<int64_t> bytes_of(int64_t start, const ArrayLayout& layout) {
  const std::span<const Dimension> d = layout.dimensions;
  std::multiset<int64_t> bytes;
  for (int64_t i = 0; i < d[0].extent * d[1].extent * layout.element_bytes; i++) {
    const int64_t element = i / layout.element_bytes;
    const int64_t offset = element / d[1].extent * d[0].stride + element % d[1].extent * d[1].stride;
    bytes.insert(start + offset * layout.element_bytes + i % layout.element_bytes);
  }
  return bytes;
}

TEST(ArrayLayout, NeverMissesAnOverlap) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
  const std::array<char, 32> memory{};
  for (int trial = 0; trial < 20000; trial++) {
    const std::array<Dimension, 4> dimensions = {
        {{below(4), below(9)}, {below(4), below(4)}, {below(4), below(9)}, {below(4), below(4)}}};
    const ArrayLayout first{std::span(dimensions).first(2), 1 + below(2)};
    const ArrayLayout second{std::span(dimensions).last(2), 1 + below(2)};
    const int64_t start = below(32);
    const std::multiset<int64_t> own = bytes_of(16, first);
    const bool shares =
        std::ranges::any_of(bytes_of(start, second), [&](int64_t byte) { return own.contains(byte); });
    ASSERT_TRUE(!shares || may_overlap(&memory[16], first, &memory[start], second)) << trial;
    ASSERT_TRUE(std::ranges::adjacent_find(own) == own.end() || may_overlap_itself(first)) << trial;
  }
}

}  // namespace
}  // namespace safecuda::runtime
