// The tracer's view of latches: an unknown function names the one arrival that fills each row.
#include "checker/trace/tracer.h"

namespace safecuda::checker {

// It gives true where that function names it, so two that give true for one row are one.
void Tracer::run_arrival(OpId id) {
  const ir::ArrivalParts parts = ir::arrival_parts(function_[id]);
  const auto [filler, is_new] = leaves_.try_emplace({parts.latch, Role::Opaque});
  if (is_new) filler->second = t_.declare({Role::Opaque, {-1, kEndless}, "filler", parts.latch});

  const SymbolicGroup group = tile_holder();
  std::vector<Term> run{t_.constant(id.index), group.unit == ir::Unit::Thread ? group.first : t_.constant(0)};
  std::ranges::copy(trace_.block, std::back_inserter(run));
  std::ranges::copy(iterations(), std::back_inserter(run));

  const std::vector<Term> row = trace_.values_of(parts.row);
  const Term seat = value(parts.seat);
  const Term count = value(parts.count);
  const Term seats = value(parts.seats);
  Term takes =
      t_.all({t_.not_negative(seat), t_.lt(t_.constant(0), count), t_.le(t_.add(seat, count), seats)});
  for (size_t d = 0; d < row.size(); d++)
    takes =
        t_.all({takes, t_.not_negative(row[d]), t_.lt(row[d], value(function_[parts.latch].operands[d]))});

  const Arrival arrival{
      here_together(id, group), parts.latch, row, seat, count, seats, takes, run, filler->second};
  Term fills = takes;
  for (size_t i = 0; i < run.size(); i++)
    fills = t_.all({fills, t_.eq(arrival.filler_of(t_, i, row), run[i])});
  define(id, t_.flag(fills));
  if (probing_) return;
  trace_.collectives.push_back(arrival.place);
  trace_.arrivals.push_back(arrival);
}

// Between arrivals, what a load sees depends on who reads and when: see stretches.h. Like any version, this
// one ends in a constant that tells how long it is.
void Tracer::add_viewer(OpId load, OpId storage, std::vector<Term>& version) {
  const std::optional<int> stretch = stretches_.between_arrivals(load);
  const auto* buffer = std::get_if<ir::ParamRef>(&function_[storage].attribute);
  if (!stretch || (buffer && !function_.plan.parameters[buffer->parameter].writable)) return;
  std::ranges::copy(trace_.block, std::back_inserter(version));
  if (stretches_.divide_blocks()) version.push_back(trace_.thread);
  std::ranges::copy(iterations(), std::back_inserter(version));
  version.push_back(t_.constant(static_cast<Wide>(function_.ops.size()) + *stretch));
}

}  // namespace safecuda::checker
