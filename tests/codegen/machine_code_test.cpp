// What the PTX of small kernels must hold for them to be fast, and safe.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <future>

#include "base/io/files.h"
#include "base/io/render.h"
#include "checker/checker.h"
#include "codegen/codegen.h"
#include "codegen/nvidia/barrier_plan.h"
#include "frontend/frontend.h"
#include "ir/verify/verifier.h"

namespace safecuda::codegen {
namespace {

class MachineCode : public testing::Test {
 protected:
  void build(const std::string& source, const std::string& name = "test.scu") {
    Diagnostics diagnostics;
    module_ = frontend::elaborate(sources_, sources_.add(name, source), {}, diagnostics);
    checker::check(module_, {}, diagnostics);
    if (diagnostics.error_count() > 0) throw std::runtime_error(render(diagnostics.all().front(), sources_));
    Diagnostics overruns;
    kernel_ = lower(module_.functions.back(), default_target(), ir::Variant::Aligned, overruns);
    ir::verify(kernel_);
    ptx_ = ptx_of(ir::Variant::Aligned);
  }

  std::string ptx_of(ir::Variant variant) const {
    return compile(kernel_, sources_, default_target(), variant).ptx;
  }

  int count(std::string_view text) const {
    int found = 0;
    for (size_t at = ptx_.find(text); at != std::string::npos; at = ptx_.find(text, at + 1)) found++;
    return found;
  }

  // As in "0 2 0.1": the bases, then each stride's parameter and dimension.
  std::string needs() const {
    const ir::AlignmentNeeds needs = alignment_needs(kernel_);
    std::string text;
    for (const int base : needs.bases) text += fmt::format(" {}", base);
    for (const auto& stride : needs.strides)
      text += fmt::format(" {}.{}", stride.parameter, stride.dimension);
    return text.empty() ? text : text.substr(1);
  }

  Sources sources_;
  ir::Module module_;
  ir::Function kernel_;
  std::string ptx_;
};

TEST_F(MachineCode, AnIndexFromAHelperStillMerges) {
  build(R"(
    __device__ int column(int i) { return __threadId * 4 + i; }
    __global__ void k(const float a[128], float b[128]) @ {block == 1, thread == 32} {
      for (int i = 0; i < 4; i++) b[column(i)] = a[column(i)];
    })");
  EXPECT_EQ(count("ld.global.nc.v4"), 1) << ptx_;
  EXPECT_EQ(count("st.global.v4"), 1);
}

TEST_F(MachineCode, AGuardedTailKeepsWideAccessesOnlyInTheAlignedVariant) {
  build(read_file(SAFECUDA_SOURCE_DIR "/examples/add.scu"));
  EXPECT_EQ(count("ld.global.nc.v4"), 2) << ptx_;
  EXPECT_EQ(count("st.global.v4"), 1);
  EXPECT_EQ(needs(), "1 2 3");
  ptx_ = ptx_of(ir::Variant::General);
  EXPECT_EQ(count(".v4") + count(".v2"), 0);
}

TEST_F(MachineCode, EachWayToWriteATailMerges) {
  build(read_file(SAFECUDA_SOURCE_DIR "/tests/cases/codegen/guarded_tails.scu"));
  EXPECT_EQ(count("st.global.v4"), 3) << ptx_;
}

TEST_F(MachineCode, RowsNeedTheirPitchAligned) {
  build(read_file(SAFECUDA_SOURCE_DIR "/examples/row_sums.scu"));
  EXPECT_GE(count("ld.global.nc.v4"), 4) << ptx_;
  EXPECT_EQ(count("ld.shared.v4"), 2);
  EXPECT_EQ(needs(), "2 2.0");
}

TEST_F(MachineCode, ARequiredMultipleAlignsAFlatIndex) {
  build(R"(__global__ void k(int n, const float a[2 * n], float b[512]) @ {block == 1, thread == 256}
      requires(n % 4 == 0 && n < 1000000) {
    float x = 0;
    for (int i = 4 * __threadId; i < n; i += 1024)
      for (int j = 0; j < 4; j++) x += a[n + i + j];
    b[__threadId] = x;
  })");
  EXPECT_GT(count("ld.global"), 1) << ptx_;
  EXPECT_EQ(count("ld.global"), count("ld.global.nc.v4"));
}

TEST_F(MachineCode, AShortTailKeepsALocalArrayInRegisters) {
  build(R"(__global__ void k(long n, float a[n]) @ {block == 1, thread == 32} requires(n < 1000) {
    long first = 4 * __threadId;
    float v[4];
    for (int j = 0; j < min(4L, n - first); j++) v[j] = a[first + j];
    for (int j = 0; j < min(4L, n - first); j++) a[first + j] = v[3 - j];
  })");
  EXPECT_EQ(count(".local"), 0) << ptx_;
  EXPECT_EQ(count("ld.global.v4"), 1);
  EXPECT_EQ(count("st.global.v4"), 1);
}

TEST_F(MachineCode, AStencilNeedsNoAlignment) {
  build(R"(__global__ void k(const float a[66], float b[64]) @ {block == 1, thread == 64} {
    b[__threadId] = a[__threadId] + a[__threadId + 1] + a[__threadId + 2];
  })");
  EXPECT_EQ(needs(), "");
}

