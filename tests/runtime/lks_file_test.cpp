#include "runtime/storage/lks_file.h"

#include <fstream>
#include <thread>

#include "core/files/checksum.h"
#include "core/files/safetensors.h"
#include "ops/build.h"
#include "runtime/execution/session.h"
#include "tests/support/native_models.h"
#include "tests/support/scratch_folder.h"

namespace lockstep {
namespace {

Model affine(float first_weight = 2) {
  return native_model({{DType::F32, {Expr::size_symbol("n", 1), 2}}}, [=](Graph& graph, const Values& x) {
    const Tensor weight = floats({first_weight, 3});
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

TEST(LksFile, TakesARecordOfVerificationInItsHeaderAlone) {
  const ScratchFolder folder;
  OutputFile output(folder / "m.lks");
  write_lks(output, affine());
  EXPECT_FALSE(read_verification(MappedFile(output.temporary_path())));
  const std::string record = R"({"against":"a \"quoted\" name"})";
  record_verification(output, record);
  output.commit();

  const MappedFile file(folder / "m.lks");
  EXPECT_TRUE(read_verification(file).value_or("").starts_with(record));
  EXPECT_EQ(file.view().size(), bytes_of(affine()).size());
  EXPECT_EQ(bytes_of(read_lks(file)), bytes_of(affine()));
}

class LoadedFile : public testing::Test {
 protected:
  static Model written_and_read(const std::string& path) {
    write_lks(path, affine());
    return read_lks(path);
  }

  std::vector<double> run(const RunOptions& options = {}) const {
    return session.run({floats({1, 2}).reshaped({1, 2})}, {}, options).outputs[0].reals();
  }

  /// In place, as `cp` does.
  void copy_over(const std::string& bytes) const { std::ofstream(path, std::ios::binary) << bytes; }

  bool is_refused(const RunOptions& options = {}) const {
    return throws_error(ExitCode::BadInput, "since it was loaded", [&] { run(options); });
  }

  const ScratchFolder folder;
  const std::string path = folder / "m.lks";
  const Session session{written_and_read(path)};
  const std::vector<double> answer = {4, 9};
};

TEST_F(LoadedFile, ServesWhenItIsTouchedOrReplacedByARename) {
  std::filesystem::last_write_time(path, std::filesystem::last_write_time(path) + std::chrono::hours(1));
  EXPECT_EQ(run(), answer);
  write_lks(path, affine(7));
  EXPECT_EQ(run(), answer);
}

TEST_F(LoadedFile, IsRefusedOnceCopiedOverWhateverItsDate) {
  EXPECT_EQ(run(), answer);
  const auto date = std::filesystem::last_write_time(path);
  // Some file systems keep time in steps of a few milliseconds.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  copy_over(bytes_of(affine(7)));
  std::filesystem::last_write_time(path, date);
  EXPECT_TRUE(is_refused());
}

TEST_F(LoadedFile, IsRefusedOnceCutShort) {
  copy_over("");
  EXPECT_TRUE(is_refused());
}

TEST_F(LoadedFile, IsRefusedWhereItIsCopiedOverDuringARun) {
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_TRUE(is_refused({.on_step = [&](const StepRecord&) { copy_over(bytes_of(affine(7))); }}));
}

TEST(LksFile, RefusesALaterFormatInWords) {
  const std::string blank(16, '0');
  const Metadata metadata = {{"lockstep.format", "99"}, {"lockstep.header_checksum", blank}};
  std::string header = lay_out_safetensors({}, metadata).header;
  header.replace(header.find(blank), blank.size(), checksum_of(header));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "is of format 99", [&] { read_lks(MappedFile("m.lks", header)); }));
}

}  // namespace
}  // namespace lockstep
