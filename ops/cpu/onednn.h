#pragma once

#include "ops/cpu/kernels.h"

namespace lockstep::cpu {

/// A float32 `conv`, `conv_transpose`, `conv_weight_gradient` or `matmul` through oneDNN, where the build has it.
/// The library is large, so it sits in a module that only a model which gets this far loads.
Kernel onednn_kernel(const Request& request);

/// What that module exports as `lockstep_prepare_onednn`. It leaves `kernel` empty where oneDNN has none.
using PrepareOnednn = void(const Request& request, Kernel& kernel);

}  // namespace lockstep::cpu
