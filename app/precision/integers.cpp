#include <algorithm>
#include <cmath>
#include <map>

#include "app/precision/rewrite.h"
#include "app/precision/rounding.h"
#include "core/system/machine.h"
#include "ops/build.h"
#include "ops/convolution/ops.h"
#include "ops/product/ops.h"
#include "ops/quantization/ops.h"
#include "runtime/transforms/transforms.h"

namespace lockstep::precision {
namespace {

constexpr double kSteps = 255;

/// Moves half of an outlying channel's size from the activations into the weights, as SmoothQuant does. Transformers
/// have a few such channels, which would leave all others a handful of levels. Only what stands out in every call
/// counts: where channels take turns at that, the next example would be clipped. Empty where none does.
std::vector<double> gains_for(const Activity& input) {
  constexpr double kOutlying = 4;
  std::vector<double> peaks;
  for (const Activity::Channel& channel : input.channels()) peaks.push_back(channel.extremes.peak());
  std::ranges::sort(peaks);
  const double usual = peaks[peaks.size() / 2];
  const double largest = std::ranges::max(input.channels(), {}, &Activity::Channel::least_peak).least_peak;
  if (usual == 0 || largest < kOutlying * usual) return {};
  std::vector<double> gains;
  for (const Activity::Channel& channel : input.channels())
    gains.push_back(std::sqrt(std::max(channel.least_peak / usual, 1.0)));
  return gains;
}

/// The integer weights of a model's layers, and the intervals of their inputs. Each is made when it is first needed.
class Quantizer {
 public:
  Quantizer(const std::vector<Layer>& layers, const Calibration& calibration, const Clipping& clipping, int threads)
      : layers_(layers),
        calibration_(calibration),
        clipping_(clipping),
        threads_(threads > 0 ? threads : usable_cores()) {}

  const std::vector<Layer>& layers() const { return layers_; }

  const Codes& codes_of(size_t index, LayerPrecision form) {
    Codes& codes = codes_[{index, form}];
    if (codes.codes) return codes;
    const Weights weights = weights_of(layers_[index], form);
    return codes = form == LayerPrecision::Int4Weights ? rounded_to_int4(weights, threads_)
                                                       : rounded_to_int8(weights, threads_);
  }

  /// What a layer in `LayerPrecision::Int8` divides the channels of its input by; empty for nothing.
  std::vector<double> gains_of(const Layer& layer) const {
    const bool is_plain = layer.uses.size() == 1 && layer.is_all(Use::Kind::Linear) &&
                          !ops::MatmulAttributes::of(layer.node()).transpose_a;
    return is_plain ? gains_for(*calibration_.input_of(layer.node())) : std::vector<double>();
  }

  /// Nothing where the calibration has not seen the operand, or has seen it not finite.
  std::optional<Interval> interval_of(const Node& node, size_t operand, const std::vector<double>& gains = {}) {
    const Activity* activity = calibration_.input_of(node, operand);
    if (activity == nullptr || !activity->is_finite()) return std::nullopt;
    const auto [entry, is_new] = intervals_.try_emplace({activity, clipping_});
    if (!is_new) return entry->second;
    Interval interval;
    if (gains.empty())
      interval = clipping_ == Clipping::None ? activity->extremes() : activity->least_squares_interval();
    for (size_t i = 0; i < gains.size(); ++i) {
      const auto [low, high] = activity->channels()[i].extremes;
      interval.include({low / gains[i], high / gains[i]});
    }
    return entry->second = activity->with_headroom(interval);
  }

 private:
  Weights weights_of(const Layer& layer, LayerPrecision form) const {
    Weights weights{.matrix = layer.matrix()};
    const bool is_conv = layer.is_all(Use::Kind::Conv);
    const Activity* input = calibration_.input_of(layer.node());
    if (input == nullptr || !(is_conv || layer.is_all(Use::Kind::Linear))) return weights;
    if (form == LayerPrecision::Int8) weights.gains = gains_of(layer);

    const int64_t taps = layer.weight.count() / layer.weight.dim(0) / layer.weight.dim(1);
    const auto count = static_cast<double>(input->count_by_channel());
    for (size_t i = 0; i < input->channels().size(); ++i) {
      const double gain = weights.gains.empty() ? 1 : weights.gains[i];
      const double mean = input->channels()[i].sum / count / gain;
      const double mean_square = input->channels()[i].squares / count / (gain * gain);
      weights.means.insert(weights.means.end(), taps, mean);
      weights.variances.insert(weights.variances.end(), taps, std::max(mean_square - (mean * mean), 0.0));
    }

    // Runtimes add the bias in units of both scales, and behind a dead channel's scale it would not fit an int32.
    constexpr double kMostBiasSteps = 1 << 26;
    const Value bias = layer.node().input(2);
    if (form == LayerPrecision::Int8 && bias && bias.constant() && input->peak() > 0) {
      for (const double value : bias.constant().reals())
        weights.least_scales.push_back(std::abs(value) / (input->peak() / kSteps) / kMostBiasSteps);
    }
    return weights;
  }

