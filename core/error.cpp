#include "core/error.h"

namespace lockstep {

Error& Error::add_line(std::string_view line) {
  message_.append("\n  ").append(line);
  return *this;
}

Error& Error::add_place(std::string_view place) {
  if (has_place_ || place.empty()) return *this;
  has_place_ = true;
  // The place belongs under the first line, ahead of any advice.
  message_.insert(std::min(message_.find("\n  "), message_.size()), format_text("\n  {}", place));
  return *this;
}

}  // namespace lockstep
