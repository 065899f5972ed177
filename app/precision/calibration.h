#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "app/precision/examples.h"
#include "app/precision/layers.h"
#include "ops/device.h"

namespace lockstep::precision {

/// It includes 0.
struct Interval {
  double low = 0;
  double high = 0;

  double peak() const { return std::max(-low, high); }
  void include(const Interval& other) { *this = {std::min(low, other.low), std::max(high, other.high)}; }
};

/// The values that one tensor of a graph has had.
class Activity {
 public:
  struct Channel {
    double sum = 0;
    double squares = 0;
    Interval extremes;
    /// The peak that it has reached in every call.
    double least_peak = HUGE_VAL;
  };

  /// Without an axis, the tensor is one channel.
  void add(const Tensor& tensor, std::optional<int64_t> channel_axis);

  /// Of the finite values, as are all the figures below.
  Interval extremes() const;
  double peak() const { return extremes().peak(); }
  double rms() const;
  bool is_finite() const { return is_finite_; }
  const std::vector<Channel>& channels() const { return channels_; }
  int64_t count_by_channel() const { return count_; }

  /// The interval whose 256 levels leave the least squared error, in rounding and in clipping together.
  Interval least_squares_interval() const;
  /// `interval`, widened for the larger extremes that further examples will bring, as far as that is worth its
  /// rounding. It is for a small tensor whose extremes vary, such as a classifier's pooled features.
  Interval with_headroom(Interval interval) const;

 private:
  double squared_error(const Interval& interval) const;

  std::vector<Channel> channels_;
  /// The extremes of each call.
  std::vector<Interval> calls_;
  int64_t count_ = 0;
  bool is_finite_ = true;
  /// By the leading bits of a float32, so it needs no range in advance.
  std::vector<int64_t> histogram_;
};

/// What goes into and comes out of each layer and each residual sum, over some examples.
class Calibration {
 public:
  Calibration(const Model& model, const std::vector<Layer>& layers, const std::vector<Example>& examples,
              const std::shared_ptr<Device>& device);

  /// Null where no example has reached the node, and for a weight or an operand that is not floating.
  const Activity* input_of(const Node& node, size_t index = 0) const { return find(node, index); }
  const Activity* output_of(const Node& node) const { return find(node, node.inputs().size()); }

 private:
  const Activity* find(const Node& node, size_t slot) const;

  std::map<std::pair<const Node*, size_t>, Activity> activities_;
};

}  // namespace lockstep::precision
