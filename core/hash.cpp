#include "core/hash.h"

#include <xxhash.h>

namespace lockstep {

uint64_t hash_bytes(const void* data, size_t size) { return XXH64(data, size, 0); }

}  // namespace lockstep
