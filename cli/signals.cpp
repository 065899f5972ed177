#include "cli/signals.h"

#include <unistd.h>

#include <array>
#include <csignal>
#include <string_view>

#include "core/error.h"
#include "core/files/output_file.h"

namespace lockstep::cli {
namespace {

void on_interrupt(int signal) {
  remove_unfinished_files();
  // Dying of the signal itself is what tells a shell's loop to stop too.
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void on_crash(int signal) {
  remove_unfinished_files();
  const std::string_view message = signal == SIGBUS
                                       ? "error: a file was cut short or became unreadable while it was in use\n"
                                       : "error: internal fault: Lockstep, or a library that it loaded, crashed\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  _exit(static_cast<int>(ExitCode::Internal));
}

/// A signal that is ignored, as under nohup, or that a sanitizer handles, is left as it is.
void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_handler = handler;
  action.sa_flags = SA_ONSTACK;
  sigaction(signal, &action, nullptr);
}

}  // namespace

void install_signal_handlers() {
  // Where the stack has overflowed, the handler needs one of its own.
  static std::array<char, 1 << 16> spare_stack;
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_flags = 0, .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);

  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) handle(signal, on_interrupt);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) handle(signal, on_crash);
  // A write past the limit on file sizes then fails like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace lockstep::cli
