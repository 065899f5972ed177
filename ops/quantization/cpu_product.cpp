#include "ops/quantization/cpu_product.h"

#include <cstring>

#include "core/files/mapped_file.h"
#include "ops/cpu/extensions.h"
#include "ops/quantization/cpu_amx.h"

namespace lockstep::cpu {
namespace {

using namespace ops;

/// The codes that a block of weights meets before the next block has its turn. They stay in the L2 cache.
constexpr int64_t kChunkBytes = 192 << 10;
constexpr int64_t kSmallBytes = 24 << 10;
constexpr int64_t kMostChunkRows = 192;
/// The multiplications that take as long as one simple operation on an element.
constexpr int64_t kProductsPerOperation = 24;
/// Below these most of a tile would be padding.
constexpr int64_t kLeastAmxRows = 12;
constexpr int64_t kLeastAmxDepth = 32;

const Tensor& operand(const KernelCall& call, IntegerOperand position) {
  static const Tensor kNone;
  return position < call.inputs().size() ? call.input(position) : kNone;
}

template <typename T>
const T* from(const Tensor& tensor, int64_t first) {
  return tensor ? tensor.data<T>() + first : nullptr;
}

class IntegerKernel {
 public:
  IntegerKernel(const Request& request, IntegerProduct product, const Rounding& rounding)
      : product_(std::move(product)),
        loops_(*code_loops()),
        threads_(request.threads),
        rounding_(rounding),
        rows_(std::ssize(product_.starts)),
        quads_per_run_(divide_up(product_.run_length, kQuad)),
        depth_(std::ssize(product_.runs) * quads_per_run_ * kQuad),
        weight_shift_(request.node.input(kWeightCodes).dtype() == DType::U8 ? 128 : 0) {
    // One layout serves every number of rows, so that all plans share it.
    const bool suits_amx =
        !product_.is_depthwise && loops_.lanes * kQuad == AmxTiles::kDepth && depth_ >= kLeastAmxDepth && has_amx();
    uses_amx_ = suits_amx && rows_ >= kLeastAmxRows;
    if (suits_amx) depth_ = round_up(depth_, AmxTiles::kDepth);
    strips_ = round_up(divide_up(product_.columns, loops_.lanes), suits_amx ? 2 : 1);
    strip_bytes_ = (depth_ + kQuad) * loops_.lanes;
    plan_blocks();
    prepare_weights(request);
    staged_ = layout_.add<uint8_t>(product_.staged_bytes);
    sums_ = layout_.add<int32_t>(kBlockRows * kBlockColumns, threads_.count());
    if (uses_amx_) gathered_ = layout_.add<uint8_t>(chunk_rows_ * depth_, threads_.count());
  }

  int64_t scratch_bytes() const { return layout_.bytes(); }
  std::string name() const { return product_.is_depthwise ? "depthwise" : uses_amx_ ? "amx" : loops_.name; }

  void run(const KernelCall& call) const {
    if (product_.stage) product_.stage(call, staged_.in(call));
    if (!constant_) pack(call.input(kWeightCodes), call.input(kWeightZero), packed_.in(call));
    for (int64_t channel = 0; has_weight_zeros_ && channel < product_.y_stride; ++channel)
      weight_zeros_.in(call)[channel] = zero_point_in(call.input(kWeightZero), channel) - weight_shift_;
    const int64_t items = std::ssize(product_.parts) * chunks_ * column_blocks_;
    const int64_t tasks = std::min(items, tasks_);
    threads_.run(tasks, [&](int64_t task, int thread) {
      std::optional<AmxTiles> tiles;
      if (uses_amx_) tiles.emplace();
      const Range own = Range{0, items}.part(task, tasks);
      for (int64_t item = own.begin; item < own.end;) {
        const int64_t first = item % column_blocks_;
        const Range blocks = {first, std::min(column_blocks_, first + own.end - item)};
        run_chunk(call, item / column_blocks_, blocks, thread);
        item += blocks.size();
      }
    });
  }