  const std::vector<Layer>& layers_;
  const Calibration& calibration_;
  const Clipping& clipping_;
  cpu::Threads threads_;
  std::map<std::pair<size_t, LayerPrecision>, Codes> codes_;
  std::map<std::pair<const Activity*, Clipping>, Interval> intervals_;
};

class IntegerRewriter final : public LayerRewriter {
 public:
  IntegerRewriter(const Graph& source, Graph& target, const Plan& plan, Quantizer& quantizer)
      : LayerRewriter(source, target, quantizer.layers(), plan), quantizer_(quantizer) {}

 private:
  void rewrite(const Node& node) override {
    if (const Site* site = site_of(&node)) return map(node.output(), layer_at(*site));
    if (!is_integer_sum(node)) return Rewriter::rewrite(node);
    Values terms;
    for (const size_t i : {0, 1})
      terms.push_back(through_codes(mapped(node.input(i)), quantizer_.interval_of(node, i)));
    map(node.outputs(), copy(node, terms));
  }

  /// With both terms of a residual sum in codes, a run of convolutions never leaves them.
  bool is_integer_sum(const Node& node) const {
    const auto is_integer = [&](Value term) {
      const Site* site = site_of(term.producer());
      return site != nullptr && site->form == LayerPrecision::Int8;
    };
    const auto is_float_conv = [&](Value term) {
      return term.producer() != nullptr && term.producer()->is("conv") && !is_integer(term);
    };
    return is_residual_sum(node) && std::ranges::none_of(node.inputs(), is_float_conv);
  }

  Value layer_at(const Site& site) {
    const Node& node = *site.use.node;
    Values inputs = mapped(node.inputs());
    if (site.form == LayerPrecision::Int8) {
      const std::vector<double> gains = quantizer_.gains_of(quantizer_.layers()[site.layer]);
      inputs[0] = through_codes(divided(inputs[0], gains), quantizer_.interval_of(node, 0, gains));
    }
    return with_weight(site.use, inputs, weight_of(site));
  }

  Value weight_of(const Site& site) {
    const Layer& layer = quantizer_.layers()[site.layer];
    const auto constant = [&](const Tensor& tensor, const char* suffix) {
      return shared_constant(tensor, layer.name.empty() ? "" : layer.name + suffix);
    };
    const auto& [codes, scale, zero_point] = quantizer_.codes_of(site.layer, site.form);
    const bool is_int4 = site.form == LayerPrecision::Int4Weights;
    // An integer convolution reads its codes with no reshape between.
    const bool keeps_shape = !is_int4 && codes.dim(0) == layer.weight.dim(0);
    const Value weight =
        ops::dequantize(constant(keeps_shape ? codes.reshaped(layer.weight.dims()) : codes, ""),
                        constant(scale, ".scale"), constant(zero_point, ".zero_point"),
                        is_int4 ? ops::DequantizeAttributes{.axis = 1, .block = kInt4Block, .packed = true}
                                : ops::DequantizeAttributes());
    return ops::reshaped(weight, to_shape(layer.weight.dims()));
  }

  /// The layers that read one value share the constant, so that the planner merges their nodes.
  Value divided(Value x, std::vector<double> gains) {
    if (gains.empty()) return x;
    for (double& gain : gains) gain = 1 / gain;
    Value& factors = factors_[gains];
    if (!factors) factors = target().constant(Tensor::from_reals(DType::F32, {std::ssize(gains)}, gains));
    return x * factors;
  }

  Value through_codes(Value x, const std::optional<Interval>& interval) {
    if (!interval || interval->low == interval->high) return x;
    const double step = std::max((interval->high - interval->low) / kSteps, float_limits(DType::F32).smallest_normal);
    const Value scale = ops::scalar(target(), step, DType::F32);
    const Value zero_point = ops::scalar(target(), int64_t{std::lround(-interval->low / step)}, DType::U8);
    return ops::dequantize(ops::quantize(x, scale, zero_point, {.dtype = DType::U8}), scale, zero_point);
  }

  Quantizer& quantizer_;
  std::map<std::vector<double>, Value> factors_;
};

}  // namespace

Builder integer_builder(const Model& model, const std::vector<Layer>& layers, const Calibration& calibration,
                        const Clipping& clipping, int threads) {
  return [&model, quantizer = std::make_shared<Quantizer>(layers, calibration, clipping, threads)](const Plan& plan) {
    auto target = std::make_shared<Graph>();
    IntegerRewriter rewriter(*model.graph, *target, plan, *quantizer);
    return pruned(rewritten(model, rewriter, target));
  };
}

}  // namespace lockstep::precision
