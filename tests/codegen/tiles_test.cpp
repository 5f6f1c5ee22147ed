// What lowering must make of tiles for them to be fast. The cases test that it is right.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/io/render.h"
#include "checker/checker.h"
#include "codegen/codegen.h"
#include "frontend/frontend.h"
#include "ir/evaluate/primitive.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen {
namespace {

using namespace ir;

class Tiles : public testing::Test {
 protected:
  void lower_source(const std::string& source, std::string_view arch = "sm_80") {
    Diagnostics diagnostics;
    Module module = frontend::elaborate(sources_, sources_.add("test.scu", source), {}, diagnostics);
    checker::check(module, {}, diagnostics);
    if (diagnostics.error_count() > 0) throw std::runtime_error(render(diagnostics.all().front(), sources_));
    kernel_ = lower(module.functions.back(), *find_target(arch), Variant::Aligned, diagnostics);
    error_ = diagnostics.error_count() > 0 ? render(diagnostics.all().front(), sources_) : "";
  }

  int count(OpKind kind) const {
    int found = 0;
    walk(kernel_, kernel_.body, [&](OpId id) { found += kernel_[id].kind == kind ? 1 : 0; });
    return found;
  }

  int count(Instruction instruction) const {
    int found = 0;
    walk(kernel_, kernel_.body, [&](OpId id) { found += is_instruction(kernel_[id], instruction) ? 1 : 0; });
    return found;
  }

  // They are gone from the body, but not from the store.
  auto relayouts() const { return std::ranges::count(kernel_.ops, OpKind::Relayout, &Op::kind); }

  struct Access {
    AccessParts parts;
    int element = 0;
    int bytes = 0;
  };

  std::vector<Access> accesses_to(OpKind storage) const {
    std::vector<Access> accesses;
    walk(kernel_, kernel_.body, [&](OpId id) {
      const Op& op = kernel_[id];
      const bool is_wide =
          is_instruction(op, Instruction::LoadWide) || is_instruction(op, Instruction::StoreWide);
      if (!is_access(op.kind) && !is_wide) return;
      const AccessParts parts = access_parts(kernel_, op);
      if (kernel_[parts.storage].kind != storage) return;
      const int element = size_of(kernel_[parts.array].info<ArrayInfo>().element);
      accesses.push_back(
          {parts, element, is_access(op.kind) ? element : element * op.info<MachineInfo>().count});
    });
    return accesses;
  }

  // How many accesses to global memory there are of each size.
  std::map<int, int> widths() const {
    std::map<int, int> counts;
    for (const Access& access : accesses_to(OpKind::Buffer)) counts[access.bytes]++;
    return counts;
  }

  Bits evaluate(OpId id, int thread) const {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::ThreadId) return thread;
    if (op.kind == OpKind::Const) return op.info<Bits>();
    std::array<Bits, 3> values{};
    for (size_t i = 0; i < op.operands.size(); i++) values.at(i) = evaluate(op.operands[i], thread);
    return evaluator_of({op.kind, op.type, kernel_[op.operands.back()].type})(values[0], values[1],
                                                                              values[2]);
  }

  // The most words that lanes which are served together want from one bank.
  size_t worst_conflict() const {
    size_t worst = 0;
    for (const Access& access : accesses_to(OpKind::Shared)) {
      std::map<std::pair<int, Bits>, std::set<Bits>> words;
      for (int thread = 0; thread < kernel_.plan.threads; thread++) {
        if (evaluate(access.parts.guard, thread) == 0) continue;
        const Bits word = evaluate(access.parts.coordinates[0], thread) * access.element / 4;
        auto& wanted = words[{thread / (128 / std::max(access.bytes, 4)), word % 32}];
        wanted.insert(word);
        worst = std::max(worst, wanted.size());
      }
    }
    return worst;
  }

  Sources sources_;
  Function kernel_;
  std::string error_;
};

using Widths = std::map<int, int>;

TEST_F(Tiles, ATileThatCannotBeClippedHasWideAccessesAndNoMasks) {
  lower_source(R"(
    __global__ void k(const half a[64][64], half b[64][64]) @ {block == 2, thread == 128} {
      store(b, __blockId * 32, 0, load<32, 64>(a, __blockId * 32, 0));
    })");
  EXPECT_EQ(widths(), (Widths{{16, 4}}));
  EXPECT_EQ(count(OpKind::Lt) + count(OpKind::Le) + count(OpKind::If), 0);
}

