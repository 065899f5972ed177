#pragma once

#include "core/tensors/tensor.h"

namespace lockstep {

/// Copies a box of `dims` elements between two layouts, whose strides count elements and may be zero or
/// negative. The caller vouches for the bounds.
void copy_box(const Dims& dims, int64_t element_bytes, const void* source, const Dims& source_strides, void* target,
              const Dims& target_strides);

}  // namespace lockstep
