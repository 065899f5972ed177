// Builds a model from native ops and saves it. Each call adds the rows of x * weight to a running total.

#include <cstdio>
#include <lockstep/lockstep.hpp>

#include "ops/build.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"

namespace {

using namespace lockstep;

Model accumulator() {
  Model model{.graph = std::make_shared<Graph>()};
  model.inputs = {{.name = "x", .type = {DType::F32, {Expr::size_symbol("batch", 1), 3}}}};
  model.state = {{.name = "total", .initial = Tensor::zeros(DType::F32, {2})}};
  model.outputs = {"total"};

  // The graph takes the inputs and then the state, and gives the outputs and then the next state.
  Graph& graph = *model.graph;
  const Value x = graph.parameter(model.inputs[0].type);
  const Value total = graph.parameter(type_of(model.state[0].initial));
  const Value weight = graph.constant(Tensor::from_reals(DType::F32, {3, 2}, {1, 0, 1, 0, 1, 2}), "weight");
  const Value next = total + ops::sum(ops::matmul(x, weight), {.axes = {0}});
  graph.main().results = {next, next};
  return model;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw Error::bad_input("usage: build_model OUT.lks");
  write_lks(argv[1], accumulator());
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return static_cast<int>(error.code());
}
