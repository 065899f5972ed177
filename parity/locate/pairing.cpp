#include "parity/locate/pairing.h"

#include <algorithm>
#include <array>
#include <set>
#include <span>
#include <tuple>

#include "parity/engines/recorded/keys.h"
#include "parity/locate/layer_scan.h"

namespace lockstep::parity {
namespace {

/// How often the values are matched again with the host fed, which frees each from the errors before it.
constexpr int kMostRounds = 3;
/// How many unpaired values are passed on the way to a paired one.
constexpr size_t kMostPassed = 6;
/// A pair this far apart is a fault or a mistake, and what follows it tells which.
constexpr double kDoubtfulDistance = 0.1;
/// By value alone, a candidate must be within this factor of the nearest.
constexpr double kNearestFactor = 1.5;

bool holds_reals(DType dtype) { return is_floating(dtype) || may_be_quantized(dtype); }

/// A loop may give any number of values of one size, so only those about as far along are candidates.
std::span<const size_t> window_of(const std::vector<size_t>& positions, double progress) {
  constexpr int64_t kWidth = 1024;
  const int64_t count = std::ssize(positions);
  if (count <= kWidth) return positions;
  const auto middle = static_cast<int64_t>(progress * static_cast<double>(count));
  return std::span(positions).subspan(std::clamp<int64_t>(middle - (kWidth / 2), 0, count - kWidth), kWidth);
}

/// Rises with `distance`, by `slope` at first, and stays below `limit`.
double bounded(double distance, double slope, double limit) { return limit / (1 + (limit / (slope * distance))); }

}  // namespace

bool Pairing::is_possible(const Sides& sides) {
  return sides.both_can(&Engine::Abilities::observes) && (sides.reference.can().replaces || sides.other.can().replaces);
}

Pairing::Pairing(const Trials& trials, const Trial& trial)
    : trials_(trials),
      trial_(trial),
      host_side_(trials.sides().reference.can().replaces ? &trials.sides().reference : &trials.sides().other),
      guest_side_(hosts_reference() ? &trials.sides().other : &trials.sides().reference),
      host_(trials, *host_side_) {
  trials.announce(format_text("trial {} op by op", trial.index + 1));
  look_at_host();
  look_at_guest();
  match();
  const auto is_same = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.guest == b.second.guest;
  };
  for (int round = 0; round < kMostRounds; ++round) {
    // Were the wrong one of two merged ops fed, the right one could never show its likeness.
    sketch_again([&](size_t position) { return !merged_reader(position); });
    const std::map<size_t, Pair> before = pairs_;
    match();
    if (std::ranges::equal(before, pairs_, is_same)) break;
  }
  if (refute()) match();
}

void Pairing::look_at_host() {
  ++runs_;
  host_.run(trial_, {.observer = [&](const Intermediate& intermediate, const Tensor& value) {
              for (const int64_t source : std::set(intermediate.sources.begin(), intermediate.sources.end()))
                values_.at(source).readers.push_back(values_.size());
              if (value.count() > 0) by_count_[value.count()].push_back(values_.size());
              values_.push_back({intermediate, Sketch(value, true)});
              values_.back().intermediate.sorted = {};
            }});
  for (size_t i = 0; i < values_.size(); ++i)
    values_[i].keys = keys_of(values_[i].intermediate, i + 1 < values_.size() ? &values_[i + 1].intermediate : nullptr);
}

