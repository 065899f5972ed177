#pragma once

#include "parity/engines/remote/caller.h"
#include "runtime/execution/session.h"

namespace lockstep {

/// Completes the report on a decoder's single calls. After a mismatch it names the first step that shows it. After a
/// pass it compares whole generations, in which each side keeps its own cache and the reference runs its library's own
/// loop; where those fail, their report takes its place.
Report with_generations(Report calls, const LiveGeneration& live, const Engine& other, const SessionOptions& session,
                        const VerifyOptions& options);

}  // namespace lockstep
