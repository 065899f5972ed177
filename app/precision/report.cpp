#include "app/precision/report.h"

#include <algorithm>
#include <array>

#include "core/error.h"

namespace lockstep {
namespace {

constexpr std::array<std::string_view, 4> kNames = {"f16", "bf16", "int8", "int4"};

}  // namespace

std::string to_string(Precision precision) { return std::string(kNames.at(static_cast<size_t>(precision))); }

Precision parse_precision(std::string_view text) {
  const auto* const name = std::ranges::find(kNames, text);
  if (name == kNames.end()) throw Error::bad_input("one of {}", join(kNames, ", "));
  return static_cast<Precision>(name - kNames.begin());
}

}  // namespace lockstep