TEST_F(Tiles, AnEdgeThatMayCutARunLeavesACopyWithNoMasks) {
  lower_source(R"(
    __global__ void k(int n, const float a[n], float b[n]) @ {block == ceil_div(n, 1024)} {
      store(b, __blockId * 1024, load<1024>(a, __blockId * 1024));
    })");
  const auto is_plain = [&](const Access& access) {
    return access.bytes == 16 && constant_of(kernel_, access.parts.guard);
  };
  EXPECT_GE(std::ranges::count_if(accesses_to(OpKind::Buffer), is_plain), 2);
}

TEST_F(Tiles, AContractCanSayThatNoRunIsCut) {
  lower_source(R"(
    __global__ void k(int n, const float a[n], float b[n]) @ {block == 1} requires(n % 4 == 0) {
      store(b, 0, load<1024>(a, 0));
    })");
  EXPECT_EQ(widths(), (Widths{{16, 2}}));
}

TEST_F(Tiles, SoftmaxNeverConvertsAndHasABarrierForEachReduction) {
  lower_source(R"(
    __global__ void k(int m, int n, const bfloat16 x[m][n], bfloat16 y[m][n]) @ {block == m, thread == 160} {
      auto t = cast<float>(load<1, 5120>(x, __blockId, 0, -INFINITY));
      auto e = exp(t - max<1>(t));
      store(y, __blockId, 0, e / sum<1>(e));
    })");
  EXPECT_EQ(relayouts(), 0);
  EXPECT_EQ(widths(), (Widths{{16, 8}}));
  EXPECT_EQ(count(OpKind::Barrier), 2);
  EXPECT_EQ(count(OpKind::Shuffle), 11);
}

TEST_F(Tiles, ALanesOwnProductDoesNotFuseWithASum) {
  for (const char* fold : {"sum(t * t)", "reduce(t, [](float x, float y) { return (x + y) * 3; })"}) {
    lower_source(fmt::format(R"(
      __global__ void k(const float a[32], float b[32]) @ {{block == 1, thread == 32}} {{
        auto t = load<32>(a, 0);
        b[__threadId] = {};
      }})",
                             fold));
    const std::string ptx = compile(kernel_, sources_, default_target(), Variant::Aligned).ptx;
    EXPECT_EQ(ptx.find("fma"), std::string::npos) << ptx;
  }
}

TEST_F(Tiles, RowsThatFitWarpsNeedNoSharedMemory) {
  lower_source(R"(
    __global__ void k(const float x[8][200], const float w[200], float y[8][200]) @ {block == 1, thread == 128} {
      auto t = load<8, 200>(x, 0, 0);
      store(y, 0, 0, where(iota<200>() < 150, t - sum<1>(t), 0) * load<200>(w, 0) + reshape<8, 200>(iota<1600>()));
    })");
  EXPECT_EQ(relayouts(), 0);
  EXPECT_EQ(kernel_.plan.shared_bytes, 0);
}

TEST_F(Tiles, AttentionStaysInTheAccumulatorsLayout) {
  for (const char* arch : {"sm_80", "sm_90"}) {
    lower_source(R"(
      __global__ void k(int n, const half q[64][32], const half k[n][32], const half v[n][32], float out[64][32])
          @ {block == 1, thread == 128} requires(n < 1 << 20) {
        auto query = load<64, 32>(q, 0, 0);
        auto sums = zeros<float, 64, 32>();
        auto top = full<float, 64, 1>(-INFINITY);
        auto total = zeros<float, 64, 1>();
        for (int i = 0; i < n; i += 64) {
          auto scores = mma(query, transpose(load<64, 32>(k, i, 0)), zeros<float, 64, 64>());
          scores = where(iota<64>() < n - i, scores, -INFINITY);
          auto next = max(top, max<1>(scores));
          auto weights = exp(scores - next);
          auto worth = exp(top - next);
          total = total * worth + sum<1>(weights);
          sums = mma(cast<half>(weights), load<64, 32>(v, i, 0), sums * worth);
          top = next;
        }
        store(out, 0, 0, sums / total);
      })",
                 arch);
    EXPECT_EQ(error_, "");
    EXPECT_EQ(relayouts(), 0) << arch;
  }
}

