#include "core/files/file_kind.h"

#include <algorithm>
#include <cctype>

#include "core/error.h"
#include "core/files/little_endian.h"
#include "core/files/zip.h"

namespace lockstep {
namespace {

/// A file that users mistake for a model or for tensors.
struct Impostor {
  size_t offset;
  std::string_view magic;
  std::string_view what;
  std::string_view advice;
};

constexpr Impostor kImpostors[] = {
    {0, "version https://git-lfs", "a Git LFS pointer, not the file that it stands for", "Run `git lfs pull`."},
    {0, "\x1f\x8b", "compressed with gzip", "Unpack it first."},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd", "Unpack it first."},
    {1, "7zXZ", "compressed with xz", "Unpack it first."},
    {257, "ustar", "a tar archive", "Unpack it first."},
    {0, "GGUF", "a GGUF file, which holds weights but no graph", "Export the model from PyTorch."},
    {0, "\x89HDF", "an HDF5 file", "Export the model to ONNX."},
    {4, "TFL3", "a TensorFlow Lite model", "Export the model to ONNX."},
    {4, "PTMF", "a PyTorch Mobile flatbuffer", "Save the model with torch.jit.save."},
    {4, "ET12", "an ExecuTorch program", "Save the model with torch.export.save."},
    {4, "ORTM", "an ONNX Runtime flatbuffer", "Use the .onnx file that it was made from."},
};

/// The pickled magic number that opens `torch.save`'s format from before zip archives.
constexpr std::string_view kOldTorchMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
/// The tags of the fields that an ONNX model or tensor can begin with.
constexpr std::string_view kProtobufTags = "\x08\x0a\x10\x12\x1a\x22\x28\x32\x3a\x42\x4a";

bool is_web_page(std::string_view bytes) {
  std::string start(bytes.substr(0, 256));
  start.erase(0, start.find_first_not_of(" \t\r\n\xef\xbb\xbf"));
  for (char& letter : start) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return start.starts_with("<!doctype") || start.starts_with("<html") || start.starts_with("<?xml");
}

/// The format has no magic number, but no other file opens with a small length and then a brace.
bool is_safetensors(std::string_view bytes) {
  return bytes.size() > 8 && bytes[8] == '{' && little_endian_at<uint32_t>(bytes, 4) == 0;
}

FileKind identify_archive(const MappedFile& file) {
  const ZipArchive archive(file);
  const std::string root = archive.root();
  const auto holds = [&](const char* name) { return archive.find(root + name) != nullptr; };
  if (holds("archive_format") || holds("serialized_exported_program.json")) return FileKind::TorchExport;
  if (holds("data.pkl")) return holds("constants.pkl") ? FileKind::TorchScript : FileKind::TorchSave;
  const auto is_array = [](const ZipEntry& entry) { return entry.name.ends_with(".npy"); };
  if (std::all_of(archive.entries().begin(), archive.entries().end(), is_array)) return FileKind::Npz;
  throw Error::bad_input("{} is a zip archive, but not one that PyTorch or NumPy wrote", file.path())
      .add_line(format_text("It begins with {}. If the file is inside, unpack it first.", archive.entries()[0].name));
}

}  // namespace

FileKind identify_file(const MappedFile& file) {
  const std::string_view bytes = file.view();
  if (bytes.empty()) throw Error::bad_input("{} is empty", file.path());
  if (is_safetensors(bytes)) {
    const std::string_view header = bytes.substr(8, little_endian_at<uint32_t>(bytes, 0));
    return header.find("\"lockstep.") == header.npos ? FileKind::Safetensors : FileKind::Lks;
  }
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")) return identify_archive(file);
  if (bytes.starts_with("\x93NUMPY")) return FileKind::Npy;
  if (bytes[0] == '\x80' && bytes.size() > 1 && bytes[1] >= 2 && bytes[1] <= 5) {
    if (bytes.substr(0, 32).find(kOldTorchMagic) != bytes.npos) return FileKind::TorchSave;
    throw Error::bad_input("{} is a pickled Python object, which only Python can load", file.path())
        .add_line("Save a model with torch.jit.save or torch.export.save, and tensors as safetensors.");
  }
  if (is_web_page(bytes)) {
    throw Error::bad_input("{} is a web page (HTML or XML)", file.path())
        .add_line("A download probably gave an error page or a preview. Fetch the raw file.");
  }
  for (const auto& [offset, magic, what, advice] : kImpostors) {
    if (bytes.size() > offset && bytes.substr(offset).starts_with(magic)) {
      throw Error::bad_input("{} is {}", file.path(), what).add_line(advice);
    }
  }
  return kProtobufTags.find(bytes[0]) == bytes.npos ? FileKind::Unknown : FileKind::Protobuf;
}

std::string to_string(FileKind kind) {
  switch (kind) {
    case FileKind::TorchScript: return "a TorchScript model";
    case FileKind::TorchExport: return "a torch.export archive";
    case FileKind::TorchSave: return "a file written by torch.save";
    case FileKind::Protobuf: return "an ONNX file";
    case FileKind::Lks: return "a Lockstep model";
    case FileKind::Safetensors: return "a safetensors file";
    case FileKind::Npy: return "a NumPy array";
    case FileKind::Npz: return "an archive of NumPy arrays";
    case FileKind::Unknown: break;
  }
  return "damaged or of an unknown format";
}

}  // namespace lockstep
