#include <algorithm>
#include <array>

#include "parity/report/markup.h"
#include "parity/report/plots.h"
#include "parity/report/render.h"
#include "parity/report/tables.h"

namespace lockstep {
namespace {

using render::Facts;
using render::Table;
using render::Tone;

constexpr size_t kMostPlottedOutputs = 6;

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --ink: #1c2128; --faint: #59636e; --page: #fff; --panel: #f3f5f7; --line: #d5dae0;
  --good: #17703a; --caution: #8a5a00; --bad: #c4232b; --own: #1f66c1; }
@media (prefers-color-scheme: dark) { :root { --ink: #e3e8ee; --faint: #9aa5b1; --page: #101418; --panel: #1a2027;
  --line: #333c46; --good: #56c878; --caution: #e0ad45; --bad: #ff7b76; --own: #6cb0ff; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--page); max-width: 1040px;
  margin: 0 auto; padding: 24px 16px 64px; }
header { background: var(--panel); border-left: 6px solid; padding: 12px 20px; }
header p { color: var(--ink); font-size: 17px; margin: 4px 0; }
h1 { margin: 0; font-size: 28px; } h2 { margin: 32px 0 8px; font-size: 19px; } h3 { margin: 20px 0 4px; font-size: 16px; }
p, dd, h3, li { overflow-wrap: anywhere; }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: 2px 16px; margin: 8px 0; }
dt, th, figcaption, .faint { color: var(--faint); } dd { margin: 0; }
.good { color: var(--good); } .caution { color: var(--caution); } .bad { color: var(--bad); }
td.bad { font-weight: 600; }
.scroll, pre { overflow-x: auto; } pre { background: var(--panel); padding: 12px; }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: 4px 14px 4px 4px; border-bottom: 1px solid var(--line); white-space: nowrap; }
th { font-weight: 500; } tr:target, tr:has(.bad) { background: var(--panel); }
#only-differing:checked ~ .scroll tr:has(.good, .faint) { display: none; }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 340px), 1fr)); gap: 16px; }
figure { margin: 12px 0; } figcaption { font-size: 13px; } svg { width: 100%; display: block; }
svg text { font-size: 12px; fill: var(--faint); } .grid { stroke: var(--line); } .ground { fill: var(--panel); }
.own, .bar { fill: var(--own); background: var(--own); } .fault, .cell { fill: var(--bad); background: var(--bad); }
.cell { shape-rendering: crispEdges; } .rest { fill: var(--line); }
.accumulated { fill: none; stroke: var(--caution); stroke-width: 2; background: var(--caution); }
.key { display: inline-block; width: 9px; height: 9px; border-radius: 50%; }
.key.accumulated { width: 18px; height: 2px; border-radius: 0; vertical-align: middle; }
)";

const char* class_of(Tone tone) {
  constexpr std::array kClasses = {"plain", "good", "caution", "bad", "faint"};
  return kClasses.at(static_cast<size_t>(tone));
}

std::string element(std::string_view tag, std::string_view text) {
  return format_text("<{}>{}</{}>", tag, escape_markup(text), tag);
}

std::string section(std::string_view id, std::string_view heading, const std::string& content) {
  return content.empty() ? ""
                         : format_text("<section id=\"{}\">{}\n{}</section>\n", id, element("h2", heading), content);
}

std::string list_facts(const Facts& facts) {
  std::string items;
  for (const auto& [label, value] : facts) items += element("dt", label) + element("dd", value);
  return "<dl>" + items + "</dl>\n";
}

