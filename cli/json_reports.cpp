#include <cmath>

#include "app/json.h"
#include "cli/reports.h"
#include "parity/report/render.h"

namespace lockstep::cli {
namespace {

constexpr double kMilliseconds = 1e3;
constexpr double kMicroseconds = 1e6;

template <typename Item, typename Describe>
Json list_of(const std::vector<Item>& items, Describe describe) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(describe(item));
  return list;
}

Json typed(const NamedType& item) { return {{"name", item.name}, {"type", item.type}}; }
Json counted(const OperatorCount& item) { return {{"op", item.op}, {"count", item.count}}; }

Json place_of(const Origin& origin) {
  return {{"module", origin.module}, {"op", origin.op}, {"source", origin.source}};
}

Json unsupported_entry(const UnsupportedOperator& entry) {
  return {{"op", entry.op},
          {"count", entry.count},
          {"module", entry.first_place.module},
          {"source", entry.first_place.source},
          {"reason", entry.reason}};
}

Json step_entry(const StepTime& step) {
  return {{"op", step.op},     {"ms", step.seconds * kMilliseconds}, {"kernel", step.kernel}, {"device", step.device},
          {"type", step.type}, {"origin", place_of(step.origin)},    {"flops", step.flops},   {"bytes", step.bytes}};
}

/// JSON has no infinity.
Json decibels(double sqnr) { return std::isfinite(sqnr) ? Json(sqnr) : Json(sqnr > 0 ? "inf" : "-inf"); }

Json figures_entry(const PrecisionReport::Figures& figures) {
  return {{"weight_bytes", figures.weight_bytes},
          {"ms", figures.seconds ? Json(*figures.seconds * kMilliseconds) : Json()},
          {"sqnr", decibels(figures.sqnr)}};
}

Json kept_entry(const PrecisionReport::KeptLayer& layer) {
  Json entry = place_of(layer.origin);
  entry.update({{"weight", layer.weight},
                {"kept_as", layer.kept_as},
                {"cause", layer.cause},
                {"detail", layer.detail},
                {"sqnr_alone", layer.sqnr ? decibels(*layer.sqnr) : Json()}});
  return entry;
}

Json precision_entry(const PrecisionReport& report) {
  return {{"to", to_string(report.precision)},
          {"layers", report.layers},
          {"kept", list_of(report.kept, kept_entry)},
          {"before", figures_entry(report.before)},
          {"narrowest", figures_entry(report.narrowest)},
          {"after", figures_entry(report.after)},
          {"calibrated_on", report.calibrated_on},
          {"searched_on", report.searched_on},
          {"candidates", report.candidates}};
}

/// The keys that scripts may rely on, even where nothing was compared.
Json without_verdict(ExitCode exit) {
  Json json = new_report(exit);
  json["verdict"] = json["tolerance"] = json["first_divergence"] = nullptr;
  json["outputs"] = json["unsupported"] = Json::array();
  return json;
}

}  // namespace

std::string as_json(const JobResult& outcome) {
  Json json = without_verdict(outcome.exit_code());
  json["warnings"] = outcome.warnings;
  if (outcome.report) json.update(Json::parse(render_json(*outcome.report)));
  json["unsupported"] = list_of(outcome.unsupported, unsupported_entry);
  if (!outcome.unsupported.empty()) json["error"] = unsupported_error(outcome.unsupported).what();
  json["written"] = text_or_null(outcome.written);
  if (outcome.precision) json["precision"] = precision_entry(*outcome.precision);
  return to_text(json);
}

std::string as_json(const Error& error) {
  Json json = without_verdict(error.code());
  json["error"] = error.what();
  return to_text(json);
}

std::string as_json(const RecordOutcome& outcome) {
  Json json = new_report(ExitCode::Done);
  json.update({{"engine", outcome.engine},
               {"outputs", outcome.outputs},
               {"intermediates", outcome.intermediates},
               {"written", outcome.written}});
  return to_text(json);
}

std::string as_json(const RunOutcome& outcome) {
  Json json = new_report(ExitCode::Done);
  json["device"] = outcome.device;
  const auto described = [](const NamedTensor& item) { return typed({item.name, to_string(item.tensor)}); };
  json["outputs"] = list_of(outcome.outputs, described);
  json["written_inputs"] = list_of(outcome.written, described);
  json["host_ops"] = outcome.host_ops;
  return to_text(json);
}

