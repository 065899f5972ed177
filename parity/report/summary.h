#pragma once

#include <optional>
#include <string>

#include "parity/report/report.h"

namespace lockstep::parity {

/// Fills in the sentence and the tolerance of a report that has its verdict. `cause` is a phrase for why the
/// comparison failed or could not be made, where that does not lie in an output.
void summarize(Report& report, const std::optional<std::string>& cause);

/// A message of several lines as one, without a closing full stop.
std::string one_line(std::string_view message);
/// A phrase with a capital and a full stop.
std::string as_sentence(std::string_view phrase);

}  // namespace lockstep::parity