void Pairing::look_at_guest() {
  std::vector<std::optional<size_t>> kept_as;
  const Observer keep = [&](const Intermediate& intermediate, const Tensor& value) {
    GuestValue guest{Sketch(value, false), intermediate.origin.op.empty() ? intermediate.origin.module : ""};
    if (intermediate.scale != 0) guest.sketch.state_scale(intermediate.scale, intermediate.zero_point);
    const bool fits = by_count_.contains(value.count()) && (holds_reals(value.dtype()) || !guest.key.empty());
    std::vector<size_t> operands;
    for (const int64_t source : intermediate.sources) {
      const std::optional<size_t> kept = kept_as.at(source);
      if (!kept || !holds_reals(value.dtype())) continue;
      guests_[*kept].readers.push_back(fits ? std::optional(guests_.size()) : std::nullopt);
      guest.sources.push_back(*kept);
      if (kept_[*kept].dims == value.dims()) operands.push_back(*kept);
    }
    kept_as.push_back(fits ? std::optional(guests_.size()) : std::nullopt);
    if (!fits) {
      if (!guest.key.empty()) unfit_keys_.push_back(guest.key);
      return;
    }
    if (operands.size() == 1 && kept_[operands.front()].dtype != value.dtype()) guest.converted_from = operands.front();
    kept_.add(intermediate, value);
    guests_.push_back(std::move(guest));
  };
  ++runs_;
  guest_outcome_ = Replay(trials_, *guest_side_).run(trial_, {.observer = keep});
  // A conversion that only some readers go through belongs to those, and not to the value.
  for (size_t i = 0; i < guests_.size(); ++i) {
    const std::optional<size_t> from = guests_[i].converted_from;
    if (from && guests_[*from].readers.size() == 1) guests_[*from].converted_to = i;
  }
}

EngineResult Pairing::observe_host(const std::function<void(size_t position, Tensor& value)>& look) const {
  ++runs_;
  size_t next = 0;
  return host_.run(trial_, {.observer = [&](const Intermediate& intermediate, Tensor& value) {
                     // Other values may lead the host another way.
                     const size_t position = next++;
                     if (position < values_.size() && same_place(intermediate, values_[position].intermediate) &&
                         value.dims() == values_[position].sketch.dims())
                       look(position, value);
                   }});
}

Tensor Pairing::guest_value(const Pair& pair, const Tensor& like) const {
  return pair.likeness.restore(kept_.load(pair.guest), like.dtype(), like.dims());
}

EngineResult Pairing::run_host(const Visit& visit, size_t end) const {
  return observe_host([&](size_t position, Tensor& value) {
    const auto pair = pairs_.find(position);
    if (position >= end || pair == pairs_.end()) return;
    const Tensor guests = guest_value(pair->second, value);
    if (visit(position, value, guests) && can_feed(position)) value = guests;
  });
}

void Pairing::sketch_again(const std::function<bool(size_t position)>& feeds) {
  fed_.clear();
  observe_host([&](size_t position, Tensor& value) {
    values_[position].sketch = Sketch(value, true);
    if (!can_feed(position) || !feeds(position)) return;
    value = guest_value(pairs_.at(position), value);
    fed_.emplace(position, pairs_.at(position).computed);
  });
}

bool Pairing::shows_fed(size_t position, size_t guest) const {
  const Intermediate& intermediate = values_[position].intermediate;
  return intermediate.is_view && std::ranges::any_of(intermediate.sources, [&](size_t source) {
           return fed_.contains({source, guest}) || shows_fed(source, guest);
         });
}

/// The lower the better, and infinite for no pair. Names decide between values that are about as near, and pair those
/// that are not near at all.
double Pairing::score(size_t position, size_t guest, double distance, double nearest) const {
  const HostValue& value = values_[position];
  const Origin& origin = value.intermediate.origin;
  const Origin& other = kept_[guest].intermediate.origin;
  const double alike = trials_.policy().alike_share;
  const bool same_dims = value.sketch.dims() == kept_[guest].dims;
  const auto has_key = [&](std::string_view key) { return !key.empty() && std::ranges::count(value.keys, key) > 0; };
  // Names also decide between equal values.
  const double apart = distance + 1e-6;

  const bool same_module = origin.module == other.module;
  if (has_key(guests_[guest].key) || has_key(without_number(guests_[guest].key)) ||
      (same_module && same_dims && plain_op_name(origin) == plain_op_name(other)))
    return bounded(apart, 0.5, 0.7 * alike);
  if (!is_floating(value.sketch.dtype())) return HUGE_VAL;
  if (same_module && same_dims && has_key(other.module)) return bounded(apart, 0.9, alike);
  if (distance > alike || distance > kNearestFactor * nearest) return HUGE_VAL;
  return same_dims ? apart : 1.05 * apart;
}

