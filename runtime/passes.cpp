#include "runtime/passes.h"

#include "runtime/passes/all.h"

namespace lockstep {

const std::vector<Pass>& optimization_passes() {
  static const std::vector<Pass> all = {
      {"idioms", "Replaces activations and norms that are spelled out by the one op that they amount to.",
       passes::replace_idioms},
      {"attention", "Finds attention that is spelled out, and reads heads where the projections leave them.",
       passes::fuse_attention},
      {"layout", "Gives convolutions their channels last, and keeps that layout for as long as it can.",
       passes::choose_layouts},
      {"epilogues", "Fuses batch norm, scale, bias, residual and activation into convolutions and products.",
       passes::fuse_epilogues},
      {"projections", "Merges the products for query, key and value into one, on a device other than the host.",
       passes::merge_projections},
      {"winograd", "Lets 3x3 convolutions use Winograd's algorithm.", passes::allow_winograd},
      {"chains", "Fuses neighbouring elementwise ops and casts into one pass over memory.", passes::fuse_chains},
  };
  return all;
}

}  // namespace lockstep
