#include "parity/locate/locate.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "mappings/table.h"
#include "parity/locate/near_ties.h"
#include "parity/verdict/decide.h"
#include "runtime/execution/interpreter.h"

namespace lockstep::parity {
namespace {

constexpr int kMostBisections = 40;

std::string type_text(DType dtype, const Dims& dims) { return to_string(dtype) + to_string(dims); }

/// `position`, and all that it was computed from.
std::vector<bool> ancestry(const ValueStore& values, size_t position) {
  std::vector<bool> marked(values.size(), false);
  marked[position] = true;
  for (size_t i = position + 1; i-- > 0;) {
    if (!marked[i]) continue;
    for (const int64_t source : values[i].intermediate.sources) marked[source] = true;
  }
  return marked;
}

/// The earliest floating intermediate that fails a test which its descendants fail too.
std::optional<size_t> bisect(const LayerScan& scan, const std::function<bool(size_t position)>& passes_test) {
  std::vector<size_t> candidates;
  for (size_t position = 0; position < scan.values().size(); ++position) {
    const std::optional<Counterpart>& counterpart = scan.counterpart(position);
    if (counterpart && counterpart->agrees && is_floating(counterpart->dtype)) candidates.push_back(position);
  }
  std::optional<size_t> earliest;
  for (int step = 0; step < kMostBisections && !candidates.empty(); ++step) {
    const size_t middle = candidates[candidates.size() / 2];
    bool passed = false;
    try {
      passed = passes_test(middle);
    } catch (const Error& error) {
      if (error.code() != ExitCode::Unsupported) throw;
      std::erase(candidates, middle);
      continue;
    }
    if (!passed) earliest = middle;
    const std::vector<bool> before = ancestry(scan.values(), middle);
    std::erase_if(candidates, [&](size_t position) { return position == middle || before[position] == passed; });
  }
  return earliest;
}

class Locator {
 public:
  Locator(Examination& examination, const LayerScan& scan)
      : examination_(examination),
        scan_(scan),
        trials_(examination.trials()),
        sides_(trials_.sides()),
        policy_(trials_.policy()) {}

  std::optional<Location> locate() const {
    if (examination_.stage().gradients) return blame_gradient();
    const std::vector<size_t> faults = scan_.faults();
    if (!faults.empty()) {
      const auto severity = [&](size_t position) { return scan_.counterpart(position)->severity; };
      const auto clear =
          std::ranges::find_if(faults, [&](size_t position) { return severity(position) > policy_.clear_severity; });
      return blame_op(clear != faults.end() ? *clear : *std::ranges::max_element(faults, {}, severity));
    }
    if (const Slot* const effect = effect_that_differs_alone()) return blame_effect(*effect);
    // A difference that stays in float64 is no matter of fusing.
    if (scan_.widen_to() != examination_.stage().widen_to) return blame_largest_error();
    if (!agrees(scan_.fed_outcome())) return blame_unpaired();
    if (scan_.trial().failure || (agrees(scan_.free_outcome()) && !agrees(examination_.other())))
      return blame_optimization();
    return blame_largest_error();
  }

 private:
  bool agrees(const std::optional<EngineResult>& outcome) const { return outcome && examination_.agrees(*outcome); }

  Location at(size_t position, Cause cause, std::string detail) const {
    Location location{
        {.origin = scan_.values()[position].intermediate.origin, .cause = cause, .detail = std::move(detail)},
        position};
    if (scan_.counterpart(position)) location.divergence.other = scan_.counterpart(position)->intermediate.origin;
    return location;
  }

  Cause plain_cause() const { return sides_.other.subject().source != nullptr ? Cause::Mapping : Cause::Difference; }

  /// A view computes nothing, so its error is that of the op that it shows, unless that has a counterpart of its own.
  size_t computed_at(size_t position) const {
    while (scan_.values()[position].intermediate.is_view) {
      const std::vector<size_t> before = scan_.unpaired_before(position);
      if (before.empty()) break;
      position = before.front();
    }
    return position;
  }

  std::string describe_error(size_t position) const {
    const StoredValue& stored = scan_.values()[position];
    const Counterpart& counterpart = *scan_.counterpart(position);
    if (counterpart.dtype != stored.dtype || (counterpart.dims != stored.dims && std::isinf(counterpart.severity))) {
      return format_text("It gives {} where the reference gives {}.", type_text(counterpart.dtype, counterpart.dims),
                         type_text(stored.dtype, stored.dims));
    }
    if (std::isinf(counterpart.own.max))
      return "Fed the reference's own inputs, it has a NaN or an infinity in another place.";
    const std::string error =
        format_text("Fed the reference's own inputs, it is off by up to {}", brief(counterpart.own.max));
    if (stored.intermediate.is_requantized && sides_.is_one_model && counterpart.own.max > 1)
      return error + ". Some of PyTorch's int8 kernels overflow on codes above 127, so calibrate on a wider range.";
    if (!is_inexact(stored.dtype)) return error + ".";
    return format_text("{}, where rounding explains {}.", error, brief(scan_.allowed(position, counterpart.own).max));
  }

