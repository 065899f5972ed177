#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "core/graph/model.h"

namespace lockstep {

/// A model of the native ops that `build` adds on parameters of the given types. Inputs are named x0, x1, ...
Model native_model(const TensorTypes& inputs, const std::function<Values(Graph&, const Values&)>& build);

/// A rank-1 f32 tensor.
Tensor floats(const std::vector<double>& values);

/// Succeeds where `work` throws an `Error` with this code whose message contains `words`.
testing::AssertionResult throws_error(ExitCode code, std::string_view words, const std::function<void()>& work);

}  // namespace lockstep
