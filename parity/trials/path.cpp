#include "parity/trials/path.h"

#include <functional>
#include <string>

namespace lockstep::parity {

Path::Place Path::place_of(const Intermediate& intermediate) {
  const Origin& origin = intermediate.origin;
  return {origin.instruction, std::hash<std::string>()(origin.op + ' ' + origin.module) + intermediate.result,
          intermediate.is_cast};
}

std::optional<size_t> Path::Follower::position_of(const Intermediate& intermediate) {
  const std::vector<Place>& places = path_.places_;
  const Place wanted = place_of(intermediate);
  while (!wanted.is_cast && next_ < places.size() && places[next_].is_cast) ++next_;
  if (next_ < places.size() && places[next_] == wanted) return next_++;
  // A like op close by would pass for the one that is sought.
  if (!wanted.is_cast) next_ = places.size();
  return std::nullopt;
}

}  // namespace lockstep::parity
