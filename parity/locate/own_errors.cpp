#include "parity/locate/own_errors.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "parity/report/tables.h"

namespace lockstep::parity {
namespace {

/// Where the difference between two tensors lies, in sums of squares.
struct Breakdown {
  double all = 0;
  /// Where the port sticks at its least or largest value, and the reference lies beyond.
  double clipped = 0;
  int64_t clipped_count = 0;
  /// Where the reference is too small for the port to hold.
  double flushed = 0;
  int64_t flushed_count = 0;
  int64_t not_finite = 0;
  float least = HUGE_VALF;
  float largest = -HUGE_VALF;
};

Breakdown break_down(const Tensor& reference, const Tensor& port, DType held_as) {
  const Tensor wanted_values = reference.to(DType::F32);
  const Tensor given_values = port.to(DType::F32);
  const float* const wanted = wanted_values.data<float>();
  const float* const given = given_values.data<float>();
  const int64_t count = port.count();
  Breakdown parts;
  float step = HUGE_VALF;
  for (int64_t i = 0; i < count; ++i) {
    if (!std::isfinite(given[i])) continue;
    if (given[i] != 0) step = std::min(step, std::fabs(given[i]));
    parts.least = std::min(parts.least, given[i]);
    parts.largest = std::max(parts.largest, given[i]);
  }
  const double smallest = is_floating(held_as) ? float_limits(held_as).smallest_normal : step / 2;
  for (int64_t i = 0; i < count; ++i) {
    if (!std::isfinite(wanted[i]) || wanted[i] == given[i]) continue;
    if (!std::isfinite(given[i])) {
      ++parts.not_finite;
      continue;
    }
    const double error = static_cast<double>(given[i]) - wanted[i];
    parts.all += error * error;
    if (std::fabs(wanted[i]) < smallest && std::fabs(given[i]) < smallest) {
      parts.flushed += error * error;
      ++parts.flushed_count;
    } else if (given[i] == (error < 0 ? parts.largest : parts.least)) {
      parts.clipped += error * error;
      ++parts.clipped_count;
    }
  }
  return parts;
}

std::pair<Cause, std::string> diagnose(const Tensor& reference, const Tensor& port, DType held_as, const Distance& own,
                                       const Policy& policy) {
  const Breakdown parts = break_down(reference, port, held_as);
  const auto some_values = [&](int64_t count) {
    return format_text("{} of its {}", count, count_of(port.count(), "value"));
  };
  const std::string reach = "the reference's reach " + brief(own.reference_max);
  const bool is_narrow = size_of(held_as) < size_of(reference.dtype());
  if (parts.not_finite > 0) {
    return {is_narrow ? Cause::Overflow : Cause::Difference,
            format_text("{} are infinite or NaN in {}, where the reference's reach {}.", some_values(parts.not_finite),
                        held_as, brief(largest_magnitude(reference)))};
  }
  // Some element is the largest, whatever the cause.
  const bool is_beyond_rounding = parts.clipped_count > 2 && own.max > 2 * epsilon_of(held_as) * own.reference_max;
  if (parts.clipped > parts.all / 2 && (is_beyond_rounding || is_integer(held_as))) {
    return {Cause::Saturation,
            format_text("{} are clipped to the range from {} to {}, where {}.", some_values(parts.clipped_count),
                        brief(parts.least), brief(parts.largest), reach)};
  }
  if (parts.flushed > parts.all / 2 && is_narrow && (is_floating(held_as) || own.relative() > policy.lossy_share)) {
    return {Cause::Underflow,
            format_text("{} are too small for {}, where {}.", some_values(parts.flushed_count), held_as, reach)};
  }
  return {own.relative() > policy.lossy_share ? Cause::Difference : Cause::Precision,
          format_text("On equal inputs it is off by {} of its values.", render::as_percent(own.relative()))};
}

}  // namespace

OwnErrors::OwnErrors(const Pairing& pairing, const Policy& policy) : pairing_(pairing), policy_(policy) {
  const auto sides = [&](const Tensor& hosts, const Tensor& guests) {
    return pairing.hosts_reference() ? std::pair(hosts, guests) : std::pair(guests, hosts);
  };
  pairing.run_host([&](size_t position, const Tensor& hosts, const Tensor& guests) {
    const auto [reference, port] = sides(hosts, guests);
    Entry& entry = entries_[position] = {.own = distance(reference, port)};
    // A recording may leave out any number of ops, each of which rounds.
    const auto ops = static_cast<double>(1 + pairing.unfed_before(position).size());
    const double epsilons = is_half(hosts.dtype()) ? 2 : policy.unmeasured_op_epsilons;
    const double epsilon = is_inexact(hosts.dtype()) ? std::max(epsilon_of(hosts.dtype()), policy.float64_epsilon) : 0;
    entry.allowed = std::sqrt(ops) * epsilons * epsilon;
    if (entry.own.max > 0)
      entry.severity = std::max(entry.own.relative(), entry.own.max / entry.own.reference_max) / entry.allowed;
    if (is_floating(hosts.dtype())) {
      const DType held_as = pairing.hosts_reference() ? pairing.guest_dtype(position) : hosts.dtype();
      std::tie(entry.cause, entry.detail) = diagnose(reference, port, held_as, entry.own, policy);
    }
    return true;
  });
  pairing.run_host([&](size_t position, const Tensor& hosts, const Tensor& guests) {
    const auto [reference, port] = sides(hosts, guests);
    if (const auto entry = entries_.find(position); entry != entries_.end())
      entry->second.accumulated = distance(reference, port).relative();
    return false;
  });
}

const OwnErrors::Entry* OwnErrors::find(size_t position) const {
  const auto entry = entries_.find(position);
  return entry == entries_.end() ? nullptr : &entry->second;
}

std::optional<DType> OwnErrors::narrowed_to() const {
  std::optional<DType> narrowest;
  for (const auto& [position, entry] : entries_) {
    const DType dtype = pairing_.guest_dtype(position);
    if (pairing_.hosts_reference() && size_of(dtype) < size_of(pairing_.values()[position].sketch.dtype()) &&
        (!narrowest || size_of(dtype) < size_of(*narrowest)))
      narrowest = dtype;
  }
  return narrowest;
}

std::optional<size_t> OwnErrors::first_fault() const {
  std::optional<size_t> worst;
  double severity = 1;
  for (const auto& [position, entry] : entries_) {
    if (entry.severity > policy_.clear_severity) return position;
    if (entry.severity > severity) std::tie(worst, severity) = std::pair(position, entry.severity);
  }
  return worst;
}

Divergence OwnErrors::place_of(size_t position) const {
  Divergence place{.origin = pairing_.values()[position].intermediate.origin, .cause = Cause::Difference};
  if (!pairing_.pairs().contains(position)) return place;
  place.other = pairing_.guest_origin(position);
  for (const size_t before : pairing_.unfed_before(position)) {
    const Intermediate& merged = pairing_.values()[before].intermediate;
    if (merged.is_view) continue;
    if (merged.origin.module == place.other.module && place.origin.module != place.other.module &&
        !place.other.module.empty()) {
      place.origin = merged.origin;
      place.merged_with.clear();
    } else {
      place.merged_with.push_back(merged.origin);
    }
  }
  return place;
}

std::vector<Layer> OwnErrors::list_layers(std::optional<size_t> blamed, bool is_lossy) const {
  std::vector<Layer> layers;
  for (const Pairing::HostValue& value : pairing_.values()) {
    const size_t position = layers.size();
    Layer& layer = layers.emplace_back(value.intermediate.origin, value.intermediate.result,
                                       to_string(value.sketch.dtype()) + to_string(value.sketch.dims()));
    if (const Entry* const entry = find(position)) {
      layer.other = pairing_.guest_origin(position);
      layer.own_error = entry->own.relative();
      layer.accumulated_error = entry->accumulated;
      layer.allowed_error = entry->allowed;
      const bool differs = entry->accumulated > policy_.agreeing_severity * entry->allowed;
      layer.status = differs ? LayerStatus::Inherits : LayerStatus::Agrees;
      if (entry->severity > (is_lossy ? policy_.agreeing_severity : policy_.clear_severity))
        layer.status = is_lossy ? LayerStatus::Loses : LayerStatus::AtFault;
    }
    if (position == blamed) layer.status = LayerStatus::AtFault;
  }
  return layers;
}

}  // namespace lockstep::parity
