#include <CLI/CLI.hpp>

int main(int argc, char** argv) {
  CLI::App app("Converts PyTorch and ONNX models to a native op set, and verifies the result.", "lockstep");
  CLI11_PARSE(app, argc, argv);
  return 0;
}
