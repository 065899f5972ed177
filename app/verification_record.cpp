#include "app/verification_record.h"

#include "app/json.h"
#include "core/version.h"

namespace lockstep {

std::string verification_record(const Report& report, const std::string& device) {
  Json record = {{"against", report.reference_engine},
                 {"rule", report.rule},
                 {"verdict", to_string(report.verdict)},
                 {"tolerance", nullptr},
                 {"trials", report.trials.size()},
                 {"seed", report.seed},
                 {"device", device},
                 {"lockstep", version()}};
  if (report.tolerance.from_user) {
    record["tolerance"] = {{"rtol", report.tolerance.rtol}, {"atol", report.tolerance.atol}};
  }
  return record.dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::string describe_verification(const std::string& record) {
  const Json json = Json::parse(record);
  const auto text = [&](const char* key) { return json.value(key, "unknown"); };
  return format_text("{} against {}, in {} on {}: {}", text("verdict"), text("against"),
                     count_of(json.value("trials", 0), "trial"), text("device"), text("rule"));
}

}  // namespace lockstep
