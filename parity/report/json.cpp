#include <cmath>
#include <nlohmann/json.hpp>

#include "parity/report/render.h"
#include "parity/report/tables.h"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

Json number(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

/// Names from a model need not be UTF-8.
std::string text_of(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

template <typename Item>
Json list_of(const std::vector<Item>& items, Json (*describe)(const Item&)) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(describe(item));
  return list;
}

Json describe(const Tolerance& tolerance) {
  return {{"rtol", tolerance.rtol}, {"atol", tolerance.atol}, {"source", tolerance.from_user ? "user" : "default"}};
}

Json describe(const Origin& origin) {
  return {{"module", origin.module}, {"op", origin.op}, {"source", origin.source}};
}

Json describe(const Extreme& extreme) {
  if (extreme.error == 0) return nullptr;
  return {{"trial", extreme.trial},
          {"index", extreme.index},
          {"reference", number(extreme.reference)},
          {"other", number(extreme.other)}};
}

Json describe(const OutputReport& output) {
  const Statistics& statistics = output.statistics;
  const auto share = [](int64_t part, int64_t whole) {
    return whole == 0 ? Json() : Json(static_cast<double>(part) / static_cast<double>(whole));
  };
  Json json = {
      {"name", output.name},
      {"type", output.type},
      {"verdict", to_string(output.verdict)},
      {"rule", output.rule},
      {"reason", output.reason},
      {"tolerance", describe(output.tolerance)},
      {"values", statistics.count},
      {"max_abs", number(statistics.max_abs.error)},
      {"max_abs_at", describe(statistics.max_abs)},
      {"max_rel", number(statistics.max_rel.error)},
      {"max_rel_at", describe(statistics.max_rel)},
      {"max_ulp", number(statistics.max_ulp)},
      {"rms", number(statistics.rms)},
      {"cosine", number(statistics.cosine)},
      {"sqnr", number(statistics.sqnr)},
      {"deviation", output.deviation ? number(*output.deviation) : Json()},
      {"share_outside", share(statistics.outside, statistics.count)},
      {"nan", {{"reference", statistics.reference_special.nan}, {"other", statistics.other_special.nan}}},
      {"inf", {{"reference", statistics.reference_special.infinite}, {"other", statistics.other_special.infinite}}},
      {"top1_agreement", share(statistics.top1_agreeing, statistics.rows)},
      {"float64", nullptr}};
  if (output.yardstick) {
    json["float64"] = {{"reference_rms", number(output.yardstick->reference_error)},
                       {"other_rms", number(output.yardstick->other_error)},
                       {"ratio", number(output.yardstick->ratio)}};
  }
  return json;
}

Json describe(const TrialReport& trial) {
  return {{"inputs", trial.inputs},
          {"values", trial.values},
          {"verdict", to_string(trial.verdict)},
          {"error", number(trial.error)}};
}

Json describe(const Budget& budget) {
  const auto limit = [](const std::optional<double>& value) { return value ? Json(*value) : Json(); };
  if (!budget.is_given()) return nullptr;
  return {{"min_cosine", limit(budget.cosine)}, {"min_sqnr", limit(budget.sqnr)}, {"min_top1", limit(budget.top1)}};
}

Json describe(const Coverage::Gap& gap) {
  Json json = describe(gap.origin);
  json.update({{"kind", gap.kind}, {"never", gap.outcome}});
  return json;
}

Json describe(const Coverage::Axis& axis) {
  return {{"name", axis.name}, {"least", axis.least}, {"largest", axis.largest}};
}

Json describe(const Coverage::Table& table) {
  return {{"input", table.input}, {"rows", table.rows}, {"read", table.read}};
}

Json describe(const Coverage& coverage) {
  return {{"conditions", coverage.targets},
          {"reached", coverage.reached},
          {"unreached", list_of(coverage.unreached, describe)},
          {"axes", list_of(coverage.axes, describe)},
          {"tables", list_of(coverage.tables, describe)},
          {"unchanged_outputs", coverage.unchanged_outputs}};
}

Json describe(const DrawSite& site) {
  Json json = describe(site.origin);
  json.update({{"distribution", site.distribution}, {"draws", site.draws}, {"pinned", site.pinned}});
  return json;
}

Json describe(const Layer& layer) {
  const auto error = [&](double value) { return layer.other.op.empty() ? Json() : number(value); };
  Json json = describe(layer.origin);
  json.update({{"result", layer.result},
               {"type", layer.type},
               {"status", to_string(layer.status)},
               {"own_error", error(layer.own_error)},
               {"accumulated_error", error(layer.accumulated_error)}});
  return json;
}

Json describe(const Divergence& divergence) {
  Json json = describe(divergence.origin);
  json.update({{"cause", to_string(divergence.cause)},
               {"detail", divergence.detail},
               {"other", divergence.other.op.empty() ? Json() : describe(divergence.other)},
               {"merged_with", list_of(divergence.merged_with, describe)}});
  return json;
}

Json describe(const Loss& loss) {
  Json json = describe(loss.place.origin);
  json["share"] = loss.share;
  json.update(describe(loss.place));
  json.update({{"layer", loss.layer},
               {"own_error", number(loss.own_error)},
               {"sqnr_if_wide", std::isnan(loss.sqnr_if_wide) ? Json() : number(loss.sqnr_if_wide)}});
  return json;
}

Json describe(const Ranking& ranking) {
  if (ranking.losses.empty()) return nullptr;
  return {{"trial", ranking.trial},
          {"sqnr", number(ranking.sqnr)},
          {"keep_wide", ranking.keep_wide},
          {"runs", ranking.runs}};
}

}  // namespace

std::string render_json(const Report& report) {
  const Json json = {
      {"schema", 1},
      {"verdict", to_string(report.verdict)},
      {"rule", report.rule},
      {"summary", report.summary},
      {"reference", {{"path", report.model}, {"engine", report.reference_engine}}},
      {"other", {{"path", report.other.empty() ? Json() : Json(report.other)}, {"engine", report.other_engine}}},
      {"seed", report.seed},
      {"tolerance", describe(report.tolerance)},
      {"budget", describe(report.budget)},
      {"worst_examples", render::worst_examples(report)},
      {"coverage", describe(report.coverage)},
      {"outputs", list_of(report.outputs, describe)},
      {"widened", list_of(report.widened, describe)},
      {"state", list_of(report.state, describe)},
      {"written_inputs", list_of(report.written_inputs, describe)},
      {"random_sites", list_of(report.draw_sites, describe)},
      {"first_divergence", report.first_divergence ? describe(*report.first_divergence) : Json()},
      {"losses", list_of(report.ranking.losses, describe)},
      {"ranking", describe(report.ranking)},
      {"unpaired", report.unpaired},
      {"layers", list_of(report.layers, describe)},
      {"host_ops", report.host_ops},
      {"repro", report.repro_command.empty()
                    ? Json()
                    : Json({{"folder", report.repro_folder}, {"command", report.repro_command}})},
      {"warnings", report.warnings},
      {"unsupported", Json::array()}};
  return text_of(json, 2) + "\n";
}

void write_with_trials(std::string_view json, const Report& report,
                       const std::function<void(std::string_view)>& write) {
  write(json.substr(0, json.rfind("\n}")));
  write(",\n  \"trials\": [");
  for (const TrialReport& trial : report.trials)
    write((&trial == report.trials.data() ? "\n    " : ",\n    ") + text_of(describe(trial), -1));
  write("\n  ]\n}\n");
}

}  // namespace lockstep
