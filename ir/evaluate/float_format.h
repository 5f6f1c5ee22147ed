// The float formats that are narrower than the host's: their encodings, and rounding into them.
#pragma once

#include "ir/type.h"

namespace safecuda::ir {

// These take E4M3, E5M2, F16 or BF16.
double decode_narrow(Type type, Bits bits);
// Rounds to nearest even. The 8-bit formats saturate at their largest finite value, as `cvt.satfinite` does.
Bits encode_narrow(Type type, double value);

// `a + b`, rounded to odd, so that rounding it again to a narrower format gives what one rounding would.
double sum_rounded_to_odd(double a, double b);

}  // namespace safecuda::ir
