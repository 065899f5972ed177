#include "core/files/checksum.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <thread>

#include "core/machine.h"

// XXH64 is written out here because the runtime must build where xxHash's header is absent, and zlib's CRC
// is several times slower, which would show in every start-up.
namespace lockstep {
namespace {

constexpr uint64_t kPrime1 = 0x9e3779b185ebca87;
constexpr uint64_t kPrime2 = 0xc2b2ae3d27d4eb4f;
constexpr uint64_t kPrime3 = 0x165667b19e3779f9;
constexpr uint64_t kPrime4 = 0x85ebca77c2b2ae63;
constexpr uint64_t kPrime5 = 0x27d4eb2f165667c5;
constexpr size_t kStripeBytes = 32;

template <typename T>
uint64_t take(const char*& next) {
  T value;
  std::memcpy(&value, next, sizeof(T));
  next += sizeof(T);
  return value;
}

uint64_t mix(uint64_t lane, uint64_t word) { return std::rotl(lane + word * kPrime2, 31) * kPrime1; }

uint64_t digest_stripes(const char*& next, size_t stripes) {
  uint64_t a = kPrime1 + kPrime2;
  uint64_t b = kPrime2;
  uint64_t c = 0;
  uint64_t d = -kPrime1;
  for (; stripes > 0; --stripes) {
    a = mix(a, take<uint64_t>(next));
    b = mix(b, take<uint64_t>(next));
    c = mix(c, take<uint64_t>(next));
    d = mix(d, take<uint64_t>(next));
  }
  uint64_t hash = std::rotl(a, 1) + std::rotl(b, 7) + std::rotl(c, 12) + std::rotl(d, 18);
  for (const uint64_t lane : {a, b, c, d}) hash = (hash ^ mix(0, lane)) * kPrime1 + kPrime4;
  return hash;
}

uint64_t xxh64(std::string_view bytes) {
  const char* next = bytes.data();
  const char* const end = next + bytes.size();
  uint64_t hash = bytes.size() < kStripeBytes ? kPrime5 : digest_stripes(next, bytes.size() / kStripeBytes);
  hash += bytes.size();
  while (end - next >= 8) hash = std::rotl(hash ^ mix(0, take<uint64_t>(next)), 27) * kPrime1 + kPrime4;
  if (end - next >= 4) hash = std::rotl(hash ^ (take<uint32_t>(next) * kPrime1), 23) * kPrime2 + kPrime3;
  while (next != end) hash = std::rotl(hash ^ (take<uint8_t>(next) * kPrime5), 11) * kPrime1;
  hash = (hash ^ (hash >> 33)) * kPrime2;
  hash = (hash ^ (hash >> 29)) * kPrime3;
  return hash ^ (hash >> 32);
}

std::string hexadecimal(uint64_t number) {
  std::string digits(16, '0');
  for (size_t place = digits.size(); place-- > 0; number >>= 4) digits[place] = "0123456789abcdef"[number & 15];
  return digits;
}

}  // namespace

std::string checksum_of(std::string_view bytes) { return hexadecimal(xxh64(bytes)); }

std::vector<std::string> checksums_of(const std::vector<std::string_view>& parts) {
  constexpr size_t kBytesPerThread = size_t{8} << 20;
  constexpr int kMostThreads = 8;  // Enough to use up the bandwidth of memory.
  size_t total = 0;
  for (const std::string_view part : parts) total += part.size();
  const size_t threads = std::min<size_t>(total / kBytesPerThread, std::min(usable_cores(), kMostThreads));

  std::vector<uint64_t> hashes(parts.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < parts.size(); index = next++) hashes[index] = xxh64(parts[index]);
  };
  {
    std::vector<std::jthread> others;
    while (others.size() + 1 < threads) others.emplace_back(work);
    work();
  }
  std::vector<std::string> checksums;
  for (const uint64_t hash : hashes) checksums.push_back(hexadecimal(hash));
  return checksums;
}

}  // namespace lockstep
