#include <algorithm>
#include <map>

#include "app/verification_record.h"
#include "cli/layout.h"
#include "cli/reports.h"
#include "parity/report/render.h"

namespace lockstep::cli {
namespace {

constexpr size_t kShownGraphLines = 40;
constexpr size_t kShownSteps = 15;

std::string types_table(const std::vector<NamedType>& items) {
  std::vector<Row> rows;
  for (const auto& [name, type] : items) rows.push_back({name, type});
  return table(rows);
}

std::string counts_list(const std::vector<OperatorCount>& counts) {
  std::vector<std::string> words;
  for (const auto& [op, count] : counts) words.push_back(format_text("{} {},", count, op));
  if (!words.empty()) words.back().pop_back();
  return wrapped(words, "  ");
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

std::string unsupported_table(const std::vector<UnsupportedOperator>& unsupported) {
  std::vector<Row> rows;
  for (const UnsupportedOperator& entry : unsupported) {
    rows.push_back({to_string(entry.count), entry.op, to_string(entry.first_place), first_line(entry.reason)});
  }
  return table(rows, "r");
}

std::string graph_listing(std::string_view graph, bool all) {
  std::string text;
  for (size_t shown = 0; !graph.empty() && (all || shown < kShownGraphLines); ++shown) {
    const std::string_view line = graph.substr(0, graph.find('\n'));
    text += format_text("  {}\n", printable(line));
    graph.remove_prefix(std::min(graph.size(), line.size() + 1));
  }
  if (graph.empty()) return text;
  const int64_t left = std::max<int64_t>(1, std::count(graph.begin(), graph.end(), '\n'));
  return format_text("{}  ... and {}; --all shows them\n", text, count_of(left, "more line"));
}

std::string percent(double part, double whole) { return fixed(whole > 0 ? 100 * part / whole : 0, 1) + "%"; }

std::string time_by_op(const std::vector<StepTime>& steps, double total) {
  struct Sum {
    double seconds = 0;
    int count = 0;
  };
  std::map<std::string, Sum> by_op;
  for (const StepTime& step : steps) {
    by_op[step.op].seconds += step.seconds;
    ++by_op[step.op].count;
  }
  std::multimap<double, Row, std::greater<>> slowest_first;
  for (const auto& [op, sum] : by_op) {
    slowest_first.emplace(sum.seconds,
                          Row{duration(sum.seconds), percent(sum.seconds, total), op, count_of(sum.count, "step")});
  }
  std::vector<Row> rows;
  for (const auto& [seconds, row] : slowest_first) rows.push_back(row);
  return table(rows, "rr");
}

std::string time_by_step(std::vector<StepTime> steps, double total, bool all) {
  if (!all) {
    std::stable_sort(steps.begin(), steps.end(), [](const auto& a, const auto& b) { return a.seconds > b.seconds; });
    steps.resize(std::min(steps.size(), kShownSteps));
  }
  std::vector<Row> rows;
  for (const StepTime& step : steps) {
    rows.push_back({duration(step.seconds), percent(step.seconds, total), step.op, step.kernel, step.type,
                    to_string(step.origin)});
  }
  return table(rows, "rr");
}

std::string dtype_list(const std::vector<DType>& dtypes) {
  if (dtypes.empty()) return "-";
  return dtypes.size() == kAllDTypes.size() ? "all" : join(dtypes, " ");
}

}  // namespace

std::string as_text(const PrecisionReport& report) {
  const auto decibels = [](double sqnr) { return fixed(sqnr, 1) + " dB"; };
  const auto row = [&](const std::string& name, const PrecisionReport::Figures& figures) {
    return Row{name, byte_count(figures.weight_bytes), figures.seconds ? duration(*figures.seconds) : "fails",
               &figures == &report.before ? "-" : decibels(figures.sqnr)};
  };
  std::vector<Row> figures = {{"", "weights", "time", "SQNR"}, row("before", report.before)};
  if (report.narrowest.sqnr != report.after.sqnr || !report.is_feasible)
    figures.push_back(row("narrowest", report.narrowest));
  if (report.is_feasible) figures.push_back(row("after", report.after));

  std::vector<Row> kept;
  if (!report.kept.empty()) kept.push_back({"module", "operator", "kept as", "SQNR alone", "cause", ""});
  for (const PrecisionReport::KeptLayer& layer : report.kept) {
    kept.push_back({layer.origin.module.empty() ? layer.weight : layer.origin.module, layer.origin.op, layer.kept_as,
                    layer.sqnr ? decibels(*layer.sqnr) : "-", layer.cause, layer.detail});
  }
  const std::string title =
      format_text("To {}, calibrated on {} and searched on {}", report.precision,
                  count_of(std::ssize(report.calibrated_on), "example"), report.searched_on.size());
  const std::string wider = format_text("Kept wider: {} of {}", report.kept.size(), count_of(report.layers, "layer"));
  return section(title, table(figures, "lrrr")) + section(wider, table(kept, "lllr")) + "\n";
}

std::string as_text(const JobResult& outcome, bool colour) {
  const std::string report = (outcome.report ? render_text(*outcome.report, colour) : "") +
                             (outcome.precision ? as_text(*outcome.precision) : "");
  if (outcome.written.empty()) return report;
  return format_text("{}Wrote {} ({}){}.\n", report, printable(outcome.written), byte_count(outcome.written_bytes),
                     outcome.report ? "" : ", not verified");
}

std::string as_text(const RecordOutcome& outcome, const std::string& path) {
  const std::string files =
      outcome.written.size() > 1 ? format_text("each of {} files in ", outcome.written.size()) : "";
  return format_text("Wrote {} and {} from {} to {}{}\n", count_of(outcome.outputs, "output"),
                     count_of(outcome.intermediates, "intermediate"), outcome.engine, files, printable(path));
}

std::string as_text(const RunOutcome& outcome, const std::string& path) {
  std::vector<Row> rows;
  for (const auto& [name, tensor] : outcome.outputs) rows.push_back({name, to_string(tensor)});
  for (const auto& [name, tensor] : outcome.written) rows.push_back({name, to_string(tensor)});
  return format_text("Wrote {} to {}\n{}", count_of(std::ssize(rows), "tensor"), printable(path), table(rows));
}

std::string as_text(const Inspection& inspection, bool all) {
  std::string text = format_text("{}: {} model", printable(inspection.path), inspection.format);
  if (inspection.weight_count > 0) {
    text += format_text(", {} ({})", count_of(inspection.weight_count, "weight"), byte_count(inspection.weight_bytes));
  }
  std::vector<Row> guards;
  for (const std::string& guard : inspection.guards) guards.push_back({guard});
  text += "\n";
  if (inspection.format == to_string(SourceFormat::Lockstep)) {
    text += inspection.verified ? format_text("Verified: {}\n", printable(describe_verification(*inspection.verified)))
                                : "It has no record of a verification.\n";
  }
  text += inspection.needs_inputs ? section("Arguments", types_table(inspection.arguments))
                                  : section("Inputs", types_table(inspection.inputs));
  text += section("Outputs", types_table(inspection.outputs));
  text += section("State", types_table(inspection.state));
  text += section("Written inputs", types_table(inspection.written));
  text += section("Guards", table(guards));
  text += section("Source operators", counts_list(inspection.source_operators));
  text += section("Native ops", counts_list(inspection.native_ops));
  text += section("On the host with --device cuda", counts_list(inspection.cuda_host_ops));
  text += section(inspection.needs_inputs ? "Unsupported, unless in a branch that is never taken" : "Unsupported",
                  unsupported_table(inspection.unsupported));
  text += section("Graph", graph_listing(inspection.graph, all));
  if (inspection.needs_inputs)
    text += "\nThe file does not state its inputs. Give them with --input to see the graph.\n";
  return text;
}

std::string as_text(const Benchmark& benchmark, bool all) {
  double total = 0;
  for (const StepTime& step : benchmark.steps) total += step.seconds;
  const std::vector<Row> summary = {
      {"median", duration(benchmark.quantile(0.5)),
       format_text("of {}; fastest {}, 90% within {}", count_of(std::ssize(benchmark.seconds), "run"),
                   duration(benchmark.quantile(0)), duration(benchmark.quantile(0.9)))},
      {"loading", duration(benchmark.load_seconds)},
      {"first run", duration(benchmark.first_run_seconds), "with planning"},
      {"peak memory", byte_count(benchmark.peak_memory_bytes),
       benchmark.arena_bytes > 0 ? "the arena takes " + byte_count(benchmark.arena_bytes) : ""},
  };
  return format_text("{} on {}\n", printable(benchmark.path), printable(benchmark.device)) +
         section("Inputs", types_table(benchmark.inputs)) + section("Latency and memory", table(summary, "lr")) +
         section("Time by op", time_by_op(benchmark.steps, total)) +
         section(all ? "Steps" : "Slowest steps", time_by_step(benchmark.steps, total, all));
}

std::string as_text(const BatchReport& report, const std::string& folder) {
  std::vector<Row> models;
  std::vector<Row> warnings;
  int cached = 0;
  for (const ModelResult& model : report.models) {
    cached += model.cached ? 1 : 0;
    const std::string why = model.unsupported.empty() ? first_line(model.message) : join(model.unsupported, ", ");
    models.push_back({model.status(), model.cached ? "unchanged" : duration(model.seconds), model.path,
                      model.exit == ExitCode::Done ? "" : why});
    for (const std::string& warning : model.warnings) warnings.push_back({model.path, warning});
  }
  std::vector<Row> missing;
  for (const auto& [op, unblocks, needed_by] : report.missing_operators()) {
    missing.push_back({op, "would unblock " + count_of(unblocks, "model"), format_text("needed by {}", needed_by)});
  }
  return table(models, "lr") + section("Warnings", table(warnings)) + section("Missing operators", table(missing)) +
         format_text("\n{}{}: {}.\nReport: {}/{}\n", count_of(std::ssize(models), "model"),
                     cached > 0 ? format_text(" ({} unchanged)", cached) : "", printable(report.tally()),
                     printable(folder), report_name("index", report.shard, "html"));
}

std::string as_text(const Catalogue& catalogue) {
  std::vector<Row> rows = {{"op", "gradient"}};
  rows[0].insert(rows[0].end(), catalogue.devices.begin(), catalogue.devices.end());
  for (const NativeOpEntry& op : catalogue.native_ops) {
    Row& row = rows.emplace_back(Row{op.name, op.gradient});
    for (const std::vector<DType>& dtypes : op.dtypes) row.push_back(dtype_list(dtypes));
  }
  std::string text = count_of(std::ssize(catalogue.native_ops), "native op") + "\n";
  if (!catalogue.native_ops.empty()) text += table(rows);
  for (const auto& [space, names] : catalogue.source_operators) {
    text +=
        section(format_text("{} in {}::", count_of(std::ssize(names), "source operator"), space), wrapped(names, "  "));
  }
  return text;
}

std::string as_markdown(const Catalogue& catalogue) {
  std::string page =
      "# Source operators\n\n"
      "The operators that Lockstep converts, as `lockstep ops --markdown` lists them. A PyTorch operator's in-place "
      "and\n"
      "`out=` forms come with it. A use that cannot be converted correctly is refused with the reason, and\n"
      "`lockstep inspect MODEL` shows all that a model lacks. [ops.md](ops.md) describes the native ops.\n";
  for (const auto& [space, names] : catalogue.source_operators) {
    std::vector<std::string> words;
    for (const std::string& name : names) words.push_back(format_text("`{}`", name));
    page += format_text("\n## `{}` ({})\n\n{}", space, names.size(), wrapped(words, ""));
  }
  return page;
}

std::string as_text(const SelftestReport& report) {
  std::vector<Row> rows;
  for (const SelftestFailure& failure : report.failures) {
    rows.push_back({failure.op, failure.name, failure.dtype, failure.message});
  }
  return table(rows) + format_text("{} of {} passed on {}.\n", report.checks - std::ssize(report.failures),
                                   count_of(report.checks, "check"), printable(report.device));
}

}  // namespace lockstep::cli
