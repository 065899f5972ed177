// Convolution and its two gradients as products with a matrix of patches, a block of which is written out at a time.
#include "ops/convolution/cpu.h"
#include "ops/convolution/ops.h"
#include "ops/cpu/eigen_product.h"

namespace lockstep::cpu {
namespace {

/// The output pixels in a block of patches, and about how many rows it has where channels are shared out.
constexpr int64_t kPlaces = 192;
constexpr int64_t kRows = 256;

template <typename T>
class PatchProducts {
 public:
  PatchProducts(const ops::ConvGeometry& geometry, const Threads& threads)
      : geometry_(geometry),
        threads_(threads),
        inputs_(geometry.input_channels / geometry.groups),
        outputs_(geometry.output_channels / geometry.groups),
        taps_(geometry.taps()),
        places_(geometry.output_places()),
        place_blocks_(divide_up(places_, kPlaces)),
        channel_block_(std::min(inputs_, divide_up(kRows, taps_))),
        channel_blocks_(divide_up(inputs_, channel_block_)) {}

  void convolve(const KernelCall& call) const {
    for_each(geometry_.batch * geometry_.groups * place_blocks_, inputs_, [&](int64_t item, T* patches) {
      const int64_t image = item / place_blocks_;
      const int64_t group = image % geometry_.groups;
      const Range places = Range{0, places_}.block(item % place_blocks_, kPlaces);
      gather(call.input().data<T>() + image * inputs_ * geometry_.input_places(), inputs_, places, patches);
      T* const y = call.output().data<T>() + image * outputs_ * places_ + places.begin;
      for (int64_t i = 0; i < outputs_; ++i)
        std::fill_n(y + i * places_, places.size(), bias_of(call, group * outputs_ + i));
      add_product<T>({outputs_, places.size(), inputs_ * taps_}, weight_of(call, group), {patches, places.size()}, y,
                     places_);
    });
  }

  void transpose(const KernelCall& call) const {
    const int64_t plane = geometry_.input_places();
    for_each(geometry_.batch * geometry_.groups * channel_blocks_, channel_block_, [&](int64_t item, T* patches) {
      const int64_t image = item / channel_blocks_;
      const int64_t group = image % geometry_.groups;
      const Range channels = Range{0, inputs_}.block(item % channel_blocks_, channel_block_);
      T* const y = call.output().data<T>() + (image * inputs_ + channels.begin) * plane;
      for (int64_t i = 0; i < channels.size(); ++i)
        std::fill_n(y + i * plane, plane, bias_of(call, group * inputs_ + channels.begin + i));
      MatrixView<T> weight = weight_of(call, group).from(0, channels.begin * taps_);
      weight.transposed = true;
      for (int64_t block = 0; block < place_blocks_; ++block) {
        const Range places = Range{0, places_}.block(block, kPlaces);
        const MatrixView<T> x = {call.input().data<T>() + image * outputs_ * places_ + places.begin, places_};
        std::fill_n(patches, channels.size() * taps_ * places.size(), T{0});
        add_product<T>({channels.size() * taps_, places.size(), outputs_}, weight, x, patches, places.size());
        for_each_element(channels.size(), places,
                         [&](int64_t in_patches, int64_t in_image) { y[in_image] += patches[in_patches]; });
      }
    });
  }

  void weight_gradient(const KernelCall& call) const {
    const int64_t depth = inputs_ * taps_;
    std::fill_n(call.output().data<T>(), call.output().count(), T{0});
    for_each(geometry_.groups * channel_blocks_, channel_block_, [&](int64_t item, T* patches) {
      const int64_t group = item / channel_blocks_;
      const Range channels = Range{0, inputs_}.block(item % channel_blocks_, channel_block_);
      T* const weight = call.output().data<T>() + group * outputs_ * depth + channels.begin * taps_;
      for (int64_t block = 0; block < geometry_.batch * place_blocks_; ++block) {
        const int64_t image = block / place_blocks_ * geometry_.groups + group;
        const Range places = Range{0, places_}.block(block % place_blocks_, kPlaces);
        gather(call.input(0).data<T>() + (image * inputs_ + channels.begin) * geometry_.input_places(), channels.size(),
               places, patches);
        const MatrixView<T> upstream = {call.input(1).data<T>() + image * outputs_ * places_ + places.begin, places_};
        add_product<T>({outputs_, channels.size() * taps_, places.size()}, upstream, {patches, places.size(), true},
                       weight, depth);
      }
    });
  }

