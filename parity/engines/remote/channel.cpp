#include "parity/engines/remote/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>

#include "core/error.h"

namespace lockstep {
namespace {

/// Goes through the shared memory from its start, reading or writing.
class Cursor {
 public:
  explicit Cursor(const Descriptor& memory) : memory_(memory.get()) {}

  void write(const void* bytes, size_t size) { move(pwrite, static_cast<const char*>(bytes), size); }
  void read(void* bytes, size_t size) { move(pread, static_cast<char*>(bytes), size); }

 private:
  template <typename Transfer, typename Byte>
  void move(Transfer transfer, Byte* bytes, size_t size) {
    for (size_t done = 0; done < size;) {
      const ssize_t count = transfer(memory_, bytes + done, size - done, offset_);
      if (count <= 0) throw Error::internal("cannot pass tensors through shared memory: {}", system_reason());
      done += count;
      offset_ += count;
    }
  }

  int memory_;
  off_t offset_ = 0;
};

}  // namespace

Channel::Channel(Descriptor socket, Descriptor memory) : socket_(std::move(socket)), memory_(std::move(memory)) {
  // A child that inherited the socket would keep the other process from seeing this one end.
  for (const int number : {socket_.get(), memory_.get()}) {
    if (fcntl(number, F_SETFD, FD_CLOEXEC) != 0) throw Error::bad_input("descriptor {}: {}", number, system_reason());
  }
}

// The memory holds a header, the text, and the elements of each tensor. The header has the text's length, and then each
// tensor's dtype, rank and sizes. The word on the socket is the header's length.
void Channel::send(const Packet& packet) const {
  std::vector<int64_t> header = {std::ssize(packet.text)};
  for (const Tensor& tensor : packet.tensors) {
    header.insert(header.end(), {static_cast<int64_t>(tensor.dtype()), tensor.rank()});
    header.insert(header.end(), tensor.dims().begin(), tensor.dims().end());
  }
  Cursor cursor(memory_);
  cursor.write(header.data(), header.size() * sizeof(int64_t));
  cursor.write(packet.text.data(), packet.text.size());
  for (const Tensor& tensor : packet.tensors) cursor.write(tensor.data(), tensor.byte_size());
  const size_t length = header.size();
  TEMP_FAILURE_RETRY(::send(socket_.get(), &length, sizeof(length), MSG_NOSIGNAL));
}

bool Channel::ready(double seconds) const {
  pollfd watched{.fd = socket_.get(), .events = POLLIN, .revents = 0};
  return TEMP_FAILURE_RETRY(poll(&watched, 1, static_cast<int>(std::min<double>(seconds * 1000, INT_MAX)))) != 0;
}

std::optional<Packet> Channel::receive() const {
  size_t length = 0;
  if (TEMP_FAILURE_RETRY(recv(socket_.get(), &length, sizeof(length), MSG_WAITALL)) != sizeof(length))
    return std::nullopt;
  std::vector<int64_t> header(length);
  Cursor cursor(memory_);
  cursor.read(header.data(), length * sizeof(int64_t));
  Packet packet{std::string(header.at(0), '\0')};
  cursor.read(packet.text.data(), packet.text.size());
  for (size_t next = 1; next < length;) {
    const DType dtype = kAllDTypes.at(header.at(next++));
    Dims dims(header.at(next++));
    for (int64_t& size : dims) size = header.at(next++);
    const Tensor& tensor = packet.tensors.emplace_back(dtype, std::move(dims));
    cursor.read(tensor.data(), tensor.byte_size());
  }
  return packet;
}

}  // namespace lockstep