TEST_F(Tiles, ANarrowAccumulatorIsStoredWidelyWithoutScratch) {
  lower_source(R"(
    __global__ void k(const float bias[64], bfloat16 c[64][64]) @ {block == 1, thread == 128} {
      SHARED half a[64][16];
      store(c, 0, 0, mma(a, transpose(a), zeros<float, 64, 64>()) + load<64>(bias, 0));
    })");
  EXPECT_EQ(widths()[16], 4);
  EXPECT_EQ(widths()[4], 0);
  EXPECT_EQ(kernel_.plan.shared_bytes, 64 * 16 * 2);
}

TEST_F(Tiles, ConversionsHaveNoBankConflicts) {
  for (const char* type : {"int8_t", "half", "float", "double"}) {
    for (const auto& [rows, columns] : {std::pair(64, 64), {32, 128}, {128, 16}}) {
      lower_source(fmt::format(R"(
        __global__ void k(const {0} a[{1}][{2}], {0} b[{2}][{1}]) @ {{block == 1, thread == 128}} {{
          store(b, 0, 0, transpose(load<{1}, {2}>(a, 0, 0)));
        }})",
                               type, rows, columns));
      EXPECT_LE(worst_conflict(), 1) << type << " " << rows << " x " << columns;
      EXPECT_GE(widths().begin()->first, 8);
    }
  }
}

TEST_F(Tiles, ScratchShrinksToTheBudgetAndIsNamedWhereItCannot) {
  const auto transpose_within = [&](int bytes) {
    lower_source(fmt::format(R"(
      __global__ void k(const float a[64][64], float b[64][64]) @ {{block == 1, thread == 128, SMEM: {}B}} {{
        store(b, 0, 0, transpose(load<64, 64>(a, 0, 0)));
      }})",
                             bytes));
  };
  for (const int bytes : {20000, 9000, 1024, 16}) {
    transpose_within(bytes);
    EXPECT_EQ(error_, "");
    EXPECT_LE(kernel_.plan.shared_bytes, bytes);
    EXPECT_GE(kernel_.plan.shared_bytes, bytes / 2);
  }
  lower_source(R"(
    __global__ void k(const float a[256], float b[256]) @ {block == 1, thread == 128, SMEM: 0B} {
      store(b, 0, load<256>(a, 0) - sum(load<256>(a, 0)));
    })");
  EXPECT_NE(error_.find("the scratch of `sum`"), std::string::npos) << error_;
}

TEST_F(Tiles, ATileOfTooManyRegistersIsRefused) {
  lower_source(R"(
    __global__ void k(const float a[2049], float b[2049]) @ {block == 1, thread == 33} {
      store(b, 0, sort<0>(load<2049>(a, 0)));
    })");
  EXPECT_NE(error_.find("error[resource]: each thread would hold 4096 elements"), std::string::npos)
      << error_;
}

std::string matmul_within(int kilobytes) {
  return fmt::format(R"(
    __global__ void k(int n, const half a[128][n], const half b[n][128], half c[128][128])
        @ {{block == 1, thread == 256, SMEM: {}KB}} {{
      auto sums = zeros<float, 128, 128>();
      for (int p = 0; p < n; p += 32) sums = mma(load<128, 32>(a, 0, p), load<32, 128>(b, p, 0), sums);
      store(c, 0, 0, sums);
    }})",
                     kilobytes);
}

TEST_F(Tiles, APlainLoopOfProductsGoesThroughTma) {
  lower_source(matmul_within(64), "sm_90");
  EXPECT_GT(count(Instruction::TensorLoad), 0);
  EXPECT_GT(count(Instruction::TensorStore), 0);
  EXPECT_EQ(count(Instruction::CopyAsync), 0);
  EXPECT_TRUE(widths().empty());
}

TEST_F(Tiles, ARingIsAsDeepAsItsBudgetAllows) {
  for (const int kilobytes : {32, 48, 80}) {
    lower_source(matmul_within(kilobytes + 8));
    EXPECT_GT(count(Instruction::CopyAsync), 0);
    const auto ring = std::ranges::find(kernel_.ops, OpKind::Pipeline, &Op::kind);
    ASSERT_NE(ring, kernel_.ops.end());
    EXPECT_EQ(ring->info<PipelineInfo>().depth, kilobytes / 16);
  }
}

}  // namespace
}  // namespace safecuda::codegen
