#include "driver/editor.h"

#include <fmt/format.h>

#include <algorithm>

#include "checker/checker.h"
#include "driver/deep_stack.h"
#include "frontend/editor/editor.h"

namespace safecuda::driver {
namespace {

// What is proved is of one place, and of the threads that reach it. A variable may differ elsewhere.
std::string uniformity_text(const std::vector<ir::Level>& varies_in, bool is_declaration) {
  const auto is_uniform = [&](ir::Unit unit, int count) {
    return std::ranges::count(varies_in, ir::Level{unit, count}) == 0;
  };
  const auto text = [&](std::string_view level, std::string_view claim) {
    return fmt::format("Level {} here: its {}value {} that get here.", level,
                       is_declaration ? "initial " : "", claim);
  };
  if (is_uniform(ir::Unit::Grid, 1)) return text("grid", "is the same in all the threads");
  if (is_uniform(ir::Unit::Block, 1)) return text("block", "is the same in the threads of a block");
  if (is_uniform(ir::Unit::Thread, kWarpgroupSize))
    return text("warpgroup", "is the same in the threads of a warpgroup");
  if (is_uniform(ir::Unit::Thread, kWarpSize)) return text("warp", "is the same in the threads of a warp");
  return text("thread", "may differ between the threads of a warp");
}

// A function with an error is not in the module.
bool is_elaborated(const ir::Module& module, Span name) {
  return std::ranges::any_of(module.functions, [&](const ir::Function& function) {
    return std::ranges::any_of(
        function.ops, [&](const ir::Op& op) { return op.kind == ir::OpKind::Uniform && op.span == name; });
  });
}

std::string remarks_on(const frontend::NameAnswer& answer, ir::Module& module, const Options& options) {
  if (answer.asks_uniformity && is_elaborated(module, answer.name)) {
    return uniformity_text(checker::survey(module, options, answer.name), answer.is_declaration);
  }
  const auto function = std::ranges::find(module.functions, answer.definition, &ir::Function::span);
  if (function == module.functions.end() || function->kind == ir::FunctionKind::Host) return answer.remark;
  checker::survey(module, options, {});
  const ir::Plan& plan = function->plan;
  if (function->kind == ir::FunctionKind::Kernel) {
    return fmt::format("Each block has {} threads, and declares {} bytes of shared memory.", plan.threads,
                       plan.budgeted_shared_bytes);
  }
  if (plan.budgeted_shared_bytes == 0) return answer.remark;
  return fmt::format("{} It takes {} bytes of shared memory.", answer.remark, plan.budgeted_shared_bytes);
}

}  // namespace

std::optional<NameFacts> explain_name(const Input& input, const Options& options,
                                      const std::function<uint32_t(const SourceFile&)>& position) {
  std::optional<NameFacts> facts;
  on_deep_stack([&] {
    Sources sources;
    const FileId file = input.text ? sources.add(input.path, *input.text) : sources.read(input.path);
    auto [module, answer] = frontend::inquire(sources, file, position(sources[file]), options);
    if (answer) {
      std::string remarks = remarks_on(*answer, module, options);
      facts = {std::move(sources), answer->name, answer->definition, answer->declaration, std::move(remarks)};
    }
  });
  return facts;
}

bool can_be_repaired(const Diagnostic& diagnostic, const Sources& sources) {
  return frontend::can_be_repaired(diagnostic, sources);
}

}  // namespace safecuda::driver
