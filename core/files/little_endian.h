#pragma once

#include <bit>
#include <cstring>
#include <string_view>

#include "core/error.h"

namespace lockstep {

static_assert(std::endian::native == std::endian::little, "tensors are mapped from files as they are");

/// The number at `offset`, which the caller has checked to be within `bytes`.
template <typename T>
T little_endian_at(std::string_view bytes, size_t offset) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) {
    throw Error::internal("read at byte {} of {}", offset, bytes.size());
  }
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

}  // namespace lockstep
