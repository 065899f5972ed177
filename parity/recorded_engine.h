#pragma once

#include <memory>
#include <string>
#include <vector>

#include "parity/engine.h"
#include "parity/verify.h"

namespace lockstep::parity {

/// An engine whose nth call gives the tensors of the nth file, under the names and in the order of `like`, a result
/// of the other side. Throws bad input where a file's keys do not fit those.
std::unique_ptr<Engine> make_recorded_engine(const std::vector<GivenTensors>& files, const EngineResult& like);

}  // namespace lockstep::parity
