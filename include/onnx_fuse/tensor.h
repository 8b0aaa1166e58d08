#ifndef ONNX_FUSE_TENSOR_H_
#define ONNX_FUSE_TENSOR_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onnx_fuse {

// Numbered as onnx::TensorProto::DataType. Types without a name here still pass through.
enum class ElementType : int32_t {
  kUnknown = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
};

int BitWidth(ElementType type);          // 0 for strings and unknown types.
std::string TypeName(ElementType type);  // As in ONNX's text format: "float", "int64".
bool IsFloat(ElementType type);          // One of the four float types named above.
bool IsInteger(ElementType type);        // One of the eight integer types named above.

// Immutable constant data. Copies are cheap and share it. The bytes are laid out as ONNX's raw_data.
class Tensor {
 public:
  using Sink = std::function<void(std::string_view)>;
  // Passes a tensor's bytes to the sink, in order, in any number of pieces. May throw std::exception.
  using Producer = std::function<void(const Sink&)>;

  static Tensor FromBytes(ElementType type, std::vector<int64_t> dims, std::string bytes);
  static Tensor FromStrings(std::vector<int64_t> dims, std::vector<std::string> strings);
  template <typename T>
  static Tensor From(ElementType type, std::vector<int64_t> dims, const std::vector<T>& values) {
    return FromBytes(type, std::move(dims),
                     std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)));
  }
  static Tensor Ints(const std::vector<int64_t>& values);  // An int64 vector.
  // `bytes` lie in a read-only file mapping that `mapping` keeps alive.
  static Tensor Mapped(ElementType type, std::vector<int64_t> dims, std::string_view bytes,
                       std::shared_ptr<const void> mapping);
  // Made only when needed, usually while the model is saved. `sources` are the tensors that `producer`
  // reads: they are evicted after each run.
  static Tensor Lazy(ElementType type, std::vector<int64_t> dims, std::vector<Tensor> sources,
                     Producer producer);

  ElementType type() const { return type_; }
  const std::vector<int64_t>& dims() const { return dims_; }
  int64_t size() const;  // In elements.
  int64_t byte_size() const;
  bool is_lazy() const;
  Tensor Reshaped(std::vector<int64_t> dims) const;  // Shares the data.

  // Valid until Evict(). Bytes in a mapped file may have any alignment: read them with memcpy.
  std::string_view bytes() const;
  std::span<const std::string> strings() const;
  // Gives back the memory that bytes() took for a mapped or lazy tensor.
  void Evict() const;
  // Passes the bytes on without keeping them in memory.
  void Stream(const Sink& sink) const;

  std::optional<std::vector<int64_t>> ToInts() const;    // For integers and bool.
  std::optional<std::vector<double>> ToDoubles() const;  // For those and floats.
  std::optional<double> ToScalar() const;                // The only element, at any rank.

  friend bool operator==(const Tensor& a, const Tensor& b);  // Bit for bit.

 private:
  struct Storage;
  Tensor(ElementType type, std::vector<int64_t> dims, Storage storage);

  ElementType type_;
  std::vector<int64_t> dims_;
  std::shared_ptr<Storage> storage_;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_TENSOR_H_
