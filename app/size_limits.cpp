#include "app/size_limits.h"

#include "core/sizes/bindings.h"
#include "core/text.h"
#include "ops/structure/ops.h"

namespace lockstep {
namespace {

/// Two lengths that have grown by this much still fit a table of 512 positions.
constexpr int64_t kMostGrowth = 240;

/// All grow together, since one may be bound to stay below another.
Bindings grown_sizes(const Model& model, int64_t growth) {
  Bindings sizes;
  for (const ModelInput& input : model.inputs) {
    for (const Expr& symbol : symbols_in(product(input.type.shape))) {
      if (const std::optional<Expr> example = symbol.example()) sizes.set(*symbol.symbol_name(), *example + growth);
    }
  }
  return sizes;
}

}  // namespace

std::optional<std::string> size_limit_warning(const Model& model) {
  std::vector<ops::CheckAttributes> checks;
  for (const Node* node : model.graph->main().nodes) {
    if (node->is("check")) checks.push_back(ops::CheckAttributes::of(*node));
  }
  for (int64_t growth = 1; growth <= kMostGrowth; ++growth) {
    const Bindings sizes = grown_sizes(model, growth);
    for (const ops::CheckAttributes& check : checks) {
      if (!provably(!sizes.substitute(check.condition))) continue;
      // The source refuses these sizes too.
      if (!check.guard) break;
      return format_text("The file refuses some ordinary sizes, since its capture holds only for {}.", check.condition);
    }
  }
  return std::nullopt;
}

}  // namespace lockstep
