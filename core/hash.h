#pragma once

#include <cstddef>
#include <cstdint>

// Hashes for tables and canonical orders. They are the same in every process, and are no checksums.
namespace lockstep {

/// One to one, with the constants of SplitMix64.
constexpr uint64_t mix_bits(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

/// One to one in `value` for each `seed`.
constexpr uint64_t hash_combine(uint64_t seed, uint64_t value) {
  return mix_bits(mix_bits(seed + 0x9E3779B97F4A7C15) ^ value);
}

uint64_t hash_bytes(const void* data, size_t size);

}  // namespace lockstep
