#include "runtime/passes/passes.h"

#include <algorithm>

#include "runtime/passes/registration.h"

namespace lockstep {
namespace {

constexpr std::string_view kOrder[] = {
    "recurrent",       //
    "overwrites",      //
    "idioms",          //
    "caches",          //
    "heads",           //
    "attention",       //
    "dequantization",  //
    "requantization",  //
    "layout",          //
    "epilogues",       //
    "decoders",        //
    "projections",     //
    "siblings",        //
    "prologues",       //
    "winograd",        //
    "chains",          //
};

std::vector<Pass>& registered() {
  static std::vector<Pass> passes;
  return passes;
}

}  // namespace

passes::Registration::Registration(Pass pass) { registered().push_back(std::move(pass)); }

const std::vector<Pass>& optimization_passes() {
  static const std::vector<Pass> ordered = [] {
    const auto turn = [](const Pass& pass) { return std::ranges::find(kOrder, pass.name); };
    std::vector<Pass> passes = registered();
    std::ranges::sort(passes, {}, turn);
    if (!std::ranges::equal(passes, kOrder, {}, &Pass::name))
      throw Error::internal("{} passes are registered and {} are listed, or their names differ", std::ssize(passes),
                            std::ssize(kOrder));
    return passes;
  }();
  return ordered;
}

std::shared_ptr<const Graph> after_whole_graph_passes(std::shared_ptr<const Graph> graph, const Device& device,
                                                      const std::vector<std::string>& disabled) {
  for (const Pass& pass : optimization_passes()) {
    const bool is_disabled = std::ranges::count(disabled, "all") + std::ranges::count(disabled, pass.name) > 0;
    if (!pass.whole_graph || is_disabled || !pass.may_apply(*graph, device)) continue;
    const auto target = std::make_shared<Graph>();
    pass.run(*graph, *target, device);
    graph = target;
  }
  return graph;
}

}  // namespace lockstep
