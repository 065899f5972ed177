#include "parity/verdict/comparison.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "core/files/tensor_file.h"
#include "parity/engines/native/native_engine.h"
#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

Tensor find_tensor(const NamedTensors& tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found == tensors.end() ? Tensor() : found->tensor;
}

/// "grad." or "grad2."
std::string order_of(const std::string& gradient) { return gradient.substr(0, gradient.find('.') + 1); }

/// For each order, a few roundings of its largest gradient: what is left of a gradient whose terms cancel.
std::map<std::string, double> noise_floors(const NamedTensors& gradients) {
  std::map<std::string, double> floors;
  for (const auto& [name, gradient] : gradients) {
    double& floor = floors[order_of(name)];
    // In half precision that would be a large share, and the float64 run tells what is noise.
    const double share = gradient.dtype() == DType::F64 ? 1e-13 : kRoundingRatio * epsilon_of(DType::F32);
    floor = std::max(floor, share * largest_magnitude(gradient));
  }
  return floors;
}

/// The other side's name for one of the reference's gradients, whose input it may call otherwise.
std::string gradient_name_on_other_side(const Sides& sides, const std::string& name) {
  const std::string order = order_of(name);
  for (size_t i = 0; i < sides.other.inputs.size(); ++i) {
    if (order + sides.reference.inputs[sides.other.positions[i]].name == name)
      return order + sides.other.inputs[i].name;
  }
  return name;
}

bool is_always_empty(const Model& model, const std::string& name) {
  const auto position = static_cast<size_t>(std::ranges::find(model.outputs, name) - model.outputs.begin());
  const auto has_no_elements = [](Value value) { return product(value.shape()).is(0); };
  return position < model.outputs.size() && has_no_elements(model.graph->main().results[position]);
}

}  // namespace

Comparison::Comparison(Trials& trials, Stage stage)
    : trials_(trials),
      sides_(trials.sides()),
      stage_(stage),
      reference_runner_(trials, sides_.reference, stage.widen_to),
      other_runner_(trials, sides_.other, stage.widen_to),
      reference_float64_{sides_.reference, {trials, sides_.reference, DType::F64}},
      other_float64_{sides_.other, {trials, sides_.other, DType::F64}},
      float64_is_others_(!sides_.reference.engine->abilities().widens) {
  if (trials.size() == 0) return;

  judge_all();
  const auto is_settled_mismatch = [](const Judgement& j) {
    return j.report.verdict == Verdict::Mismatch && !j.needs_more_values;
  };
  const auto needs_more = [&] {
    return std::ranges::any_of(judgements_, &Judgement::needs_more_values) &&
           std::ranges::none_of(judgements_, is_settled_mismatch) && trials.conflicts().empty();
  };
  while (needs_more()) {
    // Doubling keeps the judging in proportion to the running.
    const size_t before = trials.size();
    while (trials.size() < std::min<size_t>(2 * before, std::max<size_t>(kYardstickValues, before + 1)) &&
           trials.add_one()) {
    }
    if (trials.size() == before) break;
    judge_all();
  }
  for (Judgement& judgement : judgements_) {
    if (judgement.is_suspect) {
      trials.warn(format_text(
          "Output {} is within the tolerance, but has {} times the reference's rounding error. That may be a small "
          "fault; it takes a float64 run of the other side to tell, which Lockstep's own engine has.",
          judgement.report.name, brief(judgement.report.yardstick.value().ratio)));
    }
    // A recording has no more values to give.
    if (!judgement.fails_by_chance || !sides_.recorded) continue;
    judgement.report.verdict = Verdict::Inconclusive;
    judgement.report.reason = "it is outside the tolerance, and has too few values to tell rounding from a fault";
    judgement.failing_trials.clear();
  }
}

const Outcome& Comparison::reference(size_t trial) {
  if (!stage_.widen_to && !stage_.gradients) return trials_[trial].reference;
  if (!reference_.contains(trial))
    reference_[trial] = reference_runner_.run(trial, extras_for(sides_.reference, trial));
  return reference_[trial];
}

const Outcome& Comparison::other(size_t trial) {
  if (!stage_.widen_to && !stage_.gradients) return trials_[trial].other;
  if (!other_.contains(trial)) other_[trial] = other_runner_.run(trial, extras_for(sides_.other, trial));
  return other_[trial];
}

