#include "app/batch/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "core/files/descriptor.h"

namespace lockstep {
namespace {

constexpr int kPollMilliseconds = 20;
constexpr int kCannotStart = 127;

/// Resident memory, less the files that are mapped. A limit on address space would not do: GPU drivers and
/// allocators reserve far more than they use.
int64_t private_memory_bytes(pid_t process) {
  const Descriptor file(open(format_text("/proc/{}/statm", process).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 128> text{};
  long resident = 0;
  long shared = 0;
  if (!file || read(file.get(), text.data(), text.size() - 1) <= 0) return 0;
  if (std::sscanf(text.data(), "%*s %ld %ld", &resident, &shared) != 2) return 0;
  return (resident - shared) * getpagesize();
}

/// With the Python that it may have started.
int64_t family_memory_bytes(pid_t process) {
  int64_t bytes = private_memory_bytes(process);
  std::ifstream children(format_text("/proc/{}/task/{}/children", process, process));
  for (pid_t child = 0; children >> child;) bytes += private_memory_bytes(child);
  return bytes;
}

/// The child keeps `lifeline` open, so that its end wakes whoever polls the other side.
pid_t start(const ProcessRequest& request, const Descriptor& lifeline) {
  const Descriptor log(open(request.log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!log) throw Error::internal("cannot write {}: {}", request.log, system_reason());
  std::vector<char*> words;
  for (const std::string& word : request.command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw Error::internal("cannot start a process: {}", system_reason());
  if (child > 0) return child;
  // Other threads may hold locks, so from here on only system calls are safe.
  const bool ready = prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
                     dup2(log.get(), STDOUT_FILENO) >= 0 && dup2(log.get(), STDERR_FILENO) >= 0 &&
                     fcntl(lifeline.get(), F_SETFD, 0) == 0 && chdir(request.folder.c_str()) == 0;
  if (ready) execv(words[0], words.data());
  _exit(kCannotStart);
}

std::string fault_of(int status) {
  if (WIFSIGNALED(status))
    return format_text("killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  const int code = WEXITSTATUS(status);
  if (code == kCannotStart) return "its process could not start";
  return code > static_cast<int>(ExitCode::Internal) ? format_text("ended with the exit code {}", code) : "";
}

}  // namespace

ProcessEnd run_limited(const ProcessRequest& request) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error::internal("cannot start a process: {}", system_reason());
  const Descriptor watched(ends[0]);
  const auto started = std::chrono::steady_clock::now();
  const pid_t child = start(request, Descriptor(ends[1]));

  ProcessEnd end;
  int status = 0;
  for (int options = WNOHANG;;) {
    end.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
    const pid_t ended = waitpid(child, &status, options);
    if (ended == child) break;
    if (ended < 0 && errno != EINTR) throw Error::internal("cannot wait for a process: {}", system_reason());
    if (end.seconds > request.timeout_seconds) {
      end.fault = format_text("timed out after {} s; --timeout raises the limit", request.timeout_seconds);
    } else if (family_memory_bytes(child) > request.memory_bytes) {
      end.fault = format_text("out of memory: it passed {} MiB; --memory raises the limit", request.memory_bytes >> 20);
    }
    if (!end.fault.empty()) kill(child, SIGKILL);
    pollfd closing{.fd = watched.get(), .events = POLLIN, .revents = 0};
    if (!end.fault.empty() || poll(&closing, 1, kPollMilliseconds) > 0) options = 0;
  }
  if (end.fault.empty()) end.fault = fault_of(status);
  end.exit = end.fault.empty() ? static_cast<ExitCode>(WEXITSTATUS(status)) : ExitCode::Internal;
  return end;
}

}  // namespace lockstep
