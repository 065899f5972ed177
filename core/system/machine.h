#pragma once

#include <cstdint>
#include <optional>
#include <string>

// What this process may use of the machine, which in a container is less than the machine has.
namespace lockstep {

/// In bytes.
inline constexpr int64_t kHugePage = int64_t{2} << 20;

/// The cores that it may run on, or fewer where its control group has a smaller share of CPU time.
int usable_cores();

/// The machine's memory, or its control group's limit where that is lower.
int64_t usable_memory_bytes();

/// Of one core.
int64_t l2_cache_bytes();

struct ContainerLimits {
  std::optional<double> cores;
  std::optional<int64_t> memory_bytes;
};

/// The tightest limits of a process's control groups and of those above them, in version 1 or 2. `membership` is its
/// file /proc/PID/cgroup, and `mount` is /sys/fs/cgroup.
ContainerLimits read_container_limits(const std::string& membership, const std::string& mount);

}  // namespace lockstep
