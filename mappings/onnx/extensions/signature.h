#pragma once

#include <string>
#include <vector>

#include "mappings/onnx/arguments.h"

// The operators that ONNX Runtime adds to the standard, as its optimizer and its quantizer write them. Their meaning
// is that of its CPU kernels.
namespace lockstep::onnx {

/// What libonnx's schema tells of a standard operator.
struct Signature {
  using Defaults = std::vector<std::pair<std::string, SourceValue>>;

  /// One that ends in "?" may be left out, and a last one that ends in "..." is a list of all that remain.
  std::vector<std::string> inputs;
  Defaults defaults;
};

/// Gives `mapping` its arguments as that of a standard operator gets them: the inputs first and by name, and the
/// defaults filled in. So an input or a mode that it does not read is refused.
Mapping with_signature(Signature signature, Mapping mapping);

/// The mapping of an operator that takes the same arguments as `op`.
Mapping same_as(std::string op);

}  // namespace lockstep::onnx
