// Runs the model of build_model.cpp from four threads. They share its weights, and each has a state of its own.

#include <cstdio>
#include <future>
#include <lockstep/lockstep.hpp>

namespace {

using namespace lockstep;

Tensor feed(Runner runner, int calls) {
  const float rows[] = {1, 2, 3};
  const Tensor x(DType::F32, {1, 3}, rows);  // Read in place.
  Tensor total;
  for (int call = 0; call < calls; ++call) total = runner.run({x})[0];
  return total;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw Error::bad_input("usage: run_threads MODEL.lks");
  const Runner model(argv[1], {.threads = 1});

  std::vector<std::future<Tensor>> totals;
  for (int calls = 1; calls <= 4; ++calls) totals.push_back(std::async(std::launch::async, feed, model.fork(), calls));
  for (std::future<Tensor>& total : totals) std::puts(to_string(total.get().reals()).c_str());
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return static_cast<int>(error.code());
}
