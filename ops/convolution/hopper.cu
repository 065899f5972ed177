// A half-precision convolution with its whole epilogue, as one product of the windows and the weight. The copy engine
// gathers the windows. A block stays on its multiprocessor and goes from tile to tile, which its consumers take in
// turn: one finishes and stores a tile while the other multiplies the next.

#include "ops/cuda/convolution.h"
#include "ops/cuda/epilogue.cuh"
#include "ops/cuda/hopper.cuh"
#include "ops/cuda/indices.cuh"

namespace lockstep::cuda {
namespace {

using namespace hopper;

struct WindowSteps {
  SmallDivisor count;
  int kernel;
  int stride;
  int dilation;
  int before;

  explicit WindowSteps(const ops::WindowAxis& axis)
      : count(axis.output), kernel(axis.kernel), stride(axis.stride), dilation(axis.dilation), before(axis.before) {}

  /// Takes this axis off a window's number, and gives where the window starts along it.
  __device__ int peel(int& window) const { return count.peel(window) * stride - before; }
};

/// The result has a row for each window, and a column for each channel.
struct Product {
  CUtensorMap image;
  CUtensorMap weight;
  CUtensorMap residual;
  CUtensorMap features;
  WindowSteps down;
  WindowSteps across;
  bool is_pointwise;
  bool has_residual;
  int input_channels;
  int columns;
  /// The channels that one step multiplies.
  int depth;
  int steps;
  int tiles;
  SmallDivisor column_tiles;
  Elements<float> scale;
  Elements<float> bias;
  HalfActivation activation;
};

template <int Rows, int Columns>
struct Buffers {
  static constexpr int kPanels = Columns / kPanelColumns;
  /// In panels of 64 rows, 28 of which fill shared memory.
  static constexpr int kStages = std::min(8, (28 - kConsumers * kPanels * Rows / 64) / ((Rows + Columns) / 64));

  Panel<Rows> windows[kStages];
  Panel<Columns> weights[kStages];
  /// They hold the residual first.
  Panel<Rows> results[kConsumers][kPanels];
  /// Each column's scale and bias.
  alignas(16) float2 affine[kConsumers][Columns];
  Ring<kStages> ring;
  Turns turns;
  Barrier residual_arrived[kConsumers];
};

template <int Rows, int Columns>
__device__ void produce(const Product& product, Buffers<Rows, Columns>& buffers) {
  unsigned item = 0;
  for (int tile = blockIdx.x; tile < product.tiles; tile += gridDim.x) {
    const auto [row_tile, column_tile] = product.column_tiles.divide(tile);
    int entry = row_tile * Rows;
    const int left = product.across.peel(entry);
    const int top = product.down.peel(entry);
    for (int h = 0, tap = 0; h < product.down.kernel; ++h) {
      for (int w = 0; w < product.across.kernel; ++w, ++tap) {
#pragma unroll 1
        for (int channel = 0; channel < product.input_channels; channel += product.depth, ++item) {
          const unsigned stage = buffers.ring.stage(item);
          buffers.ring.await_room(item);
          Barrier& done = buffers.ring.fill(item, (Rows + Columns) * product.depth * sizeof(uint16_t));
          if (product.is_pointwise) {
            buffers.windows[stage].load(product.image, done, {channel, row_tile * Rows});
          } else {
            buffers.windows[stage].load_windows(product.image, done, {channel, left, top, entry},
                                                w * product.across.dilation, h * product.down.dilation);
          }
          buffers.weights[stage].load(product.weight, done, {channel, column_tile * Columns, tap});
        }
      }
    }
  }
}

template <typename Stored, int Rows, int Columns>
class Consumer {
 public:
  __device__ Consumer(const Product& product, Buffers<Rows, Columns>& buffers, int number)
      : product_(product), buffers_(buffers), number_(number) {}