 private:
  static T bias_of(const KernelCall& call, int64_t channel) {
    return call.input(2) ? call.input(2).data<T>()[channel] : 0;
  }

  MatrixView<T> weight_of(const KernelCall& call, int64_t group) const {
    return {call.input(1).data<T>() + group * outputs_ * inputs_ * taps_, inputs_ * taps_};
  }

  /// Calls `action(item, patches)` with room for a block of patches of that many channels.
  template <typename Action>
  void for_each(int64_t items, int64_t channels, const Action& action) const {
    const int64_t work = geometry_.batch * geometry_.output_channels * places_ * inputs_ * taps_;
    threads_.split(items, divide_up(work, items), [&](Range own, int /*thread*/) {
      std::vector<T> patches(channels * taps_ * std::min(places_, kPlaces));
      for (int64_t item = own.begin; item < own.end; ++item) action(item, patches.data());
    });
  }

  void gather(const T* x, int64_t channels, Range places, T* patches) const {
    std::fill_n(patches, channels * taps_ * places.size(), T{0});
    for_each_element(channels, places,
                     [&](int64_t in_patches, int64_t in_image) { patches[in_patches] = x[in_image]; });
  }

  /// Calls `visit(offset in the patches, offset in the image)` for each element that is no padding.
  template <typename Visit>
  void for_each_element(int64_t channels, Range places, const Visit& visit) const {
    std::vector<int64_t> sources(places.size());
    for (int64_t tap = 0; tap < taps_; ++tap) {
      for (int64_t i = 0; i < places.size(); ++i) sources[i] = source_of(tap, places.begin + i);
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t row = (channel * taps_ + tap) * places.size();
        const int64_t plane = channel * geometry_.input_places();
        for (int64_t i = 0; i < places.size(); ++i) {
          if (sources[i] >= 0) visit(row + i, plane + sources[i]);
        }
      }
    }
  }

  /// The input pixel that a tap of a window reads, or -1 in the padding.
  int64_t source_of(int64_t tap, int64_t place) const {
    int64_t source = 0;
    int64_t stride = 1;
    for (int64_t i = ops::kSpatialAxes - 1; i >= ops::kSpatialAxes - geometry_.rank; --i) {
      const ops::WindowAxis& axis = geometry_.axes[i];
      const int64_t position = place % axis.output * axis.stride + tap % axis.kernel * axis.dilation - axis.before;
      if (position < 0 || position >= axis.input) return -1;
      source += position * stride;
      stride *= axis.input;
      place /= axis.output;
      tap /= axis.kernel;
    }
    return source;
  }

  ops::ConvGeometry geometry_;
  Threads threads_;
  /// The channels of one group.
  int64_t inputs_;
  int64_t outputs_;
  int64_t taps_;
  int64_t places_;
  int64_t place_blocks_;
  int64_t channel_block_;
  int64_t channel_blocks_;
};

template <typename T>
Kernel kernel_for(const Request& request, const ops::ConvGeometry& geometry) {
  const OpDef* op = &request.node.op();
  const auto method = op == &ops::conv_op()             ? &PatchProducts<T>::convolve
                      : op == &ops::conv_transpose_op() ? &PatchProducts<T>::transpose
                                                        : &PatchProducts<T>::weight_gradient;
  const PatchProducts<T> products(geometry, request.threads);
  return {.run = [products, method](const KernelCall& call) { (products.*method)(call); }, .name = "eigen"};
}

}  // namespace

Kernel eigen_conv(const Request& request) {
  const auto geometry = ops::ConvGeometry::of(request.node);
  if (geometry.channels_last) return {};
  if (request.dtype() == DType::F32) return kernel_for<float>(request, geometry);
  return request.dtype() == DType::F64 ? kernel_for<double>(request, geometry) : Kernel();
}

}  // namespace lockstep::cpu
