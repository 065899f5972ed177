#include <cstdio>
#include <cstdlib>

#include "cli/console.h"
#include "cli/invocation.h"
#include "cli/signals.h"
#include "core/current_error.h"

namespace lockstep::cli {
namespace {

ExitCode run(int argc, char** argv) {
  try {
    return execute(parse_arguments(argc, argv));
  } catch (...) {
    const Error error = current_error();
    print_error(error.what());
    return error.code();
  }
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) {
  lockstep::cli::install_signal_handlers();
  const lockstep::ExitCode code = lockstep::cli::run(argc, argv);
  // LibTorch's static destructors take its operators out one by one, which is a quarter of a small conversion's time.
  std::fflush(nullptr);
  std::quick_exit(static_cast<int>(code));
}
