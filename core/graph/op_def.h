#pragma once

#include <string>
#include <vector>

#include "core/graph/attribute.h"
#include "core/graph/tensor_type.h"
#include "core/tensors/dtype.h"

namespace lockstep {

class Node;
class Value;
class GradientCall;
class KernelCall;

struct InputDef {
  std::string name;
  bool optional = false;
  /// Takes all remaining operands.
  bool variadic = false;
};

enum class GradientKind : uint8_t {
  Rule,     ///< `OpDef::gradient` builds it.
  Zero,     ///< The op is piecewise constant.
  Missing,  ///< Differentiating through the op is refused.
};

/// One native op. The build generates these from the ops.yaml files; plug-ins add their own.
struct OpDef {
  std::string name;
  std::string family;
  std::string doc;
  std::vector<InputDef> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeDef> attributes;

  /// The input whose dtype the sets below restrict; -1 for the first output.
  int typed_by = 0;
  DTypeSet cpu_dtypes;
  /// Empty where the op runs on the host.
  DTypeSet cuda_dtypes;

  /// Each output element depends on the broadcast inputs' elements at its place alone.
  bool elementwise = false;
  /// The output is the first input's bytes under another type, so it needs no kernel in a plan.
  bool view = false;
  /// The runtime executes it itself. It is never folded or merged with its like.
  bool control = false;
  /// Made by the planner alone, and never stored in a file.
  bool internal = false;
  /// It compares its first input with each of the others, and takes another course on either side.
  bool compares = false;
  /// The values of its first input at which it bends or jumps. Verification seeks inputs on both sides of each.
  std::vector<double> kinks;
  /// The plug-in that added it; empty for Lockstep's own.
  std::string plugin;

  /// Checks the operands and gives the outputs' types. It runs at conversion on symbolic sizes, and again
  /// on concrete ones before any kernel does, so a kernel may rely on everything that it requires.
  TensorTypes (*shape_rule)(const Node&) = nullptr;
  void (*plain_kernel)(const KernelCall&) = nullptr;
  /// For a plug-in's op: launches on a `cudaStream_t`, for the `cuda_dtypes`. Lockstep's own are in its CUDA module.
  void (*cuda_kernel)(const KernelCall&, void* stream) = nullptr;
  GradientKind gradient_kind = GradientKind::Missing;
  std::vector<Value> (*gradient)(const GradientCall&) = nullptr;
};

}  // namespace lockstep