/// With a `row_prefix`, a link can lead to each row.
std::string lay_out(const Table& table, std::string_view row_prefix = {}) {
  if (table.rows.empty()) return "";
  std::string html = R"(<div class="scroll"><table><thead><tr>)";
  for (const std::string& title : table.header) html += element("th", title);
  html += "</tr></thead><tbody>\n";
  for (size_t i = 0; i < table.rows.size(); ++i) {
    const render::Row& row = table.rows[i];
    html += row_prefix.empty() ? "<tr>" : format_text("<tr id=\"{}{}\">", row_prefix, i);
    for (size_t column = 0; column < row.cells.size(); ++column) {
      html += column == table.toned_column
                  ? format_text("<td class=\"{}\">{}</td>", class_of(row.tone), escape_markup(row.cells[column]))
                  : element("td", row.cells[column]);
    }
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>\n";
}

std::string show_outputs(const std::vector<OutputReport>& outputs, const std::string& heading, Verdict least_detailed) {
  std::vector<const OutputReport*> detailed;
  for (const OutputReport& output : outputs) {
    if (output.verdict >= least_detailed) detailed.push_back(&output);
  }
  std::ranges::stable_sort(detailed, std::greater(), &OutputReport::verdict);
  detailed.resize(std::min(detailed.size(), kMostPlottedOutputs));

  std::string html = lay_out(render::output_table(outputs, heading));
  for (const OutputReport* output : detailed) {
    html += element("h3", heading + " " + output->name) + list_facts(render::details_of(*output));
    html += format_text("<div class=\"plots\">{}{}</div>\n", render::plot_histogram(output->map),
                        render::plot_heat_map(output->map));
  }
  return html;
}

std::string show_ranking(const Report& report) {
  if (report.ranking.losses.empty()) return "";
  return render::plot_ranking(report.ranking) + list_facts(render::advice_of(report)) +
         lay_out(render::loss_table(report.ranking));
}

std::string show_examples(const Report& report) {
  const Table worst = render::example_table(report);
  return worst.rows.empty() ? ""
                            : render::plot_spread(std::span(report.trials).first(report.examples)) + lay_out(worst);
}

std::string show_layers(const std::vector<Layer>& layers) {
  if (layers.empty()) return "";
  return R"(<input type="checkbox" id="only-differing"> <label for="only-differing">Only the layers that differ</label>)" +
         lay_out(render::layer_table(layers), "layer-");
}

}  // namespace

std::string render_html(const Report& report) {
  std::string warnings;
  for (const std::string& warning : report.warnings) warnings += element("li", warning);
  std::string body = format_text("<header class=\"{}\">{}{}</header>\n", class_of(render::tone_of(report.verdict)),
                                 element("h1", to_string(report.verdict)), element("p", report.summary));
  body += list_facts(render::setting_of(report));
  body += section("warnings", "Warnings", warnings.empty() ? "" : "<ul>" + warnings + "</ul>");
  if (report.first_divergence)
    body += section("divergence", report.ranking.keep_wide == 0 ? "First divergence" : "Largest loss",
                    list_facts(render::details_of(*report.first_divergence)));
  if (!report.repro_command.empty()) {
    body += section("repro", "To see it again",
                    element("p", "In " + report.repro_folder + ":") + element("pre", report.repro_command));
  }
  body += section("losses", "Where the accuracy goes", show_ranking(report));
  body += section("examples", "Spread over the examples", show_examples(report));
  body += section("depth", "Error against depth", render::plot_error_by_depth(report.layers));
  body += section("outputs", "Outputs", show_outputs(report.outputs, "output", Verdict::Close));
  body += section("widened", "Widened to float32", show_outputs(report.widened, "output", Verdict::Rounding));
  body += section("state", "State after each call", show_outputs(report.state, "state", Verdict::Mismatch));
  body += section("written", "Inputs after each call", show_outputs(report.written_inputs, "input", Verdict::Mismatch));
  body += section("draws", "Random draws", lay_out(render::draw_table(report.draw_sites)));
  body += section("layers", "Layers", show_layers(report.layers));

  // The policy forbids scripts and requests, so no name in a model could act even if it escaped its quoting.
  return format_text(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
{}<style>{}</style></head><body>
{}</body></html>
)",
                     element("title", format_text("{}: {}", report.verdict, report.model)), kStyle, body);
}

}  // namespace lockstep