TEST_F(MachineCode, MembersOfAStructMerge) {
  build(R"(struct Body { float x, y, z; int id; };
  __global__ void k(const Body a[64], Body b[64]) @ {block == 1, thread == 64} { b[__threadId] = a[__threadId]; })");
  EXPECT_EQ(count("ld.global"), 1) << ptx_;
  EXPECT_EQ(count("st.global"), 1);
}

TEST_F(MachineCode, WritableArraysDoNotBlockEachOther) {
  build(R"(__global__ void k(half a[512], half b[512]) @ {block == 1, thread == 64} {
    for (int j = 0; j < 8; j++) {
      a[8 * __threadId + j] += (half)1;
      b[8 * __threadId + j] += (half)2;
    }
  })");
  EXPECT_EQ(count("ld.global"), 2) << ptx_;
  EXPECT_EQ(count("st.global"), 2);
}

TEST_F(MachineCode, RelaxedStoresMergeAndStayAtomic) {
  build(R"(__global__ void k(const int a[256], int b[256]) @ {block == 1, thread == 64} {
    for (int j = 0; j < 4; j++) atomic_store(&b[4 * __threadId + j], a[4 * __threadId + j]);
  })");
  EXPECT_EQ(count("ld.global"), 1) << ptx_;
  EXPECT_EQ(count("st.relaxed.gpu.global.v4"), 1);
  EXPECT_EQ(count("st.global"), 0);
}

TEST_F(MachineCode, StreamingAccessesMerge) {
  build(read_file(SAFECUDA_SOURCE_DIR "/tests/cases/codegen/streaming.scu"));
  EXPECT_EQ(count("ld.global.cs"), 4) << ptx_;
  EXPECT_EQ(count("st.global.cs"), 2);
}

TEST_F(MachineCode, ALoadIsRepeatedAfterABarrier) {
  build(R"(__global__ void k(int a[1], int b[64]) @ {block == 1, thread == 64} {
    int before = a[0];
    if (__threadId == 0) a[0] = 7;
    b[__threadId] = before + a[0];
  })");
  EXPECT_EQ(count("ld.global"), 2) << ptx_;
  EXPECT_GT(ptx_.rfind("ld.global"), ptx_.rfind("bar.sync"));
  EXPECT_EQ(count(".nc"), 0);
}

TEST_F(MachineCode, ALoopThatMayNeverEndKeepsAnEffect) {
  build(R"(__global__ void k(int n, int a[64]) @ {block == 1, thread == 64} {
    while (__threadId >= n) {}
    a[__threadId] = 1;
  })");
  EXPECT_EQ(count("pmevent"), 1) << ptx_;
}

