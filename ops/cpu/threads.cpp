// OpenMP ends each parallel region at a barrier, where a thread that the system has not scheduled holds up all others:
// on a busy machine that costs a time slice for each op. Here the caller waits only for tasks that have been started.
#include "ops/cpu/threads.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace lockstep::cpu {
namespace {

/// About two microseconds of vector code, which is what it takes to hand work to another core.
constexpr int64_t kWorkPerTask = 8192;
constexpr int64_t kTasksPerThread = 8;
/// A helper stays awake for this long without work, which bridges the gaps within a run and between runs in a loop.
constexpr std::chrono::microseconds kPatience(1000);

/// Spins until `ready()`, or for about as long as a system call takes.
template <typename Ready>
bool spin_briefly(const Ready& ready) {
  for (int round = 0; round < 256; ++round) {
    if (ready()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  return false;
}

}  // namespace

/// What the helpers share with the callers. The helpers are detached and keep it alive, so that a forked process,
/// which has none of them, neither waits for them nor joins them.
class Threads::Pool : public std::enable_shared_from_this<Pool> {
 public:
  explicit Pool(int count) : shares_(count) {}

  /// False, with nothing done, while another caller has the helpers.
  bool run(int64_t tasks, const void* body, Invoke invoke) {
    const std::unique_lock turn(turn_, std::try_to_lock);
    if (!turn) return false;
    start_helpers();
    job_ = {tasks, body, invoke};
    failure_ = nullptr;
    for (Share& share : shares_) share.taken.store(0, std::memory_order_relaxed);
    open_ = true;
    announce();
    work(0);
    open_ = false;
    while (!spin_briefly([&] { return working_ == 0; })) std::this_thread::yield();
    if (failure_) std::rethrow_exception(failure_);
    return true;
  }

  void stop() {
    stopped_ = true;
    announce();
  }

 private:
  struct Job {
    int64_t tasks = 0;
    const void* body = nullptr;
    Invoke invoke = nullptr;
  };

  /// On a cache line of its own, so that taking a task disturbs no other thread.
  struct alignas(64) Share {
    std::atomic<int64_t> taken = 0;
  };

  void start_helpers() {
    try {
      while (started_ + 1 < std::ssize(shares_)) std::thread(&Pool::help, shared_from_this(), ++started_).detach();
    } catch (const std::system_error&) {
      // The threads that there are take over the shares of those that the system refuses.
      started_ = static_cast<int>(shares_.size());
    }
  }

  void announce() {
    ++announcements_;
    if (asleep_ > 0) announcements_.notify_all();
  }

  void help(int thread) {
    for (uint32_t seen = announcements_; !stopped_; seen = await_news(seen)) {
      // Counted before it looks, so the caller either sees this helper or has not closed the job yet.
      ++working_;
      if (open_) work(thread);
      --working_;
    }
  }

  uint32_t await_news(uint32_t seen) {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (!spin_briefly([&] { return announcements_ != seen; })) {
      if (std::chrono::steady_clock::now() < deadline) {
        std::this_thread::yield();
        continue;
      }
      ++asleep_;
      announcements_.wait(seen);
      --asleep_;
    }
    return announcements_;
  }

  void work(int thread) {
    const int64_t count = std::ssize(shares_);
    for (int64_t offset = 0; offset < count; ++offset) {
      const int64_t owner = (thread + offset) % count;
      const Range own = Range{0, job_.tasks}.part(owner, count);
      std::atomic<int64_t>& taken = shares_[owner].taken;
      // Looking first leaves the cache line of a finished share with all the threads that pass by.
      while (taken.load(std::memory_order_relaxed) < own.size()) {
        const int64_t task = own.begin + taken.fetch_add(1, std::memory_order_relaxed);
        if (task < own.end) run_task(task, thread);
      }
    }
  }

  void run_task(int64_t task, int thread) {
    try {
      job_.invoke(job_.body, task, thread);
    } catch (...) {
      // The earliest task's error is the one that a single thread would have met.
      const std::scoped_lock lock(failure_mutex_);
      if (failure_ && failed_task_ < task) return;
      failed_task_ = task;
      failure_ = std::current_exception();
    }
  }

  std::mutex turn_;
  int started_ = 0;
  std::vector<Share> shares_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  int64_t failed_task_ = 0;

  alignas(64) Job job_;
  std::atomic<uint32_t> announcements_ = 0;
  std::atomic<bool> open_ = false;
  std::atomic<bool> stopped_ = false;
  /// Apart from what idle helpers spin on, so that one that comes or goes does not disturb them all.
  alignas(64) std::atomic<int> working_ = 0;
  alignas(64) std::atomic<int> asleep_ = 0;
};

Threads::Threads(int count) : count_(count) {
  const auto pool = std::make_shared<Pool>(count);
  pool_ = {pool.get(), [pool](Pool* /*same*/) { pool->stop(); }};
}

int64_t Threads::tasks_for(int64_t work) const {
  const int64_t tasks = std::clamp<int64_t>(work / kWorkPerTask, 1, count_ * kTasksPerThread);
  return tasks < count_ ? tasks : tasks / count_ * count_;
}

void Threads::dispatch(int64_t tasks, const void* body, Invoke invoke) const {
  if (count_ > 1 && tasks > 1 && pool_->run(tasks, body, invoke)) return;
  for (int64_t task = 0; task < tasks; ++task) invoke(body, task, 0);
}

}  // namespace lockstep::cpu
