#include "onnx_fuse/tensor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "hwy/base.h"

namespace onnx_fuse {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is used as it is");

struct TypeInfo {
  std::string_view name;
  int bits;
};
constexpr std::array<TypeInfo, 27> kTypes = {{
    {"undefined", 0},      {"float", 32},    {"uint8", 8},        {"int8", 8},           {"uint16", 16},
    {"int16", 16},         {"int32", 32},    {"int64", 64},       {"string", 0},         {"bool", 8},
    {"float16", 16},       {"double", 64},   {"uint32", 32},      {"uint64", 64},        {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16}, {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},     {"int4", 4},         {"float4e2m1", 4},     {"float8e8m0", 8},
    {"uint2", 2},          {"int2", 2},
}};

const TypeInfo& Info(ElementType type) {
  const auto index = static_cast<size_t>(type);
  return kTypes[index < kTypes.size() ? index : 0];
}

// A lazy tensor made from lazy tensors runs their producers again, so chains of them are kept short.
constexpr int kMaxLazyDepth = 6;
constexpr size_t kStreamChunk = size_t{8} << 20;

// Takes mapped file pages out of the process's resident set. Reading them again brings them back.
void DropPages(std::string_view bytes) {
  const size_t misalignment = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<char*>(bytes.data() - misalignment), bytes.size() + misalignment, MADV_DONTNEED);
}

template <typename Out, typename In, typename Convert = std::identity>
std::vector<Out> Decode(std::string_view bytes, Convert convert = {}) {
  std::vector<Out> values(bytes.size() / sizeof(In));
  for (size_t i = 0; i < values.size(); ++i) {
    In element;
    std::memcpy(&element, bytes.data() + i * sizeof(In), sizeof(In));
    values[i] = static_cast<Out>(convert(element));  // NOLINT(bugprone-signed-char-misuse)
  }
  return values;
}

template <typename Out>
std::optional<std::vector<Out>> DecodeIntegers(const Tensor& tensor) {
  switch (tensor.type()) {
    case ElementType::kBool:
    case ElementType::kUint8:
      return Decode<Out, uint8_t>(tensor.bytes());
    case ElementType::kInt8:
      return Decode<Out, int8_t>(tensor.bytes());
    case ElementType::kUint16:
      return Decode<Out, uint16_t>(tensor.bytes());
    case ElementType::kInt16:
      return Decode<Out, int16_t>(tensor.bytes());
    case ElementType::kUint32:
      return Decode<Out, uint32_t>(tensor.bytes());
    case ElementType::kInt32:
      return Decode<Out, int32_t>(tensor.bytes());
    case ElementType::kUint64:
      return Decode<Out, uint64_t>(tensor.bytes());
    case ElementType::kInt64:
      return Decode<Out, int64_t>(tensor.bytes());
    default:
      return std::nullopt;
  }
}

}  // namespace

int BitWidth(ElementType type) { return Info(type).bits; }
std::string TypeName(ElementType type) { return std::string(Info(type).name); }

bool IsFloat(ElementType type) {
  using enum ElementType;
  return type == kFloat32 || type == kFloat64 || type == kFloat16 || type == kBfloat16;
}

bool IsInteger(ElementType type) {
  using enum ElementType;
  return (type >= kUint8 && type <= kInt64) || type == kUint32 || type == kUint64;
}

struct Tensor::Storage {
  std::string owned;  // For a lazy tensor, the bytes while they are cached.
  std::vector<std::string> strings;
  std::string_view mapped;
  std::shared_ptr<const void> mapping;
  Producer producer;
  std::vector<Tensor> sources;
  int lazy_depth = 0;
};

Tensor::Tensor(ElementType type, std::vector<int64_t> dims, Storage storage)
    : type_(type), dims_(std::move(dims)), storage_(std::make_shared<Storage>(std::move(storage))) {}

Tensor Tensor::FromBytes(ElementType type, std::vector<int64_t> dims, std::string bytes) {
  return {type, std::move(dims), {.owned = std::move(bytes)}};
}

Tensor Tensor::FromStrings(std::vector<int64_t> dims, std::vector<std::string> strings) {
  return {ElementType::kString, std::move(dims), {.strings = std::move(strings)}};
}

