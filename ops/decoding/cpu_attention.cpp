// A task reads one stretch of one group's keys and values, once for all the heads and queries that share them. The
// stretches' results are then merged. Their length is fixed, so neither the threads nor the spare room change a sum.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/decoding/cpu.h"
#include "ops/decoding/ops.h"
#include "ops/plain.h"

namespace lockstep::cpu {
namespace {

using ZeroRows = ops::CachedAttentionAttributes::ZeroRows;

constexpr int64_t kStretch = 64;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Masks hide a key with -inf or with the lowest number of their dtype. Beside any other key its weight is 0.
constexpr float kHiding = -3e38F;

class CachedAttention {
 public:
  explicit CachedAttention(const Request& request)
      : threads_(request.threads),
        form_(request),
        attributes_(ops::CachedAttentionAttributes::of(request.node)),
        result_(request.node.output().dims()),
        groups_(result_[0] * request.node.input(1).dims()[attributes_.by_position ? 2 : 1]),
        rows_(result_[0] * result_[1] * result_[2] / groups_),
        room_(request.node.input(1).dims()[attributes_.by_position ? 1 : 2]),
        depth_(request.node.input(1).dims()[3]),
        width_(result_[3]),
        queries_(layout_.add<float>(groups_ * rows_ * depth_)),
        scores_(layout_.add<float>(std::max((rows_ + 1) * kStretch, width_), threads_.count())),
        totals_(layout_.add<Exponentials>(groups_ * divide_up(room_, kStretch) * rows_)),
        blends_(layout_.add<float>(groups_ * divide_up(room_, kStretch) * rows_ * width_)) {
    if (const Value mask = request.node.input(3))
      mask_strides_ = ops::broadcast_strides(mask.dims(), {result_[0], result_[1], result_[2], room_});
  }

  Kernel kernel() const { return {*this, layout_.bytes(), "split"}; }

  void operator()(const KernelCall& call) const {
    const Tensor& length = call.input(4);
    const Range keys = {0, length ? std::clamp<int64_t>(*length.data<int64_t>(), 0, room_) : shown_keys(call)};
    const int64_t stretches = divide_up(keys.size(), kStretch);
    const float* queries = form_.read(call.input(), 0, call.input().count(), queries_.in(call));
    const int64_t cost = std::min(kStretch, keys.size()) * (depth_ + width_) * divide_up(rows_, 4);
    threads_.split(groups_ * stretches, cost, [&](Range tasks, int thread) {
      for (int64_t task = tasks.begin; task < tasks.end; ++task)
        attend(call, queries, task, task / stretches, keys.block(task % stretches, kStretch), thread);
    });
    threads_.split(groups_ * rows_, stretches * width_ / 4 + 1, [&](Range rows, int thread) {
      for (int64_t row = rows.begin; row < rows.end; ++row) merge(call, row, stretches, scores_.in(call, thread));
    });
  }

 private:
  /// Where the keys end that the mask shows. All of them count where some query sees none.
  int64_t shown_keys(const KernelCall& call) const {
    const Tensor& mask = call.input(3);
    if (!mask || mask_strides_[3] == 0) return room_;
    int64_t end = 0;
    for (int64_t start = 0; start < mask.count(); start += room_) {
      const int64_t own = shown_in_row(mask, start, scores_.in(call));
      end = std::max(end, own == 0 ? room_ : own);
    }
    return end;
  }

  int64_t shown_in_row(const Tensor& mask, int64_t start, float* buffer) const {
    if (mask.dtype() == DType::Bool) {
      const std::string_view flags(mask.data<char>() + start, room_);
      return static_cast<int64_t>(flags.find_last_not_of('\0') + 1);
    }
    for (int64_t block = divide_up(room_, kStretch); block-- > 0;) {
      const Range keys = Range{0, room_}.block(block, kStretch);
      const float* bias = form_.read(mask, start + keys.begin, keys.size(), buffer);
      for (int64_t count = keys.size(); count > 0; --count) {
        if (!(bias[count - 1] <= kHiding)) return keys.begin + count;
      }
    }
    return 0;
  }

