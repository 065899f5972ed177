// A task packs one head's keys and values, then takes its queries a strip at a time, so the scores never leave the
// cache.
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "ops/attention/ops.h"
#include "ops/cpu/product.h"
#include "ops/plain.h"

namespace lockstep::cpu {
namespace {

using ZeroRows = ops::FusedAttentionAttributes::ZeroRows;

constexpr int64_t kStripRows = 24;

/// Where the rows of a tensor's heads lie.
struct HeadLayout {
  int64_t offset = 0;
  int64_t batch_stride = 0;
  int64_t head_stride = 0;
  int64_t row_stride = 0;

  int64_t start(int64_t entry, int64_t head) const { return offset + entry * batch_stride + head * head_stride; }
};

struct AttentionShape {
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t heads_per_group = 1;
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t depth = 1;
  int64_t width = 1;
  float scale = 1;
  bool causal = false;
  ZeroRows zero_rows = ZeroRows::Masked;
  HeadLayout query;
  HeadLayout key;
  HeadLayout value;
  HeadLayout result;
};

class Attention {
 public:
  Attention(const Request& request, const AttentionShape& shape)
      : threads_(request.threads),
        vectors_(request.vectors),
        shape_(shape),
        keys_{shape.depth, shape.keys, vectors_->panel_width},
        values_{shape.keys, shape.width, vectors_->panel_width},
        score_stride_(keys_.count() * keys_.width),
        packed_keys_(layout_.add<float>(keys_.floats(), threads_.count())),
        packed_values_(layout_.add<float>(values_.floats(), threads_.count())),
        scores_(layout_.add<float>(kStripRows * score_stride_, threads_.count())),
        mask_row_(layout_.add<float>(shape.keys, threads_.count())) {
    if (const Value mask = request.node.input(3)) {
      mask_strides_ = ops::broadcast_strides(mask.dims(), {shape.batch, shape.heads, shape.queries, shape.keys});
    }
  }

  Kernel kernel() const { return {*this, layout_.bytes(), "packed"}; }

  void operator()(const KernelCall& call) const {
    const int64_t strips = divide_up(shape_.queries, kStripRows);
    const int64_t heads = shape_.batch * shape_.heads;
    // Whole heads where there are enough of them, since each piece of one packs it again.
    const int64_t pieces = std::min(strips, divide_up(4 * threads_.count(), heads));
    const int64_t cost = shape_.queries * shape_.keys * (shape_.depth + shape_.width) / (8 * pieces) + keys_.floats();
    threads_.split(heads * pieces, cost, [&](Range items, int thread) {
      for (int64_t item = items.begin; item < items.end; ++item) {
        const int64_t head = item / pieces;
        run_head({call, thread, head / shape_.heads, head % shape_.heads},
                 Range{0, strips}.part(item % pieces, pieces));
      }
    });
  }

 private:
  struct Head {
    const KernelCall& call;
    int thread;
    int64_t entry;
    int64_t index;
  };

  void run_head(const Head& head, Range strips) const {
    const KernelCall& call = head.call;
    const int64_t group = head.index / shape_.heads_per_group;
    float* const keys = packed_keys_.in(call, head.thread);
    float* const values = packed_values_.in(call, head.thread);
    float* const scores = scores_.in(call, head.thread);
    const Matrix key = {call.input(1).data<float>() + shape_.key.start(head.entry, group), 1, shape_.key.row_stride};
    const Matrix value = {call.input(2).data<float>() + shape_.value.start(head.entry, group), shape_.value.row_stride,
                          1};
    for (int64_t panel = 0; panel < keys_.count(); ++panel) pack_panel(*vectors_, key, keys_, panel, keys);
    for (int64_t panel = 0; panel < values_.count(); ++panel) pack_panel(*vectors_, value, values_, panel, values);
    // A weight of zero still passes on a NaN or an infinity among the values.
    const bool skips_hidden =
        shape_.causal && std::isfinite(vectors_->reduce_row(Reduction::Sum, values, values_.floats()));

    const float* query = call.input(0).data<float>() + shape_.query.start(head.entry, head.index);
    float* const result = call.output().data<float>() + shape_.result.start(head.entry, head.index);
    for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
      const Range rows = Range{0, shape_.queries}.block(strip, kStripRows);
      const int64_t seen = skips_hidden ? std::min(shape_.keys, rows.end) : shape_.keys;
      const Rows queries = {.data = query + rows.begin * shape_.query.row_stride,
                            .stride = shape_.query.row_stride,
                            .run_length = shape_.depth};
      vectors_->multiply({queries, keys, keys_.stride(), scores, score_stride_}, {0, rows.size()},
                         {0, round_up(seen, vectors_->lanes)}, {});
      for (int64_t row = rows.begin; row < rows.end; ++row)
        to_weights(head, row, scores + (row - rows.begin) * score_stride_, seen);
      const Rows weights = {.data = scores, .stride = score_stride_, .run_length = seen};
      vectors_->multiply(
          {weights, values, values_.stride(), result + rows.begin * shape_.result.row_stride, shape_.result.row_stride},
          {0, rows.size()}, {0, shape_.width}, {});
    }
  }