Tensor Tensor::Ints(const std::vector<int64_t>& values) {
  return From(ElementType::kInt64, {std::ssize(values)}, values);
}

Tensor Tensor::Mapped(ElementType type, std::vector<int64_t> dims, std::string_view bytes,
                      std::shared_ptr<const void> mapping) {
  return {type, std::move(dims), {.mapped = bytes, .mapping = std::move(mapping)}};
}

Tensor Tensor::Lazy(ElementType type, std::vector<int64_t> dims, std::vector<Tensor> sources,
                    Producer producer) {
  int depth = 1;
  for (const Tensor& source : sources) depth = std::max(depth, source.storage_->lazy_depth + 1);
  Tensor lazy(type, std::move(dims),
              {.producer = std::move(producer), .sources = std::move(sources), .lazy_depth = depth});
  return depth <= kMaxLazyDepth ? lazy : FromBytes(type, lazy.dims(), std::string(lazy.bytes()));
}

int64_t Tensor::size() const {
  uint64_t size = 1;  // Unsigned, since the sizes before a 0 may overflow.
  for (const int64_t dim : dims_) size *= dim;
  return static_cast<int64_t>(size);
}

int64_t Tensor::byte_size() const {
  int64_t bytes = (size() * BitWidth(type_) + 7) / 8;
  for (const std::string& text : storage_->strings) bytes += std::ssize(text);
  return bytes;
}

bool Tensor::is_lazy() const { return storage_->producer != nullptr; }

Tensor Tensor::Reshaped(std::vector<int64_t> dims) const {
  Tensor reshaped = *this;
  reshaped.dims_ = std::move(dims);
  return reshaped;
}

std::string_view Tensor::bytes() const {
  if (storage_->mapping) return storage_->mapped;
  if (is_lazy() && storage_->owned.empty()) {
    std::string bytes;
    bytes.reserve(byte_size());
    Stream([&](std::string_view piece) { bytes += piece; });
    storage_->owned = std::move(bytes);
  }
  return storage_->owned;
}

std::span<const std::string> Tensor::strings() const { return storage_->strings; }

void Tensor::Evict() const {
  if (storage_->mapping) DropPages(storage_->mapped);
  if (is_lazy()) std::string().swap(storage_->owned);
}

void Tensor::Stream(const Sink& sink) const {
  if (storage_->mapping) {
    for (size_t offset = 0; offset < storage_->mapped.size(); offset += kStreamChunk) {
      const std::string_view chunk = storage_->mapped.substr(offset, kStreamChunk);
      sink(chunk);
      DropPages(chunk);
    }
  } else if (is_lazy() && storage_->owned.empty()) {
    int64_t produced = 0;
    storage_->producer([&](std::string_view piece) {
      produced += std::ssize(piece);
      sink(piece);
    });
    for (const Tensor& source : storage_->sources) source.Evict();
    if (produced != byte_size()) throw std::logic_error("a computed constant has the wrong size");
  } else {
    sink(storage_->owned);
  }
}

std::optional<std::vector<int64_t>> Tensor::ToInts() const { return DecodeIntegers<int64_t>(*this); }

std::optional<std::vector<double>> Tensor::ToDoubles() const {
  switch (type_) {
    case ElementType::kFloat32:
      return Decode<double, float>(bytes());
    case ElementType::kFloat64:
      return Decode<double, double>(bytes());
    case ElementType::kFloat16:
      return Decode<double, hwy::float16_t>(bytes(), hwy::F32FromF16);
    case ElementType::kBfloat16:
      return Decode<double, hwy::bfloat16_t>(bytes(), hwy::F32FromBF16);
    default:
      return DecodeIntegers<double>(*this);
  }
}

std::optional<double> Tensor::ToScalar() const {
  const std::optional<std::vector<double>> values = size() == 1 ? ToDoubles() : std::nullopt;
  return values ? std::optional(values->front()) : std::nullopt;
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.type_ != b.type_ || a.dims_ != b.dims_) return false;
  return a.storage_ == b.storage_ || (a.bytes() == b.bytes() && a.storage_->strings == b.storage_->strings);
}

}  // namespace onnx_fuse
