// What the checker tells lowering of pipelines. The cases test which programs it accepts.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <stdexcept>

#include "base/io/render.h"
#include "checker/checker.h"
#include "frontend/frontend.h"

namespace safecuda::checker {
namespace {

// The rings that may lag, by name, and for each copy whether it is multicast.
struct Findings {
  std::string lagging;
  std::vector<bool> multicasts;
};

Findings check_team(std::string_view rings, std::string_view producer, std::string_view consumer) {
  const std::string text = fmt::format(R"(
      struct Stage {{ int x[64]; int y[64]; }};
      __global__ void kernel(int steps, const int a[64][64], int flag[1]) @ {{block == 4, thread == 64}}
          requires(steps >= 1) {{
        invoke(block:2) {{ invoke(block:1) {{
          {}
          at(warp:1) producer;
          at(warp:1) consumer;
          invoke(producer) {{ for (int item = 0; item < steps; item++) {{ {} }} }}
          invoke(consumer) {{ for (int item = 0; item < steps; item++) {{ {} }} }}
        }} }}
      }})",
                                       rings, producer, consumer);
  Sources sources;
  Diagnostics diagnostics;
  ir::Module module = frontend::elaborate(sources, sources.add("test.scu", text), {}, diagnostics);
  check(module, {}, diagnostics);
  if (diagnostics.error_count() > 0) throw std::runtime_error(render(diagnostics, sources));
  Findings findings;
  for (const ir::Op& op : module.functions.back().ops) {
    if (op.kind == ir::OpKind::Copy) findings.multicasts.push_back(op.info<ir::CopyInfo>().multicast);
    if (op.kind == ir::OpKind::Pipeline && op.info<ir::PipelineInfo>().may_lag)
      findings.lagging += op.info<ir::PipelineInfo>().name;
  }
  return findings;
}

std::vector<bool> multicasts(std::string_view body, std::string_view level = "block:2") {
  return check_team(fmt::format("SHARED {} pipeline<Stage, 2> k;", level),
                    fmt::format("produce(k) slot {{ {} }}", body), "consume(k) slot {}")
      .multicasts;
}

TEST(Lag, NeedsASecondSlot) {
  EXPECT_EQ(check_team("SHARED pipeline<int, 2> k;", "produce(k) {}", "consume(k) {}").lagging, "k");
  EXPECT_EQ(check_team("SHARED pipeline<int, 1> k;", "produce(k) {}", "consume(k) {}").lagging, "");
}

TEST(Lag, SuitsRingsThatAreAStepApart) {
  const Findings findings =
      check_team("SHARED pipeline<int, 1> q; SHARED pipeline<int, 2> k; SHARED pipeline<int, 2> v;",
                 "produce(q) {} for (int s = 0; s <= item; s++) { produce(k) {} produce(v) {} }",
                 "consume(q) { consume(k) {} for (int s = 0; s < item; s++) { consume(k) {} consume(v) {} } "
                 "consume(v) {} }");
  EXPECT_EQ(findings.lagging, "kv");
}

TEST(Lag, IsRefusedWhereTheProducerNeedsTheWholeRing) {
  const Findings findings =
      check_team("SHARED pipeline<int, 2> k; SHARED pipeline<int, 2> v;",
                 "produce(k) {} produce(k) {} produce(v) {}", "consume(v) {} consume(k) {} consume(k) {}");
  EXPECT_EQ(findings.lagging, "v");
}

TEST(Lag, IsRefusedBesideASpin) {
  const Findings findings =
      check_team("SHARED pipeline<int, 2> k;", "produce(k) {} atomic_store(&flag[0], item + 1);",
                 "while (atomic_load(&flag[0]) <= item) {} consume(k) {}");
  EXPECT_EQ(findings.lagging, "");
}

TEST(Multicast, TakesWhatTheWholeClusterCopies) {
  EXPECT_EQ(multicasts("copy(slot.x, a, __blockId / 2, item); copy(slot.y, a, __blockId, 0);"),
            (std::vector{true, false}));
  EXPECT_EQ(multicasts("copy(slot.x, a, 0, 0);", ""), std::vector{false});
  EXPECT_EQ(multicasts("if (__blockId % 2 == 0) copy(slot.x, a, 0, 0);"), std::vector{false});
  EXPECT_EQ(multicasts("int part[32] <> slot.x[__blockId % 2 * 32]; copy(part, a, 0, 0);"),
            std::vector{false});
  EXPECT_EQ(multicasts("const int some[__blockId + 1] <> a[0][0]; copy(slot.x, some, 0);"),
            std::vector{false});
}

TEST(Multicast, NeedsTheDestinationToItself) {
  EXPECT_EQ(multicasts("copy(slot.x, a, 0, 0); slot.x[rank(thread)] = 1;"), std::vector{false});
  EXPECT_EQ(multicasts("copy(slot.x, a, 0, 0); copy(slot.y, slot.x, 0);"), (std::vector{false, false}));
  EXPECT_EQ(multicasts("for (int i = 0; i < 2; i++) copy(slot.x, a, i, 0);"), std::vector{false});
  EXPECT_EQ(
      multicasts("for (int i = 0; i < 2; i++) { int part[32] <> slot.x[32 * i]; copy(part, a, i, 0); }"),
      std::vector{true});
}

}  // namespace
}  // namespace safecuda::checker
