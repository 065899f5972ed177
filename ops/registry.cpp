#include "ops/registry.h"

#include <deque>
#include <map>
#include <mutex>

#include "ops/declare.h"

namespace lockstep::ops {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string_view, const OpDef*> by_name;
  std::deque<OpDef> added;

  Registry() {
    for (const OpDef* op : declared_ops()) by_name.emplace(op->name, op);
  }
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

const OpDef* find_op(std::string_view name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().by_name.find(name);
  return found == registry().by_name.end() ? nullptr : found->second;
}

std::vector<const OpDef*> all_ops() {
  const std::lock_guard lock(registry().mutex);
  std::vector<const OpDef*> ops;
  for (const auto& [name, op] : registry().by_name) ops.push_back(op);
  return ops;
}

const OpDef& register_op(OpDef op) {
  if (op.shape_rule == nullptr || op.plain_kernel == nullptr) {
    throw Error::bad_input("the op {} needs a shape rule and a plain kernel", op.name);
  }
  if (op.gradient != nullptr) op.gradient_kind = GradientKind::Rule;
  const std::lock_guard lock(registry().mutex);
  if (registry().by_name.contains(op.name)) throw Error::bad_input("there is already an op named {}", op.name);
  const OpDef& stored = registry().added.emplace_back(std::move(op));
  registry().by_name.emplace(stored.name, &stored);
  return stored;
}

}  // namespace lockstep::ops