  __device__ void run() {
    const int member = threadIdx.x % kWarpgroup;
#pragma unroll 1
    for (unsigned round = 0;; ++round) {
      const unsigned own_tiles = round * kConsumers + number_;
      const unsigned tile = blockIdx.x + own_tiles * gridDim.x;
      if (tile >= product_.tiles) break;
      const auto [row_tile, column_tile] = product_.column_tiles.divide(tile);
      const int2 corner{column_tile * Columns, row_tile * Rows};
      if (member == 0) fetch_residual(corner);
      const int column = std::min(corner.x + member, product_.columns - 1);
      const float2 affine{product_.scale ? product_.scale[column] : 1, product_.bias ? product_.bias[column] : 0};

      Fragment<Columns> sums[kBands];
      buffers_.turns.await(number_, round);
      const unsigned first_item = own_tiles * product_.steps;
      switch (product_.depth) {
        case 16: multiply_tile<16>(first_item, sums); break;
        case 32: multiply_tile<32>(first_item, sums); break;
        default: multiply_tile<64>(first_item, sums);
      }

      if (member < Columns) buffers_.affine[number_][member] = affine;
      sync_consumer(number_);
      if (product_.has_residual) buffers_.residual_arrived[number_].wait(round);
#pragma unroll 1
      for (int part = 0; part < kBands * kPanels; ++part) finish(part, scaled(part, sums));
      fence_for_copies();
      sync_consumer(number_);
      for (int panel = 0; panel < kPanels && member == 0; ++panel)
        buffers_.results[number_][panel].store(product_.features, {corner.x + panel * kPanelColumns, corner.y});
    }
    await_stores();
  }

 private:
  static constexpr int kBands = Rows / kProductRows;
  static constexpr int kPanels = Columns / kPanelColumns;
  /// One band of one panel. Going through them in a loop keeps the code of the activations short.
  using Part = Fragment<kPanelColumns>;

  __device__ void fetch_residual(int2 corner) {
    await_stores();
    if (!product_.has_residual) return;
    Barrier& done = buffers_.residual_arrived[number_];
    done.arrive_with_copies(sizeof(buffers_.results[0]));
    for (int panel = 0; panel < kPanels; ++panel)
      buffers_.results[number_][panel].load(product_.residual, done, {corner.x + panel * kPanelColumns, corner.y});
  }

  template <int Depth>
  __device__ void multiply_tile(unsigned item, Fragment<Columns> (&sums)[kBands]) {
#pragma unroll 1
    for (int step = 0; step < product_.steps; ++step, ++item) {
      const unsigned stage = buffers_.ring.stage(item);
      buffers_.ring.await(item);
      begin_products();
#pragma unroll
      for (int depth = 0; depth < Depth; depth += kProductDepth) {
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          multiply<Stored>(sums[band], buffers_.windows[stage].operand(band * kProductRows, depth, Depth),
                           buffers_.weights[stage].operand(0, depth, Depth), step + depth);
        }
      }
      commit_products();
      await_products<1>();
      if (step > 0) buffers_.ring.release(item - 1);
    }
    buffers_.turns.pass(number_);
    await_products<0>();
    buffers_.ring.release(item - 1);
    for (Fragment<Columns>& band : sums) band.pin();
  }

  __device__ Part scaled(int part, const Fragment<Columns> (&sums)[kBands]) const {
    Part result;
    // Registers have no addresses, so each part has a copy of this.
#pragma unroll
    for (int known = 0; known < kBands * kPanels; ++known) {
      if (known != part) continue;
      const int panel = known % kPanels;
      const float* const own = sums[known / kPanels].values + panel * 2 * Part::kPairs;
#pragma unroll
      for (int pair = 0; pair < Part::kPairs; ++pair) {
        const auto affine = load_pack<2>(&buffers_.affine[number_][panel * kPanelColumns + Part::column(pair)]);
        for (int i = 0; i < 2; ++i) result.values[2 * pair + i] = fmaf(own[2 * pair + i], affine[i].x, affine[i].y);
      }
    }
    return result;
  }

  __device__ void finish(int part, Part result) {
    const auto place = [&](int pair) -> uint32_t& {
      return buffers_.results[number_][part % kPanels].pair_at(part / kPanels * kProductRows + Part::row(pair),
                                                               Part::column(pair));
    };
    if (product_.has_residual) {
#pragma unroll
      for (int pair = 0; pair < Part::kPairs; ++pair) {
        const Pack<float, 2> residual = widened_pair<Stored>(place(pair));
        for (int i = 0; i < 2; ++i) result.values[2 * pair + i] += residual[i];
      }
    }
    product_.activation(result.values);
#pragma unroll
    for (int pair = 0; pair < Part::kPairs; ++pair)
      place(pair) = rounded_pair<Stored>(result.values[2 * pair], result.values[2 * pair + 1]);
  }

