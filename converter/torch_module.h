#pragma once

#include <optional>
#include <string>
#include <vector>

#include "converter/program.h"

namespace lockstep {

struct OperatorSchema {
  /// Their variables are not set.
  std::vector<SourceArgument> arguments;
  std::vector<SourceType> results;
  bool pointwise = false;
};

/// What the readers need LibTorch for. The `torch` module exports a function `lockstep_torch_module` that gives it.
struct TorchModule {
  /// Fills in the variables, the blocks and the parameters of a program whose path and method are set.
  void (*read_script)(Program& program);
  /// Nothing where PyTorch has no such operator.
  std::optional<OperatorSchema> (*find_schema)(const std::string& op, const std::string& overload);
};

/// The `torch_version` module exports this as `lockstep_check_libtorch`.
using CheckLibTorch = void(std::string& version);

}  // namespace lockstep
