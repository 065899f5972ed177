#include "app/precision/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

namespace lockstep::precision {
namespace {

/// After this many, a group's noise is taken to be spread evenly over it.
constexpr int kMostMeasurements = 120;
/// Among more kept items than this, no single one matters enough to try it again.
constexpr size_t kMostRetried = 12;

/// The items from the noisiest down, as far as they are asked for.
class Ranking {
 public:
  Ranking(size_t count, const Experiments& experiments) : experiments_(experiments) {
    groups_.push(measured(0, count));
  }

  std::vector<Kept> first(size_t count) {
    while (ranked_.size() < count) rank_next();
    return {ranked_.begin(), ranked_.begin() + static_cast<ptrdiff_t>(count)};
  }

 private:
  struct Group {
    double noise = 0;
    size_t begin = 0;
    size_t end = 0;
    bool is_guessed = false;

    size_t size() const { return end - begin; }
    /// Of two that are equally noisy, the smaller is nearer to giving an item.
    bool operator<(const Group& other) const {
      return noise != other.noise ? noise < other.noise : size() > other.size();
    }
  };

  Group measured(size_t begin, size_t end) {
    std::vector<size_t> items(end - begin);
    std::iota(items.begin(), items.end(), begin);
    ++measurements_;
    const double noise = experiments_.noise_of(items);
    return {std::isnan(noise) ? HUGE_VAL : noise, begin, end};
  }

  Group part_of(const Group& whole, size_t begin, size_t end) {
    if (measurements_ < kMostMeasurements || std::isinf(whole.noise)) return measured(begin, end);
    return {whole.noise * static_cast<double>(end - begin) / static_cast<double>(whole.size()), begin, end, true};
  }

  void rank_next() {
    while (true) {
      const Group group = groups_.top();
      groups_.pop();
      if (group.size() == 1)
        return ranked_.push_back({group.begin, group.is_guessed ? std::nullopt : std::optional(group.noise)});
      const size_t middle = std::midpoint(group.begin, group.end);
      const Group left = part_of(group, group.begin, middle);
      groups_.push(left);
      // The larger part is known well enough as the difference, but the smaller is not.
      const bool is_rest_known = group.end - middle > 1 && left.noise < group.noise / 2 && std::isfinite(group.noise);
      groups_.push(is_rest_known ? Group{group.noise - left.noise, middle, group.end}
                                 : part_of(group, middle, group.end));
    }
  }

  const Experiments& experiments_;
  std::priority_queue<Group> groups_;
  std::vector<Kept> ranked_;
  int measurements_ = 0;
};

}  // namespace

std::vector<Kept> fewest_to_keep(size_t count, const Experiments& experiments) {
  const auto suffices = [&](const std::vector<Kept>& kept) {
    std::vector<size_t> items(kept.size());
    std::ranges::transform(kept, items.begin(), &Kept::item);
    return experiments.suffices(items);
  };
  if (count == 0 || suffices({})) return {};

  Ranking ranking(count, experiments);
  size_t too_few = 0;
  size_t enough = 1;
  while (enough < count && !suffices(ranking.first(enough))) {
    too_few = enough;
    enough = std::min(count, enough + 1 + (enough / 2));
  }
  while (enough - too_few > 1) {
    const size_t middle = std::midpoint(too_few, enough);
    (suffices(ranking.first(middle)) ? enough : too_few) = middle;
  }

  // Noise is not all that a budget looks at, so an item may have been kept for nothing. The last one was not.
  std::vector<Kept> kept = ranking.first(enough);
  for (size_t place = enough <= kMostRetried ? enough - 1 : 0; place-- > 0;) {
    std::vector<Kept> fewer = kept;
    fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(place));
    if (suffices(fewer)) kept = std::move(fewer);
  }
  return kept;
}

}  // namespace lockstep::precision
