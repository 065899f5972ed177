#include "ops/composed.h"
#include "ops/fused/expansion.h"
#include "ops/fused/rules.h"

namespace lockstep::ops {
namespace {

void run_expansion(const KernelCall& call, bool widen) {
  run_composed(call, [&](const Values& inputs) { return expand(call.node(), inputs); }, widen);
}

}  // namespace

void chain_plain(const KernelCall& call, const ChainAttributes& /*attributes*/) { run_expansion(call, false); }

void fused_conv_plain(const KernelCall& call, const FusedConvAttributes& /*attributes*/) { run_expansion(call, true); }

void fused_linear_plain(const KernelCall& call, const FusedLinearAttributes& /*attributes*/) {
  run_expansion(call, true);
}

void fused_attention_plain(const KernelCall& call, const FusedAttentionAttributes& /*attributes*/) {
  run_expansion(call, true);
}

}  // namespace lockstep::ops
