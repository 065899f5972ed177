#include "app/precision/causes.h"

#include "parity/verdict/statistics.h"

namespace lockstep::precision {
namespace {

/// Later inputs may be this much larger than those of the calibration.
constexpr double kHeadroom = 2;
/// Of the peak to the RMS. It leaves the usual value of a signed tensor about three bits of the eight.
constexpr double kOutlying = 16;

Activity activity_of(const Tensor& weight) {
  Activity activity;
  if (weight) activity.add(weight, std::nullopt);
  return activity;
}

/// What a layer reads and gives, as far as the calibration has seen it.
std::vector<std::pair<const char*, const Activity*>> activations_of(const Layer& layer,
                                                                    const Calibration& calibration) {
  std::vector<std::pair<const char*, const Activity*>> all;
  for (const Use& use : layer.uses) {
    all.emplace_back("inputs", calibration.input_of(*use.node, 1 - use.operand));
    all.emplace_back("outputs", calibration.output_of(*use.node));
  }
  std::erase_if(all, [](const auto& entry) { return entry.second == nullptr; });
  return all;
}

Cause overflow(const char* what, double peak) {
  return {"overflow", format_text("Its {} reach {}, and f16 ends at 65504.", what, brief(peak))};
}

}  // namespace

std::optional<Cause> obstacle_to(LayerPrecision form, const Layer& layer, const Calibration& calibration) {
  const auto activations = activations_of(layer, calibration);
  if (activations.empty()) return Cause{"unreached", "No example of the calibration runs it."};
  const Activity weights = activity_of(layer.weight);
  if (!weights.is_finite() && form != LayerPrecision::F16 && form != LayerPrecision::BF16)
    return Cause{"overflow", "Its weights are not all finite."};
  if (form != LayerPrecision::F16) return std::nullopt;
  const double largest = float_limits(DType::F16).largest;
  if (weights.peak() > largest) return overflow("weights", weights.peak());
  for (const auto& [what, activity] : activations) {
    if (activity->peak() * kHeadroom > largest) return overflow(what, activity->peak());
  }
  return std::nullopt;
}

Cause cause_of_loss(LayerPrecision form, const Layer& layer, const Calibration& calibration) {
  const Activity weights = activity_of(layer.weight);
  auto tensors = activations_of(layer, calibration);
  tensors.emplace_back("weights", &weights);
  for (const auto& [what, activity] : tensors) {
    const double rms = activity->rms();
    if (form == LayerPrecision::F16 && rms > 0 && rms < float_limits(DType::F16).smallest_normal)
      return {"underflow", format_text("Its {} are about {}, and f16 loses bits below 6.1e-05.", what, brief(rms))};
  }
  const Activity* const input = calibration.input_of(layer.node());
  if (form == LayerPrecision::Int8 && input != nullptr && input->peak() > kOutlying * input->rms()) {
    return {"outliers", format_text("Its inputs reach {} times their RMS.", brief(input->peak() / input->rms()))};
  }
  if (form == LayerPrecision::Int8) return {"precision", "The outputs feel the rounding of its activations."};
  const bool is_half = form == LayerPrecision::F16 || form == LayerPrecision::BF16;
  return {"precision", is_half ? "The outputs feel its rounding." : "The outputs feel the rounding of its weights."};
}

}  // namespace lockstep::precision
