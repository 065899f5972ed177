#include "core/graph/origin.h"

#include "core/text.h"

namespace lockstep {

std::string to_string(const Origin& origin) {
  std::string place;
  if (!origin.module.empty()) {
    place = "in module " + origin.module + (origin.op.empty() ? "" : " (" + origin.op + ")");
  } else if (!origin.op.empty()) {
    place = "in " + origin.op;
  }
  if (!origin.source.empty()) place += (place.empty() ? "at " : ", ") + origin.source;
  return printable(place);
}

}  // namespace lockstep
