#include "parity/report/plots.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "parity/report/markup.h"
#include "parity/report/tables.h"
#include "parity/verdict/statistics.h"

namespace lockstep::render {
namespace {

/// The area of a figure inside its axes.
struct Frame {
  double width = 0;
  double height = 0;
  static constexpr double kLeft = 52;
  static constexpr double kTop = 10;
  static constexpr double kRight = 18;
  static constexpr double kBottom = 40;

  /// Shares run from the lower left corner.
  double x(double share) const { return kLeft + (share * width); }
  double y(double share) const { return kTop + ((1 - share) * height); }
};

std::string at(double coordinate) { return to_string(std::round(coordinate * 10) / 10); }

std::string label(double x, double y, const char* anchor, const std::string& text) {
  return format_text(R"(<text x="{}" y="{}" text-anchor="{}">{}</text>)", at(x), at(y), anchor, escape_markup(text));
}

std::string grid_line(const Frame& frame, double share, const std::string& text) {
  return format_text(R"(<path class="grid" d="M{} {}h{}"/>)", at(frame.x(0)), at(frame.y(share)), at(frame.width)) +
         label(frame.x(0) - 6, frame.y(share) + 4, "end", text);
}

std::string tick(const Frame& frame, double share, const std::string& text) {
  return label(frame.x(share), frame.y(0) + 16, "middle", text);
}

std::string box(double x, double y, double width, double height, const std::string& attributes,
                const std::string& title) {
  return format_text(R"(<rect x="{}" y="{}" width="{}" height="{}" {}><title>{}</title></rect>)", at(x), at(y),
                     at(width), at(height), attributes, escape_markup(title));
}

std::string figure(const char* kind, const Frame& frame, const std::string& marks, const std::string& axis,
                   const std::string& caption) {
  return format_text(
      R"(<figure class="{}"><svg role="img" aria-label="{}" viewBox="0 0 {} {}">{}{}</svg><figcaption>{}</figcaption></figure>)",
      kind, kind, frame.x(1) + Frame::kRight, frame.y(0) + Frame::kBottom, marks,
      label(frame.x(0.5), frame.y(0) + 34, "middle", axis), caption);
}

std::string power_of_ten(int exponent) { return exponent == 0 ? "1" : format_text("1e{}", exponent); }

/// A step that gives about `wanted` labels over `count` places.
int64_t label_step(int64_t count, int64_t wanted) { return std::max<int64_t>(1, (count + wanted - 1) / wanted); }

}  // namespace

std::string plot_error_by_depth(const std::vector<Layer>& layers) {
  if (layers.empty()) return "";
  const bool is_lossy = std::ranges::count(layers, LayerStatus::Loses, &Layer::status) > 0;
  int lowest = is_lossy ? -3 : -8;
  int highest = lowest + 3;
  for (const Layer& layer : layers) {
    for (const double error : {layer.own_error, layer.accumulated_error}) {
      if (!(error > 0) || std::isinf(error)) continue;
      lowest = std::min(lowest, std::max(-18, static_cast<int>(std::floor(std::log10(error)))));
      highest = std::max(highest, std::min(3, static_cast<int>(std::ceil(std::log10(error)))));
    }
  }
  // The bottom line stands for no error at all, and an infinite one sits on the top line.
  --lowest;
  const Frame frame{900, 240};
  const auto height_of = [&](double error) {
    return frame.y(std::clamp((std::log10(error) - lowest) / (highest - lowest), 0.0, 1.0));
  };
  const auto share_of = [&](int64_t depth) {
    return (static_cast<double>(depth) + 0.5) / static_cast<double>(layers.size());
  };

  std::string marks;
  for (int exponent = lowest; exponent <= highest; exponent += static_cast<int>(label_step(highest - lowest, 12))) {
    marks += grid_line(frame, static_cast<double>(exponent - lowest) / (highest - lowest),
                       exponent == lowest ? "0" : power_of_ten(exponent));
  }
  std::string line;
  std::string dots;
  for (int64_t depth = 0; depth < std::ssize(layers); ++depth) {
    const Layer& layer = layers[depth];
    const std::string x = at(frame.x(share_of(depth)));
    if (depth % label_step(std::ssize(layers), 12) == 0) marks += tick(frame, share_of(depth), to_string(depth));
    if (layer.other.op.empty()) continue;
    if (!std::isnan(layer.accumulated_error)) line += format_text("{},{} ", x, at(height_of(layer.accumulated_error)));
    const bool at_fault = layer.status == LayerStatus::AtFault;
    const std::string title =
        format_text("{} {}: own error {}", depth, to_string(layer.origin), brief(layer.own_error));
    dots += format_text(
        R"(<a href="#layer-{}"><circle class="{}" cx="{}" cy="{}" r="{}"><title>{}</title></circle></a>)", depth,
        at_fault ? "fault" : "own", x, at(height_of(layer.own_error)), at_fault ? 6 : 3, escape_markup(title));
  }
  return figure(
      "depth", frame, marks + format_text(R"(<polyline class="accumulated" points="{}"/>)", line) + dots, "layer",
      R"(RMS error relative to the layer's values: <span class="key accumulated"></span> accumulated, as both sides run )"
      R"(freely; <span class="key own"></span> the op's own, on equal inputs; <span class="key fault"></span> at fault.)");
}

std::string plot_ranking(const Ranking& ranking) {
  constexpr double kRow = 24;
  // The names stand to the left of the bars, and the figures to their right.
  constexpr double kNames = 0.33;
  constexpr double kBars = 0.53;
  constexpr size_t kLongestName = 48;
  double rest = 1;
  const Frame frame{900, kRow * static_cast<double>(ranking.losses.size() + 1)};
  double y = frame.y(1);
  const auto row = [&](const std::string& name, double share, const char* kind, const std::string& note) {
    const std::string text = format_text("{} {}", as_percent(share), note);
    const double width = std::max(1.0, share * kBars * frame.width);
    const std::string shown = name.size() > kLongestName ? "…" + name.substr(name.size() - kLongestName) : name;
    y += kRow;
    return label(frame.x(kNames) - 8, y - 8, "end", shown) +
           box(frame.x(kNames), y - kRow + 3, width, kRow - 6, format_text(R"(class="{}")", kind), name + ": " + text) +
           label(frame.x(kNames) + width + 6, y - 8, "start", text);
  };
  std::string marks;
  for (const Loss& loss : ranking.losses) {
    const Origin& origin = loss.place.origin;
    const bool is_ordinary = loss.place.cause == Cause::Precision;
    marks += format_text(R"(<a href="#layer-{}">{}</a>)", loss.layer,
                         row(origin.module + " " + origin.op, loss.share, is_ordinary ? "bar" : "fault",
                             is_ordinary ? "" : to_string(loss.place.cause)));
    rest -= loss.share;
  }
  marks += row("all other ops", std::max(0.0, std::round(rest * 1e4) / 1e4), "rest", "");
  return figure("ranking", frame, marks, "share of the outputs' squared error", "");
}

std::string plot_spread(std::span<const TrialReport> examples) {
  constexpr size_t kBins = 60;
  const auto sqnr_of = [](const TrialReport& example) { return -20 * std::log10(example.error); };
  double lowest = HUGE_VAL;
  double highest = -HUGE_VAL;
  for (const TrialReport& example : examples) {
    if (!std::isfinite(sqnr_of(example))) continue;
    lowest = std::min(lowest, std::floor(sqnr_of(example)));
    highest = std::max(highest, std::floor(sqnr_of(example)) + 1);
  }
  if (lowest > highest) return "";
  const double range = highest - lowest;
  std::array<std::array<int64_t, 2>, kBins> bins{};
  int64_t tallest = 0;
  for (const TrialReport& example : examples) {
    const double share = std::clamp((sqnr_of(example) - lowest) / range, 0.0, 1.0);
    auto& [failed, passed] = bins.at(std::min(static_cast<size_t>(share * kBins), kBins - 1));
    ++(passes(example.verdict) ? passed : failed);
    tallest = std::max(tallest, failed + passed);
  }

  const Frame frame{900, 160};
  std::string marks = grid_line(frame, 0, "0") + grid_line(frame, 1, to_string(tallest));
  for (int64_t step = 0; step <= std::llround(range); step += label_step(std::llround(range), 12))
    marks += tick(frame, static_cast<double>(step) / range, to_string(lowest + static_cast<double>(step)));
  for (size_t bin = 0; bin < kBins; ++bin) {
    const double share = static_cast<double>(bin) / kBins;
    double top = frame.y(0);
    for (const auto& [count, kind] : {std::pair(bins[bin][0], "fault"), std::pair(bins[bin][1], "bar")}) {
      if (count == 0) continue;
      const double height = std::max(3.0, frame.height * static_cast<double>(count) / static_cast<double>(tallest));
      top -= height;
      marks += box(frame.x(share) + 1, top, (frame.width / kBins) - 2, height, format_text(R"(class="{}")", kind),
                   format_text("{} from {} dB", count_of(count, "example"), with_digits(lowest + (share * range), 3)));
    }
  }
  return figure(
      "spread", frame, marks, "SQNR in dB",
      R"(How many examples have each signal-to-noise ratio, in their worst output: <span class="key own"></span> )"
      R"(pass, <span class="key fault"></span> fail.)");
}

std::string plot_histogram(const ErrorMap& map) {
  if (map.histogram.empty()) return "";
  const Frame frame{400, 190};
  const int64_t tallest = std::ranges::max(map.histogram);
  const auto bins = static_cast<double>(map.histogram.size());
  std::string marks = grid_line(frame, 0, "0") + grid_line(frame, 1, brief(static_cast<double>(tallest)));
  for (int bin = 0; bin <= std::ssize(map.histogram); ++bin) {
    const std::string from = power_of_ten(map.lowest_exponent + bin);
    if (bin % label_step(std::ssize(map.histogram), 7) == 0) marks += tick(frame, bin / bins, from);
    if (bin == std::ssize(map.histogram) || map.histogram[bin] == 0) continue;
    // A single far-off element is what one looks for, so no bar is too low to see.
    const double height =
        std::max(2.0, frame.height * static_cast<double>(map.histogram[bin]) / static_cast<double>(tallest));
    marks += box(frame.x(bin / bins) + 1, frame.y(0) - height, std::max(1.0, (frame.width / bins) - 2), height,
                 R"(class="bar")",
                 format_text("{} from {} to {}", count_of(map.histogram[bin], "error"), from,
                             power_of_ten(map.lowest_exponent + bin + 1)));
  }
  return figure("histogram", frame, marks, "absolute error",
                "How many values have each size of error, in the worst trial.");
}

std::string plot_heat_map(const ErrorMap& map) {
  if (map.cells.empty()) return "";
  constexpr double kDecades = 3;
  const Frame frame{400, 190};
  double largest = 0;
  for (const double cell : map.cells) largest = std::isfinite(cell) ? std::max(largest, cell) : largest;
  const int64_t width = map.dims.empty() ? 1 : map.dims.back();
  const int64_t height = element_count(map.dims) / width;

  std::string marks = box(frame.x(0), frame.y(1), frame.width, frame.height, R"(class="ground")", "no error");
  for (int row = 0; row < map.rows; ++row) {
    for (int column = 0; column < map.columns; ++column) {
      const double error = map.cells[(row * map.columns) + column];
      if (error == 0) continue;
      const double strength =
          std::isinf(error) ? 1 : std::clamp(1 + (std::log10(error / largest) / kDecades), 0.05, 1.0);
      marks += box(frame.x(static_cast<double>(column) / map.columns),
                   frame.y(1 - (static_cast<double>(row) / map.rows)), frame.width / map.columns,
                   frame.height / map.rows, format_text(R"(class="cell" opacity="{}")", brief(strength)),
                   format_text("from row {}, column {}: {}", row * height / map.rows, column * width / map.columns,
                               brief(error)));
    }
  }
  marks += tick(frame, 0, "0") + tick(frame, 1, to_string(width)) + label(frame.x(0) - 6, frame.y(1) + 8, "end", "0") +
           label(frame.x(0) - 6, frame.y(0), "end", to_string(height));
  return figure("heat-map", frame, marks, "last axis",
                format_text("Where the error lies in {}, with the other axes as rows. Full colour is {}, and it fades "
                            "over three powers of ten.",
                            map.dims, brief(largest)));
}

}  // namespace lockstep::render
