#include "parity/verdict/yardstick.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "mappings/table.h"
#include "parity/engines/registry.h"
#include "parity/report/summary.h"
#include "parity/verdict/statistics.h"
#include "parity/verdict/ties.h"

namespace lockstep::parity {
namespace {

bool has(Trait trait, const Intermediate& intermediate) { return mapping_table().has(trait, intermediate.origin.op); }

void apply(const Pin& pin, Tensor& value) {
  Tensor pinned = pin.value.to(value.dtype()).reshaped(value.dims());
  if (pin.where != Pin::Where::Everywhere) {
    const double jump = std::sqrt(epsilon_of(pin.value.dtype())) * distance(pinned, pinned).reference_rms;
    std::vector<double> values = value.reals();
    const std::vector<double> wanted = pinned.reals();
    for (size_t i = 0; i < values.size(); ++i) {
      const bool has_flipped = pin.where == Pin::Where::AtZeros ? (values[i] == 0) != (wanted[i] == 0)
                                                                : !(std::abs(values[i] - wanted[i]) <= jump);
      if (has_flipped) values[i] = wanted[i];
    }
    pinned = Tensor::from_reals(value.dtype(), value.dims(), values);
  }
  if (!same_bytes(pinned, value)) value = pinned;
}

/// Between its jumps a step such as `remainder` passes its operand's rounding on, unless it gives whole numbers.
Pin::Where where_to_pin(const Intermediate& intermediate, const Tensor& value) {
  if (has(Trait::Rectifier, intermediate)) return Pin::Where::AtZeros;
  const auto is_whole = [](double element) { return !(std::abs(element - std::round(element)) > 0); };
  const bool passes_on =
      is_floating(value.dtype()) && has(Trait::Step, intermediate) && !std::ranges::all_of(value.reals(), is_whole);
  return passes_on ? Pin::Where::AtJumps : Pin::Where::Everywhere;
}

/// Nothing where an engine cannot make a run that the verdict can do without.
template <typename Action>
auto if_possible(const Action& action) -> std::optional<decltype(action())> {
  try {
    return action();
  } catch (const Error& error) {
    if (error.code() == ExitCode::Internal) throw;
    return std::nullopt;
  }
}

}  // namespace

Gauges::Gauge::Gauge(const Trials& trials, const Side& side, std::optional<DType> widen_to, bool gradients)
    // A graph's gradients are a graph of their own, with no intermediates to show.
    : goes_op_by_op(side.can().replaces && !(gradients && side.can().runs_graph)),
      quiet(trials, side, widen_to),
      noisy(trials, side, widen_to),
      wide(trials, side, DType::F64) {}

Gauges::Gauges(const Trials& trials, Stage stage) : trials_(trials), stage_(stage) {
  const Side& reference = trials.sides().reference;
  if (reference.can().computes)
    reference_ = std::make_unique<Gauge>(trials, reference, stage.widen_to, stage.gradients);
}

Side Gauges::graph_of(const Side& side) {
  const EngineRequest request{.subject = side.subject(),
                              .session = {make_cpu_device({.threads = trials_.options().threads})}};
  return side.on(*engines_.emplace_back(open_engine(kNativeEngine, request)));
}

Gauges::Gauge* Gauges::graph() {
  const Sides& sides = trials_.sides();
  const Side& side = sides.reference.can().computes ? sides.reference : sides.other;
  if (!graph_ && side.subject().graph)
    graph_ = std::make_unique<Gauge>(trials_, graph_of(side), stage_.widen_to, stage_.gradients);
  return graph_.get();
}

Replay* Gauges::other_in_float64() {
  const Sides& sides = trials_.sides();
  const bool is_the_yardstick =
      !sides.reference.can().widens && (sides.is_one_model || !sides.reference.can().computes);
  if (!other_ && !is_the_yardstick && (sides.other.can().widens || sides.other.subject().graph))
    other_.emplace(trials_, sides.other.can().widens ? sides.other : graph_of(sides.other), DType::F64);
  return other_ ? &*other_ : nullptr;
}

Yardstick::Yardstick(Gauges& gauges, const Stimulus& stimulus, CallOptions options, Reader read, Pins handed)
    : gauges_(gauges),
      stimulus_(stimulus),
      options_(std::move(options)),
      read_(std::move(read)),
      handed_(std::move(handed)) {}

Yardstick::Run Yardstick::run(Gauges::Gauge& gauge, Replay& replay, const Pins& pins, const Path* along,
                              NoiseSource* noise, const Observer& also) const {
  Run run;
  std::map<size_t, Tensor> own;
  size_t next = 0;
  CallOptions options = options_;
  if (gauge.goes_op_by_op) {
    options.observer = [&](const Intermediate& intermediate, Tensor& value) {
      run.path.add(intermediate, value.dims());
      if (noise != nullptr && !is_fragile_) value = noise->disturb(intermediate, value);
      const std::optional<size_t> found = along != nullptr ? along->position_of_last(run.path) : next++;
      if (!found) return;
      const size_t position = *found;
      const auto pin_among = [&](const Pins& some) {
        const auto pin = some.find(position);
        const bool fits = pin != some.end() && (along != nullptr || same_place(pin->second.place, intermediate));
        return fits ? &pin->second : nullptr;
      };
      const Pin* const handed = pin_among(handed_);
      if (handed != nullptr) {
        const bool is_tied = handed->value.count() == value.count() &&
                             differ_by_ties(intermediate, value, handed->value.reshaped(value.dims()),
                                            handed->near_steps, gauges_.trials());
        own[position] = is_tied ? handed->value.reshaped(value.dims()) : value.clone();
      }
      const Pin* const pin = handed != nullptr ? handed : pin_among(pins);
      if (pin != nullptr && pin->value.count() == value.count()) apply(*pin, value);
      // What reads a decision's result rounds too, and shows how much only if its operands have noise.
      if (handed != nullptr && noise != nullptr && is_inexact(value.dtype()) && has(Trait::Step, intermediate))
        value = noise->with_last_bits_moved(value);
      if (also) also(intermediate, value);
    };
  }
  Stimulus stimulus = stimulus_;
  if (noise != nullptr) {
    // No op rounds an input, so the last bit of a narrow one must not stand for the rounding of wider results.
    double epsilon = 1;
    for (const Tensor& result : quiet_.value().tensors) {
      if (result && is_inexact(result.dtype())) epsilon = std::min(epsilon, epsilon_of(result.dtype()));
    }
    if (options.gradients)
      options.gradients->cotangents = noise->disturb_inputs(options.gradients->cotangents, epsilon);
    stimulus.inputs = noise->disturb_inputs(stimulus.inputs, epsilon);
  }
  const EngineResult result = replay.run(stimulus, options);
  run.path.end(result);
  run.tensors = read_(result);
  for (const auto& [position, pin] : handed_) run.tensors.push_back(own[position]);
  return run;
}

Yardstick::Run Yardstick::run_quietly(Gauges::Gauge& gauge, Pins& pins) const {
  const bool gradients = gauges_.stage().gradients;
  // The gradient at a kink goes by the operands, which have passed when the kink is seen.
  std::set<int64_t> operands;
  int64_t next = 0;
  Run quiet = run(gauge, gauge.quiet, {}, nullptr, nullptr, [&](const Intermediate& intermediate, const Tensor& value) {
    const bool is_kink = gradients && has(Trait::Kink, intermediate);
    const bool rectifies = gradients && has(Trait::Rectifier, intermediate);
    if (is_kink) operands.insert(intermediate.sources.begin(), intermediate.sources.end());
    if (is_kink || rectifies || intermediate.is_read_out || !is_inexact(value.dtype()) ||
        has(Trait::Step, intermediate))
      pins[next] = {{intermediate.origin, intermediate.result}, value.clone(), where_to_pin(intermediate, value)};
    ++next;
  });
  if (operands.empty()) return quiet;
  next = 0;
  run(gauge, gauge.quiet, {}, nullptr, nullptr, [&](const Intermediate& intermediate, const Tensor& value) {
    if (operands.contains(next)) pins[next] = {{intermediate.origin, intermediate.result}, value.clone()};
    ++next;
  });
  return quiet;
}

const std::vector<Tensor>& Yardstick::quiet() {
  if (quiet_) return quiet_->tensors;
  gauges_.trials().announce(format_text("the rounding of trial {}", stimulus_.index + 1));
  gauge_ = gauges_.reference();
  if (handed_.empty() && (gauge_ == nullptr || !gauge_->goes_op_by_op) && gauges_.graph() != nullptr)
    gauge_ = gauges_.graph();
  if (gauge_ != nullptr) quiet_ = if_possible([&] { return run_quietly(*gauge_, pins_); });
  return (quiet_ ? *quiet_ : quiet_.emplace()).tensors;
}

std::vector<Tensor> Yardstick::run_in_float64(Gauges::Gauge& gauge) {
  try {
    Pins own_pins;
    const Path path = &gauge == gauge_ ? quiet_.value().path : run_quietly(gauge, own_pins).path;
    Run wide = run(gauge, gauge.wide, &gauge == gauge_ ? pins_ : own_pins, &path, nullptr);
    // The jump would pass for rounding.
    if (path.parts_from(wide.path)) throw Error(ExitCode::Inconclusive, "the model goes another way in float64");
    return std::move(wide.tensors);
  } catch (const Error& error) {
    if (error.code() == ExitCode::Internal) throw;
    gauges_.trials().warn(
        format_text("There is no float64 run, so the smallest faults go unseen: {}", one_line(error.what())));
    return {};
  }
}

void Yardstick::start(const std::vector<Tensor>& reference) {
  spreads_.resize(reference.size());
  const std::vector<Tensor>& unmoved = quiet();
  if (unmoved.empty()) return;
  Gauges::Gauge* const wide = gauge_->wide.side().can().widens ? gauge_ : handed_.empty() ? gauges_.graph() : nullptr;
  const std::vector<Tensor> float64 = wide != nullptr ? run_in_float64(*wide) : std::vector<Tensor>();
  const bool is_borrowed = gauges_.reference() == nullptr;
  const Spread::Source source{gauge_->goes_op_by_op, is_borrowed, wide == gauge_};
  for (size_t i = 0; i < reference.size(); ++i) {
    const auto fits = [&](const std::vector<Tensor>& run) {
      return i < run.size() && run[i] && run[i].dims() == reference[i].dims() && is_inexact(run[i].dtype()) &&
             is_complex(run[i].dtype()) == is_complex(reference[i].dtype());
    };
    if (reference[i] && is_inexact(reference[i].dtype()) && fits(unmoved))
      spreads_[i].emplace(reference[i], unmoved[i], fits(float64) ? float64[i] : Tensor(), source);
  }
}

const Spread* Yardstick::spread(const std::vector<Tensor>& reference, size_t position) {
  if (spreads_.empty()) start(reference);
  return spreads_.at(position) ? &*spreads_[position] : nullptr;
}

void Yardstick::reach(Noise kind, int count) {
  for (int& made = runs_[kind]; made < count && !quiet().empty(); ++made) {
    const auto attempt = [&] {
      NoiseSource noise(kind, (stimulus_.seed << 16) + (static_cast<uint64_t>(kind) << 8) + made);
      // A second copy of the weights only pays where it spares calls that bring the state about.
      Replay& replay = gauges_.trials().history().empty() ? gauge_->quiet : gauge_->noisy;
      std::optional<Run> noisy = if_possible([&] { return run(*gauge_, replay, pins_, nullptr, &noise); });
      const auto same_sizes = [](const Tensor& a, const Tensor& b) { return a.dims() == b.dims(); };
      return noisy && noisy->path == quiet_->path && std::ranges::equal(noisy->tensors, quiet_->tensors, same_sizes)
                 ? noisy
                 : std::nullopt;
    };
    std::optional<Run> noisy = attempt();
    if (!noisy && !std::exchange(is_fragile_, true)) noisy = attempt();
    for (size_t i = 0; noisy && i < spreads_.size(); ++i) {
      if (spreads_[i]) spreads_[i]->add(kind, noisy->tensors.at(i));
    }
  }
}

}  // namespace lockstep::parity