  Location blame_op(size_t position) const {
    Location location = at(position, plain_cause(), describe_error(position));
    Divergence& divergence = location.divergence;
    if (!sides_.is_own_conversion()) {
      if (const size_t computed = computed_at(position); computed != position) {
        divergence.origin = scan_.values()[computed].intermediate.origin;
        location.position = computed;
        return location;
      }
      const bool modules_are_kept =
          !divergence.origin.module.empty() && divergence.other.module == divergence.origin.module;
      const std::optional<Origin> extra = scan_.extra_op_before(*scan_.counterpart(position));
      const std::vector<size_t> unpaired = scan_.unpaired_before(position);
      if (modules_are_kept && extra && unpaired.empty()) {
        return {{*extra, *extra, Cause::Difference, "Only the other side has it, and what follows it differs."},
                position};
      }
      for (const size_t before : unpaired) {
        const Origin& origin = scan_.values()[before].intermediate.origin;
        if (modules_are_kept && !origin.module.empty() && !scan_.other_has_module(origin.module) &&
            !changes_nothing(before)) {
          return at(before, Cause::Difference, "The other side has nothing like it, and what follows it differs.");
        }
        divergence.merged_with.push_back(origin);
      }
    }
    location.piece = cut_piece(trials_, scan_, position);
    if (location.piece && plain_kernels_agree(*location.piece, position)) {
      divergence.cause = Cause::Kernel;
      divergence.detail +=
          format_text(" The plain kernels agree, so the fault is in a kernel of {}.", sides_.other.engine->name());
    }
    return location;
  }

  /// Whether it only passes its input on, as dropout does outside training. Exporters drop such ops.
  bool changes_nothing(size_t position) const {
    const Tensor value = scan_.values().load(position);
    return std::ranges::any_of(scan_.values()[position].intermediate.sources,
                               [&](int64_t source) { return distance(scan_.values().load(source), value).max == 0; });
  }

  bool plain_kernels_agree(const IsolatedOp& piece, size_t position) const {
    const Tensor plain = interpret(piece.model, piece.inputs).outputs.front();
    const Distance error = distance(piece.expected, plain);
    const Distance allowed = scan_.allowed(position, error);
    return same_type(plain, piece.expected) && error.rms <= allowed.rms && error.max <= allowed.max;
  }

  /// The other side never came to a value like the outputs: the fault follows the last that it did.
  std::optional<Location> blame_unpaired() const {
    const size_t count = scan_.values().size();
    size_t position = count;
    while (position > 0 && !(scan_.counterpart(position - 1) && scan_.counterpart(position - 1)->agrees)) --position;
    while (position < count && scan_.is_cleared(position)) ++position;
    if (position == count) return std::nullopt;
    return at(position, plain_cause(),
              scan_.fed_outcome() ? "The other side computes nothing like it." : "The other side fails here.");
  }

  /// The state or the written input that differs while all outputs agree; else null.
  const Slot* effect_that_differs_alone() const {
    const Slot* effect = nullptr;
    for (size_t i = 0; i < examination_.samples().size(); ++i) {
      if (!is_mismatch(examination_.samples()[i], policy_)) continue;
      const Slot& slot = examination_.slots().list()[i];
      if (slot.part == Part::Output) return nullptr;
      if (effect == nullptr) effect = &slot;
    }
    return effect;
  }

  /// No op computes a wrong value, so one side makes a write that the other does not.
  Location blame_effect(const Slot& slot) const {
    const std::string detail = format_text("The two sides leave {} different, and give the same outputs.", slot.name);
    const std::string owner = slot.part == Part::State ? module_of(slot.name) : "";
    const auto writes = [](const Origin& origin) { return functional_name(origin.op) != origin.op; };
    for (size_t position = 0; position < scan_.values().size(); ++position) {
      const Origin& origin = scan_.values()[position].intermediate.origin;
      const std::optional<Counterpart>& counterpart = scan_.counterpart(position);
      const bool other_writes = counterpart && counterpart->replaced && writes(counterpart->intermediate.origin);
      if (writes(origin) != other_writes && origin.module.starts_with(owner))
        return at(position, plain_cause(), detail);
    }
    return {{.origin = {.module = owner}, .cause = plain_cause(), .detail = detail}};
  }

  std::optional<Location> blame_largest_error() const {
    std::optional<size_t> worst;
    double largest = 0;
    for (size_t position = 0; position < scan_.values().size(); ++position) {
      const std::optional<Counterpart>& counterpart = scan_.counterpart(position);
      if (!counterpart || !counterpart->replaced || counterpart->severity <= largest) continue;
      worst = position;
      largest = counterpart->severity;
    }
    if (!worst) return std::nullopt;
    if (largest > 1) return blame_op(*worst);
    return at(*worst, Cause::Rounding,
              "No op is wrong beyond rounding, and this one comes nearest. " + describe_error(*worst));
  }

