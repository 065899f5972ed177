#include "parity/verify.h"

#include "parity/engines/native/native_engine.h"
#include "parity/verification.h"

namespace lockstep {

Report verify(Engine& reference, Engine& other, const VerifyOptions& options) {
  const auto side_of = [](Engine& engine) {
    const Subject& subject = engine.subject();
    return parity::Side{&engine, subject.label, subject.inputs, subject.size_conditions};
  };
  return parity::verify_sides({.reference = side_of(reference),
                               .other = side_of(other),
                               .native = dynamic_cast<parity::NativeEngine*>(&other),
                               .own_conversion = other.subject().source == &reference,
                               .recorded = !reference.abilities().computes,
                               .traced = reference.subject().traced},
                              options);
}

}  // namespace lockstep
