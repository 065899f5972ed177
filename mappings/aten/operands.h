#pragma once

#include <limits>
#include <string_view>
#include <vector>

#include "mappings/call.h"

// How PyTorch's mathematical operators read their arguments.
namespace lockstep::aten {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// The arguments of an operator that takes several steps. As in PyTorch, the steps run in float32 where the
/// result has a half type, and round to it once at the end.
class Operands {
 public:
  Operands(Call& call, DType result);
  /// For an operator whose result has the promoted dtype of these arguments.
  static Operands promoted(Call& call, Call::Names names);
  /// The same, where integers give float32.
  static Operands floating(Call& call, Call::Names names);
  /// For an operator of one step, whose kernel widens for itself. Only a scalar that would lose digits makes
  /// the operands wider than `result`.
  static Operands of_one_step(Call& call, Call::Names names, DType result);

  /// A tensor or a number in the dtype of the steps; no value for none.
  Value operator[](std::string_view name) const;
  /// The last step's value in the result's dtype.
  Value rounded(Value value) const;
  DType result_dtype() const { return result_; }

 private:
  Call& call_;
  DType result_;
  DType steps_;
};

/// The name of an argument, for operators that differ only in what they call it.
std::string_view name_at(const Call& call, size_t position);

/// Whether a factor such as `alpha` is none or the number 1.
bool is_one(Call& call, std::string_view name);

/// The `dim` and `keepdim` arguments of a reduction.
struct Reduced {
  std::vector<int64_t> axes;
  bool keep_dims = false;

  /// None and the empty list both mean all axes.
  static Reduced of(Call& call, Value x);

  /// How many elements of `x` go into one result.
  Expr count(Value x) const;
  /// `result`, which has kept the axes, as the caller wants it.
  Value finished(Value result) const;
  Reduced keeping_dims() const { return {axes, true}; }

  /// Both also take complex tensors.
  Value sum(Value x) const;
  Value mean(Value x) const;
  Value max(Value x) const;
  Value min(Value x) const;
};

/// A tensor and the `dim` that an operator works along. PyTorch lets a tensor of rank 0 stand for one of rank 1.
struct Along {
  Value x;
  int64_t axis = 0;
  bool was_scalar = false;

  static Along of(Call& call, Value tensor);

  const Expr& length() const { return x.size(axis); }
  /// A result that has the rank of `x`, with the rank of the argument.
  Value restored(Value result) const;
  /// A result with size 1 along the axis, which it loses unless `keep_dims`.
  Value reduced(Value result, bool keep_dims) const;
};

/// The values, each broadcast to the shape of all.
Values broadcast_together(const Values& values);

/// A rank-1 tensor as one that broadcasts along `axis` of a tensor of that rank.
Value lying_along(Value vector, int64_t axis, int64_t rank);

/// False for infinities and NaN.
Value is_finite(Value x);

/// The root, with a gradient of zero at 0, as PyTorch gives norms and deviations.
Value norm_root(Value x, const Expr& order = 2);

/// start + weight * (end - start), exact at both ends.
Value interpolated(Value start, Value end, Value weight);

}  // namespace lockstep::aten
