#include "app/precision/narrow.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "app/precision/causes.h"
#include "app/precision/judge.h"
#include "app/precision/rewrite.h"
#include "app/precision/search.h"
#include "runtime/planning/liveness.h"

namespace lockstep::precision {
namespace {

/// The forms that a layer goes through, from the widest to the one that was asked for.
std::vector<LayerPrecision> ladder_of(Precision precision, bool can_calibrate) {
  switch (precision) {
    case Precision::F16: return {LayerPrecision::F16};
    case Precision::BF16: return {LayerPrecision::BF16};
    case Precision::Int4: return {LayerPrecision::Int8Weights, LayerPrecision::Int4Weights};
    case Precision::Int8: break;
  }
  return can_calibrate ? std::vector{LayerPrecision::Int8Weights, LayerPrecision::Int8}
                       : std::vector{LayerPrecision::Int8Weights};
}

std::vector<Layer> layers_for(const Model& model, LayerPrecision form) {
  std::vector<Layer> layers = find_layers(model);
  std::erase_if(layers, [&](const Layer& layer) { return !layer.takes(form); });
  return layers;
}

int64_t constant_bytes(const Model& model) {
  std::map<const void*, int64_t> constants;
  for_each_node(model.graph->main(), [&](const Node& node) {
    for (const Value input : node.inputs()) {
      if (input && input.constant()) constants[input.constant().data()] = input.constant().byte_size();
    }
  });
  int64_t bytes = 0;
  for (const auto& [place, size] : constants) bytes += size;
  return bytes;
}

std::vector<std::string> names_of(const std::vector<Example>& examples) {
  std::vector<std::string> names(examples.size());
  std::ranges::transform(examples, names.begin(), &Example::name);
  return names;
}

class Narrowing {
 public:
  Narrowing(const Model& model, const std::vector<Layer>& layers, std::vector<LayerPrecision> ladder,
            const Split& examples, const Request& request)
      : model_(model),
        layers_(layers),
        ladder_(std::move(ladder)),
        request_(request),
        calibration_(model, layers, examples.calibration, make_cpu_device({.threads = request.rule.threads})),
        judge_(model, examples.search, request.rule, request.session),
        calibration_judge_(model, examples.calibration, request.rule, request.session),
        build_(make_builder()),
        report_{.precision = request.precision,
                .layers = std::ssize(layers),
                .calibrated_on = names_of(examples.calibration),
                .searched_on = names_of(judge_.examples())} {}

  Narrowed run() {
    const Plan wide(layers_.size(), LayerPrecision::Wide);
    const Plan narrowest = narrowest_plan();
    if (std::ranges::count(narrowest, LayerPrecision::Int8) > 0) choose_clipping(narrowest);
    Plan plan = narrowest;
    if (!assess(plan).has_margin) {
      const std::vector<PrecisionReport::KeptLayer> ruled_out = report_.kept;
      plan = wide;
      for (const LayerPrecision form : ladder_) plan = lowered(plan, form, narrowest);
      if (plan == wide) {
        plan = narrowest;
        report_.kept = ruled_out;
        report_.is_feasible = assess(plan).meets_budget;
      }
    }
    if (plan == wide) throw Error(ExitCode::Mismatch, "no layer can be narrowed: " + report_.kept.front().detail);

    request_.announce("timing");
    Model narrow = build_(plan);
    // The narrow weights are no longer the parameters that were trained.
    narrow.parameters.clear();
    report_.before = {constant_bytes(model_), judge_.seconds_of(model_), HUGE_VAL};
    report_.after = figures_of(plan);
    report_.narrowest = plan == narrowest ? report_.after : figures_of(narrowest);
    return {std::move(narrow), std::move(report_)};
  }

 private:
  Builder make_builder() const {
    if (ladder_.front() == LayerPrecision::F16) return half_builder(model_, layers_, DType::F16);
    if (ladder_.front() == LayerPrecision::BF16) return half_builder(model_, layers_, DType::BF16);
    return integer_builder(model_, layers_, calibration_, clipping_, request_.rule.threads);
  }

  Plan narrowest_plan() {
    Plan plan(layers_.size(), LayerPrecision::Wide);
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (const std::optional<Cause> obstacle = obstacle_to(ladder_.front(), layers_[i], calibration_)) {
        note_kept(i, LayerPrecision::Wide, *obstacle, std::nullopt);
        continue;
      }
      for (const LayerPrecision form : ladder_) {
        const bool has_range = form != LayerPrecision::Int8 || calibration_.input_of(layers_[i].node()) != nullptr;
        if (layers_[i].takes(form) && has_range) plan[i] = form;
      }
    }
    return plan;
  }

  /// Rare large values are noise in one model and signals in another.
  void choose_clipping(const Plan& plan) {
    const double unclipped = assess(plan).sqnr;
    clipping_ = Clipping::LeastSquares;
    if (assess(plan).sqnr <= unclipped) clipping_ = Clipping::None;
  }

  Model candidate(const Plan& plan) {
    request_.announce(format_text("searching, candidate {}", ++report_.candidates));
    return build_(plan);
  }

