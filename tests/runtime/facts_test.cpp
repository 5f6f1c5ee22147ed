// Facts on the CPU device, and the kernels that test them on a GPU, which the CPU device can run.
#include "driver/facts.h"

#include <numeric>
#include <random>

#include "driver/ptxas.h"
#include "runtime/cpu/cpu_queue.h"
#include "runtime/devices.h"
#include "tests/runtime/calls.h"

namespace safecuda::runtime {
namespace {

using ir::FactKind;
using ir::Type;

Given ints(std::vector<int>& values) { return array(values.data(), {std::ssize(values)}, {}, Type::I32); }

TEST(Facts, AFalseOneIsQuotedWithItsElementsAndNothingRuns) {
  const Program program = program_of(R"(
    __global__ void k(int n, const int a[n], int high, int ran[1]) @ {block == 1, thread == 1}
        requires(within(a, -3, high + 1) && ascending(a) && distinct(a)) { ran[0]++; })");
  CpuQueue queue;
  std::vector<int> ran(1);
  const auto run = [&](std::vector<int> a) {
    launch(program, queue, {kInfer, ints(a), number(8), ints(ran)});
  };
  run({-3, -3, 0, 8});
  run({});
  EXPECT_TRUE(
      fails_with("`within(a, -3, high + 1)` is false: a[1] is 9, outside [-3, 9)", [&] { run({0, 9}); }));
  EXPECT_TRUE(fails_with("a[0] is -4", [&] { run({-4}); }));
  EXPECT_TRUE(fails_with("`ascending(a)` is false: a[1] is 5, and a[2] is -1", [&] { run({0, 5, -1}); }));
  EXPECT_TRUE(fails_with("`distinct(a)` is false: a[1] and a[2] are both 0", [&] { run({-1, 0, 0}); }));
  EXPECT_EQ(ran[0], 2);
}

TEST(Facts, AreAboutTheElementsThatTheStridesName) {
  const Program program = program_of(R"(
    __global__ void k(long m, long n, long s, long t, const int a[m][n] stride(s, t)) requires(distinct(a)) {})");
  CpuQueue queue;
  std::vector<int> a = {0, 7, 1, 7, 2, 7, 3, 7};
  const auto run = [&](std::vector<int64_t> shape, std::vector<int64_t> strides) {
    launch(
        program, queue,
        {kInfer, kInfer, kInfer, kInfer, array(a.data(), std::move(shape), std::move(strides), Type::I32)});
  };
  run({2, 2}, {4, 2});
  run({2, 2}, {2, 4});
  EXPECT_TRUE(fails_with("element 1 and element 3 are both 7", [&] { run({2, 2}, {4, 1}); }));
  EXPECT_TRUE(fails_with("are both 0", [&] { run({int64_t{1} << 36, 2}, {0, 2}); }));
}

TEST(Facts, AreTestedForAnEmptyGridToo) {
  const Program program =
      program_of("__global__ void k(const int a[2]) @ {block == 0 * extent(a, 0)} requires(ascending(a)) {}");
  CpuQueue queue;
  std::vector<int> a = {1, 0};
  EXPECT_TRUE(fails_with("ascending(a)", [&] { launch(program, queue, {ints(a)}); }));
}

TEST(Facts, AHostFunctionTestsAgainWhatHasBeenWritten) {
  CpuQueue queue;
  const auto run = [&](const std::string& body, std::vector<int> a = {0, 1, 2, 3}) {
    const Program program = program_of(R"(
      __global__ void needs(int n, const int a[n]) @ {block == 1, thread == 1} requires(ascending(a)) {}
      __global__ void put(int a[1], int x) @ {block == 1, thread == 1} { a[0] = x; }
      __host__ void host(int a[4]) {)" +
                                       body + "}");
    program.entry("host").launch(arguments_of({ints(a)}), queue);
  };
  run("put(a, 0); needs(4, a);", {9, 1, 2, 3});
  run("needs(2, a); put(&a[2], 0); needs(2, a);");
  for (const char* body : {"needs(4, a); put(&a[3], 0); needs(4, a);", "needs(4, a); a[0] = 2; needs(4, a);",
                           "put(&a[3], 0); needs(3, a); needs(4, a);",
                           "for (int i = 0; i < 2; i++) { int t[2]; put(t, i); needs(2, t); }"})
    EXPECT_TRUE(fails_with("`host` launches it here", [&] { run(body); })) << body;
}

TEST(Facts, AHostFunctionWithAFalseOneDoesNothing) {
  const Program program = program_of(
      "__host__ void host(const int at[2], int y[2]) requires(within(at, 0, 2)) { y[0] = 1; y[at[1]] = 2; }");
  CpuQueue queue;
  std::vector<int> at = {0, 2};
  std::vector<int> y(2);
  EXPECT_TRUE(fails_with("at[1] is 2", [&] { launch(program, queue, {ints(at), ints(y)}); }));
  EXPECT_EQ(y, std::vector<int>(2));
}

// So that the test costs a kernel no room on a multiprocessor.
constexpr int kRegistersAtFullOccupancy = 32;

TEST(Facts, TheGpusCodeAssemblesAndObeysThemFirst) {
  for (const char* arch : {"sm_80", "sm_90"}) {
    const Target& target = *find_target(arch);
    const Program program = program_of(R"(
      __global__ void k(int n, int s, const int a[n] stride(s), int y[1]) @ {block == 2}
          requires(ascending(a) && distinct(a) && within(a, 0, n)) { atomic_add(&y[0], 1); })",
                                       {.target = &target});
    std::vector<std::string> codes;
    for (const std::string& name : FactKernels::names_for(program.image(), target)) {
      const FactKernelImage test = driver::compile_fact_kernel(name, target);
      codes.push_back(
          driver::compile_variant(test.entry.lowered, test.sources, target, ir::Variant::Aligned).ptx);
    }
    EXPECT_EQ(codes.size(), 6);
    const std::string ptx = dynamic_cast<const Kernel&>(program.entry("k")).code(ir::Variant::Aligned).ptx;
    EXPECT_EQ(ptx.find("griddepcontrol.wait") < ptx.find("ld.global"), target.can_start_early());
    EXPECT_LT(ptx.find("bar.red.or"), ptx.find(".global.add"));
    if (!driver::has_ptxas()) continue;
    EXPECT_LE(driver::assemble(ptx, target).registers().count, kRegistersAtFullOccupancy);
    for (const std::string& code : codes)
      EXPECT_EQ(driver::assemble(code, target).registers().local_bytes, 0);
  }
}

// Runs the GPU's tests, lowered, and holds each verdict against the CPU device's own.
class FactKernelsTest : public testing::TestWithParam<Type> {
 protected:
  using Values = std::vector<ir::Wide>;