std::vector<size_t> Pairing::paired_neighbours(size_t position, bool later) const {
  std::vector<size_t> passed = {position};
  std::vector<size_t> found;
  for (size_t i = 0; i < std::min(passed.size(), kMostPassed); ++i) {
    const HostValue& value = values_[passed[i]];
    const std::vector<size_t> sources(value.intermediate.sources.begin(), value.intermediate.sources.end());
    for (const size_t next : later ? value.readers : sources) (can_feed(next) ? found : passed).push_back(next);
  }
  return found;
}

/// An op on the way to a value may be much like a copy of that value, which comes after it.
bool Pairing::keeps_order(size_t position, size_t guest) const {
  if (!guest_side_->can().computes) return true;
  return std::ranges::all_of(std::array{false, true}, [&](bool later) {
    return std::ranges::all_of(paired_neighbours(position, later), [&](size_t neighbour) {
      const size_t other = pairs_.at(neighbour).computed;
      return kept_[other].dims != kept_[guest].dims || (other > guest) == later;
    });
  });
}

void Pairing::match_among(const std::vector<size_t>& guests) {
  std::vector<std::tuple<double, size_t, size_t>> candidates;
  for (const size_t guest : guests) {
    const Sketch& sketch = guests_[guest].sketch;
    std::vector<std::pair<double, size_t>> distances;
    const double progress = static_cast<double>(guest) / static_cast<double>(guests_.size());
    for (const size_t position : window_of(by_count_.at(element_count(sketch.dims())), progress)) {
      const Sketch& own = values_[position].sketch;
      if (refuted_.contains({position, guest}) || shows_fed(position, guest)) continue;
      if (is_floating(own.dtype()) ? holds_reals(sketch.dtype()) : own.dtype() == sketch.dtype())
        distances.emplace_back(own.recognise(sketch).distance, position);
    }
    if (distances.empty()) continue;
    const double nearest = std::ranges::min(distances).first;
    for (const auto& [distance, position] : distances) {
      if (const double own = score(position, guest, distance, nearest); std::isfinite(own))
        candidates.emplace_back(own, position, guest);
    }
  }
  std::ranges::sort(candidates);
  std::set<size_t> taken;
  for (const auto& [own, position, guest] : candidates) {
    if (pairs_.contains(position) || taken.contains(guest) || !keeps_order(position, guest)) continue;
    const Sketch& sketch = values_[position].sketch;
    const Likeness likeness = sketch.recognise(guests_[guest].sketch);
    // Levels that fit no line have no scale, and so no values.
    if (std::isinf(likeness.distance) && is_floating(sketch.dtype()) && !is_floating(kept_[guest].dtype)) continue;
    pairs_[position] = {guest, guest, likeness};
    taken.insert(guest);
  }
}

std::optional<size_t> Pairing::merged_reader(size_t position) const {
  const std::vector<size_t>& readers = values_[position].readers;
  if (readers.size() != 1 || pairs_.contains(readers.front())) return std::nullopt;
  const HostValue& reader = values_[readers.front()];
  const bool is_alike = reader.sketch.dims() == values_[position].sketch.dims() && is_floating(reader.sketch.dtype());
  return is_alike && !reader.intermediate.is_view ? std::optional(readers.front()) : std::nullopt;
}

size_t Pairing::last_conversion(size_t guest) const {
  while (const std::optional<size_t> next = guests_[guest].converted_to) guest = *next;
  return guest;
}

