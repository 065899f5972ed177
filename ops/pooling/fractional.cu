// Fractional pooling places its windows in each call, since its samples are an input.

#include "ops/cuda/elements.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/pooling/ops.h"
#include "ops/pooling/windows.cuh"

namespace lockstep::cuda {
namespace {

/// Fills a table for each of `planes`, rounding each step just as the host does.
void place_fractional_windows(const KernelCall& call, Gpu& gpu, const ops::FractionalGeometry& geometry, int64_t planes,
                              int entries, Span* spans) {
  const Fault bad_sample = gpu.fault(call.node(), "fractional_max_pool takes samples from 0 to 1");
  const Fault misplaced =
      gpu.fault(call.node(),
                "fractional_max_pool cannot place window {}: " + to_string(geometry.rounding) + " rounds too coarsely");
  const double given = ops::FractionalMaxPoolAttributes::of(call.node()).random_u.value_or(0);
  const Elements<double> samples(call.input(1));
  const bool is_one_sample = !call.input(1) || call.input(1).count() == 1;
  const Elements<double> precision(nullptr, geometry.rounding);
  const Divisor per_plane(entries);
  for_each(gpu, planes * entries, [=] __device__(int64_t number) {
    int64_t plane = number;
    int64_t place = per_plane.peel(plane);
    int axis = 0;
    while (place >= geometry.axes[axis].output) place -= geometry.axes[axis++].output;
    const int64_t own_axis = axis - (kSpatialAxes - geometry.rank);
    spans[number] = {0, 1};
    if (own_axis < 0) return;
    const double u = samples ? samples[is_one_sample ? 0 : plane * geometry.rank + own_axis] : given;
    if (!geometry.axes[axis].takes(u)) return raise(bad_sample);
    const ops::PoolWindow window = geometry.axes[axis].window(place, u, [&](double x) { return precision.rounded(x); });
    if (!geometry.axes[axis].holds(window)) return raise(misplaced, place);
    spans[number] = {static_cast<int>(window.start), static_cast<int>(window.count)};
  });
}

}  // namespace

Kernel prepare_fractional_max_pool(const KernelSetup& setup, Gpu& gpu) {
  const auto fractional = ops::FractionalGeometry::of(setup.node);
  PoolGeometry geometry{.batch = fractional.batch, .channels = fractional.channels, .rank = fractional.rank};
  Windows windows;
  int64_t entries = 0;
  for (int i = 0; i < kSpatialAxes; ++i) {
    const ops::FractionalAxis& axis = fractional.axes[i];
    geometry.axes[i] = {axis.input, axis.output};
    entries += axis.output;
    // Rounding can widen a disjoint window: by one element at most, while the precision tells all places apart.
    const bool is_fine = float_limits(fractional.rounding).epsilon * static_cast<double>(axis.input) < 0.125;
    const int64_t widest = is_fine ? ceil_div(axis.input, axis.output) + 1 : axis.input;
    windows.most[i] = static_cast<int>(axis.kernel > 0 ? axis.kernel : widest);
  }
  if (!fits_tables(geometry)) return {};
  const Value samples = setup.node.input(1);
  const int64_t planes = samples && samples.rank() > 0 ? geometry.batch * geometry.channels : 1;
  windows.plane_stride = planes > 1 ? static_cast<int>(entries) : 0;
  const auto run = [=, &gpu, wants_indices = bool{setup.used_outputs[1]}](const KernelCall& call) {
    auto* const spans = static_cast<Span*>(call.scratch());
    place_fractional_windows(call, gpu, fractional, planes, static_cast<int>(entries), spans);
    Windows placed = windows;
    placed.spans = spans;
    max_pool(call, gpu, geometry, placed, wants_indices ? call.output(1).data<int64_t>() : nullptr);
  };
  return {.run = run, .scratch_bytes = planes * entries * int64_t{sizeof(Span)}};
}

}  // namespace lockstep::cuda
