#include "cli/console.h"
#include "cli/invocation.h"
#include "cli/signals.h"
#include "core/current_error.h"

int main(int argc, char** argv) {
  using namespace lockstep;
  cli::install_signal_handlers();
  try {
    return static_cast<int>(cli::execute(cli::parse_arguments(argc, argv)));
  } catch (...) {
    const Error error = current_error();
    cli::print_error(error.what());
    return static_cast<int>(error.code());
  }
}
