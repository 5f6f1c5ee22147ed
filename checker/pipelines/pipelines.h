// Proves that pipelines and teams cannot deadlock.
#pragma once

#include "checker/analysis.h"

namespace safecuda::checker {

// Also marks the rings whose consumers may lag, and the copies that may be multicast.
void check_pipelines(const Analysis& analysis);

}  // namespace safecuda::checker