  /// What to add to the scores of a row of the result; null for nothing.
  const float* bias_of(const Tensor& mask, int64_t row, Range keys, float* buffer) const {
    if (!mask) return nullptr;
    const int64_t head = row / result_[2];
    const int64_t step = mask_strides_[3];
    const int64_t start = head / result_[1] * mask_strides_[0] + head % result_[1] * mask_strides_[1] +
                          row % result_[2] * mask_strides_[2] + keys.begin * step;
    if (mask.dtype() == DType::Bool) {
      const uint8_t* shown = mask.data<uint8_t>() + start;
      if (step == 1 && std::string_view(mask.data<char>() + start, keys.size()).find('\0') == std::string_view::npos)
        return nullptr;
      for (int64_t i = 0; i < keys.size(); ++i) buffer[i] = shown[i * step] != 0 ? 0 : -kInfinity;
      return buffer;
    }
    if (step == 1) return form_.read(mask, start, keys.size(), buffer);
    std::fill_n(buffer, keys.size(), float{*form_.read(mask, start, 1, buffer)});
    return buffer;
  }

  void attend(const KernelCall& call, const float* queries, int64_t task, int64_t group, Range keys, int thread) const {
    const TokenKernels& loops = form_.loops();
    const int64_t between = attributes_.by_position ? groups_ / result_[0] : 1;
    const int64_t first = (group / between * room_ + keys.begin) * between + group % between;
    const auto rows_of = [&](const Tensor& cache) {
      const int64_t size = cache.dim(3);
      return StreamedMatrix{cache.data() + first * size * size_of(cache.dtype()), between * size, keys.size(), size};
    };
    float* const scores = scores_.in(call, thread);
    loops.dot_rows({queries + group * rows_ * depth_, depth_, rows_, rows_of(call.input(1)), scores, kStretch});
    for (int64_t row = 0; row < rows_; ++row) {
      const float* bias = bias_of(call.input(3), group * rows_ + row, keys, scores + rows_ * kStretch);
      totals_.in(call)[task * rows_ + row] =
          loops.exponentiate(scores + row * kStretch, keys.size(), static_cast<float>(attributes_.scale), bias);
    }
    loops.blend_rows(
        {scores, kStretch, rows_, rows_of(call.input(2)), blends_.in(call) + task * rows_ * width_, width_});
  }

  void merge(const KernelCall& call, int64_t row, int64_t stretches, float* y) const {
    const int64_t first = row / rows_ * stretches * rows_ + row % rows_;
    const Exponentials* parts = totals_.in(call) + first;
    float peak = -kInfinity;
    for (int64_t i = 0; i < stretches; ++i) peak = std::max(peak, parts[i * rows_].peak);
    const auto share_of = [&](int64_t i) {
      return parts[i * rows_].peak == peak ? 1.0F : std::exp(parts[i * rows_].peak - peak);
    };
    double total = 0;
    for (int64_t i = 0; i < stretches; ++i) total += share_of(i) * parts[i * rows_].total;

    const bool is_zero = attributes_.zero_rows == ZeroRows::Undefined
                             ? !(total > 0)
                             : total == 0 && (attributes_.zero_rows == ZeroRows::Masked || stretches == 0);
    std::fill_n(y, width_, 0.0F);
    for (int64_t i = 0; i < stretches && !(is_zero && std::isnan(total)); ++i) {
      const auto weight = static_cast<float>(is_zero ? 0 : share_of(i) / total);
      form_.loops().add_multiple(weight, blends_.in(call) + (first + i * rows_) * width_, width_, y);
    }
    form_.write(y, width_, call.output(), row * width_);
  }

  Threads threads_;
  FloatForm form_;
  ops::CachedAttentionAttributes attributes_;
  /// [batch, heads, queries, width]
  Dims result_;
  /// Of the whole batch, and the rows of the result that each serves.
  int64_t groups_;
  int64_t rows_;
  int64_t room_;
  int64_t depth_;
  int64_t width_;
  Dims mask_strides_;
  ScratchLayout layout_;
  ScratchArray<float> queries_;
  ScratchArray<float> scores_;
  /// By task, and by row within it.
  ScratchArray<Exponentials> totals_;
  ScratchArray<float> blends_;
};

}  // namespace

Kernel cached_attention(const Request& request) {
  return FloatForm(request) ? CachedAttention(request).kernel() : in_float32(request);
}

}  // namespace lockstep::cpu
