// The back end for NVIDIA's GPUs, which puts the other parts of codegen/nvidia/ together.
#pragma once

#include "codegen/interfaces/backend.h"

namespace safecuda::codegen {

const Backend& nvidia_backend();

}  // namespace safecuda::codegen
