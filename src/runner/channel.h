// The messages between a Runtime and its workers.
#ifndef ONNX_FUSE_SRC_RUNNER_CHANNEL_H_
#define ONNX_FUSE_SRC_RUNNER_CHANNEL_H_

#include <concepts>
#include <filesystem>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/status/statusor.h"
#include "src/runner/session.h"

namespace onnx_fuse::runner {

// Each is followed by the arguments of the Session's method, and answered with its result.
enum class Request { kOpen, kOpenBytes, kRun, kTime, kEndProfiling, kClose };

// The worker's end of the socket.
inline constexpr int kWorkerSocket = 3;

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

// Passes values through a socket that it does not own.
class Channel {
 public:
  struct Closed {};  // Thrown when the other end has gone.

  explicit Channel(int socket) : socket_(socket) {}

  template <typename... T>
  void Send(const T&... values) {
    (Put(values), ...);
  }

  template <typename T>
  T Receive() {
    T value{};
    Get(value);
    return value;
  }

 private:
  void Write(const void* data, size_t size) const;
  void Read(void* data, size_t size) const;

  void Put(const Plain auto& value) { Write(&value, sizeof(value)); }
  void Get(Plain auto& value) { Read(&value, sizeof(value)); }

  template <std::ranges::contiguous_range Range>
  void Put(const Range& items) {
    Put(items.size());
    if constexpr (Plain<std::ranges::range_value_t<Range>>) {
      Write(items.data(), std::span(items).size_bytes());
    } else {
      for (const auto& item : items) Put(item);
    }
  }
  template <std::ranges::contiguous_range Range>
  void Get(Range& items) {
    items.resize(Receive<size_t>());
    if constexpr (Plain<std::ranges::range_value_t<Range>>) {
      Read(items.data(), std::span(items).size_bytes());
    } else {
      for (auto& item : items) Get(item);
    }
  }

  template <typename T>
  void Put(const absl::StatusOr<T>& result) {
    result.ok() ? Send(true, *result) : Send(false, result.status().message());
  }
  template <typename T>
  void Get(absl::StatusOr<T>& result) {
    if (Receive<bool>()) {
      result = Receive<T>();
    } else {
      result = absl::InvalidArgumentError(Receive<std::string>());
    }
  }

  void Put(const std::filesystem::path& path) { Put(path.native()); }
  void Get(std::filesystem::path& path) { path = Receive<std::string>(); }
  void Put(const TensorView& tensor) { Send(tensor.type, tensor.shape, tensor.bytes, tensor.strings); }
  void Put(const Tensor& tensor) { Put(tensor.View()); }
  void Get(Tensor& tensor) { GetAll(tensor.type, tensor.shape, tensor.bytes, tensor.strings); }
  void Put(const SessionOptions& options);
  void Get(SessionOptions& options);

  template <typename... T>
  void GetAll(T&... values) {
    (Get(values), ...);
  }

  int socket_;
};

}  // namespace onnx_fuse::runner

#endif  // ONNX_FUSE_SRC_RUNNER_CHANNEL_H_
