#pragma once

#include "core/tensors/tensor.h"

// Host tensors that change their size along an axis within their own pages. The system has to clear each page that is
// touched for the first time, and a tensor that is copied whenever it doubles touches three times its final size.
namespace lockstep {

/// Uninitialised. It is an ordinary tensor where it is too small to gain.
Tensor make_stretchable(DType dtype, Dims dims);

/// Gives `tensor` this `size` along `axis`, and keeps its first `kept` elements there. False, with nothing changed,
/// unless it is stretchable and the last reference to its memory. Its address may change.
bool stretch(Tensor& tensor, int64_t axis, int64_t kept, int64_t size);

}  // namespace lockstep
