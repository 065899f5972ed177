#include <cmath>

#include "ops/build.h"
#include "ops/convolution/spatial.h"
#include "ops/cpu/kernels.h"
#include "ops/elementwise/ops.h"
#include "ops/normalization/ops.h"
#include "ops/plain.h"

namespace lockstep::cpu {
namespace {

/// Calls `action(vectors, call, row, x, y)` for each row of `length` elements.
template <typename Action>
Kernel for_each_row(const Request& request, int64_t length, Action action) {
  // Each element is read a few times, and often goes through an exponential.
  constexpr int64_t kCost = 4;
  const auto run = [length, action, threads = request.threads, vectors = request.vectors](const KernelCall& call) {
    threads.split(call.output().count() / length, kCost * length, [&](Range rows, int /*thread*/) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        action(*vectors, call, row, call.input().data<float>() + row * length,
               call.output().data<float>() + row * length);
      }
    });
  };
  return {.run = run, .name = "vector"};
}

Kernel softmax_along(const Request& request, int64_t axis, bool logarithm) {
  if (!request.is_vector_float()) return {};
  const ops::AxisSplit split(request.node.input().dims(), axis);
  if (split.inner > 1) {
    return compose(request, [&](const Values& inputs) {
      const Value rows = ops::move_axis(inputs[0], axis, -1);
      return Values{ops::move_axis(logarithm ? ops::log_softmax(rows) : ops::softmax(rows), -1, axis)};
    });
  }
  return for_each_row(request, split.length,
                      [split, logarithm](const VectorKernels& vectors, const KernelCall& /*call*/, int64_t /*row*/,
                                         const float* x, float* y) { vectors.softmax(x, split.length, logarithm, y); });
}

Kernel softmax(const Request& request) {
  return softmax_along(request, ops::SoftmaxAttributes::of(request.node).axis, false);
}

Kernel log_softmax(const Request& request) {
  return softmax_along(request, ops::LogSoftmaxAttributes::of(request.node).axis, true);
}

Kernel trailing_norm(const Request& request, int64_t axis, double epsilon, bool centered) {
  if (!request.is_vector_float()) return {};
  const ops::AxisSplit split(request.node.input().dims(), axis);
  const int64_t length = split.length * split.inner;
  return for_each_row(
      request, length,
      [=](const VectorKernels& vectors, const KernelCall& call, int64_t /*row*/, const float* x, float* y) {
        const float* bias = centered ? floats_of(call.input(2)) : nullptr;
        vectors.normalize(x, length, vectors.standardization(x, length, centered, epsilon), floats_of(call.input(1)),
                          bias, y);
      });
}

Kernel layer_norm(const Request& request) {
  const auto attributes = ops::LayerNormAttributes::of(request.node);
  return trailing_norm(request, attributes.axis, attributes.epsilon, true);
}

Kernel rms_norm(const Request& request) {
  const auto attributes = ops::RmsNormAttributes::of(request.node);
  return trailing_norm(request, attributes.axis, attributes.epsilon, false);
}

Kernel group_norm(const Request& request) {
  if (!request.is_vector_float()) return {};
  auto attributes = ops::GroupNormAttributes::of(request.node);
  if (attributes.channels_last) {
    attributes.channels_last = false;
    return compose(request, [&](const Values& inputs) {
      return Values{
          ops::move_axis(ops::group_norm(ops::move_axis(inputs[0], -1, 1), inputs[1], inputs[2], attributes), 1, -1)};
    });
  }
  const ops::AxisSplit split(request.node.input().dims(), 1);
  const int64_t groups = attributes.groups.integer();
  const int64_t channels = split.length / groups;
  const int64_t places = split.inner;
  const double epsilon = attributes.epsilon;
  return for_each_row(request, channels * places,
                      [=](const VectorKernels& vectors, const KernelCall& call, int64_t row, const float* x, float* y) {
                        const auto [center, scale, shift] =
                            vectors.standardization(x, channels * places, true, epsilon);
                        const float* weight = floats_of(call.input(1));
                        const float* bias = floats_of(call.input(2));
                        for (int64_t i = 0, channel = row % groups * channels; i < channels; ++i, ++channel) {
                          const float factor = weight != nullptr ? weight[channel] : 1;
                          const float offset = bias != nullptr ? bias[channel] : 0;
                          const auto apply = [&](const float* from, Standardization step) {
                            vectors.normalize(from + i * places, places, step, nullptr, nullptr, y + i * places);
                          };
                          if (std::isfinite(scale * factor)) {
                            apply(x, {center, scale * factor, shift * factor + offset});
                          } else {
                            // Multiplied out, an infinite weight would make NaN of the shift.
                            apply(x, {center, scale, shift});
                            apply(y, {0, factor, offset});
                          }
                        }
                      });
}

Kernel batch_norm(const Request& request) {
  if (is_half(request.dtype())) return {};
  const auto attributes = ops::BatchNormAttributes::of(request.node);
  return compose(request, [&](const Values& inputs) {
    const Value x = inputs[0];
    const auto spread = [&](Value per_channel) {
      return ops::reshaped(per_channel, ops::channel_shape(x, attributes.axis));
    };
    Value scale = ops::rsqrt(inputs[2] + attributes.epsilon);
    if (inputs[3]) scale = scale * inputs[3];
    const Value bias = inputs[4] ? spread(inputs[4]) : ops::scalar_like(x, 0);
    return Values{ops::chain({x, spread(inputs[1]), spread(scale), bias}, {.program = "sub 0 1; mul 4 2; add 5 3"})};
  });
}

}  // namespace

void add_normalization_kernels(KernelTable& table) {
  table.add(ops::softmax_op(), {softmax, in_float32});
  table.add(ops::log_softmax_op(), {log_softmax, in_float32});
  table.add(ops::layer_norm_op(), {layer_norm, in_float32});
  table.add(ops::rms_norm_op(), {rms_norm, in_float32});
  table.add(ops::group_norm_op(), {group_norm, in_float32});
  table.add(ops::batch_norm_op(), {batch_norm, in_float32});
}

}  // namespace lockstep::cpu
