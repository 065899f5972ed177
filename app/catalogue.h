#pragma once

#include <map>
#include <string>
#include <vector>

#include "app/options.h"

namespace lockstep {

struct CatalogueJob {
  RuntimeOptions runtime;
  /// Only names that contain this.
  std::string filter;
};

struct NativeOpEntry {
  std::string name;
  std::string family;
  std::string doc;
  /// "rule", "zero" or "none".
  std::string gradient;
  /// One list for each of `Catalogue::devices`. An op with none on a device runs on the CPU.
  std::vector<std::vector<DType>> dtypes;
};

/// What this build, with its plug-ins, can convert and run.
struct Catalogue {
  std::vector<std::string> devices;
  std::vector<NativeOpEntry> native_ops;
  /// By namespace: "aten" holds "add".
  std::map<std::string, std::vector<std::string>> source_operators;
};

Catalogue run_job(const CatalogueJob& job);

}  // namespace lockstep
