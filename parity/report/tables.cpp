#include "parity/report/tables.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "parity/verdict/statistics.h"

namespace lockstep::render {
namespace {

constexpr size_t kMostListedTrials = 8;

constexpr size_t kMostListedGaps = 3;

std::string percent(int64_t part, int64_t whole) {
  return part == 0 ? "0" : with_digits(100 * static_cast<double>(part) / static_cast<double>(whole), 3) + "%";
}

std::string describe(const Extreme& extreme) {
  const auto value = [](double number) { return with_digits(number, 9); };
  return format_text("{} at {} in trial {}: {} for the reference's {}", brief(extreme.error), extreme.index,
                     extreme.trial + 1, value(extreme.other), value(extreme.reference));
}

std::string describe(const Tolerance& tolerance) {
  if (tolerance.from_user) return format_text("rtol {}, atol {}, as given", tolerance.rtol, tolerance.atol);
  if (tolerance.rtol == 0) return "equal values, the default for integers";
  return format_text("rtol {}, atol {}, the default for the dtype and the size of the values", tolerance.rtol,
                     brief(tolerance.atol));
}

std::string describe(const Budget& budget) {
  std::vector<std::string> limits;
  if (budget.cosine) limits.push_back(format_text("cosine {}", *budget.cosine));
  if (budget.sqnr) limits.push_back(format_text("SQNR {} dB", *budget.sqnr));
  if (budget.top1) limits.push_back(format_text("top-1 agreement {}", *budget.top1));
  return "at least " + join(limits, ", ");
}

void add_coverage(const Coverage& coverage, Facts& facts) {
  std::vector<std::string> parts;
  if (coverage.targets > 0)
    parts.push_back(format_text("{} of {} sides of conditions", coverage.reached, coverage.targets));
  for (const Coverage::Axis& axis : coverage.axes) {
    parts.push_back(axis.least == axis.largest ? format_text("{} at {} only", axis.name, axis.least)
                                               : format_text("{} from {} to {}", axis.name, axis.least, axis.largest));
  }
  for (const Coverage::Table& table : coverage.tables)
    parts.push_back(format_text("{} of {} rows by {}", table.read, table.rows, table.input));
  if (!parts.empty()) facts.emplace_back("coverage", join(parts, ", "));
  size_t listed = 0;
  for (const Coverage::Gap& gap : coverage.unreached) {
    if (gap.kind != "raise" && listed++ < kMostListedGaps)
      facts.emplace_back("", format_text("never {}: the {} {}", gap.outcome, gap.kind, to_string(gap.origin)));
  }
}

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

}  // namespace

Tone tone_of(Verdict verdict) {
  if (passes(verdict)) return Tone::Good;
  return verdict == Verdict::Mismatch ? Tone::Bad : Tone::Caution;
}

Tone tone_of(LayerStatus status) {
  constexpr std::array kTones = {Tone::Good, Tone::Caution, Tone::Caution, Tone::Bad, Tone::Faint};
  return kTones.at(static_cast<size_t>(status));
}

Facts setting_of(const Report& report) {
  Facts facts = {{"reference", format_text("{} ({})", report.model, report.reference_engine)},
                 {"other side",
                  format_text("{} ({})", report.other.empty() ? "the conversion" : report.other, report.other_engine)}};
  for (size_t i = 0; i < std::min(report.trials.size(), kMostListedTrials); ++i) {
    const TrialReport& trial = report.trials[i];
    facts.emplace_back(
        format_text("trial {}", i + 1),
        format_text("{} ({})", trial.inputs.empty() ? "no inputs" : join(trial.inputs, " "), trial.values));
  }
  if (report.trials.size() > kMostListedTrials)
    facts.emplace_back("", format_text("and {} more", report.trials.size() - kMostListedTrials));
  facts.emplace_back("seed", to_string(report.seed));
  add_coverage(report.coverage, facts);
  if (report.budget.is_given()) facts.emplace_back("budget", describe(report.budget));
  if (!report.outputs.empty() && (report.tolerance.from_user || !report.budget.is_given()))
    facts.emplace_back("tolerance", describe(report.tolerance));
  facts.emplace_back("rule", report.rule);
  if (!report.host_ops.empty()) facts.emplace_back("on the CPU", join(report.host_ops, ", "));
  return facts;
}

Facts details_of(const OutputReport& output) {
  const Statistics& statistics = output.statistics;
  Facts facts = {{"why", output.reason}};
  if (statistics.max_abs.error > 0) facts.emplace_back("largest error", describe(statistics.max_abs));
  if (statistics.max_rel.error > 0) facts.emplace_back("largest relative", describe(statistics.max_rel));
  if (output.yardstick) {
    facts.emplace_back("against float64",
                       format_text("RMS error {}, and the reference's own {}", brief(output.yardstick->other_error),
                                   brief(output.yardstick->reference_error)));
  }
  const auto add_count = [&](const char* label, int64_t reference, int64_t other) {
    if (reference + other > 0) facts.emplace_back(label, format_text("{}, and {} in the reference", other, reference));
  };
  add_count("NaN", statistics.reference_special.nan, statistics.other_special.nan);
  add_count("infinite", statistics.reference_special.infinite, statistics.other_special.infinite);
  return facts;
}

Facts details_of(const Divergence& divergence) {
  Facts facts;
  const auto add = [&](const char* label, const std::string& text) {
    if (!text.empty()) facts.emplace_back(label, text);
  };
  add("module", divergence.origin.module);
  add("operator", divergence.origin.op);
  add("source", divergence.origin.source);
  if (divergence.other.op != divergence.origin.op || divergence.other.module != divergence.origin.module)
    add("other side", to_string(divergence.other));
  add("cause", to_string(divergence.cause));
  add("evidence", divergence.detail);
  for (const Origin& origin : divergence.merged_with)
    add("or just before", to_string(origin) + ", which the other side merges with it or lacks");
  return facts;
}

Table output_table(const std::vector<OutputReport>& outputs, const std::string& heading) {
  Table table{{heading, "type", "verdict", "max abs", "max rel", "max ulp", "cosine", "outside", "top-1"}, 2};
  for (const OutputReport& output : outputs) {
    const Statistics& statistics = output.statistics;
    const std::string top1 =
        statistics.rows == 0 ? "-" : format_text("{}/{}", statistics.top1_agreeing, statistics.rows);
    table.rows.push_back({{output.name, output.type, to_string(output.verdict), brief(statistics.max_abs.error),
                           brief(statistics.max_rel.error), brief(statistics.max_ulp),
                           std::to_string(statistics.cosine), percent(statistics.outside, statistics.count), top1},
                          tone_of(output.verdict)});
    if (statistics.count == 0) std::fill(table.rows.back().cells.begin() + 3, table.rows.back().cells.end(), "-");
  }
  return table;
}

Table layer_table(const std::vector<Layer>& layers) {
  Table table{{"#", "module", "operator", "type", "status", "own error", "accumulated", "source"}, 4};
  for (const Layer& layer : layers) {
    const auto error = [&](double value) { return layer.other.op.empty() || std::isnan(value) ? "-" : brief(value); };
    const std::string op = layer.result == 0 ? layer.origin.op : format_text("{}[{}]", layer.origin.op, layer.result);
    table.rows.push_back(
        {{to_string(table.rows.size()), or_dash(layer.origin.module), op, layer.type, to_string(layer.status),
          error(layer.own_error), error(layer.accumulated_error), or_dash(layer.origin.source)},
         tone_of(layer.status)});
  }
  return table;
}

Table draw_table(const std::vector<DrawSite>& sites) {
  Table table{{"random site", "operator", "distribution", "draws", "pinned"}, 4};
  for (const DrawSite& site : sites) {
    table.rows.push_back({{or_dash(site.origin.module.empty() ? site.origin.source : site.origin.module),
                           or_dash(site.origin.op), site.distribution, to_string(site.draws), site.pinned},
                          site.pinned == "unpaired" ? Tone::Caution : Tone::Plain});
  }
  return table;
}

}  // namespace lockstep::render
