#include "parity/locate/locate.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "parity/engines/native/native_engine.h"
#include "parity/locate/near_ties.h"
#include "runtime/passes.h"

namespace lockstep::parity {
namespace {

/// No sound op has an own error of this many times what is allowed, so the first such is the first at fault.
constexpr double kClearSeverity = 30;
constexpr size_t kMostMergedOps = 4;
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
std::optional<size_t> bisect(const Survey& survey, const std::function<bool(size_t position)>& passes_test) {
  std::vector<size_t> candidates;
  for (size_t position = 0; position < survey.values().size(); ++position) {
    const std::optional<Counterpart>& counterpart = survey.counterpart(position);
    if (counterpart && counterpart->agrees() && is_floating(counterpart->dtype)) candidates.push_back(position);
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
    const std::vector<bool> before = ancestry(survey.values(), middle);
    std::erase_if(candidates, [&](size_t position) { return position == middle || before[position] == passed; });
  }
  return earliest;
}

class Locator {
 public:
  Locator(Comparison& comparison, const Survey& survey)
      : comparison_(comparison), survey_(survey), trials_(comparison.trials()), sides_(trials_.sides()) {}

  std::optional<Location> locate() const {
    if (comparison_.stage().gradients) return blame_gradient();
    const std::vector<size_t> faults = survey_.faults();
    if (!faults.empty()) {
      const auto severity = [&](size_t position) { return survey_.counterpart(position)->severity; };
      const auto clear =
          std::ranges::find_if(faults, [&](size_t position) { return severity(position) > kClearSeverity; });
      return blame_op(clear != faults.end() ? *clear : *std::ranges::max_element(faults, {}, severity));
    }
    if (!agrees(survey_.fed_outcome())) return blame_unpaired();
    if (survey_.trial() == trials_.size() ||
        (agrees(survey_.free_outcome()) && !agrees(comparison_.other(survey_.trial())))) {
      return blame_optimization();
    }
    return blame_largest_error();
  }

 private:
  bool agrees(const std::optional<Outcome>& outcome) const {
    return outcome && comparison_.agrees_with_reference(survey_.trial(), *outcome);
  }

  Location at(size_t position, Cause cause, std::string detail) const {
    Location location{
        {.origin = survey_.values()[position].intermediate.origin, .cause = cause, .detail = std::move(detail)},
        position};
    if (survey_.counterpart(position)) location.divergence.other = survey_.counterpart(position)->intermediate.origin;
    return location;
  }

  Cause plain_cause() const { return sides_.own_conversion ? Cause::Mapping : Cause::Difference; }

  /// The ops just before `position` that have no counterpart, nearest first.
  std::vector<size_t> unpaired_before(size_t position) const {
    std::vector<size_t> found = {position};
    for (size_t i = 0; i < found.size() && found.size() <= kMostMergedOps; ++i) {
      for (const int64_t source : survey_.values()[found[i]].intermediate.sources) {
        const bool paired = survey_.counterpart(source) && survey_.counterpart(source)->replaced;
        if (!paired && std::ranges::find(found, source) == found.end()) found.push_back(source);
      }
    }
    return {found.begin() + 1, found.end()};
  }

  std::string describe_error(size_t position) const {
    const StoredValue& stored = survey_.values()[position];
    const Counterpart& counterpart = *survey_.counterpart(position);
    if (counterpart.dtype != stored.dtype || (counterpart.dims != stored.dims && std::isinf(counterpart.severity))) {
      return format_text("It gives {} where the reference gives {}.", type_text(counterpart.dtype, counterpart.dims),
                         type_text(stored.dtype, stored.dims));
    }
    if (std::isinf(counterpart.own.max))
      return "Fed the reference's own inputs, it has a NaN or an infinity in another place.";
    const std::string error =
        format_text("Fed the reference's own inputs, it is off by up to {}", brief(counterpart.own.max));
    if (!is_inexact(stored.dtype)) return error + ".";
    return format_text("{}, where rounding explains {}.", error, brief(survey_.allowed(position, counterpart.own).max));
  }

  Location blame_op(size_t position) const {
    Location location = at(position, plain_cause(), describe_error(position));
    Divergence& divergence = location.divergence;
    if (!sides_.own_conversion) {
      const bool modules_are_kept =
          !divergence.origin.module.empty() && divergence.other.module == divergence.origin.module;
      const std::optional<Origin> extra = survey_.extra_op_before(*survey_.counterpart(position));
      const std::vector<size_t> unpaired = unpaired_before(position);
      if (modules_are_kept && extra && unpaired.empty()) {
        return {{*extra, *extra, Cause::Difference, "Only the other side has it, and what follows it differs."},
                position};
      }
      for (const size_t before : unpaired) {
        const Origin& origin = survey_.values()[before].intermediate.origin;
        if (modules_are_kept && !origin.module.empty() && !survey_.other_has_module(origin.module) &&
            !changes_nothing(before)) {
          return at(before, Cause::Difference, "The other side has nothing like it, and what follows it differs.");
        }
        divergence.merged_with.push_back(origin);
      }
    }
    location.piece = cut_piece(trials_, comparison_.stage().widen_to, survey_, position);
    if (location.piece && plain_kernels_agree(*location.piece, position)) {
      divergence.cause = Cause::Kernel;
      divergence.detail += format_text(" The plain kernels agree, so one of device {} is wrong.",
                                       sides_.native->session().device().name());
    }
    return location;
  }

