#pragma once

#include <string>
#include <string_view>

#include "parity/verdict/decide.h"

namespace lockstep::parity {

/// Fills in a report's verdicts, figures and closing sentence. It must have its first divergence by now.
void publish(const Evidence& evidence, const Decision& decision, const Policy& policy, Report& report);

/// A message of several lines as one, without a closing full stop.
std::string one_line(std::string_view message);
/// A phrase with a capital and a full stop.
std::string as_sentence(std::string_view phrase);

}  // namespace lockstep::parity
