#pragma once

#include <string>
#include <vector>

namespace lockstep {

/// Tells one build of Lockstep from another, even of the same version: a checksum of the libraries of `program`.
std::string build_checksum(const std::string& program);

/// A checksum of all else that a conversion depends on: the arguments, and the content of the model, of its
/// external data and of every file that an argument names. Paths are relative to `folder`.
std::string fingerprint(const std::string& folder, const std::string& model, const std::vector<std::string>& arguments);

/// The checksum of a file's content; a fixed word where it is no file or cannot be read.
std::string file_checksum(const std::string& path);

/// The files that the conversion reads: the model, its external data, and those that the arguments name.
std::vector<std::string> source_files(const std::string& folder, const std::string& model,
                                      const std::vector<std::string>& arguments);

}  // namespace lockstep
