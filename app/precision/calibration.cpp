#include "app/precision/calibration.h"

#include <bit>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "ops/convolution/ops.h"
#include "ops/product/ops.h"
#include "runtime/execution/interpreter.h"

namespace lockstep::precision {
namespace {

/// It leaves the sign, the exponent and five more bits, so a bin is about 2% wide.
constexpr uint32_t kDroppedBits = 18;
constexpr double kSteps = 255;

double middle_of(uint32_t bin) { return std::bit_cast<float>(((2 * bin) + 1) << (kDroppedBits - 1)); }

std::optional<int64_t> channel_axis_of(const Use& use) {
  if (use.kind == Use::Kind::Conv) return ops::ConvAttributes::of(*use.node).channels_last ? -1 : 1;
  if (use.kind == Use::Kind::Linear) return ops::MatmulAttributes::of(*use.node).transpose_a ? -2 : -1;
  return std::nullopt;
}

}  // namespace

void Activity::add(const Tensor& tensor, std::optional<int64_t> channel_axis) {
  if (tensor.count() == 0) return;
  const int64_t channels = channel_axis ? tensor.dim(*channel_axis) : 1;
  const int64_t run =
      channel_axis ? dense_strides(tensor.dims())[normalize_axis(*channel_axis, tensor.rank())] : tensor.count();
  channels_.resize(channels);
  histogram_.resize(size_t{1} << (32 - kDroppedBits));
  count_ += tensor.count() / channels;

  const Tensor floats = tensor.to(DType::F32);
  std::vector<Channel> seen(channels);
  int64_t index = 0;
  for (int64_t start = 0; start < floats.count(); start += run) {
    Channel channel = seen[index];
    for (const float value : std::span(floats.data<float>() + start, run)) {
      if (!std::isfinite(value)) {
        is_finite_ = false;
        continue;
      }
      channel.sum += value;
      channel.squares += static_cast<double>(value) * value;
      channel.extremes.include({value, value});
      histogram_[std::bit_cast<uint32_t>(value) >> kDroppedBits] += value != 0 ? 1 : 0;
    }
    seen[index] = channel;
    index = index + 1 < channels ? index + 1 : 0;
  }

  Interval& call = calls_.emplace_back();
  for (int64_t i = 0; i < channels; ++i) {
    Channel& channel = channels_[i];
    channel.sum += seen[i].sum;
    channel.squares += seen[i].squares;
    channel.extremes.include(seen[i].extremes);
    channel.least_peak = std::min(channel.least_peak, seen[i].extremes.peak());
    call.include(seen[i].extremes);
  }
}

Interval Activity::extremes() const {
  Interval all;
  for (const Interval& call : calls_) all.include(call);
  return all;
}

double Activity::rms() const {
  double squares = 0;
  for (const Channel& channel : channels_) squares += channel.squares;
  return count_ == 0 ? 0 : std::sqrt(squares / static_cast<double>(count_ * std::ssize(channels_)));
}

double Activity::squared_error(const Interval& interval) const {
  const double step = (interval.high - interval.low) / kSteps;
  double error = 0;
  for (uint32_t bin = 0; bin < histogram_.size(); ++bin) {
    if (histogram_[bin] == 0) continue;
    const double value = middle_of(bin);
    const double clipped = value - std::clamp(value, interval.low, interval.high);
    error += static_cast<double>(histogram_[bin]) * ((clipped * clipped) + std::min(step * step / 12, value * value));
  }
  return error;
}

Interval Activity::least_squares_interval() const {
  constexpr int kTries = 24;
  constexpr double kShrink = 0.94;
  Interval best = extremes();
  double least = squared_error(best);
  for (const auto end : {&Interval::high, &Interval::low}) {
    Interval tried = best;
    for (int attempt = 0; attempt < kTries && tried.*end != 0; ++attempt) {
      tried.*end *= kShrink;
      if (const double error = squared_error(tried); error < least) std::tie(best, least) = std::pair(tried, error);
    }
  }
  return best;
}

/// A further call passes the extreme of n with a chance of 1 / (n + 1), and by an amount that is taken to be
/// exponential, with the spread of the calls' extremes as its scale. The room is that at which clipping and rounding
/// cost least together.
Interval Activity::with_headroom(Interval interval) const {
  constexpr double kValuesBeyond = 2;
  constexpr double kUnknownSpread = 0.25;
  const Interval seen = extremes();
  const auto calls = static_cast<double>(calls_.size());
  const auto values = static_cast<double>(std::reduce(histogram_.begin(), histogram_.end())) / calls;
  const double rounding = values * (seen.high - seen.low) / (12 * kSteps * kSteps);
  for (const auto end : {&Interval::high, &Interval::low}) {
    double mean = 0;
    double squares = 0;
    for (const Interval& call : calls_) mean += call.*end / calls;
    for (const Interval& call : calls_) squares += (call.*end - mean) * (call.*end - mean);
    const double spread = calls > 1 ? std::sqrt(squares / (calls - 1)) : kUnknownSpread * std::abs(mean);
    const double clipping = kValuesBeyond * spread / (calls + 1);
    if (clipping > rounding) interval.*end *= 1 + (spread * std::log(clipping / rounding) / std::abs(seen.*end));
  }
  return interval;
}

Calibration::Calibration(const Model& model, const std::vector<Layer>& layers, const std::vector<Example>& examples,
                         const std::shared_ptr<Device>& device) {
  std::unordered_map<const Node*, const Use*> uses;
  for (const Layer& layer : layers) {
    for (const Use& use : layer.uses) uses[use.node] = &use;
  }
  const auto watch = [&](const Node& node, const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs) {
    if (const auto found = uses.find(&node); found != uses.end()) {
      const Use& use = *found->second;
      const size_t index = 1 - use.operand;
      if (is_floating(inputs[index].dtype())) activities_[{&node, index}].add(inputs[index], channel_axis_of(use));
      activities_[{&node, node.inputs().size()}].add(outputs.front(), std::nullopt);
    } else if (is_residual_sum(node)) {
      for (const size_t index : {0, 1}) activities_[{&node, index}].add(inputs[index], std::nullopt);
    }
  };
  call_on_each(examples, [&](const std::vector<Tensor>& inputs, const std::vector<Tensor>& state) {
    return interpret(model, inputs, state, {.device = device, .on_node = watch});
  });
}

const Activity* Calibration::find(const Node& node, size_t slot) const {
  const auto found = activities_.find({&node, slot});
  return found == activities_.end() || found->second.count_by_channel() == 0 ? nullptr : &found->second;
}

}  // namespace lockstep::precision
