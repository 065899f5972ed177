#include "parity/engines/draw_tape.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/text.h"
#include "parity/verdict/statistics.h"

namespace lockstep {
namespace {

/// One side may hold a parameter as a float, and the other as a double.
constexpr double kParameterTolerance = 2e-7;

bool same_parameters(const Draw& a, const Draw& b) {
  if (a.parameters.size() != b.parameters.size()) return true;
  return std::ranges::equal(a.parameters, b.parameters, [](double x, double y) {
    return x == y || std::abs(x - y) <= kParameterTolerance * std::max(std::abs(x), std::abs(y));
  });
}

bool same_operands(const Draw& a, const Draw& b) {
  if (a.operands.size() != b.operands.size()) return true;
  return std::ranges::equal(a.operands, b.operands, [](const Tensor& x, const Tensor& y) {
    if (x.count() != y.count()) return true;
    // Operands carry the rounding of everything before them, which the square root leaves room for.
    const double epsilon = std::max(epsilon_of(x.dtype()), epsilon_of(y.dtype()));
    return distance(x, y.to(x.dtype())).relative() <= std::sqrt(epsilon);
  });
}

}  // namespace

DrawTape::DrawTape(uint64_t seed, std::vector<Draw> recorded)
    : seed_(seed), replays_(true), draws_(std::move(recorded)), replayed_(draws_.size(), false) {}

void DrawTape::record(Draw draw) {
  draws_.push_back(std::move(draw));
  replayed_.push_back(false);
}

size_t DrawTape::counterpart_of(const Draw& wanted) const {
  size_t first_fit = draws_.size();
  for (size_t i = first_unreplayed_; i < draws_.size(); ++i) {
    const Draw& draw = draws_[i];
    if (replayed_[i] || draw.distribution != wanted.distribution || draw.values.count() != wanted.values.count())
      continue;
    const bool same_site = draw.site.instruction == wanted.site.instruction && draw.site.op == wanted.site.op;
    if (same_site || draw.site.op.empty()) return i;
    first_fit = std::min(first_fit, i);
  }
  return first_fit;
}

Tensor DrawTape::replay(const Draw& wanted) {
  const size_t found = counterpart_of(wanted);
  if (found == draws_.size()) {
    conflicts_.push_back({wanted.site, wanted.distribution,
                          format_text("the reference makes no {} draw of {} to pair with this one", wanted.distribution,
                                      to_string(wanted.values))});
    return {};
  }
  replayed_[found] = true;
  while (first_unreplayed_ < draws_.size() && replayed_[first_unreplayed_]) ++first_unreplayed_;

  Draw& draw = draws_[found];
  // A reference that runs as a whole does not know where it is.
  if (draw.site.op.empty()) draw.site = wanted.site;
  if (!same_parameters(draw, wanted)) {
    conflicts_.push_back({draw.site, draw.distribution,
                          format_text("the reference draws from {}{}, and the other side from {}{}", draw.distribution,
                                      draw.parameters, wanted.distribution, wanted.parameters),
                          true});
  } else if (!same_operands(draw, wanted)) {
    conflicts_.push_back({draw.site, draw.distribution,
                          format_text("the two sides give their {} draw different operands", draw.distribution), true});
  }
  return draw.values.to(wanted.values.dtype()).reshaped(wanted.values.dims());
}

std::vector<DrawConflict> DrawTape::conflicts() const {
  std::vector<DrawConflict> all = conflicts_;
  for (size_t i = first_unreplayed_; replays_ && i < draws_.size(); ++i) {
    if (replayed_[i]) continue;
    all.push_back({draws_[i].site, draws_[i].distribution,
                   format_text("the other side makes no {} draw of {} to pair with the reference's",
                               draws_[i].distribution, to_string(draws_[i].values))});
  }
  return all;
}

}  // namespace lockstep