  const Product& product_;
  Buffers<Rows, Columns>& buffers_;
  int number_;
};

template <typename Stored, int Rows, int Columns>
__global__ void __launch_bounds__(kThreads, 1) product_kernel(const __grid_constant__ Product product) {
  auto& buffers = block_memory<Buffers<Rows, Columns>>();
  const auto reset = [&] {
    buffers.ring.reset(1);
    buffers.turns.reset();
    for (Barrier& barrier : buffers.residual_arrived) barrier.reset(1);
  };
  run_roles(
      reset, [&] { produce(product, buffers); },
      [&](int consumer) { Consumer<Stored, Rows, Columns>(product, buffers, consumer).run(); });
}

/// A few channels go in a shallower step, which copies and multiplies fewer zeros.
int depth_of_step(int64_t channels) { return channels <= 16 ? 16 : channels <= 32 ? 32 : 64; }

template <int Rows, int Columns>
void launch_tiles(Gpu& gpu, const ops::ConvGeometry& geometry, const void* image, const void* weight,
                  const Epilogue& epilogue, const Tensor& features) {
  const int64_t rows = geometry.batch * geometry.output_places();
  const int64_t channels = geometry.input_channels;
  const int64_t columns = geometry.output_channels;
  const int64_t taps = geometry.taps();
  const int depth = depth_of_step(channels);
  const auto map_matrix = [&](const void* data, int64_t width, int panel_columns = kPanelColumns) {
    return map_panels(data, {1, 1, rows, width}, {rows * width, rows * width, width, 1}, {Rows, panel_columns});
  };
  const int64_t tiles = ceil_div(rows, Rows) * ceil_div(columns, Columns);
  const Product product{
      .image =
          is_pointwise(geometry) ? map_matrix(image, channels, depth) : map_windows(image, geometry, {Rows, depth}),
      .weight = map_panels(weight, {1, taps, columns, channels},
                           {columns * taps * channels, channels, taps * channels, 1}, {Columns, depth}),
      .residual = map_matrix((epilogue.residual ? epilogue.residual : features).data(), columns),
      .features = map_matrix(features.data(), columns),
      .down = WindowSteps(geometry.axes[1]),
      .across = WindowSteps(geometry.axes[2]),
      .is_pointwise = is_pointwise(geometry),
      .has_residual = static_cast<bool>(epilogue.residual),
      .input_channels = static_cast<int>(channels),
      .columns = static_cast<int>(columns),
      .depth = depth,
      .steps = static_cast<int>(taps * ceil_div(channels, depth)),
      .tiles = static_cast<int>(tiles),
      .column_tiles = SmallDivisor(ceil_div(columns, Columns)),
      .scale = Elements<float>(epilogue.scale),
      .bias = Elements<float>(epilogue.bias),
      .activation = HalfActivation(epilogue.activation)};
  const Grid grid{std::min<int64_t>(tiles, gpu.multiprocessors()), kThreads, sizeof(Buffers<Rows, Columns>), true};
  visit_half(features.dtype(),
             [&]<typename Stored>(Stored) { launch(gpu, product_kernel<Stored, Rows, Columns>, grid, product); });
}

}  // namespace

void convolve_on_hopper(Gpu& gpu, const ops::ConvGeometry& geometry, const void* image, const void* weight,
                        const Epilogue& epilogue, const Tensor& features) {
  // The time of a step follows the rows that it loads. Larger tiles load fewer in all, but may leave the card idle.
  const auto cost = [&](int rows, int columns) {
    const int64_t tiles =
        ceil_div(geometry.batch * geometry.output_places(), rows) * ceil_div(geometry.output_channels, columns);
    return ceil_div(tiles, gpu.multiprocessors()) * (rows + columns);
  };
  const int64_t least = std::min({cost(128, 128), cost(128, 64), cost(64, 64)});
  const auto run = least == cost(128, 128)  ? launch_tiles<128, 128>
                   : least == cost(128, 64) ? launch_tiles<128, 64>
                                            : launch_tiles<64, 64>;
  run(gpu, geometry, image, weight, epilogue, features);
}

}  // namespace lockstep::cuda
