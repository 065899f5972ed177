#pragma once

#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"
#include "core/graph/named_attributes.h"

namespace lockstep {

/// One row of an op's cases.yaml. `T` in it stands for the dtype under test.
struct OpCase {
  std::string name;
  std::vector<std::string> inputs;
  NamedAttributes attributes;
  /// Empty for all that the op declares.
  std::vector<DType> dtypes;
  /// The first outputs' sizes and values, as "[2]=1,0".
  std::vector<std::string> expect;
  /// Words of the error that the op must raise.
  std::string error;
  bool check_gradient = true;
  /// The positions of operands that have no gradient, which finite differences leave alone.
  std::vector<size_t> fixed;

  bool covers(DType dtype) const;
};

std::vector<OpCase> cases_of(const std::string& op);

/// Adds a plug-in's rows, given as a JSON list.
void add_cases(const std::string& op, std::string_view json);

/// A case in one dtype.
struct CaseInstance {
  std::vector<Tensor> inputs;
  /// Per input: whether the kernel is to see it as a weight.
  std::vector<bool> is_constant;
  Attributes attributes;
};

/// The same row gives the same values each time.
CaseInstance instantiate(const OpDef& op, const OpCase& row, DType dtype);

/// Reads an entry of `expect`.
Tensor expected_tensor(const std::string& text, DType dtype);

/// Standard normal floats, or small integers.
Tensor random_tensor(DType dtype, const Dims& dims, std::mt19937& random);

}  // namespace lockstep
