// Arrivals at latches. A row is one counter of the seats that are taken.
//
// The group meets, its first thread adds to the counter, and the group meets again to learn the result. In
// PTX's memory model each barrier synchronizes the first thread with the others, and its atomic is a release
// and an acquire for the whole GPU. The atomics of one row form a chain, so the last observes them all. Hence
// all that any group did before its first barrier precedes, in causality order, what the last does after its
// second.
#include "codegen/nvidia/ptx/ptx_emitter.h"
#include "ir/launch/launch.h"

namespace safecuda::codegen::emit {
namespace {

// The rows of earlier latches come first.
Value* address_of_row(PtxEmitter& e, const ArrivalParts& arrival) {
  Value* row = e.getInt64(0);
  for (const auto& [index, extent] : llvm::zip(arrival.row, e.kernel[arrival.latch].operands))
    row = e.CreateAdd(e.CreateMul(row, e.value(extent)), e.value(index));
  for (const OpId id : e.kernel.setup) {
    if (id == arrival.latch) break;
    if (e.kernel[id].kind != OpKind::Latch) continue;
    Value* rows = e.getInt64(1);
    for (const OpId extent : e.kernel[id].operands) rows = e.CreateMul(rows, e.value(extent));
    row = e.CreateAdd(row, rows);
  }
  Value* first = e.CreateConstGEP1_64(e.getInt8Ty(), e.state, e.kernel.plan.state_bytes);
  return e.CreateGEP(e.getIntNTy(8 * kLatchRowBytes), first, row);
}

Value* takes_seats(PtxEmitter& e, const ArrivalParts& arrival) {
  Value* seat = e.value(arrival.seat);
  Value* seats = e.value(arrival.seats);
  Value* count = e.value(arrival.count);
  Value* takes = e.CreateAnd({e.CreateIsNotNeg(seat), e.CreateICmpSLT(seat, seats),
                              e.CreateICmpULT(e.CreateSub(count, e.getInt64(1)), e.CreateSub(seats, seat))});
  for (const auto& [index, extent] : llvm::zip(arrival.row, e.kernel[arrival.latch].operands))
    takes = e.CreateAnd(takes, e.CreateICmpULT(e.value(index), e.value(extent)));
  return takes;
}

}  // namespace

Value* PtxEmitter::emit_arrival(OpId id) {
  const ArrivalParts arrival = arrival_parts(kernel[id]);
  // Only where the branch tests nothing but the thread's number does ptxas see that one lane is in it.
  // Otherwise it adds code to combine the atomics of a warp.
  const auto add = [&] {
    Value* takes = takes_seats(*this, arrival);
    Value* address = address_of_row(*this, arrival);
    Value* before = create_ptx(*this, AsmEffect::Ordered, getInt64Ty(),
                               "{ .reg .pred takes; setp.ne.u32 takes, $3, 0; mov.b64 $0, 0; "
                               "@takes atom.acq_rel.gpu.global.add.u64 $0, [$1], $2; }",
                               {address, value(arrival.count), to_bits(takes, 32)});
    return CreateAnd(takes, CreateICmpEQ(CreateAdd(before, value(arrival.count)), value(arrival.seats)));
  };
  emit_barrier(id);
  return share_at_barrier(*this, id, choose(CreateICmpEQ(thread_id(*this), group.first), add, getFalse()));
}

}  // namespace safecuda::codegen::emit