std::string as_json(const Inspection& inspection) {
  Json json = new_report(inspection.exit_code());
  json["format"] = inspection.format;
  json["verified"] = Json::parse(inspection.verified.value_or("null"));
  json["arguments"] = list_of(inspection.arguments, typed);
  json["needs_inputs"] = inspection.needs_inputs;
  json["inputs"] = list_of(inspection.inputs, typed);
  json["outputs"] = list_of(inspection.outputs, typed);
  json["state"] = list_of(inspection.state, typed);
  json["written_inputs"] = list_of(inspection.written, typed);
  json["weights"] = {{"count", inspection.weight_count}, {"bytes", inspection.weight_bytes}};
  json["guards"] = inspection.guards;
  json["operators"] = list_of(inspection.source_operators, counted);
  json["native_ops"] = list_of(inspection.native_ops, counted);
  json["cuda_host_ops"] = list_of(inspection.cuda_host_ops, counted);
  json["unsupported"] = list_of(inspection.unsupported, unsupported_entry);
  json["graph"] = text_or_null(inspection.graph);
  return to_text(json);
}

std::string as_json(const Benchmark& benchmark) {
  Json json = new_report(ExitCode::Done);
  json["device"] = benchmark.device;
  json["inputs"] = list_of(benchmark.inputs, typed);
  json["runs"] = benchmark.seconds.size();
  json["median_ms"] = benchmark.quantile(0.5) * kMilliseconds;
  json["min_ms"] = benchmark.quantile(0) * kMilliseconds;
  json["p90_ms"] = benchmark.quantile(0.9) * kMilliseconds;
  json["load_ms"] = benchmark.load_seconds * kMilliseconds;
  json["first_run_ms"] = benchmark.first_run_seconds * kMilliseconds;
  json["peak_memory_bytes"] = benchmark.peak_memory_bytes;
  json["arena_bytes"] = benchmark.arena_bytes;
  json["steps"] = list_of(benchmark.steps, step_entry);
  json["host_ops"] = benchmark.host_ops;
  return to_text(json);
}

std::string as_trace(const Benchmark& benchmark) {
  double start = 0;
  const auto event = [&](const StepTime& step) -> Json {
    const double length = step.seconds * kMicroseconds;
    return {{"name", step.origin.module.empty() ? step.op : step.op + " " + step.origin.module},
            {"cat", step.op},
            {"ph", "X"},
            {"ts", std::exchange(start, start + length)},
            {"dur", length},
            {"pid", 1},
            {"tid", 1},
            {"args", step_entry(step)}};
  };
  return to_text(Json{{"displayTimeUnit", "ms"}, {"traceEvents", list_of(benchmark.steps, event)}});
}

std::string as_json(const Catalogue& catalogue) {
  Json json = new_report(ExitCode::Done);
  json["ops"] = list_of(catalogue.native_ops, [&](const NativeOpEntry& op) {
    Json entry = {{"name", op.name}, {"family", op.family}, {"doc", op.doc}, {"gradient", op.gradient}};
    for (size_t device = 0; device < catalogue.devices.size(); ++device) {
      entry["dtypes"][catalogue.devices[device]] =
          list_of(op.dtypes[device], [](DType dtype) { return to_string(dtype); });
    }
    return entry;
  });
  json["operators"] = Json::array();
  for (const auto& [space, names] : catalogue.source_operators) {
    for (const std::string& name : names) json["operators"].push_back(space + "::" + name);
  }
  return to_text(json);
}

std::string as_json(const SelftestReport& report) {
  Json json = new_report(report.failures.empty() ? ExitCode::Done : ExitCode::Mismatch);
  json["device"] = report.device;
  json["checks"] = report.checks;
  json["failures"] = list_of(report.failures, [](const SelftestFailure& failure) -> Json {
    return {{"op", failure.op}, {"case", failure.name}, {"dtype", failure.dtype}, {"message", failure.message}};
  });
  return to_text(json);
}

}  // namespace lockstep::cli
