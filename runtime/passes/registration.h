#pragma once

#include "runtime/passes/passes.h"

namespace lockstep::passes {

/// A file makes its pass known with one of these at namespace scope. The list in passes.cpp gives the pass its turn.
struct Registration {
  explicit Registration(Pass pass);
};

}  // namespace lockstep::passes