 private:
  void plan_blocks() {
    block_rows_ = uses_amx_ ? kBlockRows : loops_.block_rows;
    column_blocks_ = divide_up(product_.columns, kBlockColumns);
    const int64_t parts = std::ssize(product_.parts);
    const int64_t cost = product_.is_depthwise ? depth_ / 16 + 1 : depth_ / kProductsPerOperation + 1;
    tasks_ = threads_.tasks_for(parts * std::max(rows_, block_rows_) * product_.columns * cost);
    // Small weights are in the cache anyway, and so the rows may as well stay in the L1 cache.
    const bool is_small = product_.is_depthwise || strips_ * strip_bytes_ <= kSmallBytes;
    const int64_t row_bytes = product_.is_depthwise ? 4 * product_.columns : depth_ + product_.columns;
    const int64_t fitting = std::min(is_small ? kSmallBytes / row_bytes : kChunkBytes / depth_, kMostChunkRows);
    const int64_t shared = rows_ / divide_up(2 * tasks_, parts * column_blocks_);
    chunk_rows_ = round_up(std::max<int64_t>(std::min(fitting, shared), 1), block_rows_);
    chunks_ = divide_up(rows_, chunk_rows_);
    prefetches_ = !is_small;
  }

  void prepare_weights(const Request& request) {
    const Value weight = request.node.input(kWeightCodes);
    const Value zero = request.node.input(kWeightZero);
    const bool knows_zero = !zero || zero.constant();
    const auto is_neutral = [&](int64_t number) { return number == weight_shift_; };
    has_weight_zeros_ = !product_.is_depthwise &&
                        !(knows_zero && std::ranges::all_of(zero ? zero.constant().integers() : Dims{0}, is_neutral));
    if (has_weight_zeros_) weight_zeros_ = layout_.add<int32_t>(product_.y_stride);

    matrices_ = element_count(weight.dims()) / product_.columns / std::ssize(product_.weight_places);
    const int64_t bytes = matrices_ * strips_ * strip_bytes_;
    if (!weight.constant() || (product_.is_depthwise && !knows_zero)) {
      packed_ = layout_.add<int8_t>(bytes);
      return;
    }
    std::vector<Tensor> sources = {weight.constant()};
    if (product_.is_depthwise && zero) sources.push_back(zero.constant());
    constant_ = request.weights.get<std::shared_ptr<float>>(sources, "cpu codes " + product_.weight_layout, [&] {
      std::shared_ptr<float> packed = request.memory.allocate(bytes / kQuad);
      pack(weight.constant(), sources.size() > 1 ? sources[1] : Tensor(), reinterpret_cast<int8_t*>(packed.get()));
      release_pages(weight.constant());
      return packed;
    });
  }

  /// Each strip ends in the sums of its columns.
  void pack(const Tensor& weight, const Tensor& zero, int8_t* packed) const {
    const int64_t lanes = loops_.lanes;
    threads_.split(matrices_ * strips_, strip_bytes_, [&](Range strips, int /*thread*/) {
      for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
        int8_t* const target = packed + strip * strip_bytes_;
        std::fill_n(target, strip_bytes_, 0);
        const uint8_t* const matrix = weight.data<uint8_t>() + strip / strips_ * (weight.count() / matrices_);
        const Range columns = Range{0, product_.columns}.block(strip % strips_, lanes);
        for (int64_t column = columns.begin; column < columns.end; ++column) {
          int8_t* const lane = target + (column - columns.begin) * kQuad;
          const uint8_t* const source = matrix + column * product_.column_stride;
          const uint32_t total = product_.is_depthwise
                                     ? pack_taps(source, zero_point_in(zero, column) - weight_shift_, lane)
                                     : pack_column(source, lane);
          std::memcpy(lane + depth_ * lanes, &total, sizeof(total));
        }
      }
    });
  }

