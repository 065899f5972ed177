#include "runtime/planning/specialization.h"

#include "core/graph/rewriter.h"
#include "runtime/execution/run_checks.h"
#include "runtime/planning/range_builder.h"

namespace lockstep {
namespace {

class Specializer final : public Rewriter {
 public:
  using Rewriter::Rewriter;

  void build(const Piece& piece, const TensorTypes& inputs, const Bindings& values) {
    for (const Expr& symbol : piece.symbols) bindings().set(*symbol.symbol_name(), values.substitute(symbol));
    for (size_t i = 0; i < inputs.size(); ++i) map(piece.inputs[i], target().parameter(inputs[i]));
    for (const Node* node : piece.nodes) visit(*node);
    target().main().results = mapped(piece.outputs);
  }

 private:
  void rewrite(const Node& node) override {
    if (node.is("check")) {
      check_condition(node, bindings());
    } else {
      Rewriter::rewrite(node);
    }
  }
};

}  // namespace

SpecializedPiece specialize_exactly(const Piece& piece, const TensorTypes& inputs, const Bindings& bindings) {
  SpecializedPiece result = {std::make_unique<Graph>(), {.wanted_on_host = piece.wanted_on_host}};
  Specializer(piece.nodes.front()->graph(), *result.graph).build(piece, inputs, bindings);
  for (const Value input : piece.inputs) result.specialization.parameters.push_back({input});
  for (const Value output : piece.outputs) result.specialization.results.push_back({output});
  return result;
}

std::optional<SpecializedPiece> specialize_for_range(const Piece& piece, const Bindings& bindings,
                                                     const SymbolNames& varying) {
  try {
    return RangeBuilder(piece, bindings, varying).build();
  } catch (const Error& error) {
    if (error.code() == ExitCode::Internal) throw;
    // Where the model itself is at fault, the plan for these very sizes says so.
    return std::nullopt;
  }
}

}  // namespace lockstep
