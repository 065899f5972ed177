#include "parity/locate/survey.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>
#include <tuple>

#include "parity/verdict/judge.h"

namespace lockstep::parity {
namespace {

/// An op may have this many times the reference's own error in it, or this many roundings.
constexpr double kNoiseRatio = 8;
/// The roundings that it may have where the reference's own error is not known.
constexpr double kUnmeasuredOpEpsilons = 32;
/// Float64 kernels are held to 1e-7 at the outputs, and many use no more accurate approximations than they must.
constexpr double kFloat64Epsilon = 1e-12;
/// Values further apart than this share of their size are not taken for one another by value alone.
constexpr double kAlike = 0.7;
constexpr size_t kFullComparisons = 3;
/// Each fault between two different files costs another run, since all that follows it differs.
constexpr int kMostConfirmations = 4;

double over(double error, double allowed) { return error == 0 ? 0 : error / allowed; }

}  // namespace

std::string plain_op_name(const Origin& origin) {
  std::string name;
  for (const char c : origin.op.substr(origin.op.rfind(':') + 1)) {
    if (c != '_') name += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return name;
}

Survey::Survey(const Trials& trials, std::optional<DType> widen_to, size_t trial)
    : trials_(trials), widen_to_(widen_to), trial_(trial) {
  trials.announce(format_text("trial {} op by op", trial + 1));
  const Observer keep = [&](const Intermediate& intermediate, const Tensor& value) {
    by_instruction_[intermediate.origin.instruction].push_back(values_.size());
    by_size_[{value.dtype(), value.count()}].push_back(values_.size());
    values_.add(intermediate, value);
  };
  Runner(trials, trials.sides().reference, widen_to).run(trial, {.observer = keep});
  measure_noise();

  pair_up();
  for (int round = 0; round < kMostConfirmations; ++round) {
    size_t suspect = 0;
    while (suspect < values_.size() &&
           (!counterparts_[suspect] || counterparts_[suspect]->replaced || cleared_[suspect]))
      ++suspect;
    if (suspect == values_.size() || !confirmed_.emplace(counterparts_[suspect]->position, suspect).second) break;
    pair_up();
  }
  measure_accumulated();
}

void Survey::measure_noise() {
  noise_.resize(values_.size());
  const Side& reference = trials_.sides().reference;
  if (!reference.engine->abilities().widens) return;
  size_t next = 0;
  const Observer measure = [&](const Intermediate& intermediate, Tensor& value) {
    const size_t position = next++;
    if (position >= values_.size() || !same_place(intermediate, values_[position].intermediate)) return;
    const Tensor stored = values_.load(position);
    if (stored.dims() != value.dims()) return;
    const Distance noise = distance(value, stored);
    if (stored.dtype() != value.dtype() && std::isfinite(noise.max)) noise_[position] = noise;
    value = stored.to(value.dtype());
  };
  try {
    Runner(trials_, reference, DType::F64).run(trial_, {.observer = measure});
  } catch (const Error& error) {
    // The ops that it did not reach get the allowance for an unknown error.
    if (error.code() == ExitCode::Internal) throw;
  }
}

Distance Survey::allowed(size_t position, const Distance& measured) const {
  const StoredValue& stored = values_[position];
  if (!is_inexact(stored.dtype)) return {};
  const double epsilon = std::max(epsilon_of(stored.dtype), kFloat64Epsilon);
  const double smallest = float_limits(real_dtype(stored.dtype)).smallest_normal;
  const std::optional<Distance>& noise = noise_[position];
  // In half precision one rounding of the result outweighs all that an op accumulates in float32.
  const double roundings = is_half(stored.dtype) ? 2 : noise ? kNoiseRatio : kUnmeasuredOpEpsilons;
  // A few values may have little error by chance.
  const double ratio = element_count(stored.dims) < kYardstickValues ? kNoiseRatio * kNoiseRatio : kNoiseRatio;
  return {.rms = std::max({roundings * epsilon * measured.reference_rms, noise ? ratio * noise->rms : 0, smallest}),
          .max = std::max({roundings * epsilon * measured.reference_max, noise ? ratio * noise->max : 0, smallest})};
}

Survey::Candidate Survey::compare(size_t position, const Tensor& value) const {
  Candidate candidate{position, values_.load(position)};
  candidate.error = distance(candidate.value, value);
  if (candidate.value.dtype() != value.dtype() || std::isinf(candidate.error.max)) {
    candidate.severity = std::numeric_limits<double>::infinity();
  } else if (!same_up_to_ties(values_[position].intermediate.sorted, candidate.value, value)) {
    const Distance limit = allowed(position, candidate.error);
    candidate.severity = std::max(over(candidate.error.rms, limit.rms), over(candidate.error.max, limit.max));
  }
  return candidate;
}

std::optional<size_t> Survey::find_twin(const Intermediate& intermediate, const Fingerprint& fingerprint) const {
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

std::optional<Survey::Candidate> Survey::find_equal(const Intermediate& intermediate, const Tensor& value,
                                                    const Fingerprint& fingerprint) const {
  const auto same_size = by_size_.find({value.dtype(), value.count()});
  if (same_size == by_size_.end()) return std::nullopt;
  const double resolution = std::sqrt(epsilon_of(value.dtype()));
  std::vector<std::tuple<bool, bool, bool, double, size_t>> ranked;
  for (const size_t position : same_size->second) {
    const StoredValue& stored = values_[position];
    const double apart = stored.fingerprint.distance_to(fingerprint);
    if (apart > resolution) continue;
    const bool taken = counterparts_[position] && counterparts_[position]->agrees();
    ranked.emplace_back(taken, stored.dims != value.dims(),
                        stored.intermediate.origin.module != intermediate.origin.module, apart, position);
  }
  std::ranges::sort(ranked);
  std::optional<Candidate> best;
  for (size_t i = 0; i < std::min(ranked.size(), kFullComparisons) && !(best && best->severity <= 1); ++i) {
    Candidate candidate = compare(std::get<size_t>(ranked[i]), value);
    if (candidate.severity <= (best ? best->severity : kAgreeingSeverity)) best = std::move(candidate);
  }
  return best;
}

std::optional<size_t> Survey::find_similar(const Intermediate& intermediate, const Tensor& value,
                                           const Fingerprint& fingerprint) const {
  const auto same_size = by_size_.find({value.dtype(), value.count()});
  if (same_size == by_size_.end()) return std::nullopt;
  std::optional<size_t> similar;
  double best = kAlike;
  for (const size_t position : same_size->second) {
    const StoredValue& stored = values_[position];
    if (stored.dims != value.dims() || (counterparts_[position] && counterparts_[position]->replaced)) continue;
    const Origin& origin = stored.intermediate.origin;
    const bool same_module = origin.module == intermediate.origin.module;
    const bool same_op = plain_op_name(origin) == plain_op_name(intermediate.origin);
    // Names decide between values that are about as near, and pair those that are not near at all.
    double score = stored.fingerprint.distance_to(fingerprint);
    if (same_module && (same_op || !origin.module.empty()))
      score = std::min(score / 2, kAlike * (same_op ? 0.9 : 0.95));
    if (score < best) std::tie(similar, best) = std::pair(position, score);
  }
  return similar;
}

void Survey::consider(int64_t position, const Intermediate& intermediate, Tensor& value) {
  other_origins_.push_back(intermediate.origin);
  const Fingerprint fingerprint(value);
  std::optional<Candidate> chosen;
  bool certain = true;
  if (const auto confirmed = confirmed_.find(position); confirmed != confirmed_.end()) {
    chosen = compare(confirmed->second, value);
  } else if (const std::optional<size_t> twin = find_twin(intermediate, fingerprint)) {
    chosen = compare(*twin, value);
    if (chosen->value.dims() != value.dims()) chosen->severity = std::numeric_limits<double>::infinity();
  }
  if (!trials_.sides().own_conversion && !confirmed_.contains(position) &&
      !(chosen && chosen->severity <= kAgreeingSeverity)) {
    if (std::optional<Candidate> equal = find_equal(intermediate, value, fingerprint)) {
      chosen = std::move(equal);
    } else if (const std::optional<size_t> similar =
                   chosen ? std::nullopt : find_similar(intermediate, value, fingerprint)) {
      chosen = compare(*similar, value);
      certain = false;
    }
  }
  if (!chosen) return;

  std::optional<Counterpart>& counterpart = counterparts_[chosen->position];
  // Once a value has been replaced, whatever only passes it on would seem to compute it exactly.
  if (!counterpart || (!counterpart->replaced && (certain || chosen->severity < counterpart->severity))) {
    counterpart = {intermediate, position, value.dtype(), value.dims(), chosen->error, chosen->severity, certain};
  }
  if (certain && chosen->value.dtype() == value.dtype() && chosen->value.count() == value.count()) {
    value = chosen->value.reshaped(value.dims());
    replacements_[position] = chosen->position;
  }
}

std::optional<Outcome> Survey::run_other(const Observer& observer) const {
  try {
    return Runner(trials_, trials_.sides().other, widen_to_).run(trial_, {.observer = observer});
  } catch (const Error& error) {
    // What it computed before it failed may well show why.
    if (error.code() != ExitCode::BadInput) throw;
    return std::nullopt;
  }
}

void Survey::pair_up() {
  counterparts_.assign(values_.size(), std::nullopt);
  replacements_.clear();
  other_origins_.clear();
  int64_t next = 0;
  fed_outcome_ =
      run_other([&](const Intermediate& intermediate, Tensor& value) { consider(next++, intermediate, value); });
  find_cleared();
}

void Survey::find_cleared() {
  cleared_.assign(values_.size(), false);
  std::vector<bool> is_read(values_.size(), false);
  std::vector<bool> reaches_a_difference(values_.size(), false);
  for (size_t position = values_.size(); position-- > 0;) {
    const std::optional<Counterpart>& counterpart = counterparts_[position];
    const bool settled = counterpart && counterpart->replaced;
    cleared_[position] = settled ? counterpart->agrees() : is_read[position] && !reaches_a_difference[position];
    for (const int64_t source : values_[position].intermediate.sources) {
      is_read.at(source) = true;
      if (!cleared_[position]) reaches_a_difference[source] = true;
    }
  }
}

void Survey::measure_accumulated() {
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

std::vector<size_t> Survey::faults() const {
  std::vector<size_t> faults;
  for (size_t position = 0; position < values_.size(); ++position) {
    if (counterparts_[position] && counterparts_[position]->replaced && !counterparts_[position]->agrees())
      faults.push_back(position);
  }
  return faults;
}

std::optional<Origin> Survey::extra_op_before(const Counterpart& counterpart) const {
  const int64_t before = counterpart.position - 1;
  if (before < 0 || replacements_.contains(before) || other_origins_[before].module.empty()) return std::nullopt;
  for (size_t position = 0; position < values_.size(); ++position) {
    if (values_[position].intermediate.origin.module == other_origins_[before].module) return std::nullopt;
  }
  return other_origins_[before];
}

Observer Survey::feeding_observer() const {
  return [this, next = int64_t{0}](const Intermediate& /*intermediate*/, Tensor& value) mutable {
    const auto replacement = replacements_.find(next++);
    if (replacement != replacements_.end()) value = values_.load(replacement->second).reshaped(value.dims());
  };
}

}  // namespace lockstep::parity