const Outcome* Comparison::in_float64(Float64Outcomes& runs, size_t trial) {
  if (!runs.side.engine->abilities().widens) return nullptr;
  const auto [entry, is_new] = runs.outcomes.try_emplace(trial);
  std::optional<Outcome>& outcome = entry->second;
  if (is_new) {
    trials_.announce(format_text("trial {} in float64", trial + 1));
    try {
      outcome = runs.runner.run(trial, extras_for(runs.side, trial));
    } catch (const Error& error) {
      if (error.code() == ExitCode::Internal) throw;
      trials_.warn(format_text("There is no float64 run to tell rounding from a fault: {}", error.what()));
    }
  }
  return outcome ? &*outcome : nullptr;
}

Float64Run Comparison::float64_output(Float64Outcomes& runs, size_t position) {
  return [this, &runs, position](size_t trial) {
    const Outcome* outcome = in_float64(runs, trial);
    return outcome != nullptr ? line_up(reference(trial), *outcome, &runs == &other_float64_)[position].tensor
                              : Tensor();
  };
}

std::vector<Tensor> Comparison::cotangents(size_t trial) const {
  const NamedTensors& outputs = trials_[trial].reference.outputs;
  std::vector<std::string> names;
  for (const NamedTensor& output : outputs) {
    if (is_floating(output.tensor.dtype())) names.push_back(output.name);
  }
  const NamedTensors& given = trials_.options().cotangents;
  const std::vector<Tensor> matched = given.empty() ? std::vector<Tensor>() : match_by_key(given, names, "cotangent");

  InputGenerator generator({}, ~trials_[trial].seed);
  std::vector<Tensor> weights(outputs.size());
  for (size_t i = 0, floating = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i].tensor;
    if (!is_floating(output.dtype())) continue;
    const Tensor chosen = matched.empty() ? Tensor() : matched[floating++];
    if (chosen && chosen.dims() == output.dims()) {
      weights[i] = chosen.to(output.dtype());
    } else if (chosen && (trial == 0 || sides_.recorded)) {
      throw Error::bad_input("the cotangent for output {} is {}, but the output is {}", outputs[i].name,
                             to_string(chosen), to_string(output));
    } else if (sides_.recorded) {
      // These are what `run --grad` weighs by.
      weights[i] = Tensor::from_reals(output.dtype(), output.dims(), std::vector<double>(output.count(), 1));
    } else {
      weights[i] = generator.normal_tensor(output.dtype(), output.dims());
    }
  }
  return weights;
}

Extras Comparison::extras_for(const Side& side, size_t trial) const {
  if (!stage_.gradients) return {};
  const std::vector<Tensor> weights = cotangents(trial);
  std::vector<Tensor> ordered = weights;
  if (side.engine != sides_.reference.engine) {
    const std::vector<size_t> positions =
        pair_outputs(trials_[trial].reference.outputs, trials_[trial].other.outputs).value();
    for (size_t i = 0; i < positions.size(); ++i) ordered[positions[i]] = weights[i];
  }
  std::erase_if(ordered, [](const Tensor& weight) { return !weight; });
  return {.gradients = GradientRequest{trials_.options().gradients.value(), std::move(ordered)}};
}

NamedTensors Comparison::line_up(const Outcome& reference, const Outcome& outcome, bool is_other) const {
  NamedTensors lined_up;
  if (stage_.gradients) {
    for (const auto& [name, wanted] : reference.gradients) {
      const Tensor found = find_tensor(outcome.gradients, is_other ? gradient_name_on_other_side(sides_, name) : name);
      // The conversion drops a parameter that nothing uses, and so claims that its gradient is zero.
      lined_up.push_back(
          {name, found || !sides_.own_conversion ? found : Tensor::zeros(wanted.dtype(), wanted.dims())});
    }
    return lined_up;
  }
  const std::optional<std::vector<size_t>> positions = pair_outputs(reference.outputs, outcome.outputs);
  for (size_t i = 0; i < reference.outputs.size(); ++i) {
    lined_up.push_back({reference.outputs[i].name, positions ? outcome.outputs[(*positions)[i]].tensor : Tensor()});
  }
  for (const auto& [name, wanted] : reference.state) {
    if (wanted) lined_up.push_back({name, find_tensor(outcome.state, name)});
  }
  return lined_up;
}

