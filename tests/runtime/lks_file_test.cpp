#include "runtime/lks_file.h"

#include "core/files/checksum.h"
#include "core/files/safetensors.h"
#include "ops/build.h"
#include "runtime/session.h"
#include "tests/support/native_models.h"
#include "tests/support/scratch_folder.h"

namespace lockstep {
namespace {

Model affine() {
  return native_model({{DType::F32, {Expr::size_symbol("n", 1), 2}}}, [](Graph& graph, const Values& x) {
    const Tensor weight = floats({2, 3});
    const Value scaled = x[0] * graph.constant(weight, "scale.weight") + graph.constant(weight, "tied.weight");
    return Values{scaled, graph.constant(floats({5}).to(DType::C128), "phase")};
  });
}

std::string bytes_of(const Model& model) {
  const ScratchFolder folder;
  write_lks(folder / "m.lks", model);
  return std::string(MappedFile(folder / "m.lks").view());
}

TEST(LksFile, ReadsBackWhatWasWritten) {
  const Session session(read_lks(MappedFile("m.lks", bytes_of(affine()))));
  const std::vector<Tensor> outputs = session.run({floats({1, 2, 3, 4}).reshaped({2, 2})}).outputs;
  EXPECT_EQ(outputs[0].reals(), (std::vector<double>{4, 9, 8, 15}));
  EXPECT_EQ(to_string(outputs[1]), "c128[1]");
}

TEST(LksFile, GivesTheSameBytesForTheSameModel) {
  EXPECT_EQ(bytes_of(affine()), bytes_of(affine()));
  EXPECT_EQ(bytes_of(as_stored(affine())), bytes_of(affine()));
}

TEST(LksFile, HoldsTiedWeightsOnceUnderASourceName) {
  std::vector<std::string> names;
  for (const NamedTensor& item : read_safetensors(MappedFile("m.lks", bytes_of(affine()))).tensors) {
    names.push_back(item.name);
  }
  EXPECT_EQ(names, (std::vector<std::string>{"phase", "scale.weight"}));
}

TEST(LksFile, RefusesAChangeToAnyByteAndAnyOtherLength) {
  const std::string whole = bytes_of(affine());
  const auto is_refused = [](const std::string& bytes) {
    return throws_error(ExitCode::BadInput, "m.lks", [&] { read_lks(MappedFile("m.lks", bytes)); });
  };
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] = static_cast<char>(changed[at] ^ (1 << (at % 8)));
    ASSERT_TRUE(is_refused(changed)) << "byte " << at;
    ASSERT_TRUE(is_refused(whole.substr(0, at))) << "cut at " << at;
  }
  EXPECT_TRUE(is_refused(whole + " "));
}

TEST(LksFile, RefusesALaterFormatInWords) {
  const std::string blank(16, '0');
  const Metadata metadata = {{"lockstep.format", "2"}, {"lockstep.header_checksum", blank}};
  std::string header = lay_out_safetensors({}, metadata).header;
  header.replace(header.find(blank), blank.size(), checksum_of(header));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "is of format 2", [&] { read_lks(MappedFile("m.lks", header)); }));
}

}  // namespace
}  // namespace lockstep