  // Lays the values out with those dimensions, among others that would break every fact.
  Elements elements_of(const Values& values, std::vector<Dimension> dimensions = {}) {
    const int size = ir::size_of(GetParam());
    const std::vector<Dimension> all =
        dimensions.empty() ? std::vector{Dimension{std::ssize(values), 1}} : dimensions;
    const int64_t bytes = *bytes_spanned({all, size});
    memory.assign(bytes + 16, 0x7F);
    for (int64_t i = 0; i < std::ssize(values); i++) {
      int64_t offset = 0;
      for (int64_t rest = i, d = std::ssize(all) - 1; d >= 0; rest /= all[d--].extent)
        offset += rest % all[d].extent * all[d].stride;
      ir::store_scalar(ir::integer_scalar(GetParam(), values[i]), &memory[offset * size]);
    }
    return {memory.data(), bytes, GetParam(), std::ssize(values), std::move(dimensions)};
  }

  // Says which facts are false, as a digit for each.
  std::string verdicts_on(const Values& values, const std::vector<BoundFact>& facts) {
    std::vector<ir::Verdict> verdicts(facts.size(), {.is_false = 0xABAB});
    kernels.test(facts, 3, verdicts.data(), queue);
    std::string digits;
    for (size_t i = 0; i < facts.size(); i++) {
      digits += std::to_string(verdicts[i].is_false);
      EXPECT_EQ(verdicts[i].is_false != 0, find_witness(facts[i]).has_value());
      if (verdicts[i].is_false != 0) {
        EXPECT_TRUE(shows_false(verdicts[i].witness, facts[i], values));
      }
    }
    return digits;
  }

  static bool shows_false(const ir::Witness& witness, const BoundFact& fact, const Values& values) {
    const auto value = [](ir::Bits bits) { return ir::integer_value({GetParam(), bits}); };
    const auto [first, second, third] = witness;
    const ir::Wide x = values.at(first);
    if (fact.kind == FactKind::Within) return x == value(second) && (x < fact.low || x >= fact.high);
    if (fact.kind == FactKind::Distinct)
      return first != second && x == values.at(second) && x == value(third);
    return x == value(second) && values.at(first + 1) == value(third) && x > value(third);
  }

  std::string scan(const Values& values, int64_t low, int64_t high,
                   const std::vector<Dimension>& dimensions = {}) {
    const Elements elements = elements_of(values, dimensions);
    return verdicts_on(values, {{FactKind::Within, elements, low, high}, {FactKind::Ascending, elements}});
  }

