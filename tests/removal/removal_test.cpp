// Takes each wait, fence, arrival, commit and barrier that runs out of a lowered kernel in turn, and requires
// the CPU device to report a fault. One that survives shows a hole in the device's model, or an instruction
// that is not needed.
//
// A file in kernels/ names its targets in `// arch:`, with `_general` after one for that variant, and gives a
// launch's scalars in each `// launch:` or `// launch on ARCH:`. A line `// spare on ARCH: N KIND: why`
// admits that many survivors.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <sstream>

#include "base/io/files.h"
#include "driver/compile.h"
#include "emulator/emulator.h"
#include "ir/evaluate/primitive.h"
#include "ir/nvidia/machine.h"
#include "runtime/launch/kernel.h"

namespace safecuda {
namespace {

using emulator::Finish;
using ir::OpId;
using ir::OpKind;

struct Subject {
  std::filesystem::path path;
  std::string arch;

  // The words of each line that starts with this key.
  std::vector<std::istringstream> lines(const std::string& key) const {
    std::vector<std::istringstream> found;
    std::istringstream text(read_file(path));
    for (std::string line; std::getline(text, line);) {
      if (line.starts_with("// " + key + ":")) found.emplace_back(line.substr(key.size() + 4));
    }
    return found;
  }
};

void PrintTo(const Subject& subject, std::ostream* out) {
  *out << subject.path.stem().string() << '_' << subject.arch;
}

std::vector<Subject> subjects() {
  std::vector<Subject> all;
  for (const auto& file : std::filesystem::directory_iterator(SAFECUDA_SOURCE_DIR "/tests/removal/kernels")) {
    for (std::istringstream& words : Subject{file.path(), ""}.lines("arch")) {
      for (std::string arch; words >> arch;) all.push_back({file.path(), arch});
    }
  }
  std::ranges::sort(all, {}, [](const Subject& subject) { return std::tie(subject.path, subject.arch); });
  return all;
}

// The name of an operation that only orders others.
std::optional<std::string> ordering_kind(const ir::Op& op) {
  using enum ir::Instruction;
  static constexpr std::array kOrdering = {
      CopyCommit,  CopyWait,    CopyArrive, BarrierInit, BarrierExpect, BarrierArrive,  BarrierArriveIn,
      BarrierWait, ClusterSync, FenceInit,  FenceProxy,  TensorCommit,  TensorWaitRead, TensorWait,
      WgmmaFence,  WgmmaCommit, WgmmaWait,  NamedArrive, NamedSync};
  if (op.kind == OpKind::Barrier) return "barrier";
  const auto* const found =
      std::ranges::find_if(kOrdering, [&](ir::Instruction kind) { return ir::is_instruction(op, kind); });
  return found == kOrdering.end() ? std::nullopt : std::optional(std::string(ir::name_of(*found)));
}

// Those that have results give their operands back.
ir::Function without(ir::Function kernel, OpId removed) {
  const auto is_result = [&](OpId id) {
    return kernel[id].kind == OpKind::Result && kernel[id].operands[0] == removed;
  };
  const auto prune = [&](ir::Region& region) {
    std::erase_if(region, [&](OpId id) { return id == removed || is_result(id); });
  };
  prune(kernel.body);
  for (int i = 0; i < std::ssize(kernel.ops); i++) {
    ir::Op& op = kernel[OpId{i}];
    std::ranges::for_each(op.regions, prune);
    for (OpId& operand : op.operands) {
      if (is_result(operand)) operand = kernel[removed].operands[kernel[operand].info<ir::Index>().value];
    }
  }
  return kernel;
}

// Each operation that only orders others prints its number first.
ir::Function announcing(ir::Function kernel) {
  const std::function<void(ir::Region&)> add_prints = [&](ir::Region& region) {
    for (const OpId id : std::exchange(region, {})) {
      if (ordering_kind(kernel[id])) {
        ir::Builder(kernel, region)
            .add(OpKind::Printf, ir::Type::Void, {}, ir::PrintfInfo{std::to_string(id.index)});
      }
      std::ranges::for_each(kernel[id].regions, add_prints);
      region.push_back(id);
    }
  };
  add_prints(kernel.body);
  return kernel;
}

class Removal : public testing::TestWithParam<Subject> {
 protected:
  // Faults do not depend on the data, so the arrays hold zeros.
  void add_launch(const runtime::Launcher& launcher, const ir::Plan& plan, std::istringstream& words) {
    std::vector<runtime::Argument> arguments(plan.parameters.size());
    for (size_t i = 0; i < arguments.size(); i++) {
      int value = 0;
      if (!plan.parameters[i].is_array() && words >> value)
        arguments[i] = runtime::Argument::of(ir::integer_scalar(ir::Type::I32, value));
    }
    ir::Launch& launch = launches_.emplace_back(launcher.measure(arguments).launch);
    if (plan.grid.empty()) launch.grid[0] = launcher.choose_blocks(1);
    for (ir::BoundArgument& argument : launch.arguments)
      argument.data = memory_.emplace_back(argument.bytes).data();
  }

