#pragma once

#include "ops/kernel.h"
#include "ops/plain.h"

namespace lockstep::ops {

/// One call of `overwrite`, in parts that threads can share.
class Overwrite {
 public:
  /// Checks the indices, and then copies `x` unless the result is its memory.
  explicit Overwrite(const KernelCall& call);

  /// How many slices or elements there are to write, and the size of each.
  int64_t count() const { return count_; }
  int64_t bytes() const { return bytes_; }
  void write(int64_t first, int64_t end) const;

 private:
  const KernelCall& call_;
  bool elements_;
  AxisSplit split_;
  int64_t bytes_;
  int64_t count_;
};

}  // namespace lockstep::ops
