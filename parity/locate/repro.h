#pragma once

#include <optional>
#include <string>

#include "parity/locate/locate.h"

namespace lockstep::parity {

/// Throws bad input where `write_repro` could not make or use the folder, so that a long job fails before it starts.
void require_repro_folder(const std::string& folder);

/// Writes the smallest failing piece of a trial, its inputs and both sides' outputs, and returns the command that
/// shows the failure again from inside the folder. Without a piece, that is the whole of the other side;
/// and where that cannot be saved, there is no command.
std::string write_repro(const std::string& folder, const Examination& examination, const LayerScan* scan,
                        const std::optional<Location>& location);

}  // namespace lockstep::parity
