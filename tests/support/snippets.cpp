#include "tests/support/snippets.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "converter/read.h"
#include "core/system/shared_library.h"
#include "ops/structure/ops.h"
#include "tests/support/against_torch.h"
#include "tests/support/native_models.h"
#include "tests/support/torch/script_file.h"

namespace lockstep {
namespace {

constexpr const char* kNoLibTorch = "this build has no LibTorch";

std::string method_of(const Snippet& snippet) {
  std::string method = "def forward(self";
  for (size_t i = 0; i < snippet.inputs.size(); ++i) method += ", " + std::string(1, static_cast<char>('a' + i));
  method += "):";
  // Statements keep their own indentation, beneath that of the method.
  std::string_view rest = snippet.code;
  if (rest.find("return ") == std::string_view::npos) return method + "\n  return " + snippet.code + "\n";
  for (; !rest.empty(); rest.remove_prefix(std::min(rest.find('\n'), rest.size() - 1) + 1)) {
    method += "\n  " + std::string(rest.substr(0, rest.find('\n')));
  }
  return method + "\n";
}

/// A snippet saved as a model for as long as this lives.
class SnippetModel {
 public:
  explicit SnippetModel(const Snippet& snippet)
      : path_(std::filesystem::temp_directory_path() / format_text("lockstep-snippet-{}.pt", getpid())) {
    save_script(method_of(snippet), path_);
    program = read_program(path_);
    signature = bind_signature(program, parse_input_specs(snippet.inputs));
  }
  SnippetModel(const SnippetModel&) = delete;
  SnippetModel& operator=(const SnippetModel&) = delete;
  ~SnippetModel() { std::filesystem::remove(path_); }

  Program program;
  Signature signature;

 private:
  std::string path_;
};

void collect_guards(const Block& block, std::vector<std::string>& guards) {
  for (const Node* node : block.nodes) {
    if (node->is("check") && ops::CheckAttributes::of(*node).guard) {
      guards.push_back(to_string(ops::CheckAttributes::of(*node).condition));
    }
    for (const Block* body : node->bodies()) collect_guards(*body, guards);
  }
}

void expect_match(const Snippet& snippet) {
  const SnippetModel source(snippet);
  const Model model = convert(source.program, source.signature).require_model();
  std::vector<std::string> guards;
  collect_guards(model.graph->main(), guards);
  EXPECT_EQ(!guards.empty(), snippet.guarded) << "guards: " << to_string(guards);
  expect_same_as_torch(source.program, source.signature, model);
}

}  // namespace

void expect_matches_torch(const std::vector<Snippet>& snippets) {
  if (!SharedLibrary::has_module("torch")) GTEST_SKIP() << kNoLibTorch;
  for (const Snippet& snippet : snippets) {
    SCOPED_TRACE(format_text("{} on {}", snippet.code, join(snippet.inputs, ", ")));
    try {
      expect_match(snippet);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }
}

void expect_refused(const Snippet& snippet, ExitCode code, std::string_view words) {
  if (!SharedLibrary::has_module("torch")) GTEST_SKIP() << kNoLibTorch;
  EXPECT_TRUE(throws_error(code, words, [&] { convert_snippet(snippet).require_model(); })) << snippet.code;
}

Conversion convert_snippet(const Snippet& snippet) {
  const SnippetModel source(snippet);
  return convert(source.program, source.signature);
}

void SnippetTest::SetUp() {
  if (!SharedLibrary::has_module("torch")) GTEST_SKIP() << kNoLibTorch;
}

}  // namespace lockstep
