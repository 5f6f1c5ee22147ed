// The language server: `safecuda lsp`.
#pragma once

#include "base/options.h"

namespace safecuda::lsp {

// Speaks the Language Server Protocol on the standard streams until the client ends it. True if it did so
// properly.
bool serve(const Options& options);

}  // namespace safecuda::lsp
