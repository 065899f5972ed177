#pragma once

#include <cstdint>

// Limits on what a file or an argument may claim. They lie well above real use, and let a damaged or
// hostile claim be refused before any memory is spent on it.
namespace lockstep {

inline constexpr int64_t kMaxFileRank = 64;
inline constexpr int64_t kMaxInputBytes = int64_t{1} << 40;
/// The limit of the safetensors format, which other readers enforce too.
inline constexpr uint64_t kMaxHeaderBytes = 100'000'000;
/// Deflate cannot compress by more than this.
inline constexpr uint64_t kMaxDeflateRatio = 1032;
/// A pipe has no size to check beforehand.
inline constexpr uint64_t kMaxPipeBytes = uint64_t{4} << 30;

}  // namespace lockstep
