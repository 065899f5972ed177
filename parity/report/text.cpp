#include <algorithm>
#include <array>
#include <functional>

#include "parity/report/render.h"
#include "parity/report/tables.h"

namespace lockstep {
namespace {

using render::Facts;
using render::Table;
using render::Tone;

constexpr size_t kMostOutputRows = 16;
constexpr size_t kMostDetailedOutputs = 3;
constexpr size_t kMostFaultRows = 8;
/// The rows shown on each side of a layer at fault.
constexpr size_t kContextRows = 2;

/// In code points, which is the width of most names.
size_t width_of(const std::string& text) {
  return std::ranges::count_if(text, [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) != 0x80U; });
}

class TextWriter {
 public:
  explicit TextWriter(bool colour) : colour_(colour) {}

  std::string take() { return std::move(text_); }

  void start_section() {
    if (!text_.empty()) text_ += "\n";
  }

  void write_line(const std::string& label, Tone tone, const std::string& rest) {
    text_ += painted(printable(label), tone) + printable(rest) + "\n";
  }

  void write_facts(const Facts& facts, const std::string& indent) {
    size_t width = 0;
    for (const auto& [label, value] : facts) width = std::max(width, label.size());
    for (const auto& [label, value] : facts)
      write_line(indent + label + std::string(width + 2 - label.size(), ' '), Tone::Faint, value);
  }

  void write_table(const Table& table) { write_table(table, std::vector(table.rows.size(), true)); }

  /// Each run of rows that are not shown becomes a line that counts them.
  void write_table(const Table& table, const std::vector<bool>& shown) {
    if (table.rows.empty()) return;
    start_section();
    std::vector<size_t> widths;
    for (const std::string& title : table.header) widths.push_back(title.size());
    for (size_t i = 0; i < table.rows.size(); ++i) {
      for (size_t column = 0; shown[i] && column < widths.size(); ++column) {
        widths[column] = std::max(widths[column], width_of(printable(table.rows[i].cells[column])));
      }
    }
    write_row(table.header, widths, [](size_t) { return Tone::Faint; });
    size_t hidden = 0;
    for (size_t i = 0; i <= table.rows.size(); ++i) {
      if (i < table.rows.size() && !shown[i]) {
        ++hidden;
        continue;
      }
      if (hidden > 0) write_line(format_text("... {} more", std::exchange(hidden, 0)), Tone::Faint, "");
      if (i == table.rows.size()) break;
      write_row(table.rows[i].cells, widths,
                [&](size_t column) { return column == table.toned_column ? table.rows[i].tone : Tone::Plain; });
    }
  }

 private:
  std::string painted(const std::string& text, Tone tone) const {
    constexpr std::array kCodes = {"", "32", "33", "1;31", "2"};
    return colour_ && tone != Tone::Plain ? format_text("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<size_t>(tone)), text)
                                          : text;
  }

  void write_row(const std::vector<std::string>& cells, const std::vector<size_t>& widths,
                 const std::function<Tone(size_t)>& tone) {
    for (size_t column = 0; column < cells.size(); ++column) {
      const std::string cell = printable(cells[column]);
      text_ += painted(cell, tone(column));
      text_ += column + 1 == cells.size() ? "\n" : std::string(widths[column] + 2 - width_of(cell), ' ');
    }
  }

  bool colour_;
  std::string text_;
};

/// Of a long list, the worst.
std::vector<bool> outputs_to_show(const std::vector<OutputReport>& outputs, size_t limit) {
  std::vector<bool> shown(outputs.size(), false);
  for (const Verdict verdict :
       {Verdict::Mismatch, Verdict::Inconclusive, Verdict::Rounding, Verdict::Close, Verdict::Exact}) {
    for (size_t i = 0; i < outputs.size() && limit > 0; ++i) {
      if (outputs[i].verdict != verdict) continue;
      shown[i] = true;
      --limit;
    }
  }
  return shown;
}

void write_outputs(TextWriter& writer, const std::vector<OutputReport>& outputs, const std::string& heading, bool all) {
  writer.write_table(render::output_table(outputs, heading),
                     outputs_to_show(outputs, all ? outputs.size() : kMostOutputRows));
  const std::vector<bool> detailed = outputs_to_show(outputs, kMostDetailedOutputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!detailed[i] || outputs[i].verdict <= Verdict::Close) continue;
    writer.start_section();
    writer.write_line(heading + " ", Tone::Plain, outputs[i].name);
    writer.write_facts(render::details_of(outputs[i]), "  ");
  }
}

void write_ranking(TextWriter& writer, const Report& report) {
  if (report.ranking.losses.empty()) return;
  writer.write_table(render::loss_table(report.ranking));
  writer.start_section();
  writer.write_facts(render::advice_of(report), "");
}

void write_layers(TextWriter& writer, const Report& report) {
  // Where every op differs, its neighbours say nothing of one.
  if (!report.ranking.losses.empty() && !report.all_layers) return;
  std::vector<bool> shown(report.layers.size(), report.all_layers);
  for (size_t i = 0, faults = 0; i < shown.size() && faults < kMostFaultRows; ++i) {
    if (report.layers[i].status != LayerStatus::AtFault) continue;
    ++faults;
    for (size_t near = i - std::min(i, kContextRows); near < std::min(shown.size(), i + kContextRows + 1); ++near)
      shown[near] = true;
  }
  if (std::ranges::find(shown, true) != shown.end()) writer.write_table(render::layer_table(report.layers), shown);
}

}  // namespace

std::string render_text(const Report& report, bool colour) {
  TextWriter writer(colour);
  writer.write_facts(render::setting_of(report), "");
  write_outputs(writer, report.outputs, "output", report.all_layers);
  write_outputs(writer, report.widened, "widened output", report.all_layers);
  if (report.all_layers ||
      std::ranges::any_of(report.state, [](const OutputReport& state) { return state.verdict == Verdict::Mismatch; })) {
    write_outputs(writer, report.state, "state", report.all_layers);
  }
  write_outputs(writer, report.written_inputs, "written input", report.all_layers);
  std::vector<bool> sites_shown;
  for (const DrawSite& site : report.draw_sites) {
    sites_shown.push_back(report.all_layers || sites_shown.size() < kMostOutputRows || site.pinned == "unpaired");
  }
  writer.write_table(render::draw_table(report.draw_sites), sites_shown);
  writer.write_table(render::example_table(report));
  write_layers(writer, report);
  write_ranking(writer, report);

  if (report.first_divergence) {
    writer.start_section();
    writer.write_line(report.ranking.keep_wide == 0 ? "first divergence" : "largest loss", Tone::Plain, "");
    writer.write_facts(render::details_of(*report.first_divergence), "  ");
  }
  if (!report.repro_command.empty()) {
    writer.start_section();
    writer.write_line("To see it again, in ", Tone::Plain, report.repro_folder + ":");
    writer.write_line("  ", Tone::Plain, report.repro_command);
  }
  if (!report.warnings.empty()) writer.start_section();
  for (const std::string& warning : report.warnings) writer.write_line("warning: ", Tone::Caution, warning);
  writer.start_section();
  writer.write_line(to_string(report.verdict) + ": ", render::tone_of(report.verdict), report.summary);
  return writer.take();
}

}  // namespace lockstep
