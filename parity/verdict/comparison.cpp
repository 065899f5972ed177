#include "parity/verdict/comparison.h"

#include <algorithm>

#include "core/files/tensor_file.h"
#include "parity/trials/inputs.h"
#include "parity/verdict/decide.h"

namespace lockstep::parity {
namespace {

bool is_always_empty(const Model* model, size_t output) {
  return model != nullptr && output < model->outputs.size() &&
         product(model->graph->main().results[output].shape()).is(0);
}

}  // namespace

Comparison::Comparison(const Trials& trials, Stage stage)
    : gauges_(trials, stage),
      reference_(trials, trials.sides().reference, stage.widen_to),
      other_(trials, trials.sides().other, stage.widen_to) {}

Comparison::Tally& Comparison::tally_of(const Slot& slot) {
  const auto [entry, is_new] = tallies_.try_emplace({slot.part, slot.name});
  if (!is_new) return entry->second;
  const std::vector<const Side*> sides = trials().sides().with_graphs();
  const auto has_none = [&](const Side* side) { return is_always_empty(side->subject().graph.get(), slot.position); };
  entry->second.evidence = {
      .name = slot.name,
      .part = slot.part,
      .is_widened = stage().widen_to.has_value(),
      .is_always_empty = slot.part == Part::Output && !sides.empty() && std::ranges::all_of(sides, has_none)};
  return *order_.emplace_back(&entry->second);
}

void Comparison::Tally::note_change(const Compared& pair) {
  if (other_has_changed) return;
  if (!first.reference) first = pair;
  other_has_changed = !same_bytes(first.other, pair.other);
  evidence.is_stuck = !other_has_changed && (evidence.is_stuck || !same_bytes(first.reference, pair.reference));
  if (other_has_changed) first = {};
}

void Comparison::record(const Examination& examination) {
  for (size_t i = 0; i < examination.samples().size(); ++i) {
    const Sample& sample = examination.samples()[i];
    const Compared& pair = examination.compared()[i];
    Tally& tally = tally_of(examination.slots().list()[i]);
    TensorEvidence& evidence = tally.evidence;
    if (evidence.samples.empty()) evidence.type = to_string(pair.reference);
    if (evidence.part == Part::Output && !sample.types) tally.note_change(pair);
    if (sample.statistics.max_abs.error > evidence.statistics.max_abs.error) {
      evidence.map = map_errors(pair.reference, pair.other);
      evidence.statistics = sample.statistics;
    }
    if (const std::optional<Digest> digest = digest_of(sample, evidence, trials().policy())) {
      evidence.digests.push_back(*digest);
    } else {
      evidence.samples.push_back(sample);
    }
  }
}

std::vector<TensorEvidence> Comparison::take_evidence() {
  std::vector<TensorEvidence> tensors;
  for (Tally* tally : order_) {
    tally->evidence.statistics = tally->sum.result();
    // Only outputs hold logits.
    if (tally->evidence.part != Part::Output) tally->evidence.statistics.rows = 0;
    if (!tally->evidence.samples.empty()) tensors.push_back(std::move(tally->evidence));
  }
  return tensors;
}

Examination::Examination(Comparison& comparison, std::shared_ptr<const Trial> trial)
    : comparison_(comparison),
      trial_(std::move(trial)),
      reference_(run(comparison.reference_, trial_->reference)),
      other_(run(comparison.other_, trial_->other)),
      slots_(trials(), *trial_, reference_, other_, stage().gradients),
      yardstick_(comparison.gauges_, *trial_, options_for(trials().sides().reference),
                 [this](const EngineResult& result) { return slots_.read_reference(result); }) {
  if (trial_->failure) return;
  compared_ = line_up(slots_.read_reference(reference_), slots_.read_other(other_));
  for (size_t i = 0; i < compared_.size(); ++i) {
    Comparison::Tally& tally = comparison.tally_of(slots_.list()[i]);
    compared_[i].cleared = &tally.cleared;
    samples_.push_back(sample_of(compared_[i], trial_->index, trials().policy(), &tally.sum));
  }
}

EngineResult Examination::run(Replay& replay, const EngineResult& as_tried) const {
  return stage().widen_to || stage().gradients ? replay.run(*trial_, options_for(replay.side())) : as_tried;
}

std::vector<Tensor> Examination::cotangents() const {
  const NamedTensors& outputs = trial_->reference.outputs;
  std::vector<std::string> names;
  for (const NamedTensor& output : outputs) {
    if (is_floating(output.tensor.dtype())) names.push_back(output.name);
  }
  const NamedTensors& given = trials().options().cotangents;
  const std::vector<Tensor> matched = given.empty() ? std::vector<Tensor>() : match_by_key(given, names, "cotangent");
  const bool is_recorded = !trials().sides().both_can(&Engine::Abilities::computes);

  InputGenerator generator({}, ~trial_->seed);
  std::vector<Tensor> weights(outputs.size());
  for (size_t i = 0, floating = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i].tensor;
    if (!is_floating(output.dtype())) continue;
    const Tensor chosen = matched.empty() ? Tensor() : matched[floating++];
    if (chosen && chosen.dims() == output.dims()) {
      weights[i] = chosen.to(output.dtype());
    } else if (chosen && (trial_->index == 0 || is_recorded)) {
      throw Error::bad_input("the cotangent for output {} is {}, but the output is {}", outputs[i].name,
                             to_string(chosen), to_string(output));
    } else if (is_recorded || trials().options().unit_cotangents) {
      // These are what `run --grad` weighs by.
      weights[i] = Tensor::from_reals(output.dtype(), output.dims(), std::vector<double>(output.count(), 1));
    } else {
      weights[i] = generator.normal_tensor(output.dtype(), output.dims());
    }
  }
  return weights;
}

