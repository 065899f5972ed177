#pragma once

#include <limits>
#include <random>
#include <string>
#include <vector>

#include "app/selftest/cases.h"
#include "ops/build.h"
#include "ops/convolution/ops.h"
#include "ops/elementwise/ops.h"
#include "ops/product/ops.h"

namespace lockstep::pass_cases {

struct PassCase {
  std::string pass;
  std::string name;
  Dims input;
  Values (*build)(Value x);
  /// The steps of the plan, with every pass on.
  std::string steps;
  /// Whether the pass is to change the plan. The other cases hold what it must leave alone.
  bool applies = true;
};

inline const Dims kRows = {2, 5, 12};
inline const Dims kImage = {2, 8, 6, 7};
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline Value weight(Value near, const Dims& dims) {
  std::mt19937 random(near.graph().value_count());
  return near.graph().constant(random_tensor(DType::F32, dims, random));
}

inline Value same_conv(Value x, int64_t outputs, int64_t size = 3) {
  const Shape pads = {size / 2};
  return ops::conv(x, weight(x, {outputs, x.dims()[1], size, size}), weight(x, {outputs}),
                   {.pads_before = pads, .pads_after = pads});
}

inline Value linear(Value x, int64_t outputs) {
  return ops::matmul(x, ops::transposed(weight(x, {outputs, x.dims().back()}))) + weight(x, {outputs});
}

inline Value projected(Value x, int64_t outputs) {
  return ops::matmul(x, ops::to_dtype(weight(x, {outputs, x.dims().back()}), x.dtype()), {.transpose_b = true});
}

std::vector<PassCase> of_fusion();
std::vector<PassCase> of_quantization();
std::vector<PassCase> of_sequence_models();

}  // namespace lockstep::pass_cases
