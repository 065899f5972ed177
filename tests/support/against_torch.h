#pragma once

#include "converter/signature.h"

namespace lockstep {

/// Runs a program in LibTorch and its conversion in a `Session`, on generated inputs at the example's sizes, at 1 and
/// at odd sizes. Expects the same outputs and written inputs, by a fixed tolerance for each dtype, and with NaN
/// and infinities in the same places. Sizes that LibTorch rejects, or that break a guard, are left out, but never the
/// example's. No part of `verify` is used, so that a fault in a verdict cannot hide one in a mapping.
void expect_same_as_torch(const Program& program, const Signature& signature, const Model& model);

}  // namespace lockstep
