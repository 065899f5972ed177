#include "core/files/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>

#include "core/error.h"
#include "core/files/limits.h"
#include "core/files/little_endian.h"

namespace lockstep {
namespace {

constexpr std::string_view kEntrySignature = "PK\3\4";
constexpr std::string_view kDirectorySignature = "PK\1\2";
constexpr std::string_view kEndSignature = "PK\5\6";
constexpr std::string_view kEnd64Signature = "PK\6\6";
constexpr std::string_view kEnd64LocatorSignature = "PK\6\7";
constexpr size_t kEntryHeaderBytes = 30;
constexpr size_t kDirectoryHeaderBytes = 46;
constexpr size_t kEndBytes = 22;
constexpr size_t kEnd64Bytes = 56;
constexpr size_t kEnd64LocatorBytes = 20;
constexpr size_t kLongestComment = 0xffff;
/// A 32-bit field with this value has its true one in the zip64 extra field.
constexpr uint64_t kSeeZip64 = 0xffffffff;
constexpr uint16_t kZip64Field = 1;
constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
constexpr size_t kChunkBytes = size_t{16} << 20;

constexpr auto u16 = little_endian_at<uint16_t>;
constexpr auto u32 = little_endian_at<uint32_t>;
constexpr auto u64 = little_endian_at<uint64_t>;

Error damaged(const MappedFile& file, std::string_view reason) {
  return Error::bad_input("{} is damaged: {}", file.path(), reason);
}

std::string_view part(const MappedFile& file, uint64_t offset, uint64_t size) {
  if (offset > file.view().size() || size > file.view().size() - offset) {
    throw damaged(file, "its zip directory points past the end of the file");
  }
  return file.view().substr(offset, size);
}

std::string_view record(const MappedFile& file, uint64_t offset, uint64_t size, std::string_view signature) {
  const std::string_view bytes = part(file, offset, size);
  if (!bytes.starts_with(signature)) throw damaged(file, format_text("there is no zip record at byte {}", offset));
  return bytes;
}

struct Directory {
  uint64_t offset;
  uint64_t size;
  uint64_t count;
};

Directory find_directory(const MappedFile& file) {
  const std::string_view all = file.view();
  const size_t tail = all.size() - std::min(all.size(), kEndBytes + kLongestComment);
  size_t at = all.size() < kEndBytes ? all.npos : all.substr(tail).rfind(kEndSignature, all.size() - tail - kEndBytes);
  if (at == all.npos) {
    throw Error::bad_input("{} is truncated: its zip archive breaks off after {} bytes", file.path(), all.size())
        .add_line("Copy or download it again.");
  }
  at += tail;
  if (at >= kEnd64LocatorBytes && all.substr(at - kEnd64LocatorBytes).starts_with(kEnd64LocatorSignature)) {
    const std::string_view end = record(file, u64(all, at - kEnd64LocatorBytes + 8), kEnd64Bytes, kEnd64Signature);
    return {.offset = u64(end, 48), .size = u64(end, 40), .count = u64(end, 32)};
  }
  return {.offset = u32(all, at + 16), .size = u32(all, at + 12), .count = u16(all, at + 10)};
}

/// Replaces those of `fields` that did not fit in 32 bits.
void widen_from_zip64(const MappedFile& file, std::string_view extra, std::initializer_list<uint64_t*> fields) {
  std::string_view values;
  while (extra.size() >= 4) {
    const std::string_view body = extra.substr(4, u16(extra, 2));
    if (u16(extra, 0) == kZip64Field) values = body;
    extra.remove_prefix(4 + body.size());
  }
  for (uint64_t* field : fields) {
    if (*field != kSeeZip64) continue;
    if (values.size() < 8) throw damaged(file, "a zip64 size is missing");
    *field = u64(values, 0);
    values.remove_prefix(8);
  }
}

/// Reads the directory's record at `at`, and moves `at` past it.
ZipEntry read_entry(const MappedFile& file, uint64_t& at) {
  const std::string_view header = record(file, at, kDirectoryHeaderBytes, kDirectorySignature);
  const std::string_view name = part(file, at + header.size(), u16(header, 28));
  const std::string_view extra = part(file, at + header.size() + name.size(), u16(header, 30));
  at += header.size() + name.size() + extra.size() + u16(header, 32);

  const uint16_t method = u16(header, 10);
  if ((u16(header, 8) & 1) != 0) throw Error::bad_input("{} is encrypted or damaged, at {}", file.path(), name);
  if (method != kStored && method != kDeflated) {
    throw Error::bad_input("{} is damaged, or holds {} compressed by zip method {}, which is not deflate", file.path(),
                           name, method);
  }
  ZipEntry entry{.name = std::string(name), .size = u32(header, 24), .crc = u32(header, 16)};
  entry.deflated = method == kDeflated;
  uint64_t stored_size = u32(header, 20);
  uint64_t offset = u32(header, 42);
  widen_from_zip64(file, extra, {&entry.size, &stored_size, &offset});

  // No CRC covers a name, but the archive states it twice.
  const std::string_view local = record(file, offset, kEntryHeaderBytes, kEntrySignature);
  if (part(file, offset + local.size(), u16(local, 26)) != name) {
    throw damaged(file, format_text("its directory and its content disagree on the name of {}", name));
  }
  entry.stored = part(file, offset + local.size() + name.size() + u16(local, 28), stored_size);
  if (entry.deflated ? entry.size / kMaxDeflateRatio > stored_size : entry.size != stored_size) {
    throw damaged(file, format_text("{} cannot hold {} bytes in {}", name, entry.size, stored_size));
  }
  return entry;
}

/// Inflates an entry piece by piece, so that checking one needs little memory.
class Inflater {
 public:
  explicit Inflater(std::string_view input) : input_(input) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  /// False where the stream is invalid or ends before `size` more bytes.
  bool fill(char* target, size_t size) {
    stream_.next_out = reinterpret_cast<Bytef*>(target);
    stream_.avail_out = static_cast<uInt>(size);
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        stream_.next_in = reinterpret_cast<const Bytef*>(input_.data());
        stream_.avail_in = static_cast<uInt>(std::min(input_.size(), kChunkBytes));
        input_.remove_prefix(stream_.avail_in);
      }
      if (const int status = inflate(&stream_, Z_NO_FLUSH); status != Z_OK) {
        return status == Z_STREAM_END && stream_.avail_out == 0;
      }
    }
    return true;
  }

