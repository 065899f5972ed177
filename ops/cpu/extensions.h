#pragma once

#include <string_view>

namespace lockstep::cpu {

/// What LOCKSTEP_CPU_VECTORS says, or "best". Throws bad input where that is no choice.
std::string_view vector_limit();

/// The instructions for products of bytes and of bfloat16 that this machine has and that limit allows.
struct Extensions {
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool avx512_bfloat16 = false;
};
const Extensions& extensions();

/// The same for AMX. The first call asks the system for it, which makes the process's signal frames larger.
bool has_amx();

}  // namespace lockstep::cpu