CallOptions Examination::options_for(const Side& side) const {
  if (!stage().gradients) return {};
  const std::vector<Tensor> weights = cotangents();
  std::vector<Tensor> ordered = weights;
  if (side.engine != trials().sides().reference.engine) {
    const std::vector<size_t> positions = pair_outputs(trial_->reference.outputs, trial_->other.outputs).value();
    for (size_t i = 0; i < positions.size(); ++i) ordered[positions[i]] = weights[i];
  }
  std::erase_if(ordered, [](const Tensor& weight) { return !weight; });
  return {.gradients = GradientRequest{trials().options().gradients.value(), std::move(ordered)}};
}

std::vector<Compared> Examination::line_up(const std::vector<Tensor>& references,
                                           const std::vector<Tensor>& others) const {
  // For each order, what is left of a gradient whose terms cancel.
  std::map<std::string, double> floors;
  const std::vector<Slot>& slots = slots_.list();
  for (size_t i = 0; stage().gradients && i < slots.size(); ++i) {
    // In half precision an epsilon is a large share, and the spread tells what is noise.
    const double epsilon =
        references[i].dtype() == DType::F64 ? trials().policy().float64_epsilon : epsilon_of(DType::F32);
    double& floor = floors[order_of_gradient(slots[i].name)];
    floor = std::max(floor, trials().policy().cancelled_epsilons * epsilon * largest_magnitude(references[i]) /
                                trials().policy().deviation);
  }
  std::vector<Compared> compared;
  for (size_t i = 0; i < references.size(); ++i)
    compared.push_back({references[i], others.at(i), i < slots.size() ? floors[order_of_gradient(slots[i].name)] : 0});
  return compared;
}

void Examination::measure() {
  const Float64Run other_in_float64 = [&]() -> std::vector<Tensor> {
    Replay* const replay = comparison_.gauges_.other_in_float64();
    try {
      return replay != nullptr ? slots_.read_other(replay->run(*trial_, options_for(replay->side())))
                               : std::vector<Tensor>();
    } catch (const Error& error) {
      if (error.code() == ExitCode::Internal) throw;
      return {};
    }
  };
  measure_rounding(samples_, compared_, yardstick_, other_in_float64, trials().policy());
}

bool Examination::has_mismatch() const {
  return trial_->failure ||
         std::ranges::any_of(samples_, [&](const Sample& sample) { return is_mismatch(sample, trials().policy()); });
}

bool Examination::agree(const std::vector<Compared>& compared, Yardstick& yardstick) const {
  const Policy policy = own_rules(trials().policy());
  std::vector<Sample> samples;
  for (const Compared& pair : compared) {
    if (!pair.reference) return false;
    const Sample& sample = samples.emplace_back(sample_of(pair, trial_->index, policy));
    if (sample.types || (sample.epsilon == 0 && sample.statistics.unequal > 0)) return false;
  }
  measure_rounding(samples, compared, yardstick, {}, policy);
  return std::ranges::none_of(samples, [&](const Sample& sample) { return is_mismatch(sample, policy); });
}

bool Examination::holds_op_by_op() {
  const std::vector<Tensor>& op_by_op = yardstick_.quiet();
  return !op_by_op.empty() && agree(line_up(slots_.read_reference(reference_), op_by_op), yardstick_);
}

bool Examination::agrees(const EngineResult& other) {
  return agree(line_up(slots_.read_reference(reference_), slots_.read_other(other)), yardstick_);
}

bool Examination::agrees_when_handed(const Pins& handed, const EngineResult& other, const CallOptions& options) {
  Yardstick yardstick(
      comparison_.gauges_, *trial_, options,
      [this](const EngineResult& result) { return slots_.read_reference(result); }, handed);
  const std::vector<Tensor>& references = yardstick.quiet();
  if (references.empty()) return false;
  std::vector<Tensor> others = slots_.read_other(other);
  for (const auto& [position, pin] : handed) {
    const Tensor& own = references[others.size()];
    others.push_back(own && own.count() == pin.value.count() ? pin.value.reshaped(own.dims()) : pin.value);
  }
  return agree(line_up(references, others), yardstick);
}

}  // namespace lockstep::parity
