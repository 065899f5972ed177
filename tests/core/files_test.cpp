#include <sys/stat.h>

#include "core/files/checksum.h"
#include "core/files/safetensors.h"
#include "core/files/source_guard.h"
#include "core/files/tensor_file.h"
#include "tests/support/native_models.h"
#include "tests/support/scratch_folder.h"

// tests/cli/test_files.py reads what NumPy and the safetensors library really write.
namespace lockstep {
namespace {

using namespace std::string_literals;
using Cases = std::vector<std::pair<std::string, std::string>>;

std::string safetensors(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + std::string(data_bytes, '\2');
}

std::string one_tensor(const std::string& dtype, const std::string& shape, const std::string& offsets) {
  return R"({"x":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}";
}

std::string npy(const std::string& descr, const std::string& shape, size_t data_bytes) {
  const std::string header = "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + ", }\n";
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + std::string(data_bytes, '\0');
}

TEST(Checksum, IsXxh64) {
  EXPECT_EQ(checksum_of(""), "ef46db3751d8e999");
  EXPECT_EQ(checksum_of("Nobody inspects the spammish repetition"), "fbcea83c8a378bf1");
}

TEST(Checksum, IsTheSameOnSeveralThreads) {
  const std::string large(20 << 20, 'a');
  const std::vector<std::string_view> parts = {large, "b", std::string_view(large).substr(1)};
  EXPECT_EQ(checksums_of(parts), (std::vector{checksum_of(parts[0]), checksum_of("b"), checksum_of(parts[2])}));
}

TEST(OutputFile, LeavesTheOldFileAloneUntilCommitted) {
  const ScratchFolder folder;
  write_file(folder / "out", "old");
  chmod((folder / "out").c_str(), 0600);
  OutputFile(folder / "out").write("abandoned");
  EXPECT_EQ(folder.entry_count(), 1);

  OutputFile file(folder / "out");
  file.write("new");
  EXPECT_EQ(MappedFile(folder / "out").view(), "old");
  file.commit();
  EXPECT_EQ(MappedFile(folder / "out").view(), "new");
  EXPECT_EQ(std::filesystem::status(folder / "out").permissions(), std::filesystem::perms(0600));
  EXPECT_EQ(folder.entry_count(), 1);
}

TEST(OutputFile, WritesThroughALink) {
  const ScratchFolder folder;
  write_file(folder / "target", "old");
  std::filesystem::create_symlink("target", folder / "link");
  write_file(folder / "link", "new");
  EXPECT_EQ(MappedFile(folder / "target").view(), "new");
}

TEST(SourceGuard, KeepsWhatIsReadWhileItLives) {
  const ScratchFolder folder;
  write_file(folder / "source", "old");
  std::filesystem::create_symlink("source", folder / "link");
  {
    const SourceGuard guard;
    OutputFile opened_before(folder / "source");
    const MappedFile source(folder / "link");
    EXPECT_TRUE(throws_error(ExitCode::BadInput, "would replace", [&] { opened_before.commit(); }));
    EXPECT_TRUE(throws_error(ExitCode::BadInput, "would replace", [&] { require_writable(folder / "source"); }));
    EXPECT_EQ(MappedFile(folder / "source").view(), "old");
  }
  write_file(folder / "source", "new");
  EXPECT_EQ(MappedFile(folder / "source").view(), "new");
}

TEST(OutputFile, CanBeRemovedFromASignalHandler) {
  const ScratchFolder folder;
  const OutputFile first(folder / "a");
  const OutputFile second(folder / "b");
  EXPECT_EQ(folder.entry_count(), 2);
  remove_unfinished_files();
  EXPECT_EQ(folder.entry_count(), 0);
}

TEST(Safetensors, KeepsEveryDtypeAndTheOrder) {
  const ScratchFolder folder;
  NamedTensors written = {{"scalar", Tensor::from_reals(DType::F32, {}, {1})}, {"empty", Tensor(DType::F32, {0, 3})}};
  for (const DType dtype : kAllDTypes) written.push_back({to_string(dtype), floats({1, 0, 1}).to(dtype)});
  write_safetensors(folder / "t", written);

  const NamedTensors read = read_tensor_file(MappedFile(folder / "t"));
  ASSERT_EQ(read.size(), written.size());
  for (size_t index = 0; index < read.size(); ++index) {
    const Tensor tensor = restore_complex(read[index].tensor, written[index].tensor.dtype());
    EXPECT_EQ(read[index].name, written[index].name);
    EXPECT_EQ(to_string(tensor), to_string(written[index].tensor));
    EXPECT_EQ(tensor.reals(), written[index].tensor.reals());
  }
}

TEST(Safetensors, AlignsWhatCanBeAndCopiesNothing) {
  const ScratchFolder folder;
  write_safetensors(folder / "t", {{"odd", Tensor::zeros(DType::U8, {3})}, {"even", Tensor::zeros(DType::F32, {32})}});
  const MappedFile file(folder / "t");
  const Tensor even = read_tensor_file(file)[1].tensor;
  EXPECT_EQ(even.owner(), file.bytes().owner);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(even.data()) % 64, 0U);
}

