#include <algorithm>

#include "checker/prove/proofs.h"

namespace safecuda::checker {
namespace {

// Every element of the Array is written, by the end of any launch.
bool is_filled(const Analysis& a, ir::OpId array) {
  std::vector<const Access*> writes;
  for (const Access& access : a.trace.accesses) {
    if (access.array != array) continue;
    if (!access.writes || access.atomic) return false;
    writes.push_back(&access);
  }
  // These facts are from before the grid, which may have no blocks at all.
  Demand demand{.condition = a.terms.boolean(true),
                .facts = a.trace.facts_at(a.trace.admissions.back().facts)};
  for (const Term extent : a.trace.values_of(ir::array_parts(a.function[array]).extents)) {
    const Term coordinate =
        a.terms.symbol({Role::Parameter, {0, std::max<Wide>(a.terms.range(extent).high, 1) - 1}});
    demand.coordinates.push_back(coordinate);
    demand.condition = a.terms.all({demand.condition, a.terms.lt(coordinate, extent)});
  }
  return is_met(a, demand, writes);
}

// The Arrays over its Buffer are, and they hold each field of an element.
bool is_filled(const Analysis& a, size_t parameter) {
  const ir::Parameter& declared = a.function.plan.parameters[parameter];
  Wide unwritten_bytes = 0;
  for (const ir::Field& field : declared.fields) unwritten_bytes += ir::size_of(field.type);
  for (const ir::OpId id : a.function.setup) {
    if (a.function[id].kind != ir::OpKind::Array) continue;
    const ir::ArrayParts array = ir::array_parts(a.function[id]);
    const auto* buffer = std::get_if<ir::ParamRef>(&a.function[array.storage].attribute);
    if (!buffer || std::cmp_not_equal(buffer->parameter, parameter)) continue;
    if (a.trace.read_unsafely.contains(array.storage) || !is_filled(a, id)) return false;
    Wide bytes = ir::size_of(a.function[id].info<ir::ArrayInfo>().element);
    for (const ir::OpId extent : array.extents.subspan(declared.extents.size()))
      bytes *= ir::constant_integer(a.function, extent).value_or(0);
    unwritten_bytes -= bytes;
  }
  return unwritten_bytes <= 0;
}

}  // namespace

ScratchClearing::ScratchClearing(const ir::Module& module) {
  for (const ir::Function& function : module.functions) {
    if (function.kind == ir::FunctionKind::Kernel) kernels_[function.name] = &function.plan;
    if (function.kind != ir::FunctionKind::Host) continue;
    ir::walk(function, function.body, [&](ir::OpId id) {
      const auto* launch = std::get_if<ir::LaunchInfo>(&function[id].attribute);
      if (launch == nullptr) return;
      const auto arguments = ir::launch_parts(function[id], kernels_.at(launch->kernel)->parameters);
      for (size_t i = 0; i < arguments.size(); i++) {
        if (arguments[i].storage && is_zeroed_scratch(function[arguments[i].storage]))
          given_scratch_.emplace(launch->kernel, i);
      }
    });
  }
}

std::vector<ir::OpId> ScratchClearing::overwritten(const Analysis& a) {
  const std::vector<ir::Parameter>& own = a.function.plan.parameters;
  // On a false fact a kernel writes nothing, and those after it still run.
  const bool always_runs = a.function.kind == ir::FunctionKind::Kernel && a.function.plan.facts.empty();
  for (size_t i = 0; i < own.size() && always_runs; i++) {
    if (given_scratch_.contains({a.function.name, i}) && own[i].writable && is_filled(a, i))
      filled_.emplace(a.function.name, i);
  }
  std::vector<ir::OpId> found;
  for (const FirstUse& use : a.trace.first_uses) {
    const ir::Op& launch = a.function[use.launch];
    const std::string& kernel = launch.info<ir::LaunchInfo>().kernel;
    const std::vector<ir::Parameter>& parameters = kernels_.at(kernel)->parameters;
    const auto arguments = ir::launch_parts(launch, parameters);
    const size_t i =
        std::ranges::find(arguments, use.scratch, &ir::LaunchArgument::storage) - arguments.begin();
    if (!filled_.contains({kernel, i}) || std::ranges::count(launch.operands, use.scratch) > 1) continue;
    // No writable array overlaps itself, so one with as many bytes as the scratch is all of it.
    const Term bytes =
        a.terms.scale(a.terms.product(a.trace.values_of(arguments[i].extents)), parameters[i].element_bytes);
    if (bytes == use.bytes) found.push_back(use.scratch);
  }
  return found;
}

}  // namespace safecuda::checker
