#pragma once

namespace lockstep::cli {

/// Makes an interrupt or a crash remove unfinished files first, and a crash end with the exit code of an
/// internal fault.
void install_signal_handlers();

}  // namespace lockstep::cli
