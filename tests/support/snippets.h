#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "converter/convert.h"

// Tests of mappings and of the walk, written as TorchScript. PyTorch says what is right.
namespace lockstep {

struct Snippet {
  /// An expression, or statements that end in `return`, on the tensors a, b, c and so on. Operators are spelled as
  /// ATen has them: `torch.linalg_inv(a)`. A dtype is PyTorch's code for it: 3 is i32, 4 i64, 5 f16, 6 f32, 7 f64.
  std::string code;
  /// Specs as on the command line. Named sizes take other values too, 1 among them.
  std::vector<std::string> inputs;
  /// The conversion must record a guard. Without this it must record none.
  bool guarded = false;
};

/// Converts each snippet, and expects it to give what LibTorch gives. Skips the test in a build without LibTorch.
void expect_matches_torch(const std::vector<Snippet>& snippets);

/// Expects the conversion to end in an error with this code, whose message contains `words`.
void expect_refused(const Snippet& snippet, ExitCode code, std::string_view words);

Conversion convert_snippet(const Snippet& snippet);

/// A fixture for tests that call `convert_snippet`, which skips them in a build without LibTorch.
class SnippetTest : public testing::Test {
 protected:
  void SetUp() override;
};

}  // namespace lockstep
