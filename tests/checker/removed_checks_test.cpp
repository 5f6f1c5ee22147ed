// The checker trusts no front end: each example's ir is damaged, one Check or index at a time, and checked
// again.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/io/render.h"
#include "checker/checker.h"
#include "frontend/frontend.h"
#include "ir/build/builder.h"
#include "ir/effects.h"

namespace safecuda::checker {
namespace {

using ir::OpId;
using ir::OpKind;

std::vector<std::filesystem::path> examples() {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(SAFECUDA_SOURCE_DIR "/examples")) {
    if (entry.path().extension() == ".scu" && !entry.path().stem().string().starts_with("wrong_"))
      paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

// The Checks whose results decide whether an access happens, or where its box lies.
std::set<OpId> checks_of_accesses(const ir::Function& function) {
  std::vector<OpId> work;
  ir::walk(function, function.body, [&](OpId id) {
    for (const ir::MemoryAccess& access : ir::accesses_of(function, function[id])) {
      if (access.guard) work.push_back(access.guard);
      for (const OpId origin :
           access.box ? ir::box_parts(function, function[access.box]).origin : ir::Operands{}) {
        if (function[origin].kind == OpKind::Select)
          work.push_back(ir::select_parts(function[origin]).condition);
      }
    }
  });
  std::set<OpId> checks;
  while (!work.empty()) {
    const OpId id = work.back();
    work.pop_back();
    if (function[id].kind == OpKind::Check) checks.insert(id);
    if (function[id].kind == OpKind::And)
      work.insert(work.end(), {function[id].left(), function[id].right()});
  }
  return checks;
}

void take_out(ir::Function& function, OpId check) {
  function[check] = {
      .kind = OpKind::Const, .type = ir::Type::Bool, .span = function[check].span, .attribute = ir::Bits{1}};
}

// Lets `edit` write code before each access to one element, given the last coordinate, which it may replace.
void edit_accesses(ir::Function& function, ir::Region& region,
                   const std::function<void(ir::Builder&, OpId, OpId&)>& edit) {
  ir::Builder builder(function, region);
  for (const OpId id : std::exchange(region, {})) {
    ir::Op& op = function[id];
    if (ir::is_access(op.kind) && !op.info<ir::AccessInfo>().unsafe) {
      const ir::AccessParts parts = ir::access_parts(function, op);
      if (!parts.coordinates.empty())
        edit(builder.at(op.span), id, op.operands[&parts.coordinates.back() - op.operands.data()]);
    }
    region.push_back(id);
    for (ir::Region& inner : op.regions) edit_accesses(function, inner, edit);
  }
}

class DamagedExample : public testing::TestWithParam<std::filesystem::path> {
 protected:
  void SetUp() override {
    Diagnostics diagnostics;
    module_ = frontend::elaborate(sources_, sources_.read(GetParam()), {}, diagnostics);
    ASSERT_EQ(diagnostics.error_count(), 0) << render(diagnostics, sources_);
    std::erase_if(module_.functions,
                  [](const ir::Function& each) { return each.kind == ir::FunctionKind::Definition; });
  }

  struct Outcome {
    ir::Function function;
    std::string errors;

    bool is_accepted() const { return function.stage == ir::Stage::Checked; }
    bool says(std::string_view text) const { return errors.find(text) != std::string::npos; }
    bool is_proved(OpId check) const { return function[check].info<ir::CheckInfo>().proved; }
  };

  // Operations keep their ids through the checker.
  Outcome checked(ir::Function function) {
    ir::Module alone;
    if (function.kind == ir::FunctionKind::Host) {
      std::ranges::copy_if(module_.functions, std::back_inserter(alone.functions),
                           [](const ir::Function& each) { return each.kind == ir::FunctionKind::Kernel; });
    }
    alone.functions.push_back(std::move(function));
    Diagnostics diagnostics;
    check(alone, {}, diagnostics);
    return {std::move(alone.functions.back()), render(diagnostics, sources_)};
  }

  std::string place_of(const ir::Op& op) {
    Diagnostics one;
    one.report({Code::Bounds, op.span, "the damage is here"});
    return render(one, sources_);
  }

  Sources sources_;
  ir::Module module_;
};

TEST_P(DamagedExample, IsRefusedWithoutACheckThatItNeeds) {
  for (const ir::Function& function : module_.functions) {
    const Outcome whole = checked(function);
    ASSERT_TRUE(whole.is_accepted()) << whole.errors;
    ir::Function without_proved = function;
    for (const OpId id : checks_of_accesses(function)) {
      if (whole.is_proved(id)) {
        take_out(without_proved, id);
        continue;
      }
      ir::Function damaged = function;
      take_out(damaged, id);
      const Outcome outcome = checked(std::move(damaged));
      EXPECT_FALSE(outcome.is_accepted()) << place_of(function[id]);
      // A check may also be what keeps two threads apart.
      EXPECT_TRUE(outcome.says("no check guards it") || outcome.says("error[race]")) << outcome.errors;
    }
    const Outcome outcome = checked(std::move(without_proved));
    EXPECT_TRUE(outcome.is_accepted()) << outcome.errors;
  }
}

// The access keeps its Checks, which now speak of another index. An assertion tells where the next one may be
// outside.
TEST_P(DamagedExample, IsRefusedWithAnIndexOffByOne) {
  constexpr size_t kMostPerFunction = 6;
  for (const ir::Function& function : module_.functions) {
    ir::Function asserting = function;
    std::vector<std::pair<OpId, OpId>> assertions;
    edit_accesses(asserting, asserting.body, [&](ir::Builder& b, OpId access, OpId& coordinate) {
      const ir::AccessParts parts = ir::access_parts(asserting, b[access]);
      const OpId inside =
          b.binary(OpKind::Lt, b.plus(coordinate, 1), ir::array_parts(b[parts.array]).extents.back());
      assertions.emplace_back(
          access, b.add(OpKind::Check, ir::Type::Bool, {b.either(b.negation(parts.guard), inside)},
                        ir::CheckInfo{ir::CheckKind::Assert, {"outside"}}));
    });
    const Outcome oracle = checked(std::move(asserting));
    ASSERT_TRUE(oracle.is_accepted()) << oracle.errors;
    std::erase_if(assertions, [&](const auto& entry) { return oracle.is_proved(entry.second); });
    for (size_t i = 0; i < assertions.size(); i += 1 + (assertions.size() - 1) / kMostPerFunction) {
      ir::Function damaged = function;
      edit_accesses(damaged, damaged.body, [&](ir::Builder& b, OpId access, OpId& coordinate) {
        if (access == assertions[i].first) coordinate = b.plus(coordinate, 1);
      });
      EXPECT_FALSE(checked(std::move(damaged)).is_accepted()) << place_of(function[assertions[i].first]);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Examples, DamagedExample, testing::ValuesIn(examples()), [](const auto& example) {
  return fmt::format("{}_{}", example.param.parent_path().filename().string(), example.param.stem().string());
});

}  // namespace

}  // namespace safecuda::checker