  /// The passes without any one of which the result is right.
  std::vector<std::string> guilty_passes() const {
    std::vector<std::string> guilty;
    for (const std::string& pass : sides_.other.engine->optimizations()) {
      const std::unique_ptr<Engine> engine = sides_.other.engine->without(pass);
      try {
        if (agrees(Replay(trials_, sides_.other.on(*engine), scan_.widen_to()).run(scan_.trial())))
          guilty.push_back(pass);
      } catch (const Error& error) {
        if (error.code() != ExitCode::BadInput) throw;
      }
    }
    return guilty;
  }

  bool is_right_when_fused(size_t position) const {
    const Counterpart& counterpart = *scan_.counterpart(position);
    const Tensor fused =
        scan_.replay_other().run(scan_.trial(), {.exposed = {counterpart.intermediate.handle}}).exposed.front();
    const Distance error = distance(scan_.values().load(position), fused);
    const Distance usual = counterpart.accumulated.value_or(Distance());
    const Distance allowed = scan_.allowed(position, error);
    return error.rms <= policy_.agreeing_severity * std::max(usual.rms, allowed.rms) &&
           error.max <= 2 * policy_.agreeing_severity * std::max(usual.max, allowed.max);
  }

  Location blame_optimization() const {
    std::string detail = "Op by op the other side agrees, and optimised it does not.";
    std::optional<size_t> position;
    trials_.announce("the optimisations, one by one");
    const std::vector<std::string> guilty = guilty_passes();
    if (!guilty.empty()) detail += format_text(" It agrees without the pass {}.", join(guilty, " or "));
    if (!scan_.trial().failure && sides_.other.can().exposes)
      position = bisect(scan_, [&](size_t tested) { return is_right_when_fused(tested); });
    return position ? at(*position, Cause::Optimization, detail)
                    : Location{{.cause = Cause::Optimization, .detail = detail}};
  }

  std::optional<Location> blame_gradient() const {
    if (!sides_.other.engine->abilities().exposes) return std::nullopt;
    const std::optional<size_t> position = bisect(scan_, [&](size_t tested) {
      trials_.announce("gradients from " + scan_.values()[tested].intermediate.origin.op);
      return gradients_agree_from(examination_, scan_, tested);
    });
    if (!position) return std::nullopt;
    return at(*position, Cause::Gradient, "Gradients taken from its result differ, and those from its inputs agree.");
  }

  Examination& examination_;
  const LayerScan& scan_;
  const Trials& trials_;
  const Sides& sides_;
  const Policy& policy_;
};

}  // namespace

std::optional<Location> locate(Examination& examination, const LayerScan& scan) {
  return Locator(examination, scan).locate();
}

std::string module_of(const std::string& state) {
  const size_t dot = state.rfind('.');
  return dot == std::string::npos ? "" : state.substr(0, dot);
}

std::vector<Layer> list_layers(const LayerScan& scan, std::optional<size_t> blamed,
                               const std::vector<size_t>& near_ties) {
  std::vector<Layer> layers;
  // Whether a fault or a near tie lies at or before each value.
  std::vector<bool> tainted;
  for (size_t position = 0; position < scan.values().size(); ++position) {
    const StoredValue& stored = scan.values()[position];
    const std::optional<Counterpart>& counterpart = scan.counterpart(position);
    Layer layer{stored.intermediate.origin, stored.intermediate.result, type_text(stored.dtype, stored.dims)};
    bool is_tainted = std::ranges::any_of(stored.intermediate.sources, [&](int64_t source) { return tainted[source]; });

    if (counterpart && (counterpart->replaced || !scan.is_cleared(position))) {
      const Distance& own = counterpart->own;
      layer.other = counterpart->intermediate.origin;
      layer.own_error = own.relative();
      layer.accumulated_error =
          counterpart->accumulated ? counterpart->accumulated->relative() : std::numeric_limits<double>::quiet_NaN();
      layer.allowed_error = own.reference_rms > 0 ? scan.allowed(position, own).rms / own.reference_rms : 0;
      const bool differs = !(layer.accumulated_error <= std::max(layer.allowed_error, layer.own_error));
      layer.status = is_tainted && (differs || !counterpart->replaced) ? LayerStatus::Inherits : LayerStatus::Agrees;
      if (counterpart->replaced && !counterpart->agrees) layer.status = LayerStatus::AtFault;
      if (std::ranges::find(near_ties, position) != near_ties.end()) layer.status = LayerStatus::NearTie;
    }
    if (position == blamed) layer.status = LayerStatus::AtFault;
    is_tainted |= layer.status == LayerStatus::AtFault || layer.status == LayerStatus::NearTie;
    tainted.push_back(is_tainted);
    layers.push_back(std::move(layer));
  }
  return layers;
}

}  // namespace lockstep::parity