TEST(ReleasePages, NeverLosesElements) {
  const ScratchFolder folder;
  const Tensor heap = floats(std::vector<double>(5000, 7));
  write_safetensors(folder / "t", {{"x", heap}});
  for (const Tensor& tensor : {heap, read_tensor_file(MappedFile(folder / "t"))[0].tensor}) {
    release_pages(tensor);
    EXPECT_EQ(tensor.reals(), std::vector<double>(5000, 7));
  }
}

TEST(TensorFile, NamesTheCauseOfARefusal) {
  const Cases cases = {
      {"", "is empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"\n<!DOCTYPE HTML>", "web page"},
      {"\x1f\x8b\x08", "gzip"},
      {"\x80\x04\x95", "pickled"},
      {"PK\3\4 and no more", "truncated"},
      {"1, 2, 3", "unknown format"},
      {safetensors("{}", 0).substr(0, 9), "within its header"},
      {safetensors("{]", 0), "header is damaged"},
      {safetensors(one_tensor("F32", "[2]", "[0,8]"), 4), "truncated"},
      {safetensors(one_tensor("F32", "[2]", "[0,8]"), 12), "leave a gap at byte 8"},
      {safetensors(one_tensor("F32", "[1]", "[0,8]"), 8), "takes 4 bytes"},
      {safetensors(one_tensor("F32", "[-2]", "[0,8]"), 8), "negative"},
      {safetensors(one_tensor("F32", "[4294967296,4294967296]", "[0,0]"), 0), "too large"},
      {safetensors(one_tensor("F8_E4M3", "[1]", "[0,1]"), 1), "F8_E4M3"},
      {safetensors(one_tensor("BOOL", "[1]", "[0,1]"), 1), "neither 0 nor 1"},
      {npy("'<f4'", "(3,)", 8), "truncated"},
      {npy("'|O'", "(1,)", 8), "pickled Python objects"},
      {npy("'<U3'", "(1,)", 12), "dtype U3"},
      {npy("[('a', '<f4')]", "(1,)", 4), "records"},
      {npy("'<f4'", "(1, x)", 4), "damaged at 'shape'"},
  };
  for (const auto& item : cases) {
    const MappedFile file("file", item.first);
    EXPECT_TRUE(throws_error(ExitCode::BadInput, item.second, [&] { read_tensor_file(file); })) << item.second;
  }
}

/// The place in the file of each name's tensor.
std::string match(const std::vector<std::string>& keys, const std::vector<std::string>& names) {
  NamedTensors tensors;
  for (const std::string& key : keys) tensors.push_back({key, floats({static_cast<double>(tensors.size())})});
  std::string places;
  for (const Tensor& tensor : match_by_key(tensors, names, "input")) places += to_string(tensor.integers()[0]);
  return places;
}

TEST(MatchByKey, TakesNamesAndPositions) {
  EXPECT_EQ(match({"b", "a"}, {"a", "b"}), "10");
  EXPECT_EQ(match({"arr_1", "0"}, {"a", "b"}), "10");
  EXPECT_EQ(match({"b", "0"}, {"a", "b"}), "10");
  EXPECT_EQ(match({"0", "1"}, {"1", "0"}), "10") << "names that are numbers";
  EXPECT_EQ(match({"0", "1"}, {"1", "2"}), "01") << "positions, of which one is a name by chance";
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "input b is missing", [] { match({"a"}, {"a", "b"}); }));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "a is given twice", [] { match({"a", "0"}, {"a", "b"}); }));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "c belongs to no input", [] { match({"a", "c"}, {"a"}); }));
}

}  // namespace
}  // namespace lockstep
