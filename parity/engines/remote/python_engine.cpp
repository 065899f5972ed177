#include "parity/engines/remote/python_engine.h"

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

#include "converter/onnx/taps.h"
#include "converter/program.h"
#include "core/system/shared_library.h"
#include "parity/engines/remote/remote_engine.h"

namespace lockstep {
namespace {

using remote::Json;

constexpr int kCannotStart = 127;
constexpr off_t kLastWordsBytes = 600;

/// In a build folder the package lies beside `bin`.
constexpr const char* kBootstrap =
    "import sys; sys.path.insert(0, sys.argv.pop(1)); from lockstep._engine_process import main; main()";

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
pid_t start_python(int socket, int memory, int log) {
  const auto package = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "python";
  std::vector<std::string> command = {interpreter(), "-uPc", kBootstrap, package, to_string(socket), to_string(memory)};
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

class PythonProcess final : public remote::Peer {
 public:
  PythonProcess(Channel channel, pid_t child, Descriptor log, std::string engine, double timeout_seconds)
      : Peer(std::move(channel)),
        child_(child),
        log_(std::move(log)),
        engine_(std::move(engine)),
        timeout_seconds_(timeout_seconds) {}
  PythonProcess(const PythonProcess&) = delete;
  PythonProcess& operator=(const PythonProcess&) = delete;
  ~PythonProcess() override {
    if (!end_) stop();
  }

 private:
  Packet await(const Channel& channel) override {
    if (!end_ && !channel.ready(timeout_seconds_)) {
      stop();
      end_ = with_last_words(ExitCode::Inconclusive,
                             format_text("gave no answer in {} s; --timeout raises the limit", timeout_seconds_));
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
                             format_text("is not built in, and {} with the lockstep package could not be started to "
                                         "look for it; LOCKSTEP_PYTHON names another Python",
                                         interpreter()));
    }
    return with_last_words(ExitCode::Inconclusive,
                           WIFSIGNALED(status) ? format_text("crashed: {}", strsignal(WTERMSIG(status)))
                                               : format_text("ended with the exit code {}", WEXITSTATUS(status)));
  }

  Error with_last_words(ExitCode code, const std::string& what) const {
    Error error(code, format_text("the engine {} {}", engine_, what));
    const off_t start = std::max<off_t>(lseek(log_.get(), 0, SEEK_END) - kLastWordsBytes, 0);
    std::string words(kLastWordsBytes, '\0');
    words.resize(std::max<ssize_t>(pread(log_.get(), words.data(), words.size(), start), 0));
    std::istringstream lines(start == 0 ? words : words.substr(words.find('\n') + 1));
    for (std::string line; std::getline(lines, line);) error.add_line(printable(line));
    return error;
  }

  pid_t child_;
  Descriptor log_;
  std::string engine_;
  double timeout_seconds_;
  bool has_spoken_ = false;
  std::optional<Error> end_;
};

std::shared_ptr<PythonProcess> start_process(const std::string& engine, double timeout_seconds) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error::internal("cannot start a process: {}", system_reason());
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  Descriptor memory = file_in_memory("lockstep tensors");
  Descriptor log = file_in_memory("lockstep log");
  const pid_t child = start_python(theirs.get(), memory.get(), log.get());
  return std::make_shared<PythonProcess>(Channel(std::move(ours), std::move(memory)), child, std::move(log), engine,
                                         timeout_seconds);
}

/// Where in the user's model each value of an ONNX file comes from, by its name.
Json places_in(const std::string& path) {
  onnx::TappedModel tapped;
  SharedLibrary::module("onnx").function<onnx::TapModel>("lockstep_tap_onnx")(path, {.intermediates = true}, tapped);
  Json places = Json::object();
  for (const onnx::Tap& tap : tapped.taps) {
    if (tap.name.empty()) continue;
    const auto& [op, module, source, instruction] = tap.origin;
    places[tap.name] = {
        {"op", op}, {"module", module}, {"source", source}, {"instruction", instruction}, {"result", tap.result}};
  }
  return places;
}

}  // namespace

std::unique_ptr<Engine> open_python_engine(const std::string& name, const EngineRequest& request,
                                           const std::vector<std::string>& built_in) {
  const std::shared_ptr<PythonProcess> process = start_process(name, request.timeout_seconds);
  const bool is_onnx = request.program != nullptr && request.program->format == SourceFormat::Onnx;
  const Json places = is_onnx ? places_in(request.subject.label) : Json();
  process->request({{{"do", "find"}, {"engine", name}, {"built_in", built_in}}});
  const remote::Message reply = process->request({{{"do", "load"},
                                                   {"path", request.subject.label},
                                                   {"options", request.options},
                                                   {"threads", request.threads},
                                                   {"places", places}}});
  return open_served(process, reply.body, request.subject);
}

}  // namespace lockstep
