#pragma once

#include <memory>

#include "parity/engines/registry.h"
#include "parity/trials/tensor_files.h"

namespace lockstep {

/// An engine whose nth call gives the tensors of the nth file, which must outlive it. Their keys may be positions, so
/// they go under the names that `like` gives on the first of the options' inputs. Throws bad input where a file's keys
/// do not fit those. As the other side it is a dump, in which every further key is an intermediate.
std::unique_ptr<Engine> open_recording(const TensorFiles& files, Role role, Engine& like, const VerifyOptions& options);

}  // namespace lockstep
