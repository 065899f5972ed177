#pragma once

#include <string>
#include <vector>

#include "core/files/output_file.h"
#include "parity/engines/engine.h"
#include "parity/verify.h"

// A file with what one call gave.
namespace lockstep {

struct Recording {
  EngineResult result;
  NamedTensors intermediates;
};

/// One call of an instance, with all that it shows on the way.
Recording record_call(Instance& instance, std::vector<Tensor> inputs, uint64_t seed);

/// As safetensors, the outputs first. The caller commits.
void write_recording(OutputFile& file, const Recording& recording);

/// Takes the outputs and gradients that `like` has from a file, by name or by position. The other tensors are
/// intermediates where the file says so, or where it `is_dump`. Throws bad input where the keys do not fit.
Recording read_recording(const GivenTensors& file, const EngineResult& like, bool is_dump);

}  // namespace lockstep
