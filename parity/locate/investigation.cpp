#include "parity/locate/investigation.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "parity/locate/losses.h"
#include "parity/locate/near_ties.h"
#include "parity/locate/repro.h"
#include "parity/report/summary.h"
#include "parity/verdict/decide.h"

namespace lockstep::parity {
namespace {

/// A failure outranks all else, and one in the outputs one in the gradients.
auto severity_of(const Examination& examination) {
  double error = 0;
  for (const Sample& sample : examination.samples())
    error = std::max(error, sample.types ? HUGE_VAL : relative_error(sample.statistics));
  const bool fails = examination.has_mismatch();
  return std::tuple(fails, !examination.stage().gradients, examination.stage().widen_to.has_value() == fails, error);
}

/// Whether each op that makes a uniform tensor of varied ones is the same op, on the same values, on the other side.
bool collapses_alike(const LayerScan& scan) {
  const ValueStore& values = scan.values();
  const auto is_uniform = [&](size_t position) { return values[position].fingerprint.is_uniform(); };
  const auto agrees = [&](size_t position) { return scan.counterpart(position) && scan.counterpart(position)->agrees; };
  bool collapses = false;
  for (size_t position = 0; position < values.size(); ++position) {
    const Intermediate& own = values[position].intermediate;
    if (!is_uniform(position) || (!own.sources.empty() && std::ranges::all_of(own.sources, is_uniform))) continue;
    const bool is_alike =
        agrees(position) && plain_op_name(own.origin) == plain_op_name(scan.counterpart(position)->intermediate.origin);
    if (!is_alike || !std::ranges::all_of(own.sources, agrees)) return false;
    collapses = true;
  }
  return collapses;
}

}  // namespace

bool Investigation::can_scan() const {
  const Sides& sides = trials_.sides();
  return sides.both_can(&Engine::Abilities::observes) && sides.other.can().replaces && sides.reference.can().computes;
}

bool Investigation::can_pair() const {
  return Pairing::is_possible(trials_.sides()) && !worst_->stage().gradients && !worst_->stage().widen_to &&
         !worst_->trial().failure;
}

/// Whether every op may differ, so that the first that does says nothing.
bool Investigation::is_lossy() const {
  const auto has_other_shape = [](const Sample& sample) { return sample.types && !sample.is_narrower; };
  return (report_.narrowed_to || (trials_.policy().budget.is_given() && !trials_.sides().is_one_model)) &&
         std::ranges::none_of(worst_->samples(), has_other_shape);
}

/// Ranks the ops of a lossy port, and finds the first fault of any other that cannot be fed.
std::optional<Location> Investigation::follow_port(bool has_failed) {
  const Policy& policy = trials_.policy();
  const Pairing pairing(trials_, worst_->trial());
  const OwnErrors errors(pairing, policy);
  report_.unpaired = pairing.unpaired_keys();
  if (!report_.narrowed_to) report_.narrowed_to = errors.narrowed_to();

  std::optional<Location> location;
  const bool ranks = is_lossy() && pairing.hosts_reference();
  if (ranks) {
    Ranking& ranking = report_.ranking = rank_losses(pairing, errors, trials_, worst_->trial());
    const bool would_pass = ranking.keep_wide == 0;
    ranking.keep_wide = has_failed ? std::max<size_t>(ranking.keep_wide, ranking.losses.empty() ? 0 : 1) : 0;
    if (!ranking.losses.empty()) location = {ranking.losses.front().place, ranking.losses.front().layer};
    const std::string figures = format_text("Op by op the other side has an SQNR of {} dB, and optimised {} dB.",
                                            with_digits(ranking.sqnr, 3), with_digits(ranking.optimized_sqnr, 3));
    if (ranking.is_lost_after_ops) {
      location = {
          {.cause = Cause::Difference,
           .detail = "Its outputs are not what its own last ops give. They may be swapped, or from another run."}};
    } else if (has_failed && would_pass && ranking.sqnr > ranking.optimized_sqnr + policy.optimized_decibels) {
      location = {{.cause = Cause::Optimization, .detail = figures}};
      ranking.keep_wide = 0;
    } else if (std::abs(ranking.optimized_sqnr - ranking.sqnr) > policy.optimized_decibels) {
      trials_.warn(figures + " The ranking is of the first.");
    }
  } else if (const std::optional<size_t> position = errors.first_fault()) {
    const OwnErrors::Entry& entry = *errors.find(*position);
    location = {errors.place_of(*position), position};
    location->divergence.detail = format_text("On equal inputs it is off by up to {}, where rounding explains {}.",
                                              brief(entry.own.max), brief(entry.allowed * entry.own.reference_max));
  }
  report_.layers = errors.list_layers(has_failed && location ? location->position : std::nullopt, is_lossy());
  return location;
}

const LayerScan& Investigation::scan_of(const Examination& examination) {
  if (std::exchange(scanned_, &examination) != &examination || !scan_)
    scan_.emplace(trials_, examination.trial(), examination.stage().widen_to);
  return *scan_;
}

void Investigation::seek_near_ties(Examination& examination) {
  // One fault settles the verdict, and each proof costs several runs.
  if (!can_scan() || !trials_.sides().reference.can().replaces || examination.trial().failure || has_failure() ||
      trials_.policy().budget.is_given())
    return;
  try {
    const LayerScan& scan = scan_of(examination);
    const std::optional<std::vector<size_t>> ties = explain_by_near_ties(examination, scan);
    if (!ties) return;
    report_.has_near_ties = true;
    for (Sample& sample : examination.samples()) {
      if (is_mismatch(sample, trials_.policy()))
        sample.near_tie = ties->empty() ? Origin() : scan.values()[ties->front()].intermediate.origin;
    }
    if (trials_.options().layers && report_.layers.empty())
      report_.layers = parity::list_layers(scan, std::nullopt, *ties);
  } catch (const Error& error) {
    if (error.code() == ExitCode::Internal) throw;
  }
}

void Investigation::consider(std::unique_ptr<Examination> examination) {
  // On a pass the layers are those of the first trial, unless a budget asks for the worst.
  const bool is_wanted =
      examination->has_mismatch() || trials_.policy().budget.is_given() ||
      (examination->trial().index == 0 && (trials_.options().layers || !trials_.sides().other.can().computes));
  if (is_wanted && (!worst_ || severity_of(*examination) > severity_of(*worst_))) std::swap(worst_, examination);
  if (scanned_ == examination.get()) scan_.reset();
}

bool Investigation::agrees_inside(const Trial& trial) const {
  if (!can_scan()) return false;
  try {
    const LayerScan scan(trials_, trial, std::nullopt);
    return scan.faults().empty() && (trials_.sides().is_one_model || collapses_alike(scan));
  } catch (const Error& error) {
    if (error.code() == ExitCode::Internal) throw;
    return false;
  }
}

std::optional<Location> Investigation::find_place() {
  try {
    if (can_pair() && (is_lossy() || !can_scan())) {
      if (std::optional<Location> location = follow_port(true)) return location;
    }
    if (!can_scan()) return std::nullopt;
    const auto stays = [&](const Sample& sample) { return stays_in_float64(sample, trials_.policy()); };
    // Without rounding to hide in, a fault of about its size stands out.
    if (!worst_->stage().gradients && std::ranges::any_of(worst_->samples(), stays) &&
        trials_.sides().both_can(&Engine::Abilities::widens) && !scan_of(*worst_).has_clear_fault()) {
      scan_.emplace(trials_, worst_->trial(), DType::F64);
    }
    const LayerScan& scan = scan_of(*worst_);
    report_.layers = parity::list_layers(scan, std::nullopt, {});
    std::optional<Location> location = parity::locate(*worst_, scan);
    if (location && location->divergence.cause != Cause::Rounding)
      report_.layers = parity::list_layers(scan, location->position, {});
    return location;
  } catch (const Error& error) {
    // The verdict stands without its place.
    trials_.warn(format_text("The fault could not be located: {}.", one_line(error.what())));
    return std::nullopt;
  }
}

bool Investigation::capture_differs() {
  Engine* const capture = trials_.sides().capture();
  if (capture == nullptr) return false;
  const Side side = trials_.sides().other.on(*capture);
  try {
    return !worst_->agrees(
        Replay(trials_, side, worst_->stage().widen_to).run(worst_->trial(), worst_->options_for(side)));
  } catch (const Error& error) {
    if (error.code() == ExitCode::Internal) throw;
    return error.code() == ExitCode::BadInput;
  }
}

void Investigation::blame_draws() {
  const auto fault = std::ranges::find_if(trials_.conflicts(), &DrawConflict::is_fault);
  if (fault == trials_.conflicts().end()) return;
  std::optional<Divergence>& divergence = report_.first_divergence;
  if (divergence && divergence->origin.instruction < fault->site.instruction) return;
  divergence = {.origin = fault->site, .cause = Cause::Draw, .detail = as_sentence(fault->reason)};
}

void Investigation::locate() {
  if (has_failure() || (worst_ && trials_.policy().budget.is_given())) {
    if (!worst_->stage().widen_to) report_.narrowed_to = narrowed_to(trials_.sides(), worst_->trial());
    std::optional<Location> location = find_place();
    if (capture_differs()) {
      if (!location) location.emplace();
      location->piece.reset();
      location->divergence.cause = Cause::Capture;
      location->divergence.detail =
          "PyTorch's capture of the module does not do what the module does. " + location->divergence.detail;
    }
    if (location) report_.first_divergence = location->divergence;
    if (const std::string& folder = trials_.options().repro_folder; !folder.empty()) {
      report_.repro_folder = folder;
      report_.repro_command = write_repro(folder, *worst_, scan_ ? &*scan_ : nullptr, location);
    }
  }
  blame_draws();
  if (const std::optional<StatePairs::Unpaired>& state = trials_.state().unpaired();
      state && state->is_lost && !report_.first_divergence) {
    report_.first_divergence = {.origin = {.module = module_of(state->name)},
                                .cause = trials_.sides().capture() != nullptr ? Cause::Capture : Cause::Difference,
                                .detail = format_text("Only one side keeps {}.", state->name)};
  }
}

void Investigation::look_inside() {
  if (!report_.layers.empty() || !worst_) return;
  report_.narrowed_to = narrowed_to(trials_.sides(), worst_->trial());
  try {
    if (can_pair() && (is_lossy() || !can_scan())) {
      follow_port(false);
    } else if (trials_.options().layers && can_scan()) {
      report_.layers = parity::list_layers(scan_of(*worst_), std::nullopt, {});
    } else if (trials_.options().layers) {
      trials_.warn("One side shows no intermediate values, so there are no layers to compare.");
    }
  } catch (const Error& error) {
    trials_.warn(format_text("The layers could not be compared: {}.", one_line(error.what())));
  }
}

}  // namespace lockstep::parity
