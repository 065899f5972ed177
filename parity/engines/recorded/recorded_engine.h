#pragma once

#include <memory>
#include <string>
#include <vector>

#include "parity/verify.h"

namespace lockstep {

/// An engine whose nth call gives the tensors of the nth file. Their keys may be positions, so they go under the names
/// that `like` gives on the first of the options' inputs. Throws bad input where a file's keys do not fit those.
std::unique_ptr<Engine> open_recording(const std::vector<GivenTensors>& files, Engine& like,
                                       const VerifyOptions& options);

}  // namespace lockstep
