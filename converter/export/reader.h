#pragma once

#include "converter/program.h"
#include "converter/torch_module.h"
#include "core/files/zip.h"

namespace lockstep {

using SchemaFinder = decltype(TorchModule::find_schema);

/// Reads a `torch.export` archive. Its graph leaves out the arguments that have their defaults, so the reader needs
/// the operators' schemas. Throws bad input where the archive is malformed or of a newer schema.
void read_export(const ZipArchive& archive, SchemaFinder find_schema, Program& program);

}  // namespace lockstep
