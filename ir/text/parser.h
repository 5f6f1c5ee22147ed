// Reads the text that ir/text/printer.h writes, or a person's.
#pragma once

#include "base/diagnostic.h"
#include "base/io/source.h"
#include "ir/function.h"

namespace safecuda::ir {

// Each function's and operation's span is its place in that file. A value named by a number gets that id.
// Gives nothing, and reports why, at the first error. The result has yet to be verified.
std::optional<Module> parse(const Sources& sources, FileId file, Diagnostics& diagnostics);

}  // namespace safecuda::ir
