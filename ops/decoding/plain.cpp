#include "ops/plain.h"

#include <algorithm>
#include <cstring>

#include "ops/attention/compose.h"
#include "ops/build.h"
#include "ops/composed.h"
#include "ops/decoding/expansion.h"
#include "ops/decoding/overwrite.h"
#include "ops/decoding/rules.h"
#include "ops/fused/expansion.h"

namespace lockstep::ops {

Overwrite::Overwrite(const KernelCall& call)
    : call_(call),
      elements_(OverwriteAttributes::of(call.node()).elements),
      split_(call.input().dims(), OverwriteAttributes::of(call.node()).axis),
      bytes_(size_of(call.input().dtype()) * (elements_ ? 1 : split_.inner)),
      count_(call.input(2).byte_size() / bytes_) {
  for (const int64_t index : std::span(call.input(1).data<int64_t>(), call.input(1).count())) {
    if (index < 0 || index >= split_.length)
      throw Error::bad_input("index {} is out of range for an axis of size {}", index, split_.length);
  }
  if (call.output().data() != call.input().data())
    std::memcpy(call.output().data(), call.input().data(), call.input().byte_size());
}

void Overwrite::write(int64_t first, int64_t end) const {
  const auto* index = call_.input(1).data<int64_t>();
  const int64_t per_outer = count_ / split_.outer;
  for (int64_t i = first; i < end; ++i) {
    const int64_t place = elements_ ? split_.offset(i / per_outer, index[i], i % split_.inner)
                                    : i / per_outer * split_.length + index[i % per_outer];
    std::memcpy(call_.output().data() + place * bytes_, call_.input(2).data() + i * bytes_, bytes_);
  }
}

void overwrite_plain(const KernelCall& call, const OverwriteAttributes& /*attributes*/) {
  const Overwrite overwrite(call);
  overwrite.write(0, overwrite.count());
}

void cached_attention_plain(const KernelCall& call, const CachedAttentionAttributes& attributes) {
  const int64_t room = call.input(1).dim(attributes.by_position ? 1 : 2);
  const int64_t length = call.input(4) ? std::clamp<int64_t>(call.input(4).integers()[0], 0, room) : room;
  const auto build = [&](const Values& inputs) {
    const auto heads = [&](Value cache) {
      return repeated_for_heads(narrowed(attributes.by_position ? transposed(cache, 1, 2) : cache, 2, 0, length),
                                inputs[0].size(1));
    };
    const Value mask = inputs[3] && inputs[3].size(3).is(room) ? narrowed(inputs[3], 3, 0, length) : inputs[3];
    const auto zero_rows = static_cast<FusedAttentionAttributes::ZeroRows>(attributes.zero_rows);
    return attend({inputs[0], heads(inputs[1]), heads(inputs[2])}, mask,
                  {.scale = attributes.scale, .zero_rows = zero_rows});
  };
  run_composed(call, build, /*widen=*/true);
}

void rotary_plain(const KernelCall& call) { run_composed(call, expand_rotary, /*widen=*/false); }

void scaled_rms_norm_plain(const KernelCall& call, const ScaledRmsNormAttributes& /*attributes*/) {
  run_composed(call, std::bind_front(expand_scaled_rms_norm, std::cref(call.node())), /*widen=*/false);
}

void gated_linear_plain(const KernelCall& call, const GatedLinearAttributes& /*attributes*/) {
  run_composed(call, std::bind_front(expand_gated_linear, std::cref(call.node())), /*widen=*/true);
}

void three_linears_plain(const KernelCall& call, const ThreeLinearsAttributes& /*attributes*/) {
  for (size_t i = 0; i < kLinears; ++i) {
    const KernelCall one(call.node(), call.inputs(), call.outputs().subspan(i, 1));
    run_composed(one, std::bind_front(expand_linear, std::cref(call.node()), i), /*widen=*/true);
  }
}

}  // namespace lockstep::ops
