#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/tensors/tensor.h"

// Recognising a tensor in another form: flattened, channels-last, narrower or quantized.
namespace lockstep::parity {

/// The integers that ports hold quantized values in.
constexpr bool may_be_quantized(DType dtype) {
  return dtype == DType::I8 || dtype == DType::U8 || dtype == DType::I16 || dtype == DType::U16;
}

/// How one tensor holds the elements of another.
struct Likeness {
  /// Roughly the RMS difference, relative to the other's values.
  double distance = HUGE_VAL;
  /// The other's axes in the order that it has them; empty for their own order.
  std::vector<int64_t> axes;
  /// For integers that stand for real numbers.
  double scale = 1;
  double offset = 0;

  /// `tensor` in the other's form.
  Tensor restore(const Tensor& tensor, DType dtype, const Dims& dims) const;
};

/// A few elements of a tensor, from places that depend on its count alone.
class Sketch {
 public:
  /// With `in_all_layouts`, it can also recognise the tensor with its channels moved.
  Sketch(const Tensor& tensor, bool in_all_layouts);

  /// Has its codes stand for `scale * (code - zero_point)`, in place of the line that fits them best.
  void state_scale(double scale, double zero_point) { stated_ = {.scale = scale, .offset = -scale * zero_point}; }

  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }

  /// How `other`, which has as many elements, holds this tensor's.
  Likeness recognise(const Sketch& other) const;

 private:
  struct Layout {
    std::vector<int64_t> axes;
    Dims dims;
    std::vector<float> sample;
  };

  DType dtype_;
  Dims dims_;
  /// Its own comes first.
  std::vector<Layout> layouts_;
  std::optional<Likeness> stated_;
};

}  // namespace lockstep::parity
