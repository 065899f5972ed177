#include "core/files/json_string.h"

#include <nlohmann/json.hpp>

namespace lockstep {

using Json = nlohmann::json;

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::optional<std::string> parse_json_string(std::string_view quoted) {
  const Json parsed = Json::parse(quoted, nullptr, /*allow_exceptions=*/false);
  if (!parsed.is_string()) return std::nullopt;
  return parsed.get<std::string>();
}

}  // namespace lockstep
