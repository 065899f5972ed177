#include <algorithm>

#include "app/batch/batch_report.h"
#include "app/json.h"

namespace lockstep {
namespace {

std::string text_at(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? std::string() : found->get<std::string>();
}

Json to_json(const ModelResult& model) {
  return {{"path", model.path},
          {"exit", static_cast<int>(model.exit)},
          {"verdict", text_or_null(model.verdict)},
          {"cached", model.cached},
          {"message", model.message},
          {"warnings", model.warnings},
          {"unsupported", model.unsupported},
          {"output", text_or_null(model.output)},
          {"page", text_or_null(model.page)},
          {"seconds", model.seconds},
          {"position", model.position}};
}

ModelResult model_of(const Json& json) {
  const int exit = std::clamp(json.at("exit").get<int>(), -1, static_cast<int>(ExitCode::Internal));
  return {.position = json.at("position"),
          .path = json.at("path"),
          .exit = exit < 0 ? ExitCode::Internal : static_cast<ExitCode>(exit),
          .verdict = text_at(json, "verdict"),
          .message = text_at(json, "message"),
          .warnings = json.value("warnings", Json::array()),
          .unsupported = json.at("unsupported"),
          .seconds = json.at("seconds"),
          .cached = json.at("cached"),
          .output = text_at(json, "output"),
          .page = text_at(json, "page")};
}

}  // namespace

std::string render_json(const BatchReport& report) {
  Json json = new_report(report.exit_code());
  json["listing"] = report.listing;
  json["shard"] = {{"index", report.shard.index}, {"count", report.shard.count}};
  json["models"] = json["missing_operators"] = Json::array();
  for (const ModelResult& model : report.models) json["models"].push_back(to_json(model));
  for (const auto& [op, unblocks, needed_by] : report.missing_operators()) {
    json["missing_operators"].push_back({{"op", op}, {"unblocks", unblocks}, {"needed_by", needed_by}});
  }
  return to_text(json);
}

BatchReport parse_batch_report(std::string_view text, const std::string& path) {
  try {
    const Json json = Json::parse(text);
    if (json.at("schema") != kReportSchema) throw Error::bad_input("{} is of another version of Lockstep", path);
    BatchReport report{.listing = json.at("listing"),
                       .shard = {json.at("shard").at("index"), json.at("shard").at("count")}};
    if (report.shard.index < 0 || report.shard.index >= report.shard.count) {
      throw Error::bad_input("{} is damaged: there is no shard {}/{}", path, report.shard.index, report.shard.count);
    }
    for (const Json& model : json.at("models")) report.models.push_back(model_of(model));
    return report;
  } catch (const Json::exception& error) {
    throw Error::bad_input("{} is not the report of a batch: {}", path, error.what());
  }
}

void read_conversion_report(std::string_view text, ModelResult& result) {
  const Json json = Json::parse(text);
  result.verdict = text_at(json, "verdict");
  result.message = text_at(json, json.contains("error") ? "error" : "summary");
  result.warnings = json.value("warnings", Json::array());
  for (const Json& entry : json.at("unsupported")) {
    const std::string op = entry.at("op");
    if (std::count(result.unsupported.begin(), result.unsupported.end(), op) == 0) result.unsupported.push_back(op);
  }
}

}  // namespace lockstep
