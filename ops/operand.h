#pragma once

#include <concepts>
#include <utility>

#include "core/graph/graph.h"

namespace lockstep::ops {

/// An operand of an elementwise builder: a value, or a number that takes the dtype of the values beside it.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  Operand(Expr number) : number_(std::move(number)), is_number_(true) {}
  template <typename T>
    requires std::integral<T> || std::floating_point<T>
  Operand(T number) : number_(number), is_number_(true) {}

  bool is_number() const { return is_number_; }
  Value value() const { return value_; }
  const Expr& number() const { return number_; }

 private:
  Value value_;
  Expr number_;
  bool is_number_ = false;
};

/// The operands as values. Numbers take the dtype of the first value at or after `typed_by`.
Values materialize(std::initializer_list<Operand> operands, int typed_by);

}  // namespace lockstep::ops
