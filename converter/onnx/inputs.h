#pragma once

#include <vector>

#include "converter/onnx/records.h"
#include "core/graph/model.h"

namespace lockstep::onnx {

/// The graph's inputs less its initializers, which old exporters list among them.
std::vector<ValueRecord> true_inputs(const GraphRecord& graph);

/// The tensors among `inputs` whose rank the file states. Each dynamic size is a symbol, with an example that
/// suits its place. Throws unsupported for an input of a kind or an element type that Lockstep lacks.
std::vector<ModelInput> stated_inputs(const std::vector<ValueRecord>& inputs);

/// Has ones generated for a mask whose sum a `GroupQueryAttention` takes as the number of tokens. Any other sum would
/// contradict the sizes.
void fill_counted_masks(const GraphRecord& graph, std::vector<ModelInput>& inputs);

}  // namespace lockstep::onnx
