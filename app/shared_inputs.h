#pragma once

#include <vector>

#include "app/source_model.h"

// How two models come to take the same inputs, whichever of them or of the user states these.
namespace lockstep {

using ModelInputs = std::vector<ModelInput>;

/// Binds one of two models that are to take the same tensors. The user's description may fit only `peer`,
/// the other one, whose inputs may have other names; and without one, only `peer` may state its inputs.
SourceModel bind_beside(const Program& program, const GivenInputs& inputs, const ModelInputs& peer);

/// The reference goes by its own file and the user's words. Only where both are silent does the other side count.
/// Axes that the other side calls dynamic become so in `inputs`, where the reference can take other sizes.
SourceModel bind_reference(Program program, GivenInputs& inputs, const ModelInputs& other);

/// `own` with the dynamic sizes that `other` claims, and its own sizes as their examples.
ModelInputs with_dynamic_axes_of(const ModelInputs& other, ModelInputs own);

/// `inputs` in the dtypes of their counterparts among `own`.
ModelInputs in_dtypes_of(const ModelInputs& own, ModelInputs inputs);

/// A live model's inputs as the specs describe them, by name or in order.
ModelInputs as_specified(ModelInputs inputs, const InputSpecs& specs);

/// The same description with the types of `inputs`, one for each of its tensors.
GivenInputs with_types_of(const ModelInputs& inputs, GivenInputs given);

/// Whether two lists are the same tensors in the same order, perhaps under other names.
bool are_same_inputs(const ModelInputs& first, const ModelInputs& second);

}  // namespace lockstep
