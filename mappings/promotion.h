#pragma once

#include "mappings/source_value.h"

// PyTorch's type promotion, with float32 as its default dtype.
namespace lockstep {

/// `torch.promote_types`. Throws bad input for the pairs that PyTorch refuses.
DType promote_types(DType a, DType b);

/// `torch.result_type` of tensors, numbers and lists of them; nones are left out. Tensors of rank 0 count only
/// where they are of a higher category than all others, and numbers only where higher than all tensors.
DType result_type(const SourceValues& operands);

/// `torch.can_cast`: false from complex to real, from floating to integer, and from anything else to bool.
bool can_cast(DType from, DType to);

/// f32 for bool and the integers, as `sin` and true division give; any other dtype is its own.
DType floating_dtype(DType dtype);

/// The dtype that PyTorch computes in: f32 for f16 and bf16, and any other dtype itself.
DType compute_dtype(DType dtype);

/// The dtype that `torch.tensor(number)` has: bool, i64 or f32.
DType default_dtype_of(const Expr& number);

/// A tensor or a number as a value in `dtype`. A number is rounded once, straight to that dtype.
Value value_as(Graph& graph, const SourceValue& operand, DType dtype);

}  // namespace lockstep
