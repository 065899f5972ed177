#include "core/files/checksum.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "core/system/machine.h"

namespace lockstep {

std::string checksum_of(std::string_view bytes) { return fmt::format("{:016x}", XXH64(bytes.data(), bytes.size(), 0)); }

std::vector<std::string> checksums_of(const std::vector<std::string_view>& parts) {
  constexpr size_t kBytesPerThread = size_t{8} << 20;
  constexpr int kMostThreads = 8;  // Enough to use up the bandwidth of memory.
  size_t total = 0;
  for (const std::string_view part : parts) total += part.size();
  const size_t threads = std::min<size_t>(total / kBytesPerThread, std::min(usable_cores(), kMostThreads));

  std::vector<std::string> checksums(parts.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < parts.size(); index = next++) checksums[index] = checksum_of(parts[index]);
  };
  {
    std::vector<std::jthread> others;
    while (others.size() + 1 < threads) others.emplace_back(work);
    work();
  }
  return checksums;
}

}  // namespace lockstep
