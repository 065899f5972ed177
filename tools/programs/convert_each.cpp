// Converts one model for each line of its standard input, so that thousands of conversions load LibTorch once.
// A line is the model's path, the path to write, and the input specs, with tabs between. The answer to each is one
// line: the exit code of `lockstep convert --no-verify`, and its message.
#include <algorithm>
#include <iostream>
#include <sstream>

#include "converter/convert.h"
#include "converter/read.h"
#include "core/current_error.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {
namespace {

std::string answer_to(const std::string& request) {
  std::istringstream line(request);
  std::string source;
  std::string output;
  std::getline(std::getline(line, source, '\t'), output, '\t');
  std::vector<std::string> specs;
  for (std::string spec; std::getline(line, spec, '\t');) specs.push_back(spec);
  try {
    const Program program = read_program(source);
    write_lks(output, convert(program, bind_signature(program, parse_input_specs(specs))).require_model());
    return "0";
  } catch (...) {
    const Error error = current_error();
    std::string answer = format_text("{} {}", static_cast<int>(error.code()), error.what());
    std::ranges::replace(answer, '\n', ' ');
    return answer;
  }
}

}  // namespace
}  // namespace lockstep

int main() {
  for (std::string request; std::getline(std::cin, request);)
    std::cout << lockstep::answer_to(request) << '\n' << std::flush;
}
