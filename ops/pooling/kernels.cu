// Pooling and unpooling with windows that sizes alone decide.

#include "ops/cuda/elements.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/primitives.h"
#include "ops/pooling/ops.h"
#include "ops/pooling/windows.cuh"

namespace lockstep::cuda {
namespace {

template <typename T>
std::shared_ptr<const T> upload_table(const Gpu& gpu, const std::vector<T>& table) {
  return std::static_pointer_cast<const T>(gpu.upload(table.data(), std::ssize(table) * sizeof(T)));
}

/// The windows that sizes alone decide, on the card.
class FixedWindows {
 public:
  FixedWindows(const Gpu& gpu, const PoolGeometry& geometry) {
    std::vector<Span> spans;
    std::vector<double> divisors;
    for (int axis = 0; axis < kSpatialAxes; ++axis) {
      for (int64_t place = 0; place < geometry.axes[axis].output; ++place) {
        const ops::PoolWindow window = ops::pool_window(geometry.axes[axis], place);
        spans.push_back({static_cast<int>(window.start), static_cast<int>(window.count)});
        most_[axis] = std::max(most_[axis], spans.back().count);
        const int64_t own = std::max<int64_t>(geometry.count_include_pad ? window.padded_count : window.count, 1);
        divisors.push_back(static_cast<double>(geometry.divisor == 0 ? own : (axis == 0 ? geometry.divisor : 1)));
      }
    }
    spans_ = upload_table(gpu, spans);
    divisors_ = upload_table(gpu, divisors);
  }

  Windows view() const { return {spans_.get(), 0, divisors_.get(), most_}; }

 private:
  std::shared_ptr<const Span> spans_;
  std::shared_ptr<const double> divisors_;
  Extents most_{};
};

/// One window that is the whole plane deserves more than one thread. No kernel for any other pooling.
Kernel make_global(const Node& node, Gpu& gpu, const PoolGeometry& geometry, Reduction reduction) {
  for (const ops::WindowAxis& axis : geometry.axes) {
    if (!ops::pools_globally(axis) || axis.input == 0 || geometry.divisor != 0) return {};
  }
  const int64_t inner = geometry.channels_last ? geometry.channels : 1;
  const Dims dims{geometry.batch * geometry.channels / inner, geometry.input_places(), inner};
  return make_reduction(gpu, reduction, node.input().dtype(), dims, {false, true, false});
}

template <bool IsMax>
Kernel prepare_pool(const KernelSetup& setup, Gpu& gpu) {
  const PoolGeometry geometry = PoolGeometry::of(setup.node);
  const bool wants_indices = IsMax && setup.used_outputs[1];
  if (!wants_indices) {
    if (Kernel global = make_global(setup.node, gpu, geometry, IsMax ? Reduction::Max : Reduction::Mean)) return global;
  }
  if (!fits_tables(geometry)) return {};
  return {.run = [=, &gpu, windows = FixedWindows(gpu, geometry)](const KernelCall& call) {
    if (!IsMax) return average_pool(call, gpu, geometry, windows.view());
    max_pool(call, gpu, geometry, windows.view(), wants_indices ? call.output(1).data<int64_t>() : nullptr);
  }};
}

/// Each element gathers from the windows that hold it; `holders` says which may.
void unpool(const KernelCall& call, Gpu& gpu, const PoolGeometry& geometry, const Windows& windows,
            const Span* holders) {
  const Places<int64_t> places(geometry, &ops::WindowAxis::input);
  const Elements<double> x(call.input());
  const Elements<double> y(call.output());
  for_each(gpu, call.output().count(), [=] __device__(int64_t number) {
    const auto place = places.find(number);
    const auto& axes = geometry.axes;
    const int64_t first_window[] = {0, axes[0].output, axes[0].output + axes[1].output};
    const int64_t first_element[] = {0, axes[0].input, axes[0].input + axes[1].input};
    const Span spans[] = {holders[place.entries[0]], holders[place.entries[1]], holders[place.entries[2]]};
    double total = 0;
    for_each_tap<0, 0>(spans[0], spans[1], spans[2], [&](bool /*is_inside*/, int d, int h, int w) {
      const int taps[] = {d, h, w};
      int64_t source = place.plane;
      double divisor = 1;
#pragma unroll
      for (int axis = 0; axis < kSpatialAxes; ++axis) {
        const int holder = spans[axis].start + taps[axis];
        const Span window = windows.spans[first_window[axis] + holder];
        const int distance = static_cast<int>(place.entries[axis] - first_element[axis]) - window.start;
        const int dilation = static_cast<int>(std::min(axes[axis].dilation, axes[axis].input));
        if (distance < 0 || distance % dilation != 0 || distance / dilation >= window.count) return;
        source = source * axes[axis].output + holder;
        divisor *= windows.divisors[first_window[axis] + holder];
      }
      total += x[source * places.channels.value() + place.channel] / divisor;
    });
    y.store(number, total);
  });
}

Kernel prepare_average_unpool(const KernelSetup& setup, Gpu& gpu) {
  const PoolGeometry geometry = PoolGeometry::of(setup.node);
  if (!fits_tables(geometry)) return {};
  std::vector<Span> holders;
  for (const ops::WindowAxis& axis : geometry.axes) {
    const size_t first = holders.size();
    holders.resize(first + axis.input);
    for (int place = 0; place < axis.output; ++place) {
      const ops::PoolWindow window = ops::pool_window(axis, place);
      for (int64_t tap = 0; tap < window.count; ++tap) {
        Span& span = holders[first + window.start + tap * axis.dilation];
        if (span.count == 0) span.start = place;
        span.count = place + 1 - span.start;
      }
    }
  }
  return {.run = [&gpu, geometry, windows = FixedWindows(gpu, geometry), table = upload_table(gpu, holders)](
                     const KernelCall& call) { unpool(call, gpu, geometry, windows.view(), table.get()); }};
}

}  // namespace

void add_pooling_kernels(KernelTable& table) {
  table.add(ops::max_pool_op(), prepare_pool<true>);
  table.add(ops::average_pool_op(), prepare_pool<false>);
  table.add(ops::average_unpool_op(), prepare_average_unpool);
  table.add(ops::fractional_max_pool_op(), prepare_fractional_max_pool);
}

}  // namespace lockstep::cuda
