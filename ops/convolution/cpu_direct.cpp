#include "core/system/machine.h"
#include "ops/convolution/cpu.h"
#include "ops/convolution/cpu_patches.h"
#include "ops/cpu/product.h"

namespace lockstep::cpu {
namespace {

using ops::ConvGeometry;
using ops::WindowAxis;

/// Turns each group's [outputs, channels, taps] into panels whose rows go by tap, and then by channel.
struct WeightPacker {
  Threads threads;
  const VectorKernels* vectors;
  Panels panels;
  int64_t groups;
  int64_t taps;

  void operator()(const float* weight, float* packed) const {
    threads.split(groups * panels.count(), panels.stride(), [&](Range items, int /*thread*/) {
      std::vector<float> by_channel(taps > 1 ? panels.stride() : 0);
      for (int64_t item = items.begin; item < items.end; ++item) {
        const Range outputs = panels.columns_of(item % panels.count());
        const Matrix source = {weight + (item / panels.count() * panels.columns + outputs.begin) * panels.depth, 1,
                               panels.depth};
        float* const target = packed + item * panels.stride();
        pack_panel(*vectors, source, {panels.depth, outputs.size(), panels.width}, 0,
                   taps > 1 ? by_channel.data() : target);
        if (taps > 1) order_by_tap(by_channel.data(), target);
      }
    });
  }

  void order_by_tap(const float* by_channel, float* target) const {
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t row = tap; row < panels.depth; row += taps)
        target = std::copy_n(by_channel + row * panels.width, panels.width, target);
    }
  }
};

/// A group reads a small part of each pixel, so all groups take their turn on pixels that stay in the cache.
BlockRows block_rows_for(const ConvGeometry& geometry) {
  constexpr int64_t kFewestRows = 200;
  if (geometry.groups == 1) return {};
  const int64_t floats =
      geometry.input_channels * divide_up(geometry.input_places(), geometry.output_places()) + geometry.output_channels;
  return {.most_rows = std::max(l2_cache_bytes() / 2 / (floats * static_cast<int64_t>(sizeof(float))), kFewestRows),
          .shared_by_products = true};
}

}  // namespace

Patches::Patches(const ConvGeometry& geometry, ScratchLayout& layout) : geometry_(geometry) {
  const auto& axes = geometry.axes;
  pads_ =
      std::ranges::any_of(axes, [](const WindowAxis& axis) { return axis.before != 0 || covered(axis) > axis.input; });
  for (size_t i = 0; i < axes.size(); ++i) sizes_[i] = pads_ ? covered(axes[i]) : axes[i].input;
  const int64_t channels = geometry.input_channels;
  if (pads_)
    padded_ = layout.add<float>(element_count(Dims{geometry.batch, sizes_[0], sizes_[1], sizes_[2], channels}));
  const auto offset = [&](int64_t d, int64_t h, int64_t w) { return ((d * sizes_[1] + h) * sizes_[2] + w) * channels; };

  const bool whole_rows = geometry.groups == 1 && axes[2].dilation == 1;
  run_length_ = whole_rows ? axes[2].kernel * channels : channels / geometry.groups;
  for (int64_t d = 0; d < axes[0].kernel; ++d) {
    for (int64_t h = 0; h < axes[1].kernel; ++h) {
      for (int64_t w = 0; w < (whole_rows ? 1 : axes[2].kernel); ++w) {
        runs_.push_back(offset(d * axes[0].dilation, h * axes[1].dilation, w * axes[2].dilation));
      }
    }
  }

  if (runs_.size() == 1) runs_.clear();

  if (sizes_ == std::array{axes[0].output, axes[1].output, axes[2].output}) return;
  starts_.reserve(geometry.batch * geometry.output_places());
  for (int64_t layer = 0; layer < geometry.batch * axes[0].output; ++layer) {
    const int64_t d = layer / axes[0].output * sizes_[0] + layer % axes[0].output * axes[0].stride;
    for (int64_t h = 0; h < axes[1].output; ++h) {
      for (int64_t w = 0; w < axes[2].output; ++w) starts_.push_back(offset(d, h * axes[1].stride, w * axes[2].stride));
    }
  }
}

Rows Patches::of(const KernelCall& call, const Threads& threads) const {
  const float* x = call.input().data<float>();
  if (pads_) pad(x, padded_.in(call), threads);
  return {pads_ ? padded_.in(call) : x, geometry_.input_channels, starts_.empty() ? nullptr : starts_.data(),
          run_length_, runs_};
}

void Patches::pad(const float* x, float* padded, const Threads& threads) const {
  const auto& axes = geometry_.axes;
  const int64_t channels = geometry_.input_channels;
  const int64_t line = sizes_[2] * channels;
  const int64_t first = std::clamp<int64_t>(axes[2].before, 0, sizes_[2]);
  const int64_t end = std::clamp(axes[2].before + axes[2].input, first, sizes_[2]);
  threads.split(geometry_.batch * sizes_[0] * sizes_[1], line, [&](Range rows, int /*thread*/) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t h = row % sizes_[1] - axes[1].before;
      const int64_t d = row / sizes_[1] % sizes_[0] - axes[0].before;
      const int64_t entry = row / (sizes_[0] * sizes_[1]);
      float* next = padded + row * line;
      if (h >= 0 && h < axes[1].input && d >= 0 && d < axes[0].input && first < end) {
        const int64_t pixel =
            ((entry * axes[0].input + d) * axes[1].input + h) * axes[2].input + first - axes[2].before;
        next = std::copy_n(x + pixel * channels, (end - first) * channels, std::fill_n(next, first * channels, 0.0F));
      }
      std::fill(next, padded + (row + 1) * line, 0.0F);
    }
  });
}

Kernel direct_conv(const Request& request, const FusedConv& conv) {
  const ConvGeometry& geometry = conv.geometry;
  const int64_t groups = geometry.groups;
  const int64_t inputs = geometry.input_channels / groups;
  const Panels panels = {geometry.taps() * inputs, geometry.output_channels / groups, request.vectors->panel_width};
  const WeightPacker packer = {request.threads, request.vectors, panels, groups, geometry.taps()};
  ScratchLayout layout;
  const PackedWeight weight(request, ops::kWeight, format_text("direct {}", groups), groups * panels.floats(), packer,
                            layout);
  const auto patches = std::make_shared<const Patches>(geometry, layout);
  const ProductPlan plan(request, groups, geometry.batch * geometry.output_places(), panels, block_rows_for(geometry));
  const auto run = [=, activation = conv.activation, threads = request.threads](const KernelCall& call) {
    const Product first = {patches->of(call, threads),  weight.in(call),         panels.stride(),
                           call.output().data<float>(), groups * panels.columns, epilogue_of(call, activation)};
    plan.run([&](int64_t group) {
      Product product = first;
      product.a.data += group * inputs;
      product.b += group * panels.floats();
      product.c += group * panels.columns;
      product.epilogue = first.epilogue.from(group * panels.columns, group * panels.columns);
      return product;
    });
  };
  return {run, layout.bytes(), "direct"};
}

}  // namespace lockstep::cpu
