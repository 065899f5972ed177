#pragma once

#include <array>
#include <cstdint>

namespace lockstep {

using PhiloxBlock = std::array<uint32_t, 4>;

/// Philox4x32-10 (Salmon et al., 2011), with the counter laid out as cuRAND does: `block` numbers the blocks of
/// one `subsequence`.
constexpr PhiloxBlock philox(uint64_t seed, uint64_t subsequence, uint64_t block) {
  constexpr int kRounds = 10;
  constexpr std::array<uint64_t, 2> kMultipliers = {0xD2511F53, 0xCD9E8D57};
  constexpr std::array<uint32_t, 2> kKeySteps = {0x9E3779B9, 0xBB67AE85};
  const auto low = [](uint64_t bits) { return static_cast<uint32_t>(bits); };
  const auto high = [](uint64_t bits) { return static_cast<uint32_t>(bits >> 32U); };
  PhiloxBlock words = {low(block), high(block), low(subsequence), high(subsequence)};
  std::array<uint32_t, 2> key = {low(seed), high(seed)};
  for (int round = 0; round < kRounds; ++round) {
    const uint64_t first = kMultipliers[0] * words[0];
    const uint64_t second = kMultipliers[1] * words[2];
    words = {high(second) ^ words[1] ^ key[0], low(second), high(first) ^ words[3] ^ key[1], low(first)};
    key = {key[0] + kKeySteps[0], key[1] + kKeySteps[1]};
  }
  return words;
}

}  // namespace lockstep
