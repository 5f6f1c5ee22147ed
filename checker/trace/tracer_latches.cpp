// The tracer's view of latches: which arrival fills a row, and what loads may see because of them.
#include "checker/trace/tracer.h"

namespace safecuda::checker {

// An unknown function names the run that fills each row, so two that give true for one row are one.
void Tracer::run_arrival(OpId id) {
  const ir::ArrivalParts parts = ir::arrival_parts(function_[id]);
  const auto [filler, is_new] = leaves_.try_emplace({parts.latch, Role::Opaque});
  if (is_new) filler->second = t_.declare({Role::Opaque, {-1, kEndless}, "filler", parts.latch});

  const SymbolicGroup group = tile_holder();
  std::vector<Term> run{t_.constant(id.index), group.unit == ir::Unit::Thread ? group.first : t_.constant(0)};
  std::ranges::copy(trace_.block, std::back_inserter(run));
  std::ranges::copy(iterations(), std::back_inserter(run));

  const std::vector<Term> row = trace_.values_of(parts.row);
  const std::vector<Term> rows = trace_.values_of(function_[parts.latch].operands);
  const Term seat = value(parts.seat);
  const Term end = t_.add(seat, value(parts.count));
  const Term seats = value(parts.seats);
  Term takes = t_.all({t_.not_negative(seat), t_.lt(seat, end), t_.le(end, seats)});
  for (size_t d = 0; d < row.size(); d++)
    takes = t_.all({takes, t_.not_negative(row[d]), t_.lt(row[d], rows[d])});

  const Arrival arrival{
      here_together(id, group), parts.latch, row, seat, end, seats, takes, run, filler->second};
  Term fills = takes;
  for (size_t i = 0; i < run.size(); i++)
    fills = t_.all({fills, t_.eq(arrival.filler_of(t_, i, row), run[i])});
  define(id, t_.flag(fills));
  if (probing_) return;
  trace_.collectives.push_back(arrival.place);
  trace_.arrivals.push_back(arrival);
}

// Barriers order accesses as the program lists them, but a latch can lead back, from a later arrival to an
// earlier one that fills the row. A load of global memory between the two may then see a write that stands
// after it, or miss one that stands before it, and only in some groups. A stretch of such loads holds no
// arrival and no start of a loop.
void Tracer::find_stretches() {
  std::vector<std::pair<OpId, int>> places;  // In program order, each with the start of its stretch.
  size_t first = SIZE_MAX;
  size_t end = 0;
  int start = 0;
  ir::walk(function_, function_.body, [&](OpId id) {
    const bool cuts = function_[id].kind == ir::OpKind::Arrive || ir::is_loop(function_[id].kind);
    places.emplace_back(id, start = cuts ? id.index : start);
    size_t past = places.size() - 1;
    bool arrives = false;
    ir::walk(function_, {id}, [&](OpId inner) {
      past++;
      arrives |= function_[inner].kind == ir::OpKind::Arrive;
    });
    const auto* invoke = std::get_if<ir::InvokeInfo>(&function_[id].attribute);
    trace_.has_narrow_arrivals |= arrives && invoke && invoke->unit == ir::Unit::Thread;
    if (!arrives || !cuts) return;
    first = std::min(first, places.size());
    end = std::max(end, past);
  });
  for (size_t i = first; i < end; i++) stretches_.insert(places[i]);
}

// A block sees one value throughout a stretch. Groups of whole blocks nest, so a path that leaves it after
// one load and comes back before another must pass an arrival between the two. Narrower groups may overlap,
// and there each load stands alone. Like any version, this one ends in a constant that tells how long it is.
void Tracer::add_viewer(OpId load, OpId storage, std::vector<Term>& version) {
  const auto* buffer = std::get_if<ir::ParamRef>(&function_[storage].attribute);
  const bool is_const = buffer && !function_.plan.parameters[buffer->parameter].writable;
  if (!stretches_.contains(load) || is_const || storage_contexts_.contains(storage)) return;
  std::ranges::copy(trace_.block, std::back_inserter(version));
  std::ranges::copy(iterations(), std::back_inserter(version));
  const bool stands_alone = trace_.has_narrow_arrivals;
  version.insert(version.end(), {stands_alone ? trace_.thread : t_.constant(0),
                                 t_.constant(stands_alone ? load.index : stretches_.at(load)),
                                 t_.constant(function_.ops.size() + context_->loops.size())});
}

}  // namespace safecuda::checker