  uint32_t pack_column(const uint8_t* source, int8_t* lane) const {
    const int64_t* place = product_.weight_places.data();
    const int64_t quad_stride = loops_.lanes * kQuad;
    const int64_t length = product_.run_length;
    const int shift = weight_shift_;
    uint32_t total = 0;
    for (size_t run = 0; run < product_.runs.size(); ++run, lane += quads_per_run_ * quad_stride) {
      for (int64_t i = 0; i < length; ++i) {
        const auto code = static_cast<int8_t>(source[*place++] ^ shift);
        lane[i / kQuad * quad_stride + i % kQuad] = code;
        total += code;
      }
    }
    return total;
  }

  uint32_t pack_taps(const uint8_t* source, int32_t zero, int8_t* lane) const {
    uint32_t total = 0;
    for (const int64_t place : product_.weight_places) {
      const auto centred = static_cast<int16_t>(static_cast<int8_t>(source[place] ^ weight_shift_) - zero);
      std::memcpy(lane, &centred, sizeof(centred));
      lane += loops_.lanes * kQuad;
      total += centred;
    }
    return total;
  }

  /// Tiles need rows of one run, at equal distances. What lies behind a row's codes meets weights of zero.
  void gather(const uint8_t* x, std::span<const int64_t> starts, uint8_t* y) const {
    for (const int64_t start : starts) {
      for (int64_t run = 0; run < std::ssize(product_.runs); ++run)
        std::memcpy(y + run * quads_per_run_ * kQuad, x + start + product_.runs[run], product_.run_length);
      y += depth_;
    }
  }

  int32_t row_total(const uint8_t* row, int32_t zero) const {
    uint32_t total = 0;
    for (const int64_t run : product_.runs) {
#pragma omp simd reduction(+ : total)
      for (int64_t i = 0; i < product_.run_length; ++i) total += row[run + i] - zero;
    }
    return static_cast<int32_t>(total);
  }

  void run_chunk(const KernelCall& call, int64_t chunk, Range column_blocks, int thread) const {
    const IntegerProduct::Part& part = product_.parts[chunk / chunks_];
    const Range rows = Range{0, rows_}.block(chunk % chunks_, chunk_rows_);
    const std::span<const int64_t> starts = std::span(product_.starts).subspan(rows.begin, rows.size());
    const uint8_t* const x = (product_.stage ? staged_.in(call) : call.input().data<uint8_t>()) + part.x;
    const int32_t x_zero = unsigned_zero(call);
    const std::span<const int8_t> weights(
        (constant_ ? reinterpret_cast<const int8_t*>(constant_->get()) : packed_.in(call)) +
            part.matrix * strips_ * strip_bytes_,
        strips_ * strip_bytes_);
    if (uses_amx_) gather(x, starts, gathered_.in(call, thread));
    std::array<int32_t, kMostChunkRows> row_totals;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (size_t row = 0; has_weight_zeros_ && row < starts.size(); ++row)
      row_totals[row] = row_total(x + starts[row], x_zero);

    int32_t* const sums = sums_.in(call, thread);
    const int64_t block_bytes = kBlockColumns / loops_.lanes * strip_bytes_;
    const int64_t element_bytes = size_of(call.output().dtype());
    for (int64_t index = column_blocks.begin; index < column_blocks.end; ++index) {
      const Range columns = Range{0, product_.columns}.block(index, kBlockColumns);
      const int64_t channel = part.channel + columns.begin;
      const Range next = Range{0, prefetches_ ? std::ssize(weights) : 0}.block(index + 1, block_bytes);
      const int64_t share = next.size() == 0 ? 0 : divide_up(next.size(), divide_up(rows.size(), block_rows_));
      CodeBlock block = {.x = product_.is_depthwise ? x + columns.begin : x,
                         .runs = product_.runs,
                         .quads_per_run = quads_per_run_,
                         .weights = &weights[index * block_bytes],
                         .strip_bytes = strip_bytes_,
                         .strips = divide_up(columns.size(), loops_.lanes)};
      BlockFinish finish = {.columns = columns.size(),
                            .totals = block.weights + depth_ * loops_.lanes,
                            .strip_bytes = strip_bytes_,
                            .x_zero = x_zero,
                            .weight_zeros = has_weight_zeros_ ? weight_zeros_.in(call) + channel : nullptr,
                            .offsets = from<int32_t>(operand(call, kSumOffset), channel),
                            .scales = from<float>(operand(call, kSumScale), channel),
                            .biases = from<float>(operand(call, kSumBias), channel),
                            .rounding = rounding_,
                            .dtype = call.output().dtype(),
                            .y_stride = product_.y_stride};
      for (int64_t row = 0, turn = 0; row < rows.size(); row += block_rows_, ++turn) {
        finish.rows = std::min(block_rows_, rows.size() - row);
        block.starts = starts.subspan(row, finish.rows);
        const Range upcoming = next.block(turn, share);
        block.upcoming = weights.subspan(upcoming.begin, upcoming.size());
        if (uses_amx_) {
          AmxTiles::multiply(block, gathered_.in(call, thread) + row * depth_, depth_, sums);
        } else {
          (product_.is_depthwise ? loops_.multiply_depthwise : loops_.multiply)(block, sums);
        }
        finish.row_totals = has_weight_zeros_ ? &row_totals[row] : nullptr;
        finish.y =
            call.output().data() + (part.y + (rows.begin + row) * product_.y_stride + columns.begin) * element_bytes;
        loops_.finish(finish, sums);
      }
    }
  }

