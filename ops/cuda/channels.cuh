#pragma once

#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/launch.cuh"

namespace lockstep::cuda {

template <typename T, int Width, typename Map>
__global__ void __launch_bounds__(kBlock) channels_kernel(int64_t count, Divisor channels, Divisor inner, Elements<T> x,
                                                          Elements<T> second, Elements<T> y, Map map) {
  const int64_t first = thread_number() * Width;
  if (first >= count) return;
  Pack<T, Width> values = x.template load<Width>(first);
  const Pack<T, Width> others = second ? second.template load<Width>(first) : Pack<T, Width>{};
  auto [run, place] = inner.divide(first);
  int64_t channel = channels.divide(run).remainder;
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    values[i] = map(values[i], others[i], channel);
    if (++place < inner.value()) continue;
    place = 0;
    channel = channel + 1 < channels.value() ? channel + 1 : 0;
  }
  y.store(first, values);
}

/// `y = map(x, second or 0, the position along axis)` for each element, with `map = make_map(T{})` for the type
/// that the dtype computes in. `y` may be `x`.
template <typename MakeMap>
void map_with_channels(Gpu& gpu, const Tensor& x, const Tensor& second, int64_t axis, const Tensor& y,
                       MakeMap make_map) {
  const ops::AxisSplit split(y.dims(), axis);
  visit_packed(y.dtype(), y.count() % 4 == 0, [&]<typename T, int Width>(Pack<T, Width>) {
    const auto map = make_map(T{});
    launch(gpu, channels_kernel<T, Width, std::remove_const_t<decltype(map)>>, {ceil_div(y.count(), kBlock * Width)},
           y.count(), Divisor(split.length), Divisor(split.inner), Elements<T>(x), Elements<T>(second), Elements<T>(y),
           map);
  });
}

}  // namespace lockstep::cuda
