#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <thread>

#include "include/safecuda.h"

namespace {

constexpr const char* kScale = R"(template <int Factor = 2>
__global__ void scale(int n, float bias, float x[n]) @ {block == ceil_div(n, 32), thread == 32} {
  long i = rank(thread);
  if (i < n) x[i] = x[i] * Factor + bias;
})";

using Program = std::unique_ptr<safecuda_program, decltype(&safecuda_free)>;

Program compile(const char* text, safecuda_status expected, const char* kernel = nullptr) {
  const safecuda_options options = {nullptr, kernel, SAFECUDA_NO_CACHE};
  safecuda_program* program = nullptr;
  EXPECT_EQ(safecuda_compile("test.scu", text, &options, &program), expected) << safecuda_last_error();
  return {program, safecuda_free};
}

safecuda_status scale(const safecuda_entry* entry, float* x, int64_t count,
                      safecuda_type type = SAFECUDA_FLOAT) {
  const double bias = 0.5;
  const std::array<safecuda_argument, 3> arguments = {
      {{SAFECUDA_INFER}, {SAFECUDA_SCALAR, SAFECUDA_DOUBLE, &bias}, {SAFECUDA_ARRAY, type, x, 0, 1, &count}}};
  return safecuda_launch(entry, arguments.data(), arguments.size(), safecuda_on_cpu());
}

bool last_error_has(std::string_view words) {
  return std::string_view(safecuda_last_error()).find(words) != std::string_view::npos;
}

TEST(CApi, ListsEntryPointsAndParameters) {
  const Program program = compile(kScale, SAFECUDA_OK, "scale<3>");
  ASSERT_EQ(safecuda_entry_count(program.get()), 1);
  const safecuda_entry* entry = safecuda_entry_at(program.get(), 0);
  EXPECT_STREQ(safecuda_entry_name(entry), "scale<3>");
  ASSERT_EQ(safecuda_parameter_count(entry), 3);
  const safecuda_parameter& x = *safecuda_parameter_at(entry, 2);
  EXPECT_STREQ(x.name, "x");
  EXPECT_EQ(std::tuple(x.type, x.type_bytes, x.rank, x.is_writable), std::tuple(SAFECUDA_FLOAT, 4, 1, 1));
  EXPECT_EQ(safecuda_parameter_at(entry, 3), nullptr);
}

TEST(CApi, HandsOutARejectedProgramsDiagnostics) {
  const Program program = compile("__global__ void k() {\n  int x = missing;\n}", SAFECUDA_REJECTED);
  EXPECT_TRUE(last_error_has("test.scu:2:11: error[name]"));
  ASSERT_EQ(safecuda_diagnostic_count(program.get()), 1);
  const safecuda_diagnostic& error = *safecuda_diagnostic_at(program.get(), 0);
  EXPECT_STREQ(error.code, "name");
  EXPECT_EQ(std::tuple(error.is_error, error.line, error.column), std::tuple(1, 2, 11));
  EXPECT_EQ(safecuda_entry_count(program.get()), 0);
}

TEST(CApi, AnswersEveryMistakeWithAStatus) {
  const Program program = compile(kScale, SAFECUDA_OK);
  const safecuda_entry* entry = nullptr;
  safecuda_program* none = nullptr;
  EXPECT_EQ(safecuda_compile(nullptr, nullptr, nullptr, &none), SAFECUDA_BAD_USAGE);
  EXPECT_EQ(safecuda_compile("missing.scu", nullptr, nullptr, &none), SAFECUDA_BAD_USAGE);
  EXPECT_EQ(safecuda_launch(nullptr, nullptr, 0, safecuda_on_cpu()), SAFECUDA_BAD_USAGE);
  EXPECT_EQ(safecuda_find_entry(program.get(), "other", &entry), SAFECUDA_BAD_USAGE);
  ASSERT_EQ(safecuda_find_entry(program.get(), "scale", &entry), SAFECUDA_OK);
  EXPECT_EQ(safecuda_launch(entry, nullptr, 0, safecuda_on_cpu()), SAFECUDA_BAD_USAGE);
  float x = 0;
  EXPECT_EQ(scale(entry, &x, 1, SAFECUDA_INT32), SAFECUDA_LAUNCH_FAILED);
  EXPECT_TRUE(last_error_has("`x` holds float"));
}

TEST(CApi, ThreadsCompileAndLaunchAtOnce) {
  const Program shared = compile(kScale, SAFECUDA_OK);
  std::vector<std::jthread> threads;
  for (int t = 0; t < 6; t++) {
    threads.emplace_back([&shared] {
      const Program own = compile(kScale, SAFECUDA_OK, "scale<10>");
      std::vector<float> x(100, 1);
      for (const Program* program : {&shared, &own}) {
        EXPECT_EQ(scale(safecuda_entry_at(program->get(), 0), x.data(), 100), SAFECUDA_OK);
      }
      EXPECT_EQ(x, std::vector<float>(100, 25.5));
    });
  }
}

}  // namespace
