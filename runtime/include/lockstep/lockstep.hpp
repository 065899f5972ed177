#pragma once

// The C++ API: all that a program needs to load a `.lks` file and run it. To build a model from native ops, add
// "ops/build.h" and the header of each family that it uses, such as "ops/product/ops.h".

#include "core/error.h"
#include "core/files/safetensors.h"
#include "core/files/tensor_file.h"
#include "core/tensors/tensor.h"
#include "core/version.h"
#include "runtime/api/runner.h"
#include "runtime/generation/decoder.h"
#include "runtime/storage/lks_file.h"