  const Judge::Assessment& assess(const Plan& plan) {
    const std::pair key(plan, std::ranges::count(plan, LayerPrecision::Int8) > 0 ? clipping_ : Clipping::None);
    if (assessments_.contains(key)) return assessments_.at(key);
    const Model model = candidate(plan);
    Judge::Assessment& assessment = assessments_[key] = judge_.assess(model);
    // The calibration's examples prove nothing, but they may be the only ones of their kind.
    const Judge::Assessment calibrated = assessment.meets_budget ? calibration_judge_.assess(model) : assessment;
    assessment.meets_budget = calibrated.meets_budget;
    if (!calibrated.meets_budget || calibrated.loses_examples || assessment.loses_examples)
      assessment.has_margin = false;
    return assessment;
  }

  /// `plan`, with `form` for as many of the layers that have come down to the rung above it as the budget allows.
  Plan lowered(const Plan& plan, LayerPrecision form, const Plan& narrowest) {
    const LayerPrecision above = form == ladder_.front() ? LayerPrecision::Wide : ladder_.front();
    std::vector<size_t> movable;
    Plan lowest = plan;
    for (size_t i = 0; i < plan.size(); ++i) {
      if (plan[i] != above || narrowest[i] == above) continue;
      movable.push_back(i);
      lowest[i] = form;
    }
    const auto changed = [&](Plan base, const std::vector<size_t>& items, LayerPrecision to) {
      for (const size_t item : items) base[movable[item]] = to;
      return base;
    };
    Judge::Results baseline;
    const auto noise_of = [&](const std::vector<size_t>& items) {
      if (baseline.empty()) baseline = judge_.sample(candidate(plan));
      return Judge::noise_between(baseline, judge_.sample(candidate(changed(plan, items, form))));
    };
    const auto suffices = [&](const std::vector<size_t>& items) {
      return assess(changed(lowest, items, above)).has_margin;
    };

    for (const auto& [item, noise] : fewest_to_keep(movable.size(), {noise_of, suffices})) {
      const size_t layer = movable[item];
      lowest[layer] = above;
      note_kept(layer, above, cause_of_loss(form, layers_[layer], calibration_), noise);
    }
    return lowest;
  }

  void note_kept(size_t index, LayerPrecision form, const Cause& cause, std::optional<double> noise) {
    const Layer& layer = layers_[index];
    report_.kept.push_back({.origin = *layer.node().origin(),
                            .weight = layer.name,
                            .kept_as = form == LayerPrecision::Wide ? to_string(layer.dtype()) : "int8 weights",
                            .cause = cause.name,
                            .detail = cause.detail,
                            .sqnr = noise ? std::optional(-10 * std::log10(*noise)) : std::nullopt});
  }

  PrecisionReport::Figures figures_of(const Plan& plan) {
    const Model model = build_(plan);
    return {constant_bytes(model), judge_.seconds_of(model), assess(plan).sqnr};
  }

  const Model& model_;
  const std::vector<Layer>& layers_;
  std::vector<LayerPrecision> ladder_;
  const Request& request_;
  Calibration calibration_;
  Judge judge_;
  Judge calibration_judge_;
  Clipping clipping_ = Clipping::None;
  Builder build_;
  std::map<std::pair<Plan, Clipping>, Judge::Assessment> assessments_;
  PrecisionReport report_;
};

std::vector<std::string> warnings_on(const PrecisionReport& report, const Split& examples, const Model& model) {
  std::vector<std::string> warnings;
  if (report.precision == Precision::Int8 && !model.state.empty())
    warnings.emplace_back("Only the weights are int8, since the model's state may outgrow any calibrated range.");
  if (examples.is_generated) {
    warnings.push_back(format_text(
        "The layers were chosen on generated inputs{}. Give two or more real examples with --inputs or dataset=.",
        report.precision == Precision::Int8 ? ", so only the weights are int8" : ""));
  }
  if (!report.is_feasible) {
    warnings.emplace_back("No layer can be narrowed within the budget. The trials are the examples of the search.");
  } else if (report.after.weight_bytes * 4 > report.before.weight_bytes * 3) {
    warnings.emplace_back("The weights keep over three quarters of their size.");
  }
  return warnings;
}

}  // namespace

Narrowed narrow(const Model& model, const Split& examples, const Request& request) {
  // Ranges taken from noise would pass a check on noise, and clip real inputs. State may outgrow any range later.
  const std::vector<LayerPrecision> ladder =
      ladder_of(request.precision, !examples.is_generated && model.state.empty());
  const Model folded = with_norms_folded(model);
  const std::vector<Layer> layers = layers_for(folded, ladder.front());
  if (layers.empty()) {
    throw Error::bad_input("the model has no product, convolution or table of weights that {} would narrow",
                           request.precision);
  }
  request.announce("calibrating");
  Narrowed narrowed = Narrowing(folded, layers, ladder, examples, request).run();
  narrowed.report.warnings = warnings_on(narrowed.report, examples, model);
  return narrowed;
}

}  // namespace lockstep::precision