  // The first fault's message, or nothing.
  std::string fault_of(const ir::Function& kernel, Finish finish,
                       const std::function<void(std::string_view)>& print = {}) const {
    for (const ir::Launch& launch : launches_) {
      const auto faults =
          emulator::run(kernel, launch, {.print = print, .finish = finish, .stops_at_fault = true});
      if (!faults.empty()) return faults[0].message;
    }
    return "";
  }

 private:
  std::vector<ir::Launch> launches_;
  std::deque<std::vector<std::byte>> memory_;
};

TEST_P(Removal, IsCaught) {
  const Subject& subject = GetParam();
  const driver::Compilation compiled = driver::compile(
      {subject.path.string()},
      {.target = find_target(subject.arch.substr(0, subject.arch.find("_general"))), .deny_unsafe = true});
  ASSERT_TRUE(compiled.accepted()) << compiled.diagnostics.all()[0].message;
  const runtime::EntryImage& entry = compiled.image.entries.back();
  const ir::Function& kernel =
      entry.lowered_as(subject.arch.ends_with("_general") ? ir::Variant::General : ir::Variant::Aligned);
  const runtime::Launcher launcher(entry.checked, std::make_shared<Sources>(compiled.image.sources));
  for (const std::string& key : {std::string("launch"), "launch on " + subject.arch}) {
    for (std::istringstream& words : subject.lines(key)) add_launch(launcher, kernel.plan, words);
  }
  std::set<int> reached;
  ASSERT_EQ(fault_of(announcing(kernel), Finish::Early,
                     [&](std::string_view id) { reached.insert(std::stoi(std::string(id))); }),
            "");
  ASSERT_EQ(fault_of(kernel, Finish::Late), "");

  std::map<std::string, int> spare;
  for (std::istringstream& words : subject.lines("spare on " + subject.arch)) {
    int count = 0;
    std::string kind;
    std::getline(words >> count >> std::ws, kind, ':');
    spare[kind] += count;
  }
  int caught = 0;
  std::map<std::string, std::vector<int>> survivors;
  for (const int id : reached) {
    if (fault_of(without(kernel, OpId{id}), Finish::Early).empty()) {
      survivors[ordering_kind(kernel[OpId{id}]).value_or("")].push_back(id);
    } else {
      caught++;
    }
  }
  fmt::print("{} of {} removals were caught\n", caught, reached.size());
  EXPECT_GT(caught, 0);
  for (const auto& [kind, ops] : survivors) {
    EXPECT_LE(std::ssize(ops), spare[kind]) << "`" << kind << "` survives at " << testing::PrintToString(ops);
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, Removal, testing::ValuesIn(subjects()), testing::PrintToStringParamName());

}  // namespace
}  // namespace safecuda
