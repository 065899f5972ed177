#include "ops/plain.h"

#include <cmath>
#include <limits>
#include <vector>

#include "ops/pooling/geometry.h"
#include "ops/pooling/rules.h"

namespace lockstep::ops {
namespace {

using Window = std::array<PoolWindow, kSpatialAxes>;
using WindowTables = std::array<std::vector<PoolWindow>, kSpatialAxes>;

/// Where one channel of one entry lies in a tensor of either layout.
struct Plane {
  int64_t start;
  int64_t stride;

  int64_t at(int64_t place) const { return start + place * stride; }
};

Plane plane_of(const PoolGeometry& geometry, int64_t number, int64_t places) {
  if (!geometry.channels_last) return {number * places, 1};
  return {number / geometry.channels * geometry.channels * places + number % geometry.channels, geometry.channels};
}

WindowTables tables_of(const PoolGeometry& geometry) {
  WindowTables tables;
  for (int64_t i = 0; i < kSpatialAxes; ++i) {
    const WindowAxis& axis = geometry.axes[i];
    for (int64_t place = 0; place < axis.output; ++place) tables[i].push_back(pool_window(axis, place));
  }
  return tables;
}

/// Calls `visit(window, input plane, output offset)` for each window of each plane; `tables(plane)` places them.
template <typename Tables, typename Visit>
void for_each_window(const PoolGeometry& geometry, Tables tables, Visit visit) {
  for (int64_t number = 0; number < geometry.batch * geometry.channels; ++number) {
    const WindowTables& windows = tables(number);
    const Plane input = plane_of(geometry, number, geometry.input_places());
    const Plane output = plane_of(geometry, number, geometry.output_places());
    int64_t place = 0;
    for (const PoolWindow& depth : windows[0]) {
      for (const PoolWindow& row : windows[1]) {
        for (const PoolWindow& column : windows[2]) visit(Window{depth, row, column}, input, output.at(place++));
      }
    }
  }
}

auto same_for_all_planes(const PoolGeometry& geometry) {
  return [tables = tables_of(geometry)](int64_t /*plane*/) -> const WindowTables& { return tables; };
}

template <typename Visit>
void for_each_place(const PoolGeometry& geometry, const Window& window, Visit visit) {
  const auto at = [&](int axis, int64_t tap) { return window[axis].start + tap * geometry.axes[axis].dilation; };
  for (int64_t d = 0; d < window[0].count; ++d) {
    for (int64_t h = 0; h < window[1].count; ++h) {
      const int64_t row = (at(0, d) * geometry.axes[1].input + at(1, h)) * geometry.axes[2].input;
      for (int64_t w = 0; w < window[2].count; ++w) visit(row + at(2, w));
    }
  }
}

double divisor_of(const PoolGeometry& geometry, const Window& window) {
  if (geometry.divisor != 0) return static_cast<double>(geometry.divisor);
  double count = 1;
  for (const PoolWindow& part : window) {
    count *= static_cast<double>(geometry.count_include_pad ? part.padded_count : part.count);
  }
  return count > 0 ? count : 1;
}

template <typename T, typename Tables>
void pool_maxima(const KernelCall& call, const PoolGeometry& geometry, Tables tables, T lowest) {
  const Reader<T> x(call.input());
  const Writer<T> y(call.output(0));
  auto* indices = call.output(1).data<int64_t>();
  for_each_window(geometry, tables, [&](const Window& window, const Plane& plane, int64_t target) {
    T best = lowest;
    int64_t index = -1;
    for_each_place(geometry, window, [&](int64_t place) {
      const T value = x[plane.at(place)];
      if (index < 0 || value > best || std::isnan(value)) {
        best = value;
        index = place;
      }
    });
    y[target] = best;
    indices[target] = index;
  });
}

std::vector<PoolWindow> fractional_windows(const FractionalAxis& axis, double u, DType rounding) {
  if (!axis.takes(u)) throw Error::bad_input("fractional_max_pool takes samples from 0 to 1, but got {}", u);
  std::vector<PoolWindow> windows;
  for (int64_t place = 0; place < axis.output; ++place) {
    windows.push_back(axis.window(place, u, [&](double value) { return round_to(rounding, value); }));
    if (!axis.holds(windows.back())) {
      throw Error::bad_input(
          "fractional_max_pool cannot place window {} of {} in an axis of {}: {} rounds too coarsely", place,
          axis.output, axis.input, rounding);
    }
  }
  return windows;
}

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

}  // namespace

void max_pool_plain(const KernelCall& call, const MaxPoolAttributes& /*attributes*/) {
  const PoolGeometry geometry = PoolGeometry::of(call.node());
  const DType dtype = call.input().dtype();
  if (is_floating(dtype)) {
    pool_maxima(call, geometry, same_for_all_planes(geometry), kMinusInfinity);
  } else {
    pool_maxima(call, geometry, same_for_all_planes(geometry), integer_limits(dtype).lowest);
  }
}

void average_pool_plain(const KernelCall& call, const AveragePoolAttributes& /*attributes*/) {
  const PoolGeometry geometry = PoolGeometry::of(call.node());
  const Reader<double> x(call.input());
  const Writer<double> y(call.output());
  for_each_window(geometry, same_for_all_planes(geometry),
                  [&](const Window& window, const Plane& plane, int64_t target) {
                    double total = 0;
                    for_each_place(geometry, window, [&](int64_t place) { total += x[plane.at(place)]; });
                    y[target] = total / divisor_of(geometry, window);
                  });
}

void average_unpool_plain(const KernelCall& call, const AverageUnpoolAttributes& /*attributes*/) {
  const PoolGeometry geometry = PoolGeometry::of(call.node());
  const Reader<double> x(call.input());
  const Writer<double> y(call.output());
  for_each_window(geometry, same_for_all_planes(geometry),
                  [&](const Window& window, const Plane& plane, int64_t source) {
                    const double share = x[source] / divisor_of(geometry, window);
                    for_each_place(geometry, window, [&](int64_t place) { y[plane.at(place)] += share; });
                  });
}

void fractional_max_pool_plain(const KernelCall& call, const FractionalMaxPoolAttributes& attributes) {
  const FractionalGeometry fractional = FractionalGeometry::of(call.node());
  PoolGeometry geometry = {.batch = fractional.batch, .channels = fractional.channels};
  for (int64_t i = 0; i < kSpatialAxes; ++i) geometry.axes[i] = {fractional.axes[i].input, fractional.axes[i].output};
  const std::vector<double> samples = attributes.random_u ? std::vector{*attributes.random_u} : call.input(1).reals();
  const auto tables = [&](int64_t plane) {
    WindowTables windows;
    for (int64_t i = 0; i < kSpatialAxes; ++i) {
      const int64_t axis = i - (kSpatialAxes - fractional.rank);
      const double u = axis < 0 ? 0 : samples[samples.size() == 1 ? 0 : plane * fractional.rank + axis];
      windows[i] = fractional_windows(fractional.axes[i], u, fractional.rounding);
    }
    return windows;
  };
  pool_maxima(call, geometry, tables, kMinusInfinity);
}

}  // namespace lockstep::ops