  void to_weights(const Head& head, int64_t query, float* scores, int64_t count) const {
    const int64_t visible = shape_.causal ? std::min(count, query + 1) : count;
    const double total = vectors_->attention_weights(scores, visible, shape_.scale, mask_of(head, query, visible));
    const bool zero =
        shape_.zero_rows == ZeroRows::Masked ? total == 0 : shape_.zero_rows == ZeroRows::Undefined && !(total > 0);
    std::fill(scores + (zero ? 0 : visible), scores + count, 0.0F);
  }

  /// What to add to a query's scores; null for nothing.
  const float* mask_of(const Head& head, int64_t query, int64_t count) const {
    const Tensor& mask = head.call.input(3);
    if (!mask) return nullptr;
    const int64_t start = head.entry * mask_strides_[0] + head.index * mask_strides_[1] + query * mask_strides_[2];
    const int64_t step = mask_strides_[3];
    if (mask.dtype() == DType::F32 && step == 1) return mask.data<float>() + start;
    float* const row = mask_row_.in(head.call, head.thread);
    if (mask.dtype() == DType::F32) {
      std::fill_n(row, count, mask.data<float>()[start]);
      return row;
    }
    static constexpr std::array kBias = {-std::numeric_limits<float>::infinity(), 0.0F};
    const bool* shown = mask.data<bool>() + start;
    if (step == 1 && std::memchr(shown, 0, count) == nullptr) return nullptr;
    for (int64_t i = 0; i < count; ++i) row[i] = kBias[shown[i * step] ? 1 : 0];
    return row;
  }

  Threads threads_;
  const VectorKernels* vectors_;
  AttentionShape shape_;
  Panels keys_;
  Panels values_;
  int64_t score_stride_;
  ScratchLayout layout_;
  ScratchArray<float> packed_keys_;
  ScratchArray<float> packed_values_;
  ScratchArray<float> scores_;
  ScratchArray<float> mask_row_;
  Dims mask_strides_;
};

Kernel attention(const Request& request) {
  if (!request.is_vector_float()) return {};
  const Node& node = request.node;
  const auto attributes = ops::AttentionAttributes::of(node);
  const auto layout = [](Value heads) {
    const Dims strides = dense_strides(heads.dims());
    return HeadLayout{0, strides[0], strides[1], strides[2]};
  };
  const Dims query = node.input(0).dims();
  const Dims value = node.input(2).dims();
  const double scale = attributes.scale ? attributes.scale->real() : 1 / std::sqrt(static_cast<double>(query[3]));
  return Attention(request, {.batch = query[0],
                             .heads = query[1],
                             .heads_per_group = query[1] / value[1],
                             .queries = query[2],
                             .keys = value[2],
                             .depth = query[3],
                             .width = value[3],
                             .scale = static_cast<float>(scale),
                             .causal = attributes.causal,
                             .query = layout(node.input(0)),
                             .key = layout(node.input(1)),
                             .value = layout(node.input(2)),
                             .result = layout(node.output())})
      .kernel();
}

Kernel fused_attention(const Request& request) {
  if (!request.is_vector_float()) return {};
  const Node& node = request.node;
  const auto attributes = ops::FusedAttentionAttributes::of(node);
  const auto layout = [&](Value projection, int64_t offset) {
    const Dims strides = dense_strides(projection.dims());
    return HeadLayout{offset, strides[0], attributes.head_size, strides[1]};
  };
  const Dims query = node.input(0).dims();
  return Attention(request, {.batch = query[0],
                             .heads = attributes.heads,
                             .heads_per_group = attributes.heads_per_group,
                             .queries = query[1],
                             .keys = node.input(1).dims()[1],
                             .depth = attributes.head_size,
                             .width = attributes.head_size,
                             .scale = static_cast<float>(attributes.scale),
                             .causal = attributes.causal,
                             .zero_rows = attributes.zero_rows,
                             .query = layout(node.input(0), attributes.offsets[0]),
                             .key = layout(node.input(1), attributes.offsets[1]),
                             .value = layout(node.input(2), attributes.offsets[2]),
                             .result = layout(node.output(), 0)})
      .kernel();
}

}  // namespace

void add_attention_kernels(KernelTable& table) {
  table.add(ops::attention_op(), {attention, in_float32});
  table.add(ops::fused_attention_op(), {fused_attention, in_float32, unfused});
}

}  // namespace lockstep::cpu
