#pragma once

#include <string>
#include <vector>

#include "core/graph/graph.h"

namespace lockstep::ops {

/// The limits that let a kernel keep a chain's state in fixed arrays.
inline constexpr int kMaxChainOperands = 12;
inline constexpr int kMaxChainSteps = 32;

/// One op of a `chain`. Its operands are slots: first the chain's operands, then the earlier steps.
struct ChainStep {
  /// Elementwise, or `cast`.
  const OpDef* op = nullptr;
  std::vector<int> operands;
  /// The result's.
  DType dtype = DType::F32;
};

/// The last step gives the result.
using Program = std::vector<ChainStep>;

/// The steps of a `chain`, or the one step of an elementwise op or a cast. Throws bad input on a malformed text.
Program program_of(const Node& node);

/// The `program` attribute that spells `program`.
std::string program_text(const Program& program);

}  // namespace lockstep::ops