  IntegerProduct product_;
  const CodeLoops& loops_;
  Threads threads_;
  Rounding rounding_;
  int64_t rows_;
  int64_t quads_per_run_;
  /// Of a packed column, with its padding.
  int64_t depth_;
  int weight_shift_;
  bool uses_amx_ = false;
  bool has_weight_zeros_ = false;
  bool prefetches_ = false;

  int64_t matrices_ = 0;
  int64_t strips_ = 0;
  int64_t strip_bytes_ = 0;
  int64_t block_rows_ = 0;
  int64_t chunk_rows_ = 0;
  int64_t chunks_ = 0;
  int64_t column_blocks_ = 0;
  int64_t tasks_ = 0;

  /// Null where the weights are packed in each run.
  std::shared_ptr<const std::shared_ptr<float>> constant_;
  ScratchLayout layout_;
  ScratchArray<int8_t> packed_;
  ScratchArray<int32_t> weight_zeros_;
  ScratchArray<uint8_t> staged_;
  ScratchArray<uint8_t> gathered_;
  ScratchArray<int32_t> sums_;
};

}  // namespace

int32_t unsigned_zero(const KernelCall& call) {
  return zero_point_in(call.input(kCodesZero)) + (call.input().dtype() == DType::I8 ? 128 : 0);
}

void copy_unsigned(const KernelCall& call, int64_t first, int64_t count, uint8_t* y) {
  const uint8_t* const x = call.input().data<uint8_t>() + first;
  if (call.input().dtype() == DType::U8) {
    std::memcpy(y, x, count);
    return;
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] = x[i] ^ 128U;
}

Kernel integer_product_kernel(const Request& request, IntegerProduct product) {
  const std::optional<Rounding> rounding =
      is_byte(request.node.output().dtype()) ? rounding_of(Requantization::of(request.node)) : Rounding();
  if (code_loops() == nullptr || !rounding) return {};
  const auto kernel = std::make_shared<const IntegerKernel>(request, std::move(product), *rounding);
  return {[kernel](const KernelCall& call) { kernel->run(call); }, kernel->scratch_bytes(), kernel->name()};
}

}  // namespace lockstep::cpu
