// Gives the compiler's recursion the same room whichever thread calls it.
#pragma once

#include <functional>

namespace safecuda::driver {

// Runs `work` to its end on a stack that holds the deepest program within the language's limits, and throws
// what it throws.
void on_deep_stack(const std::function<void()>& work);

}  // namespace safecuda::driver
