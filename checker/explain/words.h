// The error for each kind of claim. It may move the failure to a better place, or find it an example.
#pragma once

#include "checker/explain/witness.h"

namespace safecuda::checker {

// threads.cpp
Diagnostic describe_divergence(const Analysis& a, Failure& failure, claim::Plain claim);
Diagnostic describe(const Analysis& a, Failure& failure, const claim::SameValue& claim);

// races.cpp
Diagnostic describe(const Analysis& a, Failure& failure, const claim::Ordered& claim);

// latches.cpp
Diagnostic describe(const Analysis& a, Failure& failure, const claim::SeatsDiffer& claim);
std::string fix_for_latches(const Analysis& a, const Hazard& hazard, Witness& witness);  // Or empty.

// pipelines.cpp
Diagnostic describe(const Analysis& a, Failure& failure, const claim::BlocksAgree& claim);
Diagnostic describe(const Analysis& a, Failure& failure, const claim::OneUser& claim);
Diagnostic describe(const Analysis& a, Failure& failure, const claim::Balanced& claim);
Diagnostic describe(const Analysis& a, Failure& failure, const claim::NoDeadlock& claim);

}  // namespace safecuda::checker
