#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "core/error.h"

// For the few files that write reports. The JSON library is slow to compile, so no header includes this one.
namespace lockstep {

using Json = nlohmann::ordered_json;

inline constexpr int kReportSchema = 1;

/// What every report begins with.
inline Json new_report(ExitCode exit) { return {{"schema", kReportSchema}, {"exit", static_cast<int>(exit)}}; }

inline Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// File names need not be UTF-8, and a report must be.
inline std::string to_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

}  // namespace lockstep
