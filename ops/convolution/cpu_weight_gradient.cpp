// A weight's gradient is a product whose sums run over the output pixels. With the input's channels moved to the
// front, the inputs that one weight has met lie in runs along the rows of the image, and are read where they lie.
#include "ops/convolution/cpu.h"
#include "ops/cpu/box.h"
#include "ops/cpu/product.h"

namespace lockstep::cpu {
namespace {

using ops::kSpatialAxes;
using ops::WindowAxis;

/// The pixels that are summed at a time, so that their panels stay in the cache.
constexpr int64_t kChunkPixels = 768;

class WeightGradient {
 public:
  WeightGradient(const Request& request, const ops::ConvGeometry& geometry)
      : threads_(request.threads),
        vectors_(request.vectors),
        geometry_(geometry),
        rows_(geometry.input_channels / geometry.groups * geometry.taps()),
        outputs_(geometry.output_channels / geometry.groups),
        width_(geometry.axes[2].output),
        chunk_runs_(divide_up(kChunkPixels, width_)),
        plan_(request, geometry.groups, rows_, panels_for(chunk_runs_)),
        last_plan_(request, geometry.groups, rows_, panels_for((run_count() - 1) % chunk_runs_ + 1)),
        to_weight_({geometry.output_channels, rows_}, sizeof(float), {1, geometry.output_channels}, {rows_, 1},
                   vectors_) {
    lay_out_planes();
    planes_ = layout_.add<float>(plane_floats_);
    packed_ = layout_.add<float>(geometry.groups * panels_for(chunk_runs_).floats());
    sums_ = layout_.add<float>(rows_ * geometry.output_channels);
  }

  int64_t scratch_bytes() const { return layout_.bytes(); }

  void run(const KernelCall& call) const {
    float* const planes = planes_.in(call);
    threads_.split(plane_floats_, 1,
                   [&](Range part, int /*thread*/) { std::fill_n(planes + part.begin, part.size(), 0.0F); });
    for (const Phase& phase : phases_) {
      phase.box.run(call.input(0).data() + phase.from * sizeof(float), reinterpret_cast<std::byte*>(planes + phase.to),
                    threads_);
    }
    for (int64_t chunk = 0; chunk * chunk_runs_ < run_count(); ++chunk)
      add_chunk(call, Range{0, run_count()}.block(chunk, chunk_runs_));
    to_weight_.run(reinterpret_cast<const std::byte*>(sums_.in(call)), call.output().data(), threads_);
  }

 private:
  /// The input's columns that are equal modulo the stride. They lie side by side in a row of a plane.
  struct Phase {
    int64_t from;
    int64_t to;
    BoxCopy box;
  };

  int64_t run_count() const { return geometry_.batch * geometry_.output_places() / width_; }
  Panels panels_for(int64_t runs) const { return {runs * width_, outputs_, vectors_->panel_width}; }

  /// The planes are [channel, batch, depth, height, phase, column], padded with zeros.
  void lay_out_planes() {
    const auto& [deep, high, wide] = geometry_.axes;
    const int64_t columns = divide_up(covered(wide), wide.stride);
    const Dims dims = {geometry_.input_channels, geometry_.batch, covered(deep), covered(high), wide.stride, columns};
    const Dims to = dense_strides(dims);
    const Dims from =
        dense_strides(Dims{geometry_.batch, deep.input, high.input, wide.input, geometry_.input_channels});
    plane_floats_ = element_count(dims);

    const auto inside = [](const WindowAxis& axis) {
      return Range{std::max<int64_t>(axis.before, 0), std::min(axis.before + axis.input, covered(axis))};
    };
    const Range d = inside(deep);
    const Range h = inside(high);
    const Range w = inside(wide);
    for (int64_t first = w.begin; first < std::min(w.end, w.begin + wide.stride) && d.size() > 0 && h.size() > 0;
         ++first) {
      phases_.push_back(
          {(d.begin - deep.before) * from[1] + (h.begin - high.before) * from[2] + (first - wide.before) * from[3],
           d.begin * to[2] + h.begin * to[3] + first % wide.stride * to[4] + first / wide.stride,
           BoxCopy({dims[0], dims[1], d.size(), h.size(), divide_up(w.end - first, wide.stride)}, sizeof(float),
                   {1, from[0], from[1], from[2], from[3] * wide.stride}, {to[0], to[1], to[2], to[3], 1}, vectors_)});
    }
    for (int64_t row = 0; row < geometry_.groups * rows_; ++row) {
      const int64_t column = row % wide.kernel * wide.dilation;
      const int64_t tap_row = row % geometry_.taps() / wide.kernel;
      starts_.push_back(row / geometry_.taps() * to[0] + tap_row / high.kernel * deep.dilation * to[2] +
                        tap_row % high.kernel * high.dilation * to[3] + column % wide.stride * to[4] +
                        column / wide.stride);
    }
    for (int64_t run = 0; run < run_count(); ++run) {
      const int64_t layer = run / high.output;
      runs_.push_back(layer / deep.output * to[1] + layer % deep.output * deep.stride * to[2] +
                      run % high.output * high.stride * to[3]);
    }
  }

  void add_chunk(const KernelCall& call, Range runs) const {
    const Panels panels = panels_for(runs.size());
    const int64_t channels = geometry_.output_channels;
    const float* upstream = call.input(1).data<float>() + runs.begin * width_ * channels;
    float* const packed = packed_.in(call);
    threads_.split(geometry_.groups * panels.count(), panels.stride(), [&](Range items, int /*thread*/) {
      for (int64_t item = items.begin; item < items.end; ++item) {
        const int64_t group = item / panels.count();
        pack_panel(*vectors_, {upstream + group * outputs_, channels}, panels, item % panels.count(),
                   packed + group * panels.floats());
      }
    });
    (runs.end == run_count() ? last_plan_ : plan_).run([&](int64_t group) {
      float* const sums = sums_.in(call) + group * outputs_;
      const Rows inputs = {planes_.in(call), 0, &starts_[group * rows_], width_,
                           std::span(runs_).subspan(runs.begin, runs.size())};
      return Product{inputs,          packed + group * panels.floats(),
                     panels.stride(), sums,
                     channels,        {.residual = runs.begin > 0 ? sums : nullptr}};
    });
  }

  Threads threads_;
  const VectorKernels* vectors_;
  ops::ConvGeometry geometry_;
  /// Of one group's product.
  int64_t rows_;
  int64_t outputs_;
  /// A run is a row of output pixels.
  int64_t width_;
  int64_t chunk_runs_;
  ProductPlan plan_;
  ProductPlan last_plan_;
  BoxCopy to_weight_;
  int64_t plane_floats_ = 0;
  std::vector<Phase> phases_;
  std::vector<int64_t> starts_;
  std::vector<int64_t> runs_;
  ScratchLayout layout_;
  ScratchArray<float> planes_;
  ScratchArray<float> packed_;
  ScratchArray<float> sums_;
};

}  // namespace

Kernel direct_weight_gradient(const Request& request, const ops::ConvGeometry& geometry) {
  const auto gradient = std::make_shared<const WeightGradient>(request, geometry);
  return {[gradient](const KernelCall& call) { gradient->run(call); }, gradient->scratch_bytes(), "direct"};
}

}  // namespace lockstep::cpu
