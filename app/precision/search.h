#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

namespace lockstep::precision {

/// The two questions that a search asks about some of its items, by their positions. Each costs runs of a model.
struct Experiments {
  /// The squared error of the outputs with these narrowed and no others. It roughly adds up over items.
  std::function<double(const std::vector<size_t>& narrowed)> noise_of;
  /// Whether the budget is met with all but these narrowed.
  std::function<bool(const std::vector<size_t>& kept)> suffices;
};

struct Kept {
  size_t item = 0;
  /// With it alone narrowed, unless the search ran out of experiments before it came to that.
  std::optional<double> noise;
};

/// The fewest of `count` items that it finds to suffice, the noisiest first; at worst all of them.
///
/// A group's noise bounds that of its members. So splitting the noisiest group each time brings single items up in
/// their order, and the quiet groups are never looked into.
std::vector<Kept> fewest_to_keep(size_t count, const Experiments& experiments);

}  // namespace lockstep::precision
