#pragma once

#include <span>
#include <string>
#include <vector>

#include "parity/report/report.h"

// The page's figures as inline SVG, coloured by its style sheet. Each is empty where there is nothing to draw.
namespace lockstep::render {

/// Each layer's own and accumulated error, on a logarithmic axis.
std::string plot_error_by_depth(const std::vector<Layer>& layers);
/// Each op's share of the outputs' error.
std::string plot_ranking(const Ranking& ranking);
/// How many examples have each size of error.
std::string plot_spread(std::span<const TrialReport> examples);
std::string plot_histogram(const ErrorMap& map);
std::string plot_heat_map(const ErrorMap& map);

}  // namespace lockstep::render
