#include "converter/export/reader.h"

namespace lockstep {

void read_export(const ZipArchive& archive, SchemaFinder, Program&) {
  throw Error::unsupported("{} is a torch.export archive, which cannot be read yet", archive.path());
}

}  // namespace lockstep