TEST_F(MachineCode, AnEndlessLoopInsideACountedOneKeepsAnEffect) {
  build(R"(__global__ void k(int n, int m, int a[64]) @ {block == 1, thread == 64} {
    for (int i = 0; i < m; i++)
      while (__threadId + i >= n) {}
    a[__threadId] = 1;
  })");
  EXPECT_GE(count("pmevent"), 1) << ptx_;
}

TEST_F(MachineCode, ALocalArrayLivesInRegisters) {
  build(R"(__global__ void k(int n, const float a[n][16], float out[8][8]) @ {block == 1, thread == 1} {
    float sums[8][8];
    for (int k = 0; k < n; k++)
      for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++) sums[i][j] += a[k][i] * a[k][8 + j];
    for (int i = 0; i < 8; i++)
      for (int j = 0; j < 8; j++) out[i][j] = sums[i][j];
  })");
  EXPECT_EQ(count(".local"), 0) << ptx_;
  EXPECT_GE(count("fma.rn.f32"), 64);
  EXPECT_EQ(count("pmevent"), 0);
}

TEST_F(MachineCode, EachGroupGetsTheCheapestBarrier) {
  for (const auto& [name, instruction] : {std::pair{"warp_mask", "bar.warp.sync %r"},
                                          {"named", "bar.sync 3, 128"},
                                          {"named_by_register", "bar.sync %r"},
                                          {"out_of_names", "mbarrier.arrive"},
                                          {"across_warps", "mbarrier.arrive"},
                                          {"cluster", "barrier.cluster.arrive"}}) {
    build(read_file(fmt::format("{}/tests/cases/codegen/barrier_{}.scu", SAFECUDA_SOURCE_DIR, name)));
    EXPECT_GT(count(instruction), 0) << name << ptx_;
  }
}

TEST_F(MachineCode, BarriersInMemoryCountAgainstTheTarget) {
  build(R"(__global__ void k() @ {block == 1, thread == 96} {
    SHARED uint8_t all[227 * 1024];
    invoke(thread:48) { sync(); }
  })");
  Diagnostics diagnostics;
  lower(module_.functions.back(), default_target(), ir::Variant::Aligned, diagnostics);
  ASSERT_EQ(diagnostics.error_count(), 1);
  EXPECT_EQ(diagnostics.all()[0].remarks[0], "232448 for arrays + 16 for the barriers of groups");
}

TEST_F(MachineCode, AsmTakesCudaOperands) {
  build(read_file(SAFECUDA_SOURCE_DIR "/tests/cases/codegen/inline_ptx.scu"));
  EXPECT_EQ(count("mov.u32 $t, %laneid; mad.lo.u32 %r"), 1) << ptx_;
  EXPECT_EQ(count("$t, 3, %r"), 1);
}

TEST_F(MachineCode, NamesStayText) {
  build("__global__ void vprintf(int a[1]) @ {block == 1, thread == 1} {\n  printf(\"%d\\n\", a[0]);\n}",
        "a\"\n.scu");
  EXPECT_EQ(count(".entry kernel_vprintf("), 1) << ptx_;
  EXPECT_EQ(count("\"a__.scu\""), 1);
  EXPECT_GT(count(".loc\t1 2 "), 0);
}

TEST_F(MachineCode, ThreadsCompileSideBySide) {
  build(read_file(SAFECUDA_SOURCE_DIR "/tests/cases/codegen/float_corners.scu"));
  std::vector<std::future<std::string>> results;
  for (int i = 0; i < 4; i++)
    results.push_back(std::async(std::launch::async, [&] { return ptx_of(ir::Variant::Aligned); }));
  for (auto& result : results) EXPECT_EQ(result.get(), ptx_);
}

TEST_F(MachineCode, KernelsShareAModule) {
  build(read_file(SAFECUDA_SOURCE_DIR "/tests/cases/codegen/float_corners.scu"));
  ptx_ = text_in(ir::Language::Assembly, std::array<const ir::Function*, 2>{&kernel_, &kernel_}, sources_,
                 default_target(), ir::Variant::General);
  EXPECT_EQ(count(".entry k("), 1) << ptx_;
  EXPECT_EQ(count(".entry k_("), 1);
}

}  // namespace
}  // namespace safecuda::codegen