/// A wrong op has neither the name nor the values of the right one, but it stands between the same neighbours.
void Pairing::fill_gaps() {
  // By the last conversion of each, which is what its readers know it as.
  std::set<size_t> paired;
  for (const auto& [position, pair] : pairs_) paired.insert(last_conversion(pair.guest));
  for (size_t position = 0; position < values_.size(); ++position) {
    const HostValue& value = values_[position];
    if (pairs_.contains(position) || !is_floating(value.sketch.dtype())) continue;
    const auto is_read_by = [&](size_t guest) {
      return std::ranges::any_of(value.intermediate.sources, [&](int64_t source) {
        return pairs_.contains(source) &&
               std::ranges::count(guests_[guest].sources, last_conversion(pairs_.at(source).guest)) > 0;
      });
    };
    for (const size_t reader : value.readers) {
      if (!pairs_.contains(reader)) continue;
      for (const size_t last : guests_[pairs_.at(reader).computed].sources) {
        size_t guest = last;
        while (guests_[guest].converted_from && !is_read_by(guest)) guest = *guests_[guest].converted_from;
        if (paired.contains(last) || pairs_.contains(position) || refuted_.contains({position, guest}) ||
            kept_[guest].dims != value.sketch.dims() || !is_floating(kept_[guest].dtype) || !is_read_by(guest))
          continue;
        pairs_[position] = {guest, guest, value.sketch.recognise(guests_[guest].sketch)};
        paired.insert(last);
      }
    }
  }
}

std::pair<size_t, Likeness> Pairing::nearest_from(size_t position, size_t guest) const {
  std::pair nearest(position, values_[position].sketch.recognise(guests_[guest].sketch));
  for (std::optional<size_t> tried = merged_reader(position); tried; tried = merged_reader(*tried)) {
    Likeness likeness = values_[*tried].sketch.recognise(guests_[guest].sketch);
    if (likeness.distance < nearest.second.distance) nearest = {*tried, std::move(likeness)};
  }
  return nearest;
}

/// Far from all, a value may have paired with only a part of its layer: a convolution without the norm that the guest
/// has folded into it, or a product without the bias that the guest adds next.
void Pairing::follow_modules() {
  std::set<size_t> paired;
  for (const auto& [position, pair] : pairs_) paired.insert(pair.guest);
  for (const auto& [position, pair] : std::map(pairs_)) {
    if (pair.likeness.distance <= kDoubtfulDistance) continue;
    size_t guest = pair.guest;
    const std::string& module = kept_[guest].intermediate.origin.module;
    const auto& readers = guests_[last_conversion(guest)].readers;
    const std::optional<size_t> reader = readers.size() == 1 ? readers.front() : std::nullopt;
    if (reader && std::ranges::count(values_[position].keys, module) > 0) {
      const StoredValue& next = kept_[*reader];
      if (next.intermediate.origin.module == module && next.dims == kept_[guest].dims && is_floating(next.dtype) &&
          paired.insert(*reader).second)
        guest = *reader;
    }
    const auto [nearest, likeness] = nearest_from(position, guest);
    if (refuted_.contains({nearest, guest})) continue;
    pairs_.erase(position);
    pairs_[nearest] = {guest, guest, likeness};
  }
}

/// What the guest's next op reads is a value after all its conversions. A quantizer may stand for a ReLU too.
void Pairing::follow_conversions() {
  for (const auto& [position, pair] : std::map(pairs_)) {
    const size_t last = last_conversion(pair.guest);
    if (last == pair.guest) continue;
    const auto [nearest, likeness] = nearest_from(position, last);
    if (std::isfinite(likeness.distance)) pairs_[nearest] = {last, pair.computed, likeness};
  }
}

