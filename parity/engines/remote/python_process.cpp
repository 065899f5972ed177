#include "parity/engines/remote/python_process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <sstream>

namespace lockstep::remote {
namespace {

constexpr int kCannotStart = 127;
constexpr off_t kLastWordsBytes = 600;

/// In a build folder the package lies beside `bin`.
constexpr const char* kBootstrap = "import sys; sys.path.insert(0, sys.argv.pop(1)); from {} import main; main()";

Descriptor file_in_memory(const char* name) {
  Descriptor file(memfd_create(name, MFD_CLOEXEC));
  if (!file) throw Error::internal("cannot make shared memory: {}", system_reason());
  return file;
}

std::string interpreter() {
  const char* chosen = std::getenv("LOCKSTEP_PYTHON");  // NOLINT(concurrency-mt-unsafe): nothing sets it.
  return chosen != nullptr ? chosen : "python3";
}

/// What the child prints goes to `log`, since standard output is for the report.
pid_t spawn(const std::string& module, int socket, int memory, int log) {
  const auto package = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "python";
  std::vector<std::string> command = {interpreter(),     "-uPc",           format_text(kBootstrap, module), package,
                                      to_string(socket), to_string(memory)};
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  const pid_t child = fork();
  if (child < 0) throw Error::internal("cannot start a process: {}", system_reason());
  if (child > 0) return child;
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0 &&
      fcntl(socket, F_SETFD, 0) == 0 && fcntl(memory, F_SETFD, 0) == 0) {
    execvp(words[0], words.data());
  }
  _exit(kCannotStart);
}

class PythonProcess final : public Peer {
 public:
  PythonProcess(Channel channel, pid_t child, Descriptor log, PythonRequest request)
      : Peer(std::move(channel)), child_(child), log_(std::move(log)), request_(std::move(request)) {}
  PythonProcess(const PythonProcess&) = delete;
  PythonProcess& operator=(const PythonProcess&) = delete;
  ~PythonProcess() override {
    if (!end_) stop();
  }

 private:
  Packet await(const Channel& channel) override {
    if (!end_ && !channel.ready(request_.timeout_seconds)) {
      stop();
      end_ = with_last_words(ExitCode::Inconclusive, format_text("gave no answer in {} s; --timeout raises the limit",
                                                                 request_.timeout_seconds));
    }
    if (!end_) {
      if (std::optional<Packet> packet = channel.receive()) return has_spoken_ = true, std::move(*packet);
      end_ = cause_of_end(stop());
    }
    throw Error(*end_);
  }

  /// A process that is dying already keeps the status that it dies with.
  int stop() const {
    int status = 0;
    kill(child_, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child_, &status, 0));
    return status;
  }

  Error cause_of_end(int status) const {
    if (!has_spoken_) {
      return with_last_words(ExitCode::BadInput,
                             format_text("{}, and {} with the lockstep package could not be started to "
                                         "look for it; LOCKSTEP_PYTHON names another Python",
                                         request_.need, interpreter()));
    }
    return with_last_words(ExitCode::Inconclusive,
                           WIFSIGNALED(status) ? format_text("crashed: {}", strsignal(WTERMSIG(status)))
                                               : format_text("ended with the exit code {}", WEXITSTATUS(status)));
  }

  Error with_last_words(ExitCode code, const std::string& what) const {
    Error error(code, format_text("{} {}", request_.subject, what));
    const off_t start = std::max<off_t>(lseek(log_.get(), 0, SEEK_END) - kLastWordsBytes, 0);
    std::string words(kLastWordsBytes, '\0');
    words.resize(std::max<ssize_t>(pread(log_.get(), words.data(), words.size(), start), 0));
    std::istringstream lines(start == 0 ? words : words.substr(words.find('\n') + 1));
    for (std::string line; std::getline(lines, line);) error.add_line(printable(line));
    return error;
  }

  pid_t child_;
  Descriptor log_;
  PythonRequest request_;
  bool has_spoken_ = false;
  std::optional<Error> end_;
};

}  // namespace

std::shared_ptr<Peer> start_python(const PythonRequest& request) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error::internal("cannot start a process: {}", system_reason());
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  Descriptor memory = file_in_memory("lockstep tensors");
  Descriptor log = file_in_memory("lockstep log");
  const pid_t child = spawn(request.module, theirs.get(), memory.get(), log.get());
  return std::make_shared<PythonProcess>(Channel(std::move(ours), std::move(memory)), child, std::move(log), request);
}

}  // namespace lockstep::remote
