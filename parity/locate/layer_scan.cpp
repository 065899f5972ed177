#include "parity/locate/layer_scan.h"

#include <malloc.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>
#include <tuple>

#include "parity/trials/path.h"
#include "parity/verdict/ties.h"

namespace lockstep::parity {
namespace {

constexpr size_t kFullComparisons = 3;
/// Each fault between two different files costs another run, since all that follows it differs.
constexpr int kMostConfirmations = 4;
/// How far back from a faulty op the ops that have no counterpart are looked at, on either side.
constexpr size_t kMostUnpaired = 4;

double over(double error, double allowed) { return error == 0 ? 0 : error / allowed; }

/// An op-by-op run frees large aligned blocks between small ones that stay, and glibc cannot use such holes again. Left
/// alone, they would add up to all the intermediates.
Observer returning_memory(Observer observer) {
  constexpr int64_t kBytesBetweenTrims = int64_t{16} << 20;
  return [observer = std::move(observer), bytes = int64_t{0}](const Intermediate& intermediate, Tensor& value) mutable {
    observer(intermediate, value);
    bytes += value.byte_size();
    if (bytes < kBytesBetweenTrims) return;
    bytes = 0;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
  };
}

}  // namespace

std::string plain_op_name(const Origin& origin) {
  std::string name;
  for (const char c : origin.op.substr(origin.op.rfind(':') + 1)) {
    if (c != '_') name += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return name;
}

LayerScan::LayerScan(const Trials& trials, const Trial& trial, std::optional<DType> widen_to)
    : trials_(trials), policy_(trials.policy()), trial_(trial), widen_to_(widen_to) {
  trials.announce(format_text("trial {} op by op", trial.index + 1));
  const Observer keep = [&](const Intermediate& intermediate, const Tensor& value) {
    by_instruction_[intermediate.origin.instruction].push_back(values_.size());
    by_size_[{value.dtype(), value.count()}].push_back(values_.size());
    values_.add(intermediate, value);
  };
  Replay(trials, trials.sides().reference, widen_to).run(trial, {.observer = returning_memory(keep)});
  measure_noise();

  pair_up();
  confirm_suspects();
  const std::vector<size_t> found = faults();
  if (!found.empty() && !trials.sides().is_own_conversion()) {
    size_t steps = 0;
    while (steps++ < kMostUnpaired && trace_back(faults().front())) {
    }
  }
  measure_accumulated();
}

void LayerScan::confirm_suspects() {
  for (int round = 0; round < kMostConfirmations; ++round) {
    size_t suspect = 0;
    while (suspect < values_.size() &&
           (!counterparts_[suspect] || counterparts_[suspect]->replaced || cleared_[suspect]))
      ++suspect;
    if (suspect == values_.size() || !confirmed_.emplace(counterparts_[suspect]->position, suspect).second) break;
    pair_up();
  }
}

/// An op whose operand has no counterpart was not fed the reference's own inputs, so its error may be inherited. This
/// tries each unpaired value before it in the place of each of the other side's. If the op then agrees, those two are a
/// pair, however unlike they are.
bool LayerScan::trace_back(size_t position) {
  std::vector<std::pair<int64_t, size_t>> guesses;
  for (int64_t other = counterparts_[position]->position, seen = 0; other-- > 0 && seen < int64_t{kMostUnpaired};) {
    if (replacements_.contains(other)) continue;
    ++seen;
    for (const size_t before : unpaired_before(position)) {
      const StoredValue& stored = values_[before];
      if (stored.dtype == passed_[other].dtype && element_count(stored.dims) == passed_[other].count)
        guesses.emplace_back(other, before);
    }
  }
  // Or the other side lacks such an op, and hands its operand on.
  for (const size_t before : unpaired_before(position)) {
    for (const int64_t source : values_[before].intermediate.sources) {
      const std::optional<Counterpart>& operand = counterparts_[source];
      if (operand && operand->replaced && operand->dtype == values_[before].dtype &&
          operand->dims == values_[before].dims)
        guesses.emplace_back(operand->position, before);
    }
  }
  guesses.resize(std::min(guesses.size(), 2 * kMostUnpaired));
  for (const auto& [other, before] : guesses) {
    if (!confirmed_.emplace(other, before).second) continue;
    pair_up();
    if (counterparts_[position] && counterparts_[position]->agrees && !faults().empty()) return true;
    confirmed_.erase(other);
  }
  if (!guesses.empty()) pair_up();
  return false;
}

std::vector<size_t> LayerScan::unpaired_before(size_t position) const {
  std::vector<size_t> found = {position};
  for (size_t i = 0; i < found.size() && found.size() <= kMostUnpaired; ++i) {
    for (const int64_t source : values_[found[i]].intermediate.sources) {
      const bool paired = counterparts_[source] && counterparts_[source]->replaced;
      if (!paired && std::ranges::find(found, source) == found.end()) found.push_back(source);
    }
  }
  return {found.begin() + 1, found.end()};
}

void LayerScan::measure_noise() {
  noise_.resize(values_.size());
  const Side& reference = trials_.sides().reference;
  if (!reference.can().widens || !reference.can().replaces || widen_to_ == DType::F64) return;
  Path path;
  for (size_t position = 0; position < values_.size(); ++position)
    path.add(values_[position].intermediate, values_[position].dims);
  Path wide;
  const Observer measure = [&](const Intermediate& intermediate, Tensor& value) {
    wide.add(intermediate, value.dims());
    const std::optional<size_t> position = path.position_of_last(wide);
    if (!position) return;
    const Tensor stored = values_.load(*position);
    const Distance noise = distance(value, stored);
    if (stored.dtype() != value.dtype() && std::isfinite(noise.max)) noise_[*position] = noise;
    value = stored.to(value.dtype());
  };
  try {
    Replay(trials_, reference, DType::F64).run(trial_, {.observer = returning_memory(measure)});
  } catch (const Error& error) {
    // The ops that it did not reach get the allowance for an unknown error.
    if (error.code() == ExitCode::Internal) throw;
  }
}

Distance LayerScan::allowed(size_t position, const Distance& measured) const {
  const StoredValue& stored = values_[position];
  if (!is_inexact(stored.dtype)) return {};
  if (widen_to_ == DType::F64) {
    // All that a sound op adds here is the rounding of its constants, which an exporter may have folded.
    const double share = policy_.widened_op_epsilons * epsilon_of(DType::F32);
    const double smallest = float_limits(DType::F32).smallest_normal;
    return {.rms = std::max(share * measured.reference_rms, smallest),
            .max = std::max(2 * share * measured.reference_max, smallest)};
  }
  const double epsilon = std::max(epsilon_of(stored.dtype), policy_.float64_epsilon);
  const double smallest = float_limits(real_dtype(stored.dtype)).smallest_normal;
  const std::optional<Distance>& noise = noise_[position];
  // In half precision one rounding of the result outweighs all that an op accumulates in float32.
  const double roundings = is_half(stored.dtype) ? 2 : noise ? policy_.op_ratio : policy_.unmeasured_op_epsilons;
  // A few values may have little error by chance.
  const double ratio =
      element_count(stored.dims) < policy_.few_values ? policy_.op_ratio * policy_.op_ratio : policy_.op_ratio;
  return {.rms = std::max({roundings * epsilon * measured.reference_rms, noise ? ratio * noise->rms : 0, smallest}),
          .max = std::max({roundings * epsilon * measured.reference_max, noise ? ratio * noise->max : 0, smallest})};
}

LayerScan::Candidate LayerScan::compare(size_t position, const Intermediate& intermediate, const Tensor& value) const {
  Candidate candidate{position, values_.load(position)};
  candidate.error = distance(candidate.value, value);
  if (candidate.value.dtype() != value.dtype() || std::isinf(candidate.error.max)) {
    candidate.severity = std::numeric_limits<double>::infinity();
  } else if (!differ_by_ties(values_[position].intermediate, candidate.value, value, intermediate.near_steps,
                             trials_)) {
    const Distance limit = allowed(position, candidate.error);
    candidate.severity = std::max(over(candidate.error.rms, limit.rms), over(candidate.error.max, limit.max));
  }
  return candidate;
}

std::optional<size_t> LayerScan::find_twin(const Intermediate& intermediate, const Fingerprint& fingerprint) const {
  const auto same_instruction = by_instruction_.find(intermediate.origin.instruction);
  if (same_instruction == by_instruction_.end()) return std::nullopt;
  // In a loop the next round is the likely one, but a conversion may have folded some rounds away.
  std::optional<size_t> twin;
  double nearest = 0;
  for (const size_t position : same_instruction->second) {
    if (counterparts_[position] || !same_place(intermediate, values_[position].intermediate)) continue;
    const double apart = values_[position].fingerprint.distance_to(fingerprint);
    if (!twin || apart < nearest / 16) std::tie(twin, nearest) = std::pair(position, apart);
    if (nearest < 1e-5) break;
  }
  return twin;
}

/// Indices that order equal values otherwise look nothing alike, and may well equal some unrelated integers.
std::optional<LayerScan::Candidate> LayerScan::find_tied(const Intermediate& intermediate, const Tensor& value) const {
  const auto same_size = by_size_.find({value.dtype(), value.count()});
  if (is_inexact(value.dtype()) || same_size == by_size_.end()) return std::nullopt;
  for (const size_t position : same_size->second) {
    const Intermediate& own = values_[position].intermediate;
    if (!own.sorted || (counterparts_[position] && counterparts_[position]->replaced) ||
        own.origin.module != intermediate.origin.module ||
        plain_op_name(own.origin) != plain_op_name(intermediate.origin) || own.result != intermediate.result)
      continue;
    if (Candidate candidate = compare(position, intermediate, value); candidate.severity == 0) return candidate;
  }
  return std::nullopt;
}

std::optional<LayerScan::Candidate> LayerScan::find_equal(const Intermediate& intermediate, const Tensor& value,
                                                          const Fingerprint& fingerprint) const {
  const auto same_size = by_size_.find({value.dtype(), value.count()});
  if (same_size == by_size_.end()) return std::nullopt;
  const double resolution =
      std::sqrt(epsilon_of(widen_to_ == DType::F64 && is_inexact(value.dtype()) ? DType::F32 : value.dtype()));
  std::vector<std::tuple<bool, bool, bool, double, size_t>> ranked;
  for (const size_t position : same_size->second) {
    const StoredValue& stored = values_[position];
    const double apart = stored.fingerprint.distance_to(fingerprint);
    if (apart > resolution) continue;
    const bool taken = counterparts_[position] && counterparts_[position]->agrees;
    ranked.emplace_back(taken, stored.dims != value.dims(),
                        stored.intermediate.origin.module != intermediate.origin.module, apart, position);
  }
  std::ranges::sort(ranked);
  std::optional<Candidate> best;
  for (size_t i = 0; i < std::min(ranked.size(), kFullComparisons) && !(best && best->severity <= 1); ++i) {
    Candidate candidate = compare(std::get<size_t>(ranked[i]), intermediate, value);
    if (candidate.severity <= (best ? best->severity : policy_.agreeing_severity)) best = std::move(candidate);
  }
  return best;
}

std::optional<size_t> LayerScan::find_similar(const Intermediate& intermediate, const Tensor& value,
                                              const Fingerprint& fingerprint) const {
  const auto same_size = by_size_.find({value.dtype(), value.count()});
  if (same_size == by_size_.end()) return std::nullopt;
  std::optional<size_t> similar;
  double best = policy_.alike_share;
  for (const size_t position : same_size->second) {
    const StoredValue& stored = values_[position];
    if (stored.dims != value.dims() || (counterparts_[position] && counterparts_[position]->replaced)) continue;
    const Origin& origin = stored.intermediate.origin;
    const bool same_module = origin.module == intermediate.origin.module;
    const bool same_op = plain_op_name(origin) == plain_op_name(intermediate.origin);
    // Names decide between values that are about as near, and pair those that are not near at all.
    double score = stored.fingerprint.distance_to(fingerprint);
    if (same_module && (same_op || (!origin.module.empty() && is_inexact(stored.dtype))))
      score = std::min(score / 2, policy_.alike_share * (same_op ? 0.9 : 0.95));
    if (score < best) std::tie(similar, best) = std::pair(position, score);
  }
  return similar;
}

void LayerScan::consider(int64_t position, const Intermediate& intermediate, Tensor& value) {
  passed_.push_back({intermediate.origin, value.dtype(), value.count()});
  const Fingerprint fingerprint(value);
  std::optional<Candidate> chosen;
  bool certain = true;
  if (const auto confirmed = confirmed_.find(position); confirmed != confirmed_.end()) {
    chosen = compare(confirmed->second, intermediate, value);
  } else if (const std::optional<size_t> twin = find_twin(intermediate, fingerprint)) {
    chosen = compare(*twin, intermediate, value);
    if (chosen->value.dims() != value.dims()) chosen->severity = std::numeric_limits<double>::infinity();
  } else {
    chosen = find_tied(intermediate, value);
  }
  if (!trials_.sides().is_own_conversion() && !confirmed_.contains(position) &&
      !(chosen && chosen->severity <= policy_.agreeing_severity)) {
    if (std::optional<Candidate> equal = find_equal(intermediate, value, fingerprint)) {
      chosen = std::move(equal);
    } else if (const std::optional<size_t> similar =
                   chosen ? std::nullopt : find_similar(intermediate, value, fingerprint)) {
      chosen = compare(*similar, intermediate, value);
      certain = false;
    }
  }
  if (!chosen) return;

  std::optional<Counterpart>& counterpart = counterparts_[chosen->position];
  // Once a value has been replaced, whatever only passes it on would seem to compute it exactly.
  if (!counterpart || (!counterpart->replaced && (certain || chosen->severity < counterpart->severity))) {
    counterpart = {intermediate,
                   position,
                   value.dtype(),
                   value.dims(),
                   chosen->error,
                   chosen->severity,
                   chosen->severity <= policy_.agreeing_severity,
                   certain};
  }
  if (certain && chosen->value.dtype() == value.dtype() && chosen->value.count() == value.count()) {
    value = chosen->value.reshaped(value.dims());
    replacements_[position] = chosen->position;
  }
}

std::optional<EngineResult> LayerScan::run_other(const Observer& observer) const {
  try {
    return replay_other().run(trial_, {.observer = returning_memory(observer)});
  } catch (const Error& error) {
    // What it computed before it failed may well show why.
    if (error.code() != ExitCode::BadInput) throw;
    return std::nullopt;
  }
}

void LayerScan::pair_up() {
  counterparts_.assign(values_.size(), std::nullopt);
  replacements_.clear();
  passed_.clear();
  int64_t next = 0;
  fed_outcome_ =
      run_other([&](const Intermediate& intermediate, Tensor& value) { consider(next++, intermediate, value); });
  find_cleared();
}

void LayerScan::find_cleared() {
  cleared_.assign(values_.size(), false);
  std::vector<bool> is_read(values_.size(), false);
  std::vector<bool> reaches_a_difference(values_.size(), false);
  for (size_t position = values_.size(); position-- > 0;) {
    const std::optional<Counterpart>& counterpart = counterparts_[position];
    const bool settled = counterpart && counterpart->replaced;
    cleared_[position] = settled ? counterpart->agrees : is_read[position] && !reaches_a_difference[position];
    for (const int64_t source : values_[position].intermediate.sources) {
      is_read.at(source) = true;
      if (!cleared_[position]) reaches_a_difference[source] = true;
    }
  }
}

void LayerScan::measure_accumulated() {
  std::multimap<int64_t, size_t> paired;
  for (size_t position = 0; position < values_.size(); ++position) {
    if (counterparts_[position]) paired.emplace(counterparts_[position]->position, position);
  }
  int64_t next = 0;
  free_outcome_ = run_other([&](const Intermediate& intermediate, const Tensor& value) {
    for (auto [pair, end] = paired.equal_range(next++); pair != end; ++pair) {
      Counterpart& counterpart = *counterparts_[pair->second];
      if (same_place(intermediate, counterpart.intermediate))
        counterpart.accumulated = distance(values_.load(pair->second), value);
    }
  });
}

std::vector<size_t> LayerScan::faults() const {
  std::vector<size_t> faults;
  for (size_t position = 0; position < values_.size(); ++position) {
    if (counterparts_[position] && counterparts_[position]->replaced && !counterparts_[position]->agrees)
      faults.push_back(position);
  }
  return faults;
}

bool LayerScan::has_clear_fault() const {
  return std::ranges::any_of(
      faults(), [&](size_t position) { return counterparts_[position]->severity > policy_.clear_severity; });
}

bool LayerScan::other_has_module(const std::string& module) const {
  return std::ranges::any_of(passed_, [&](const Passed& passed) { return passed.origin.module == module; });
}

std::optional<Origin> LayerScan::extra_op_before(const Counterpart& counterpart) const {
  const int64_t before = counterpart.position - 1;
  if (before < 0 || replacements_.contains(before) || passed_[before].origin.module.empty()) return std::nullopt;
  for (size_t position = 0; position < values_.size(); ++position) {
    if (values_[position].intermediate.origin.module == passed_[before].origin.module) return std::nullopt;
  }
  return passed_[before].origin;
}

Observer LayerScan::feeding_observer() const {
  return [this, next = int64_t{0}](const Intermediate& /*intermediate*/, Tensor& value) mutable {
    const auto replacement = replacements_.find(next++);
    if (replacement != replacements_.end()) value = values_.load(replacement->second).reshaped(value.dims());
  };
}

}  // namespace lockstep::parity