Rule Comparison::rule_for(const std::string& name, const std::map<std::string, double>& noise_floors) const {
  Rule rule{.float64_is_others = float64_is_others_};
  const VerifyOptions& options = trials_.options();
  if (options.rtol || options.atol) rule.user_tolerance = {options.rtol.value_or(0), options.atol.value_or(0), true};
  if (stage_.gradients) {
    rule.noise_floor = noise_floors.at(order_of(name));
  } else if (sides_.native != nullptr) {
    rule.always_empty = is_always_empty(sides_.native->session().model(), name);
  }
  return rule;
}

void Comparison::judge_all() {
  std::vector<NamedTensors> references;
  std::vector<NamedTensors> others;
  for (size_t trial = 0; trial < trials_.size(); ++trial) {
    if (stage_.gradients && !reference_.contains(trial))
      trials_.announce(format_text("gradients of trial {}", trial + 1));
    references.push_back(line_up(reference(trial), reference(trial), false));
    others.push_back(line_up(reference(trial), other(trial), true));
  }

  judgements_.clear();
  unpaired_gradients_.clear();
  const std::map<std::string, double> floors = noise_floors(reference(0).gradients);
  for (size_t i = 0; i < references.front().size(); ++i) {
    const std::string& name = references.front()[i].name;
    if (!others.front()[i].tensor) {
      unpaired_gradients_.push_back(name);
      continue;
    }
    std::vector<Compared> compared;
    for (size_t trial = 0; trial < trials_.size(); ++trial)
      compared.push_back({references[trial].at(i).tensor, others[trial].at(i).tensor});
    Rule rule = rule_for(name, floors);
    rule.float64_run = float64_output(yardstick(), i);
    if (!float64_is_others_) rule.others_float64_run = float64_output(other_float64_, i);
    judgements_.push_back(judge(name, compared, rule));
    // A gradient holds no logits.
    if (stage_.gradients) judgements_.back().report.statistics.rows = 0;
  }
  state_count_ = stage_.gradients ? 0 : judgements_.size() - reference(0).outputs.size();
}

std::vector<size_t> Comparison::failing_trials() const {
  std::set<size_t> failing;
  for (const Judgement& judgement : judgements_)
    failing.insert(judgement.failing_trials.begin(), judgement.failing_trials.end());
  return {failing.begin(), failing.end()};
}

bool Comparison::agree(const Outcome& reference, const Outcome& other,
                       const std::function<const Outcome*()>& float64) const {
  const NamedTensors references = line_up(reference, reference, false);
  const NamedTensors others = line_up(reference, other, true);
  const std::map<std::string, double> floors = noise_floors(reference.gradients);
  for (size_t i = 0; i < references.size(); ++i) {
    if (!others[i].tensor && stage_.gradients) continue;
    Rule rule = rule_for(references[i].name, floors);
    rule.user_tolerance.reset();
    rule.float64_run = [&](size_t /*trial*/) {
      const Outcome* outcome = float64();
      return outcome != nullptr ? line_up(reference, *outcome, float64_is_others_)[i].tensor : Tensor();
    };
    if (!others[i].tensor || !passes_alone({references[i].tensor, others[i].tensor}, rule)) return false;
  }
  return true;
}

bool Comparison::agrees_with_reference(size_t trial, const Outcome& other) {
  return agree(reference(trial), other, [&] { return in_float64(yardstick(), trial); });
}

bool passes_alone(const Compared& compared, const Rule& rule) {
  const Judgement judgement = judge("", {compared}, rule);
  if (judgement.report.verdict != Verdict::Mismatch || judgement.fails_by_chance) return true;
  if (!same_type(compared.reference, compared.other)) return false;

  if (rule.float64_run && rule.float64_run(0)) return false;
  const Distance apart = distance(compared.reference, compared.other);
  const double epsilon = epsilon_of(compared.reference.dtype());
  return apart.max <= std::min(kUnmeasuredEpsilons * epsilon, std::sqrt(epsilon)) * apart.reference_max;
}

}  // namespace lockstep::parity
