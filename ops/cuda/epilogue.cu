// The epilogue as a pass of its own, behind a library's product or convolution.

#include "ops/cuda/channels.cuh"
#include "ops/cuda/epilogue.cuh"

namespace lockstep::cuda {
namespace {

constexpr int kWidth = 8;
/// One alone would leave too few loads in flight.
constexpr int kPacks = 2;

/// For 16-bit elements whose channels come last, in whole packs.
template <typename Stored>
__global__ void __launch_bounds__(kBlock)
    packed_kernel(int packs, SmallDivisor packs_per_row, Elements<float> scale, Elements<float> bias,
                  const Stored* sums, const Stored* residual, HalfActivation activation, Stored* y) {
  const auto pack_of = [&](int item) { return static_cast<int>((blockIdx.x * kPacks + item) * kBlock + threadIdx.x); };
  FullPack<Stored> stored[kPacks] = {};
  FullPack<Stored> added[kPacks] = {};
#pragma unroll
  for (int item = 0; item < kPacks; ++item) {
    if (pack_of(item) >= packs) continue;
    stored[item] = load_pack<kWidth>(sums + int64_t{pack_of(item)} * kWidth);
    if (residual != nullptr) added[item] = load_pack<kWidth>(residual + int64_t{pack_of(item)} * kWidth);
  }
#pragma unroll
  for (int item = 0; item < kPacks; ++item) {
    if (pack_of(item) >= packs) continue;
    const int channel = packs_per_row.divide(pack_of(item)).remainder * kWidth;
    Pack<float, kWidth> values = widened(stored[item]);
    if (scale) {
      const auto factors = scale.load<kWidth>(channel);
      for (int i = 0; i < kWidth; ++i) values[i] *= factors[i];
    }
    if (bias) {
      const auto terms = bias.load<kWidth>(channel);
      for (int i = 0; i < kWidth; ++i) values[i] += terms[i];
    }
    if (residual != nullptr) {
      for (int i = 0; i < kWidth; ++i) values[i] += static_cast<float>(added[item][i]);
    }
    activation(values.items);
    store_pack(y + int64_t{pack_of(item)} * kWidth, values);
  }
}

}  // namespace

void Epilogue::apply(Gpu& gpu, const Tensor& y, int64_t axis) const {
  if (scale || bias || residual || activation.kind != ops::Activation::Kind::None) apply(gpu, y, y, axis);
}

void Epilogue::apply(Gpu& gpu, const Tensor& sums, const Tensor& y, int64_t axis) const {
  const int64_t packs = y.count() / kWidth;
  if (!is_half(sums.dtype()) || axis != -1 || y.dim(-1) % kWidth != 0 || packs > INT32_MAX / 2)
    return map_with_channels(gpu, sums, residual, axis, y, [&]<typename T>(T) { return ElementEpilogue<T>(*this); });
  visit_half(y.dtype(), [&]<typename Stored>(Stored) {
    launch(gpu, packed_kernel<Stored>, {ceil_div(packs, kPacks * kBlock)}, static_cast<int>(packs),
           SmallDivisor(y.dim(-1) / kWidth), Elements<float>(scale), Elements<float>(bias), sums.data<Stored>(),
           residual.data<Stored>(), HalfActivation(activation), y.data<Stored>());
  });
}

}  // namespace lockstep::cuda
