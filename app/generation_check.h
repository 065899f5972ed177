#pragma once

#include "parity/engines/remote/caller.h"
#include "runtime/execution/session.h"

namespace lockstep {

/// Compares single calls, and names the first step that shows a mismatch. After a pass it compares whole generations,
/// in which each side keeps its own cache and the reference runs its library's own loop. Where those fail, the report
/// is theirs.
Report verify_decoder(Engine& reference, Engine& other, const LiveGeneration& live, const SessionOptions& session,
                      const VerifyOptions& options);

}  // namespace lockstep
