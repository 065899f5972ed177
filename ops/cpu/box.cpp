#include "ops/cpu/box.h"

#include <array>
#include <cstring>

namespace lockstep::cpu {
namespace {

/// A transposition moves this many rows at a time, so that it uses all of each cache line that it touches.
constexpr int64_t kBand = 16;

template <size_t Bytes>
void copy_elements(int64_t count, const std::byte* source, int64_t source_stride, std::byte* target,
                   int64_t target_stride) {
  if (source_stride == 0 && target_stride == Bytes) {
    std::array<std::byte, 32> repeated;
    for (size_t i = 0; i < repeated.size(); i += Bytes) std::memcpy(&repeated[i], source, Bytes);
    for (; count * Bytes >= repeated.size(); count -= repeated.size() / Bytes, target += repeated.size()) {
      std::memcpy(target, repeated.data(), repeated.size());
    }
  }
  for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * target_stride, source + i * source_stride, Bytes);
}

}  // namespace

void merge_axes(Dims& dims, std::vector<Dims>& strides) {
  size_t kept = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) continue;
    const auto runs_on = [&](const Dims& steps) { return steps[kept - 1] == dims[axis] * steps[axis]; };
    if (kept > 0 && std::ranges::all_of(strides, runs_on)) {
      dims[kept - 1] *= dims[axis];
    } else {
      dims[kept++] = dims[axis];
    }
    for (Dims& steps : strides) steps[kept - 1] = steps[axis];
  }
  dims.resize(kept);
  for (Dims& steps : strides) steps.resize(kept);
  if (kept > 0) return;
  dims = {1};
  for (Dims& steps : strides) steps = {1};
}

BoxCopy::BoxCopy(Dims dims, int64_t element_bytes, Dims source_strides, Dims target_strides,
                 const VectorKernels* vectors)
    : element_bytes_(element_bytes), count_(element_count(dims)), vectors_(vectors) {
  std::vector<Dims> strides = {std::move(source_strides), std::move(target_strides)};
  merge_axes(dims, strides);
  for (size_t i = 0; i < dims.size(); ++i) {
    axes_.push_back({dims[i], strides[0][i] * element_bytes, strides[1][i] * element_bytes});
  }
  const auto last = axes_.end() - 1;
  const auto dense =
      std::find_if(axes_.begin(), last, [&](const Axis& axis) { return axis.source_stride == element_bytes; });
  transposes_ = dense != last && last->target_stride == element_bytes && last->source_stride > element_bytes;
  if (transposes_) std::rotate(dense, dense + 1, last);
}

void BoxCopy::run(const std::byte* source, std::byte* target) const { copy(axes_, source, target); }

void BoxCopy::run(const std::byte* source, std::byte* target, const Threads& threads) const {
  const int64_t wanted = threads.tasks_for(count_);
  if (wanted == 1) return run(source, target);
  // The outermost axis that is long enough is cut; failing that, the longest.
  const auto grain = [&](size_t axis) { return axis + (transposes_ ? 2 : 1) >= axes_.size() ? kBand : 1; };
  const auto grains = [&](size_t axis) { return divide_up(axes_[axis].size, grain(axis)); };
  size_t cut = 0;
  for (size_t axis = 1; axis < axes_.size() && grains(cut) < wanted; ++axis) {
    if (grains(axis) > grains(cut)) cut = axis;
  }
  const int64_t tasks = std::min(wanted, grains(cut));
  threads.run(tasks, [&](int64_t task, int /*thread*/) {
    const Range part = Range{0, grains(cut)}.part(task, tasks);
    const int64_t first = part.begin * grain(cut);
    std::vector<Axis> axes = axes_;
    axes[cut].size = std::min(part.end * grain(cut), axes[cut].size) - first;
    copy(axes, source + first * axes[cut].source_stride, target + first * axes[cut].target_stride);
  });
}

void BoxCopy::copy(Axes axes, const std::byte* source, std::byte* target) const {
  if (axes.size() == 1) return copy_line(axes[0], source, target);
  if (axes.size() == 2 && transposes_) return transpose(axes[0], axes[1], source, target);
  for (int64_t i = 0; i < axes[0].size; ++i) {
    copy(axes.subspan(1), source + i * axes[0].source_stride, target + i * axes[0].target_stride);
  }
}

void BoxCopy::transpose(const Axis& columns, const Axis& rows, const std::byte* source, std::byte* target) const {
  if (vectors_ != nullptr && element_bytes_ == sizeof(float)) {
    return vectors_->transpose(reinterpret_cast<const float*>(source), rows.source_stride / element_bytes_,
                               reinterpret_cast<float*>(target), columns.target_stride / element_bytes_, rows.size,
                               columns.size);
  }
  // A few rows, such as the colours of an image, would make every line short.
  if (rows.size <= kBand / 4) {
    for (int64_t row = 0; row < rows.size; ++row)
      copy_line(columns, source + row * rows.source_stride, target + row * rows.target_stride);
    return;
  }
  for (int64_t row = 0; row < rows.size; row += kBand) {
    const Axis band = {std::min(kBand, rows.size - row), rows.source_stride, rows.target_stride};
    for (int64_t column = 0; column < columns.size; ++column) {
      copy_line(band, source + row * rows.source_stride + column * columns.source_stride,
                target + row * rows.target_stride + column * columns.target_stride);
    }
  }
}

void BoxCopy::copy_line(const Axis& axis, const std::byte* source, std::byte* target) const {
  if (axis.source_stride == element_bytes_ && axis.target_stride == element_bytes_) {
    std::memcpy(target, source, axis.size * element_bytes_);
    return;
  }
  const auto loop = element_bytes_ == 4   ? copy_elements<4>
                    : element_bytes_ == 8 ? copy_elements<8>
                    : element_bytes_ == 2 ? copy_elements<2>
                    : element_bytes_ == 1 ? copy_elements<1>
                                          : copy_elements<16>;
  loop(axis.size, source, axis.source_stride, target, axis.target_stride);
}

}  // namespace lockstep::cpu