  /// Whether it only passes its input on, as dropout does outside training. Exporters drop such ops.
  bool changes_nothing(size_t position) const {
    const Tensor value = survey_.values().load(position);
    return std::ranges::any_of(survey_.values()[position].intermediate.sources,
                               [&](int64_t source) { return distance(survey_.values().load(source), value).max == 0; });
  }

  bool plain_kernels_agree(const Piece& piece, size_t position) const {
    const Tensor plain = interpret(piece.model, piece.inputs).outputs.front();
    const Distance error = distance(piece.expected, plain);
    const Distance allowed = survey_.allowed(position, error);
    return same_type(plain, piece.expected) && error.rms <= allowed.rms && error.max <= allowed.max;
  }

  /// The other side never came to a value like the outputs: the fault follows the last that it did.
  std::optional<Location> blame_unpaired() const {
    const size_t count = survey_.values().size();
    size_t position = count;
    while (position > 0 && !(survey_.counterpart(position - 1) && survey_.counterpart(position - 1)->agrees()))
      --position;
    while (position < count && survey_.is_cleared(position)) ++position;
    if (position == count) return std::nullopt;
    return at(position, plain_cause(),
              survey_.fed_outcome() ? "The other side computes nothing like it." : "The other side fails here.");
  }

  std::optional<Location> blame_largest_error() const {
    std::optional<size_t> worst;
    double largest = 0;
    for (size_t position = 0; position < survey_.values().size(); ++position) {
      const std::optional<Counterpart>& counterpart = survey_.counterpart(position);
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
    for (const Pass& pass : optimization_passes()) {
      const std::unique_ptr<Engine> engine = sides_.other.engine->without(pass.name);
      Side side = sides_.other;
      side.engine = engine.get();
      try {
        if (agrees(Runner(trials_, side, comparison_.stage().widen_to).run(survey_.trial())))
          guilty.push_back(pass.name);
      } catch (const Error& error) {
        if (error.code() != ExitCode::BadInput) throw;
      }
    }
    return guilty;
  }

  bool is_right_when_fused(size_t position) const {
    const Counterpart& counterpart = *survey_.counterpart(position);
    Runner runner(trials_, sides_.other, comparison_.stage().widen_to);
    const Tensor fused = runner.run(survey_.trial(), {.exposed = {counterpart.intermediate.handle}}).exposed.front();
    const Distance error = distance(survey_.values().load(position), fused);
    const Distance usual = counterpart.accumulated.value_or(Distance());
    const Distance allowed = survey_.allowed(position, error);
    return error.rms <= kAgreeingSeverity * std::max(usual.rms, allowed.rms) &&
           error.max <= 2 * kAgreeingSeverity * std::max(usual.max, allowed.max);
  }

  Location blame_optimization() const {
    std::string detail = "Op by op the other side agrees, and optimised it does not.";
    std::optional<size_t> position;
    if (sides_.native != nullptr) {
      trials_.announce("the optimisations, one by one");
      const std::vector<std::string> guilty = guilty_passes();
      if (!guilty.empty()) detail += format_text(" It agrees without the pass {}.", join(guilty, " or "));
      if (survey_.trial() < trials_.size())
        position = bisect(survey_, [&](size_t tested) { return is_right_when_fused(tested); });
    }
    return position ? at(*position, Cause::Optimization, detail)
                    : Location{{.cause = Cause::Optimization, .detail = detail}};
  }

  std::optional<Location> blame_gradient() const {
    if (!sides_.other.engine->abilities().exposes) return std::nullopt;
    const std::optional<size_t> position = bisect(survey_, [&](size_t tested) {
      trials_.announce("gradients from " + survey_.values()[tested].intermediate.origin.op);
      return gradients_agree_from(comparison_, survey_, tested);
    });
    if (!position) return std::nullopt;
    return at(*position, Cause::Gradient, "Gradients taken from its result differ, and those from its inputs agree.");
  }

  Comparison& comparison_;
  const Survey& survey_;
  const Trials& trials_;
  const Sides& sides_;
};

}  // namespace

std::optional<Location> locate(Comparison& comparison, const Survey& survey) {
  return Locator(comparison, survey).locate();
}

std::vector<Layer> list_layers(const Survey& survey, std::optional<size_t> blamed,
                               const std::vector<size_t>& near_ties) {
  std::vector<Layer> layers;
  // Whether a fault or a near tie lies at or before each value.
  std::vector<bool> tainted;
  for (size_t position = 0; position < survey.values().size(); ++position) {
    const StoredValue& stored = survey.values()[position];
    const std::optional<Counterpart>& counterpart = survey.counterpart(position);
    Layer layer{stored.intermediate.origin, stored.intermediate.result, type_text(stored.dtype, stored.dims)};
    bool is_tainted = std::ranges::any_of(stored.intermediate.sources, [&](int64_t source) { return tainted[source]; });

    if (counterpart && (counterpart->replaced || !survey.is_cleared(position))) {
      const Distance& own = counterpart->own;
      layer.other = counterpart->intermediate.origin;
      layer.own_error = own.relative();
      layer.accumulated_error =
          counterpart->accumulated ? counterpart->accumulated->relative() : std::numeric_limits<double>::quiet_NaN();
      layer.allowed_error = own.reference_rms > 0 ? survey.allowed(position, own).rms / own.reference_rms : 0;
      const bool differs = !(layer.accumulated_error <= std::max(layer.allowed_error, layer.own_error));
      layer.status = is_tainted && (differs || !counterpart->replaced) ? LayerStatus::Inherits : LayerStatus::Agrees;
      if (counterpart->replaced && !counterpart->agrees()) layer.status = LayerStatus::AtFault;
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
