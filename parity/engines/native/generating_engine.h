#pragma once

#include <memory>

#include "parity/engines/engine.h"
#include "runtime/execution/session.h"

namespace lockstep {

/// Runs whole generations of a decoder as `generate` does, with its own cache. The subject's inputs are a prompt, and
/// last the tokens to feed after it, as [batch, steps]. The outputs are the logits of the prompt and of each step.
std::unique_ptr<Engine> open_generating(Subject subject, std::shared_ptr<const Model> step,
                                        const SessionOptions& options);

}  // namespace lockstep