void Pairing::match() {
  pairs_.clear();
  std::vector<size_t> open;
  for (size_t i = 0; i < guests_.size(); ++i) {
    const std::optional<size_t> from = guests_[i].converted_from;
    if (!from || guests_[*from].converted_to != i) open.push_back(i);
  }
  // Where a value finds no counterpart, its conversion may.
  while (!open.empty()) {
    match_among(open);
    std::set<size_t> unpaired(open.begin(), open.end());
    for (const auto& [position, pair] : pairs_) unpaired.erase(pair.guest);
    open.clear();
    for (const size_t guest : unpaired) {
      if (const std::optional<size_t> next = guests_[guest].converted_to) open.push_back(*next);
    }
  }
  fill_gaps();
  follow_modules();
  follow_conversions();
}

/// The guest's later values follow from a faulty one, so feeding it brings them nearer. Feeding a mistake does not.
bool Pairing::refute() {
  std::set<size_t> doubtful;
  for (const auto& [position, pair] : pairs_) {
    if (pair.likeness.distance > kDoubtfulDistance && can_feed(position)) doubtful.insert(position);
  }
  if (doubtful.empty()) return false;
  const auto misfits_after = [&](const std::function<bool(size_t)>& feeds) {
    sketch_again(feeds);
    std::map<size_t, double> misfits;
    for (const size_t position : doubtful) {
      for (const size_t later : paired_neighbours(position, true))
        misfits[position] += values_[later].sketch.recognise(guests_[pairs_.at(later).guest].sketch).distance;
    }
    return misfits;
  };
  const std::map<size_t, double> unfed = misfits_after([&](size_t position) { return !doubtful.contains(position); });
  for (const auto& [position, misfit] : misfits_after([](size_t /*position*/) { return true; })) {
    if (misfit > kNearestFactor * unfed.at(position)) refuted_.emplace(position, pairs_.at(position).computed);
  }
  if (!refuted_.empty())
    sketch_again([&](size_t position) { return !refuted_.contains({position, pairs_.at(position).computed}); });
  return !refuted_.empty();
}

std::vector<size_t> Pairing::unfed_before(size_t position) const {
  std::vector<size_t> found = {position};
  for (size_t i = 0; i < found.size() && found.size() < kMostPassed; ++i) {
    for (const int64_t source : values_[found[i]].intermediate.sources) {
      if (!can_feed(source) && is_floating(values_[source].sketch.dtype()) && std::ranges::count(found, source) == 0)
        found.push_back(source);
    }
  }
  return {found.begin() + 1, found.end()};
}

Origin Pairing::guest_origin(size_t position) const {
  Origin origin = kept_[pairs_.at(position).computed].intermediate.origin;
  if (origin.op.empty()) origin.op = "recorded";
  return origin;
}

DType Pairing::guest_dtype(size_t position) const {
  const Pair& pair = pairs_.at(position);
  DType narrowest = kept_[pair.guest].dtype;
  for (size_t guest = pair.computed; guest != pair.guest; guest = guests_[guest].converted_to.value()) {
    if (size_of(kept_[guest].dtype) < size_of(narrowest)) narrowest = kept_[guest].dtype;
  }
  return narrowest;
}

std::vector<std::string> Pairing::unpaired_keys() const {
  std::set<size_t> paired;
  for (const auto& [position, pair] : pairs_) paired.insert(pair.guest);
  std::vector<std::string> keys = unfit_keys_;
  for (size_t i = 0; i < guests_.size(); ++i) {
    if (guests_[i].key.empty() || paired.contains(i)) continue;
    // A block's result is also that of its last layer, and may be an output too.
    const auto is_copy_of = [&](size_t position) {
      const auto pair = pairs_.find(position);
      return pair != pairs_.end() && values_[position].sketch.recognise(guests_[i].sketch).distance <=
                                         std::min(pair->second.likeness.distance, trials_.policy().alike_share);
    };
    if (std::ranges::none_of(by_count_.at(element_count(kept_[i].dims)), is_copy_of)) keys.push_back(guests_[i].key);
  }
  return keys;
}

}  // namespace lockstep::parity
