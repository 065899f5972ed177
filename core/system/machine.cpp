#include "core/system/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>

namespace lockstep {
namespace {

namespace fs = std::filesystem;

/// Nothing where the file is missing, or says that there is no limit: "max" or -1.
std::optional<int64_t> number_in(const fs::path& path, int position = 0) {
  std::ifstream file(path);
  int64_t number = 0;
  for (int read = 0; read <= position; ++read) file >> number;
  return file && number > 0 ? std::optional(number) : std::nullopt;
}

template <typename Number>
void tighten(std::optional<Number>& limit, std::optional<Number> other) {
  if (other) limit = std::min(limit.value_or(*other), *other);
}

std::optional<double> share(std::optional<int64_t> quota, std::optional<int64_t> period) {
  if (!quota || !period) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

const ContainerLimits& own_limits() {
  static const ContainerLimits kLimits = read_container_limits("/proc/self/cgroup", "/sys/fs/cgroup");
  return kLimits;
}

}  // namespace

int64_t l2_cache_bytes() {
  // On Arm the C library does not know, and most server cores have this much.
  constexpr int64_t kUsual = 1 << 20;
  static const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return reported > 0 ? reported : kUsual;
}

ContainerLimits read_container_limits(const std::string& membership, const std::string& mount) {
  ContainerLimits limits;
  std::ifstream lines(membership);
  std::string hierarchy;
  std::string controllers;
  std::string group;
  while (std::getline(lines, hierarchy, ':') && std::getline(lines, controllers, ':') && std::getline(lines, group)) {
    // A container may have its own group mounted as the root, and the folders that `group` names are then missing.
    for (fs::path inner = fs::path(group).relative_path();; inner = inner.parent_path()) {
      const fs::path folder = fs::path(mount) / controllers / inner;
      if (controllers.empty()) {
        tighten(limits.cores, share(number_in(folder / "cpu.max"), number_in(folder / "cpu.max", 1)));
        tighten(limits.memory_bytes, number_in(folder / "memory.max"));
      } else if (controllers.starts_with("cpu")) {
        tighten(limits.cores, share(number_in(folder / "cpu.cfs_quota_us"), number_in(folder / "cpu.cfs_period_us")));
      } else if (controllers == "memory") {
        tighten(limits.memory_bytes, number_in(folder / "memory.limit_in_bytes"));
      }
      if (inner.empty()) break;
    }
  }
  return limits;
}

int usable_cores() {
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
  const auto cores = static_cast<double>(is_known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN));
  return static_cast<int>(std::min(cores, std::ceil(own_limits().cores.value_or(cores))));
}

int64_t usable_memory_bytes() {
  static const int64_t kMachine = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return std::min(kMachine, own_limits().memory_bytes.value_or(kMachine));
}

}  // namespace lockstep
