#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct ListedModel {
  /// Relative to the listing's folder, unless a manifest gives it as absolute.
  std::string path;
  std::vector<std::string> arguments;
  /// A relative path that no other model of the batch has, for its results.
  std::string name;
};

/// The models of a batch, in an order that is the same on every machine.
struct Listing {
  std::string folder;
  std::vector<ListedModel> models;
};

/// The models under a folder, leaving out hidden files and all under `output`, or those in a manifest.
/// Throws bad input where there are none.
Listing list_models(const std::string& source, const std::string& output);

/// Each line has a path and then arguments, quoted as in a shell. `name` is for messages.
std::vector<ListedModel> parse_manifest(std::string_view text, const std::string& name);

}  // namespace lockstep