  std::string hash(const Values& values, const std::vector<Dimension>& dimensions = {}) {
    return verdicts_on(values, {{FactKind::Distinct, elements_of(values, dimensions)}});
  }

  const int64_t size = ir::size_of(GetParam());
  const ir::Wide least = ir::min_of(GetParam());
  const ir::Wide most = ir::max_of(GetParam());
  std::vector<char> memory;
  CpuQueue queue{{.lowered = true}};
  // The CPU device runs no `asm`, which this target's instances lack.
  FactKernels kernels{
      std::make_shared<Image>(),
      *find_target("sm_80"),
      {},
      [](const std::string& name, const Target& target) { return driver::compile_fact_kernel(name, target); },
      gpu_backend()};
};

TEST_P(FactKernelsTest, ScanFindsOneWrongElementAtEachKindOfEdge) {
  const int64_t width = 16 / size;
  const int64_t strip = 32 * width * (size >= 4 ? 4 : 2);
  for (const int64_t n : {int64_t{2}, strip, strip + 1, 16 * strip + 2}) {
    Values values(n, 5);
    EXPECT_EQ(scan(values, 5, 6), "00") << n;
    const std::set<int64_t> places =
        n > 16 * strip ? std::set{16 * strip, n - 1} : std::set{int64_t{0}, width, 32 * width, n - 1};
    for (const int64_t place : places) {
      if (place >= n) continue;
      values[place] = 4;
      EXPECT_EQ(scan(values, 5, 6), place == 0 ? "10" : "11") << n << " " << place;
      values[place] = 5;
    }
  }
}

TEST_P(FactKernelsTest, ScanComparesMathematicalNumbers) {
  const Values ends = {least, 0, most};
  EXPECT_EQ(scan(ends, INT64_MIN, INT64_MAX), size == 8 ? "10" : "00");
  EXPECT_EQ(scan({most, least}, 0, 0), "11");
  EXPECT_EQ(scan({0, 1}, 1, 0), "10");
  EXPECT_EQ(scan({0, 1}, INT64_MIN, INT64_MIN), "10");
  EXPECT_EQ(scan({0, 1}, -1000, 2), "00");
  EXPECT_EQ(scan({0, 0}, int64_t{1} << 32, INT64_MAX), "10");
  EXPECT_EQ(verdicts_on(ends, {{FactKind::Ascending, elements_of(ends)}}), "0");
  EXPECT_EQ(verdicts_on({2, 1}, {{FactKind::Within, elements_of({2, 1}), 1, 3}}), "0");
}

TEST_P(FactKernelsTest, HashingFindsOneRepeatAndIgnoresPadding) {
  std::mt19937 random(1);
  for (const int64_t n : {2, 4096, 4097}) {
    // Values that differ only in their high bits, and padding where the type has too few.
    const ir::Wide step = std::max<ir::Wide>((most + 1) / 8192, 1);
    if (least == 0 && n > most + 1) {
      EXPECT_EQ(hash(Values(n, most)), "1");
      continue;
    }
    Values values;
    for (int64_t i = 0; i < n; i++) values.push_back(i <= most ? most - i * step : -1);
    std::ranges::shuffle(values, random);
    EXPECT_EQ(hash(values), "0") << n;
    values.front() = values.back() = 0;
    EXPECT_EQ(hash(values), "1") << n;
  }
  if (least < 0) {
    EXPECT_EQ(hash({-1, -1, least, least, 0}), "0");
  }
}

using StridedFactKernelsTest = FactKernelsTest;

TEST_P(StridedFactKernelsTest, BothFollowStrides) {
  Values values(24);
  std::iota(values.begin(), values.end(), 0);
  for (const std::vector<Dimension>& dimensions :
       {std::vector<Dimension>{{24, 3}}, {{4, 1}, {6, 5}}, {{2, 2}, {3, 50}, {4, 7}}}) {
    values.back() = 23;
    EXPECT_EQ(scan(values, 0, 24, dimensions) + hash(values, dimensions), "000");
    values.back() = 7;
    EXPECT_EQ(scan(values, 0, 22, dimensions) + hash(values, dimensions), "111");
  }
  EXPECT_EQ(hash(Values(5000, 3), {{5000, 0}}), "1");
}

std::string name_of_type(const testing::TestParamInfo<Type>& type) {
  return std::string(ir::name_of(type.param));
}

INSTANTIATE_TEST_SUITE_P(, FactKernelsTest,
                         testing::Values(Type::I8, Type::U8, Type::I16, Type::U16, Type::I32, Type::U32,
                                         Type::I64, Type::U64),
                         name_of_type);
INSTANTIATE_TEST_SUITE_P(, StridedFactKernelsTest, testing::Values(Type::I16), name_of_type);

}  // namespace
}  // namespace safecuda::runtime
