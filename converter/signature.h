#pragma once

#include <functional>
#include <string>
#include <vector>

#include "converter/program.h"
#include "core/graph/input_spec.h"

namespace lockstep {

/// How a program is called: its flat tensor inputs, and how they and the plain arguments nest.
struct Signature {
  /// In the order of the program's parameters, depth first. Every symbol has an example.
  std::vector<ModelInput> inputs;
  /// One for each parameter. A tensor's place holds a `Stored` one with no elements, named as its input.
  SourceValues pattern;
  /// The file's own conditions on the sizes of `inputs`.
  std::vector<Expr> size_conditions;

  /// One argument for each parameter, with `tensor_at(i)` in the place of input i.
  SourceValues arguments(const std::function<SourceValue(size_t input)>& tensor_at) const;
  /// The same with `Stored` tensors.
  SourceValues arguments(const std::vector<Tensor>& tensors) const;
};

/// Matches the user's specs to the program's parameters. A tensor that no spec describes takes its type from
/// `given`, the first file of real inputs, or else from the model's file. Where the file states dynamic sizes,
/// `given` only supplies their examples. Throws bad input, showing the parameters, where they do not match.
Signature bind_signature(const Program& program, const std::vector<InputSpec>& specs, const NamedTensors& given = {});

struct NamedSourceValue {
  std::string name;
  SourceValue value;
};

/// The tensors and numbers in a program's results, depth first and without nones, under their output names.
std::vector<NamedSourceValue> flatten_outputs(const Program& program, const SourceValues& results);

}  // namespace lockstep
