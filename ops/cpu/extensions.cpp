#include "ops/cpu/extensions.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/error.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace lockstep::cpu {

std::string_view vector_limit() {
  static constexpr std::array<std::string_view, 6> kLimits = {"best", "avx512", "avx-vnni", "avx2", "baseline", "none"};
  const char* const variable = std::getenv("LOCKSTEP_CPU_VECTORS");  // NOLINT(concurrency-mt-unsafe): only read
  const std::string_view limit = variable != nullptr && *variable != '\0' ? variable : "best";
  if (std::ranges::count(kLimits, limit) == 0) {
    throw Error::bad_input("LOCKSTEP_CPU_VECTORS is '{}', but must be one of {}", printable(limit),
                           join(kLimits, ", "));
  }
  return limit;
}

#ifdef __x86_64__

namespace {

struct Registers {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

Registers extended_features(unsigned subleaf) {
  Registers r;
  __get_cpuid_count(7, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
  return r;
}

}  // namespace

const Extensions& extensions() {
  static const Extensions found = {
      .avx_vnni = vector_limit() != "avx2" && (extended_features(1).eax & bit_AVXVNNI) != 0,
      .avx512_vnni = (extended_features(0).ecx & bit_AVX512VNNI) != 0,
      .avx512_bfloat16 =
          (vector_limit() == "best" || vector_limit() == "avx512") && __builtin_cpu_supports("avx512bf16")};
  return found;
}

bool has_amx() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  constexpr unsigned kTilesAndBytes = 3U << 24U;
  static const bool granted = vector_limit() == "best" &&
                              (extended_features(0).edx & kTilesAndBytes) == kTilesAndBytes &&
                              syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return granted;
}

#else

const Extensions& extensions() {
  static const Extensions none;
  return none;
}

bool has_amx() { return false; }

#endif

}  // namespace lockstep::cpu
