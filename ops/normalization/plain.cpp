#include "ops/plain.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/normalization/rules.h"

namespace lockstep::ops {
namespace {

/// The optional weight and bias at these operands.
class Affine {
 public:
  Affine(const Tensor& weight, const Tensor& bias) : weight_(weight), bias_(bias) {}

  double operator()(double value, int64_t index) const {
    if (weight_) value *= weight_[index];
    return bias_ ? value + bias_[index] : value;
  }

 private:
  Reader<double> weight_;
  Reader<double> bias_;
};

struct Standardizer {
  double mean = 0;
  double deviation = 1;

  double operator()(double value) const { return (value - mean) / deviation; }
};

template <typename Element>
Standardizer standardizer(int64_t count, Element element, double epsilon, bool centered) {
  double mean = 0;
  if (centered) {
    for (int64_t i = 0; i < count; ++i) mean += element(i);
    mean /= static_cast<double>(count);
  }
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) squares += (element(i) - mean) * (element(i) - mean);
  return {mean, std::sqrt(squares / static_cast<double>(count) + epsilon)};
}

void normalize_rows(const KernelCall& call, int64_t axis, double epsilon, bool centered, const Affine& affine) {
  const AxisSplit split(call.input().dims(), axis);
  const int64_t width = split.length * split.inner;
  const Reader<double> x(call.input());
  const Writer<double> y(call.output());
  for (int64_t start = 0; start < call.input().count(); start += width) {
    const Standardizer standard = standardizer(width, [&](int64_t i) { return x[start + i]; }, epsilon, centered);
    for (int64_t i = 0; i < width; ++i) y[start + i] = affine(standard(x[start + i]), i);
  }
}

void softmax_lanes(const KernelCall& call, int64_t axis, bool logarithm) {
  const AxisSplit split(call.input().dims(), axis);
  const Reader<double> x(call.input());
  const Writer<double> y(call.output());
  for (int64_t lane = 0; lane < split.outer * split.inner; ++lane) {
    const auto at = [&](int64_t i) { return split.offset(lane / split.inner, i, lane % split.inner); };
    double peak = -std::numeric_limits<double>::infinity();
    for (int64_t i = 0; i < split.length; ++i) peak = std::max(peak, x[at(i)]);
    double total = 0;
    for (int64_t i = 0; i < split.length; ++i) total += y[at(i)] = std::exp(x[at(i)] - peak);
    const double log_total = std::log(total);
    for (int64_t i = 0; i < split.length; ++i) y[at(i)] = logarithm ? x[at(i)] - peak - log_total : y[at(i)] / total;
  }
}

}  // namespace

void softmax_plain(const KernelCall& call, const SoftmaxAttributes& attributes) {
  softmax_lanes(call, attributes.axis, /*logarithm=*/false);
}

void log_softmax_plain(const KernelCall& call, const LogSoftmaxAttributes& attributes) {
  softmax_lanes(call, attributes.axis, /*logarithm=*/true);
}

void layer_norm_plain(const KernelCall& call, const LayerNormAttributes& attributes) {
  normalize_rows(call, attributes.axis, attributes.epsilon, /*centered=*/true, {call.input(1), call.input(2)});
}

void rms_norm_plain(const KernelCall& call, const RmsNormAttributes& attributes) {
  normalize_rows(call, attributes.axis, attributes.epsilon, /*centered=*/false, {call.input(1), Tensor()});
}

void group_norm_plain(const KernelCall& call, const GroupNormAttributes& attributes) {
  const Tensor& input = call.input();
  const int64_t channels = input.dim(attributes.channels_last ? -1 : 1);
  const int64_t places = input.count() / input.dim(0) / channels;
  const int64_t group_size = channels / attributes.groups.integer();
  const Reader<double> x(input);
  const Affine affine(call.input(1), call.input(2));
  const Writer<double> y(call.output());
  for (int64_t start = 0; start < input.count(); start += channels * places) {
    for (int64_t first = 0; first < channels; first += group_size) {
      const auto channel = [&](int64_t i) { return first + i / places; };
      const auto at = [&](int64_t i) {
        return start + (attributes.channels_last ? i % places * channels + channel(i) : first * places + i);
      };
      const int64_t count = group_size * places;
      const Standardizer standard = standardizer(count, [&](int64_t i) { return x[at(i)]; }, attributes.epsilon, true);
      for (int64_t i = 0; i < count; ++i) y[at(i)] = affine(standard(x[at(i)]), channel(i));
    }
  }
}

void batch_norm_plain(const KernelCall& call, const BatchNormAttributes& attributes) {
  const AxisSplit split(call.input().dims(), attributes.axis);
  const Reader<double> x(call.input(0));
  const Reader<double> mean(call.input(1));
  const Reader<double> variance(call.input(2));
  const Affine affine(call.input(3), call.input(4));
  const Writer<double> y(call.output());
  for (int64_t run = 0; run < split.outer * split.length; ++run) {
    const int64_t channel = run % split.length;
    const Standardizer standard = {mean[channel], std::sqrt(variance[channel] + attributes.epsilon)};
    for (int64_t i = run * split.inner; i < (run + 1) * split.inner; ++i) y[i] = affine(standard(x[i]), channel);
  }
}

}  // namespace lockstep::ops