 private:
  std::string_view input_;
  z_stream stream_{};
};

/// Checks an entry's content against its CRC. `chunk(offset, size)` gives each piece in turn.
template <typename Chunk>
void check_content(const MappedFile& file, const ZipEntry& entry, Chunk chunk) {
  uLong crc = 0;
  for (uint64_t offset = 0; offset < entry.size; offset += kChunkBytes) {
    const size_t size = std::min<uint64_t>(kChunkBytes, entry.size - offset);
    const char* bytes = chunk(offset, size);
    if (bytes == nullptr) throw damaged(file, format_text("{} does not inflate", entry.name));
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes), size);
    if (!entry.deflated) release_pages(SharedBytes{{bytes, size}, file.bytes().owner});
  }
  if (crc == entry.crc) return;
  Error error = damaged(file, format_text("{} does not match its CRC", entry.name));
  if (entry.crc == 0) error.add_line("If it was saved with CRCs turned off, save it again with them on.");
  throw error;
}

}  // namespace

ZipArchive::ZipArchive(MappedFile file) : file_(std::move(file)) {
  const Directory directory = find_directory(file_);
  uint64_t at = directory.offset;
  uint64_t stored_bytes = 0;
  for (uint64_t index = 0; index < directory.count; ++index) {
    ZipEntry entry = read_entry(file_, at);
    stored_bytes += entry.stored.size();
    if (stored_bytes > file_.view().size()) throw damaged(file_, "its zip entries overlap");
    if (entry.name.ends_with('/')) continue;
    if (!by_name_.emplace(entry.name, entries_.size()).second) {
      throw damaged(file_, format_text("it holds {} twice", entry.name));
    }
    entries_.push_back(std::move(entry));
  }
  if (at - directory.offset != directory.size) throw damaged(file_, "its zip directory is not of the size it states");
}

const ZipEntry* ZipArchive::find(std::string_view name) const {
  const auto found = by_name_.find(std::string(name));
  return found == by_name_.end() ? nullptr : &entries_[found->second];
}

std::string ZipArchive::root() const {
  if (entries_.empty()) return {};
  const std::string& first = entries_.front().name;
  const std::string folder = first.substr(0, first.find('/') + 1);
  const auto inside = [&](const ZipEntry& entry) { return entry.name.starts_with(folder); };
  return std::all_of(entries_.begin(), entries_.end(), inside) ? folder : std::string();
}

SharedBytes ZipArchive::read(const ZipEntry& entry) const {
  if (!entry.deflated) {
    check_content(file_, entry, [&](uint64_t offset, size_t) { return entry.stored.data() + offset; });
    return {entry.stored, file_.bytes().owner};
  }
  const std::shared_ptr<void> memory = allocate_host(static_cast<int64_t>(entry.size));
  auto* content = static_cast<char*>(memory.get());
  Inflater inflater(entry.stored);
  check_content(file_, entry, [&](uint64_t offset, size_t size) {
    return inflater.fill(content + offset, size) ? content + offset : nullptr;
  });
  return {{content, entry.size}, memory};
}

SharedBytes ZipArchive::read(std::string_view name) const {
  const ZipEntry* entry = find(name);
  if (entry == nullptr) throw damaged(file_, format_text("it lacks {}", name));
  return read(*entry);
}

void ZipArchive::check() const {
  for (const ZipEntry& entry : entries_) {
    if (!entry.deflated) {
      read(entry);
      continue;
    }
    std::string buffer(std::min<uint64_t>(entry.size, kChunkBytes), '\0');
    Inflater inflater(entry.stored);
    check_content(file_, entry,
                  [&](uint64_t, size_t size) { return inflater.fill(buffer.data(), size) ? buffer.data() : nullptr; });
  }
}

}  // namespace lockstep
