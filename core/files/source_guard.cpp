#include "core/files/source_guard.h"

#include <filesystem>
#include <mutex>
#include <set>

#include "core/error.h"

namespace lockstep {
namespace {

struct Registry {
  std::mutex mutex;
  int guards = 0;
  std::set<std::string> paths;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

SourceGuard::SourceGuard() {
  const std::scoped_lock lock(registry().mutex);
  ++registry().guards;
}

SourceGuard::~SourceGuard() {
  const std::scoped_lock lock(registry().mutex);
  if (--registry().guards == 0) registry().paths.clear();
}

void SourceGuard::note_read(const std::string& path) {
  const std::scoped_lock lock(registry().mutex);
  if (registry().guards > 0) registry().paths.insert(path);
}

void SourceGuard::require_unread(const std::string& output) {
  const std::scoped_lock lock(registry().mutex);
  for (const std::string& path : registry().paths) require_distinct(output, path);
}

void require_distinct(const std::string& output, const std::string& source) {
  if (std::error_code ignored; std::filesystem::equivalent(output, source, ignored)) {
    throw Error::bad_input("cannot write {}: that would replace {}, which this command reads", output, source);
  }
}

}  // namespace lockstep
