// What turns the ir that a front end wrote into the ir that the checker takes. It knows no source language.
#pragma once

#include "base/diagnostic.h"
#include "ir/build/builder.h"
#include "target/target.h"

namespace safecuda::frontend {

std::vector<std::string_view> pass_names();

// Runs them all, or only the one named, and gives the errors. `largest_copy` is in bytes, of the structs that
// the code reads whole.
std::vector<Diagnostic> run_passes(ir::Function& function, const Target& target, int64_t largest_copy,
                                   std::string_view only = {});

// The passes keep two rules as they rewrite, and a front end keeps them as it writes. No Gap follows a Gap,
void add_gap(ir::Builder& ir);
// and a signed or narrowed constant that wraps is not folded, so that the checker sees it.
ir::OpId fold_unless_it_wraps(ir::Builder& ir, ir::OpKind kind, ir::Type type, std::vector<ir::OpId> operands,
                              ir::Attribute attribute = {});

// Whether two values of one stretch of straight code are computed alike from the same variables and elements.
// It counts on `ops` holding that code in its order.
bool are_spelled_alike(const ir::Function& function, ir::OpId first, ir::OpId second);

}  // namespace safecuda::frontend
