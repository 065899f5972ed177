#include "parity/report/tables.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

#include "parity/verdict/statistics.h"

namespace lockstep::render {
namespace {

constexpr size_t kMostListedTrials = 8;

constexpr size_t kMostListedGaps = 3;
constexpr size_t kMostListedExamples = 5;
constexpr size_t kMostListedInputs = 6;
constexpr size_t kMostListedKeys = 12;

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

void add_coverage(const Report& report, Facts& facts) {
  const Coverage& coverage = report.coverage;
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
    // Each quantizer has two bounds, which a sound one never reaches.
    if (gap.kind == "bound" && report.narrowed_to) continue;
    if (gap.kind != "raise" && listed++ < kMostListedGaps)
      facts.emplace_back("", format_text("never {}: the {} {}", gap.outcome, gap.kind, to_string(gap.origin)));
  }
}

std::string in_decibels(double sqnr) { return std::isfinite(sqnr) ? with_digits(sqnr, 3) + " dB" : "-"; }

void add_trials(const Report& report, Facts& facts) {
  const auto inputs_of = [](const TrialReport& trial) {
    if (trial.inputs.size() <= kMostListedInputs) return trial.inputs.empty() ? "no inputs" : join(trial.inputs, " ");
    return format_text("{} and {} more", join(std::span(trial.inputs).first(kMostListedInputs), " "),
                       trial.inputs.size() - kMostListedInputs);
  };
  const size_t first = report.examples > kMostListedTrials ? report.examples : 0;
  if (first > 0) {
    facts.emplace_back("examples", format_text("{}, from {} ({}) to {}", first, report.trials.front().values,
                                               inputs_of(report.trials.front()), report.trials[first - 1].values));
  }
  const size_t end = std::min(report.trials.size(), first + kMostListedTrials);
  for (size_t i = first; i < end; ++i) {
    facts.emplace_back(format_text("trial {}", i + 1),
                       format_text("{} ({})", inputs_of(report.trials[i]), report.trials[i].values));
  }
  if (report.trials.size() > end) facts.emplace_back("", format_text("and {} more", report.trials.size() - end));
}

std::string list_keys(const std::vector<std::string>& keys) {
  if (keys.size() <= kMostListedKeys) return join(keys, ", ");
  return format_text("{} and {} more", join(std::span(keys).first(kMostListedKeys), ", "),
                     keys.size() - kMostListedKeys);
}

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

}  // namespace

std::string as_percent(double share) {
  return (share >= 0.1 ? brief(std::round(100 * share)) : brief(100 * share)) + "%";
}

Tone tone_of(Verdict verdict) {
  if (passes(verdict)) return Tone::Good;
  return verdict == Verdict::Mismatch ? Tone::Bad : Tone::Caution;
}

Tone tone_of(LayerStatus status) {
  constexpr std::array kTones = {Tone::Good, Tone::Caution, Tone::Caution, Tone::Bad, Tone::Faint, Tone::Caution};
  return kTones.at(static_cast<size_t>(status));
}

Facts setting_of(const Report& report) {
  Facts facts = {{"reference", format_text("{} ({})", report.model, report.reference_engine)},
                 {"other side",
                  format_text("{} ({})", report.other.empty() ? "the conversion" : report.other, report.other_engine)}};
  add_trials(report, facts);
  facts.emplace_back("seed", to_string(report.seed));
  add_coverage(report, facts);
  if (report.budget.is_given()) facts.emplace_back("budget", describe(report.budget));
  if (!report.outputs.empty() && (report.tolerance.from_user || !report.budget.is_given()))
    facts.emplace_back("tolerance", describe(report.tolerance));
  facts.emplace_back("rule", report.rule);
  if (!report.unpaired.empty()) facts.emplace_back("unpaired", list_keys(report.unpaired));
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
  Table table{{heading, "type", "verdict", "max abs", "max rel", "max ulp", "cosine", "SQNR", "outside", "top-1"}, 2};
  for (const OutputReport& output : outputs) {
    const Statistics& statistics = output.statistics;
    const std::string top1 =
        statistics.rows == 0 ? "-" : format_text("{}/{}", statistics.top1_agreeing, statistics.rows);
    table.rows.push_back(
        {{output.name, output.type, to_string(output.verdict), brief(statistics.max_abs.error),
          brief(statistics.max_rel.error), brief(statistics.max_ulp), std::to_string(statistics.cosine),
          in_decibels(statistics.sqnr), percent(statistics.outside, statistics.count), top1},
         tone_of(output.verdict)});
    // A budget by itself sets no tolerance to be outside of.
    if (output.rule.find("budget") != std::string::npos && !output.tolerance.from_user)
      table.rows.back().cells.end()[-2] = "-";
    if (statistics.count == 0) std::fill(table.rows.back().cells.begin() + 3, table.rows.back().cells.end(), "-");
  }
  return table;
}

std::vector<size_t> worst_examples(const Report& report) {
  std::vector<size_t> trials(report.examples > 1 ? report.examples : 0);
  std::iota(trials.begin(), trials.end(), 0);
  std::erase_if(trials, [&](size_t trial) { return report.trials[trial].verdict == Verdict::Exact; });
  std::ranges::stable_sort(trials, std::greater(), [&](size_t trial) {
    return std::pair(!passes(report.trials[trial].verdict), report.trials[trial].error);
  });
  trials.resize(std::min(trials.size(), kMostListedExamples));
  return trials;
}

Table example_table(const Report& report) {
  Table table{{"worst examples", "trial", "verdict", "relative error", "SQNR"}, 2};
  for (const size_t index : worst_examples(report)) {
    const TrialReport& trial = report.trials[index];
    table.rows.push_back({{trial.values, to_string(index + 1), to_string(trial.verdict), brief(trial.error),
                           in_decibels(-20 * std::log10(trial.error))},
                          tone_of(trial.verdict)});
  }
  return table;
}

Table loss_table(const Ranking& ranking) {
  Table table{{"loses most", "operator", "share", "cause", "own error", "SQNR if wide", "on the other side"}, 3};
  for (const Loss& loss : ranking.losses) {
    const Origin& other = loss.place.other;
    table.rows.push_back({{or_dash(loss.place.origin.module), loss.place.origin.op, as_percent(loss.share),
                           to_string(loss.place.cause), other.op.empty() ? "-" : brief(loss.own_error),
                           in_decibels(loss.sqnr_if_wide), or_dash(other.source.empty() ? other.module : other.source)},
                          loss.place.cause == Cause::Precision ? Tone::Plain : Tone::Bad});
  }
  return table;
}

Facts advice_of(const Report& report) {
  const Ranking& ranking = report.ranking;
  if (ranking.losses.empty()) return {};
  Facts facts = {{"ranked on", format_text("trial {} ({}), in {}", ranking.trial + 1,
                                           report.trials[ranking.trial].values, count_of(ranking.runs, "run"))}};
  if (ranking.keep_wide == 0) return facts;
  std::vector<std::string> names;
  for (const Loss& loss : std::span(ranking.losses).first(ranking.keep_wide)) {
    const Origin& origin = loss.place.origin;
    const std::string name = origin.module.empty() ? origin.op : origin.module;
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  facts.emplace_back("keep wide", join(names, ", "));
  if (const double sqnr = ranking.losses[ranking.keep_wide - 1].sqnr_if_wide; std::isfinite(sqnr)) {
    facts.emplace_back("to gain", format_text("about {} in that trial, from {} to {}", in_decibels(sqnr - ranking.sqnr),
                                              in_decibels(ranking.sqnr), in_decibels(sqnr)));
  }
  return facts;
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
