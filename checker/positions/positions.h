// Settles each wrap that may reach a tile's position: ruled out, an error, or checked at run time.
#pragma once

#include "checker/explain/explain.h"
#include "checker/positions/flow.h"

namespace safecuda::checker {

// It may add operations, which the trace does not know, so it comes after the proof of safety.
void check_positions(ir::Function& function, const Analysis& analysis, const PositionFlow& flow,
                     Reporter& reporter);

// For these of the flow's accesses, where `may_wrap` are the operations that are not proved to fit. The new
// code changes no value and no access, so all that was proved of the function still holds.
void check_positions_at_run_time(ir::Function& function, const PositionFlow& flow,
                                 const PositionFlow::Ops& accesses, const PositionFlow::Ops& may_wrap);

}  // namespace safecuda::checker
