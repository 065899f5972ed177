#include "app/verification_record.h"

#include "app/json.h"
#include "core/version.h"

namespace lockstep {

std::string verification_record(const Report& report, const std::string& device) {
  Json record = {{"against", report.reference_engine},
                 {"rule", report.rule},
                 {"verdict", to_string(report.verdict)},
                 {"tolerance", nullptr},
                 {"budget", Json::object()},
                 {"warnings", report.warnings.size()},
                 {"trials", report.trials.size()},
                 {"seed", report.seed},
                 {"device", device},
                 {"lockstep", version()}};
  if (report.tolerance.from_user) {
    record["tolerance"] = {{"rtol", report.tolerance.rtol}, {"atol", report.tolerance.atol}};
  }
  const Budget& budget = report.budget;
  for (const auto& [key, limit] : {std::pair("min_cosine", budget.cosine), std::pair("min_sqnr", budget.sqnr),
                                   std::pair("min_top1", budget.top1)}) {
    if (limit) record["budget"][key] = *limit;
  }
  return record.dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::string describe_verification(const std::string& record) {
  const Json json = Json::parse(record);
  const auto text = [&](const char* key) { return json.value(key, "unknown"); };
  std::vector<std::string> limits;
  for (const char* rule : {"tolerance", "budget"}) {
    const Json given = json.value(rule, Json());
    for (const auto& [key, limit] : given.items()) limits.push_back(format_text("{} {}", key, limit.dump()));
  }
  const int warnings = json.value("warnings", 0);
  return format_text("{} against {}, in {} on {}: {}{}{}", text("verdict"), text("against"),
                     count_of(json.value("trials", 0), "trial"), text("device"), text("rule"),
                     limits.empty() ? "" : format_text(" (as given: {})", join(limits, ", ")),
                     warnings == 0 ? "" : ", with " + count_of(warnings, "warning"));
}

}  // namespace lockstep
