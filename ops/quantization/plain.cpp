#include "ops/composed.h"
#include "ops/quantization/compose.h"
#include "ops/quantization/rules.h"

namespace lockstep::ops {
namespace {

/// A code leaves no room for rounding, so only an op that makes none may be widened.
void run_expansion(const KernelCall& call, bool widen = false) {
  run_composed(call, [&](const Values& inputs) { return expand_quantized(call.node(), inputs); }, widen);
}

}  // namespace

void quantize_plain(const KernelCall& call, const QuantizeAttributes& /*attributes*/) { run_expansion(call); }

void dequantize_plain(const KernelCall& call, const DequantizeAttributes& /*attributes*/) { run_expansion(call); }

void integer_matmul_plain(const KernelCall& call, const IntegerMatmulAttributes& /*attributes*/) {
  run_expansion(call);
}

void integer_conv_plain(const KernelCall& call, const IntegerConvAttributes& /*attributes*/) { run_expansion(call); }

void fused_integer_matmul_plain(const KernelCall& call, const FusedIntegerMatmulAttributes& /*attributes*/) {
  run_expansion(call);
}

void fused_integer_conv_plain(const KernelCall& call, const FusedIntegerConvAttributes& /*attributes*/) {
  run_expansion(call);
}

void quantized_add_plain(const KernelCall& call, const QuantizedAddAttributes& /*attributes*/) { run_expansion(call); }

void dequantized_linear_plain(const KernelCall& call, const DequantizedLinearAttributes& /*attributes*/) {
  run_expansion(call, true);
}

}  // namespace lockstep::ops
