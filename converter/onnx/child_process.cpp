#include "converter/onnx/child_process.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "core/error.h"

namespace lockstep::onnx {
namespace {

[[noreturn]] void run_and_exit(const std::function<std::string()>& work, std::FILE* output) {
  // The parent's handlers would report a fault of Lockstep's.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT})
    std::signal(fault, [](int) { _exit(EXIT_FAILURE); });
  try {
    const std::string result = work();
    const bool is_written =
        std::fwrite(result.data(), 1, result.size(), output) == result.size() && std::fflush(output) == 0;
    _exit(is_written ? EXIT_SUCCESS : EXIT_FAILURE);
  } catch (...) {
    _exit(EXIT_FAILURE);
  }
}

}  // namespace

std::optional<std::string> in_child_process(const std::function<std::string()>& work) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(fdopen(memfd_create("result", MFD_CLOEXEC), "w+"),
                                                             std::fclose);
  const pid_t child = file ? fork() : -1;
  if (child < 0) throw Error(ExitCode::Internal, format_text("cannot start a process: {}", std::strerror(errno)));
  if (child == 0) run_and_exit(work, file.get());

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status != 0) return std::nullopt;
  std::string result(lseek(fileno(file.get()), 0, SEEK_END), '\0');
  if (pread(fileno(file.get()), result.data(), result.size(), 0) != std::ssize(result)) return std::nullopt;
  return result;
}

}  // namespace lockstep::onnx
