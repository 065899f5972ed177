#include "core/graph/input_spec.h"

#include "tests/support/native_models.h"

namespace lockstep {
namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

TEST(InputSpec, ReadsEachFormAndWritesItBack) {
  const Cases cases = {
      {"f32[1,3,224,224]", "f32[1,3,224,224]"},
      {" x = Float32 [ batch = 2 , 3 ] ", "x=f32[batch=2,3]"},
      {"ids=int64[1,seq=16]:0..30522", "ids=i64[1,seq=16]:0..30522"},
      {"f16[0]:-1.5..1e2", "f16[0]:-1.5..100"},
      {"u8[2]:0..256", "u8[2]:0..256"},
      {"steps=i64[]", "steps=i64[]"},
      {"onnx::Conv_0=f32[1]", "onnx::Conv_0=f32[1]"},
      {"a=b[0]=bool[n=1]", "a=b[0]=bool[n=1]"},
      {"past.0.1=-20", "past.0.1=-20"},
      {"2.0", "2.0"},
      {"1e-05", "1e-05"},
      {"-Infinity", "-inf"},
      {"False", "false"},
      {"mask=None", "mask=none"},
      {R"(mode="a=[\"\u00e9\"]")", R"(mode="a=[\"é\"]")"},
  };
  for (const auto& [given, canonical] : cases) {
    EXPECT_EQ(to_string(parse_input_specs({given})[0]), canonical);
    EXPECT_EQ(to_string(parse_input_specs({canonical})[0]), canonical);
  }
}

TEST(InputSpec, SharesASizeAmongSpecs) {
  const InputSpecs specs = parse_input_specs({"f32[batch,3]", "i64[batch=5]"});
  EXPECT_EQ(example_dims(specs[0].tensor()->type), (Dims{5, 3}));
  EXPECT_TRUE(identical(specs[0].tensor()->type.size(0), specs[1].tensor()->type.size(0)));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "both 2 and 3", [] { parse_input_specs({"f32[n=2]", "f32[n=3]"}); }));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "x is given twice", [] { parse_input_specs({"x=1", "x=2"}); }));
}

TEST(InputSpec, NamesWhatIsWrong) {
  const Cases cases = {
      {"", "is expected"},
      {"=f32[1]", "a name is expected"},
      {"f32[1,3", "bracket ] is missing"},
      {"1x3x8", "a tensor, a number or text"},
      {"tanh", "double quotes"},
      {"[1,2]", "item by item"},
      {"f33[1]", "f33 is not a type"},
      {"f32[1,,2]", "a size is expected"},
      {"f32[-1,3]", "negative"},
      {"f32[batch]", "needs an example"},
      {"f32[2n=2]", "cannot name a size"},
      {"f32[99999999999999999999]", "too large"},
      {"f32[1000000,1000000,1000000]", "exceed the limit"},
      {"f32[1]0..1", "a range such as"},
      {"f32[1]:1..1", "is empty"},
      {"f32[1]:0..inf", "not finite"},
      {"i64[1]:0..2.5", "whole numbers"},
      {"u8[1]:0..257", "exceeds what u8 holds"},
  };
  for (const auto& item : cases) {
    EXPECT_TRUE(throws_error(ExitCode::BadInput, item.second, [&] { parse_input_specs({item.first}); })) << item.first;
  }
}

TEST(InputSpec, TakesAFilesKeysAsPositionsOnlyInARunFromZero) {
  const NamedTensors tensors = {{"7", floats({1})}, {"arr_1", floats({1, 2})}, {"0", floats({1, 2, 3})}};
  EXPECT_EQ(join(specs_of(tensors), " "), "f32[3] f32[2] 7=f32[1]");
}

}  // namespace
}  // namespace lockstep
