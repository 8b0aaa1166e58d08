#include "src/runner/channel.h"

#include <sys/socket.h>

#include <cerrno>

namespace onnx_fuse::runner {
namespace {

// Calls `move` with an offset until it has moved `size` bytes.
template <typename Move>
void MoveAll(size_t size, Move move) {
  for (size_t done = 0; done < size;) {
    const ssize_t moved = move(done);
    if (moved == 0 || (moved < 0 && errno != EINTR)) throw Channel::Closed();
    if (moved > 0) done += moved;
  }
}

}  // namespace

void Channel::Write(const void* data, size_t size) const {
  MoveAll(size, [&](size_t done) {
    return send(socket_, static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL);
  });
}

void Channel::Read(void* data, size_t size) const {
  MoveAll(size, [&](size_t done) { return recv(socket_, static_cast<char*>(data) + done, size - done, 0); });
}

void Channel::Put(const SessionOptions& options) {
  Send(options.optimize, options.threads, options.ops_library, options.profile_prefix, options.data_folder,
       options.custom_ops, options.optimized_model, options.reuses_memory);
}

void Channel::Get(SessionOptions& options) {
  GetAll(options.optimize, options.threads, options.ops_library, options.profile_prefix, options.data_folder,
         options.custom_ops, options.optimized_model, options.reuses_memory);
}

}  // namespace onnx_fuse::runner
