#pragma once

#include <string>
#include <utility>
#include <vector>

#include "parity/report/report.h"

// The wording that the terminal and the page share. None of it is escaped yet.
namespace lockstep::render {

enum class Tone : uint8_t { Plain, Good, Caution, Bad, Faint };

Tone tone_of(Verdict verdict);
Tone tone_of(LayerStatus status);

struct Row {
  std::vector<std::string> cells;
  Tone tone = Tone::Plain;
};

struct Table {
  std::vector<std::string> header;
  /// The column that shows a row's tone.
  size_t toned_column = 0;
  std::vector<Row> rows;
};

/// "4.5%"
std::string as_percent(double share);

using Facts = std::vector<std::pair<std::string, std::string>>;

/// The two sides, the trials and the tolerance.
Facts setting_of(const Report& report);
/// Where the largest errors are, and the yardstick.
Facts details_of(const OutputReport& output);
Facts details_of(const Divergence& divergence);

Table output_table(const std::vector<OutputReport>& outputs, const std::string& heading);
/// The user's examples with the largest errors, worst first, each by its trial; none of a single one.
std::vector<size_t> worst_examples(const Report& report);
Table example_table(const Report& report);
Table loss_table(const Ranking& ranking);
/// Which trial was ranked, which layers to keep wide, and what that would gain.
Facts advice_of(const Report& report);
Table layer_table(const std::vector<Layer>& layers);
Table draw_table(const std::vector<DrawSite>& sites);

}  // namespace lockstep::render
