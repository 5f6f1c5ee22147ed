// Converts between numbers and the bits of 4-bit integers, 4-bit floats (e2m1) and e8m0 scales. It places
// bits in a float and corrects them by one sum or product, since conversions from integers run at a fraction
// of that rate.
#pragma once

#include "ir/build/builder.h"

namespace safecuda::frontend {

enum class FourBits : uint8_t { Signed, Unsigned, Float };

// The number at an I32 place in an integer, counted from its lowest bits.
ir::OpId decode_four_bits(ir::Builder& ir, FourBits format, ir::OpId word, ir::OpId place, ir::Type type);
// A U32 below 16. It rounds to nearest even, and saturates. A NaN gives 0, or the largest float.
ir::OpId encode_four_bits(ir::Builder& ir, FourBits format, ir::OpId value);

ir::OpId decode_e8m0(ir::Builder& ir, ir::OpId byte, ir::Type type);
// A U8, for the least power of two that is at least the value's magnitude. It saturates, and keeps a NaN.
ir::OpId encode_e8m0(ir::Builder& ir, ir::OpId value);

}  // namespace safecuda::frontend
