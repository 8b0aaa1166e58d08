#include "src/inputs/npz.h"

#include <algorithm>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "miniz.h"

namespace onnx_fuse::inputs {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint64_t kMaxArchiveBytes = uint64_t{8} << 30;  // Unpacked.

constexpr std::pair<std::string_view, ElementType> kNumbers[] = {
    {"f2", ElementType::kFloat16}, {"f4", ElementType::kFloat32}, {"f8", ElementType::kFloat64},
    {"i1", ElementType::kInt8},    {"i2", ElementType::kInt16},   {"i4", ElementType::kInt32},
    {"i8", ElementType::kInt64},   {"u1", ElementType::kUint8},   {"u2", ElementType::kUint16},
    {"u4", ElementType::kUint32},  {"u8", ElementType::kUint64},  {"b1", ElementType::kBool}};

// The text of a header's `key` between two delimiters.
std::string_view Field(std::string_view header, std::string_view key, char open, char close) {
  const size_t name = header.find(absl::StrCat("'", key, "':"));
  const size_t start = name == header.npos ? name : header.find(open, name + key.size() + 3);
  if (start == header.npos) return "?";
  return header.substr(start + 1, header.find(close, start + 1) - start - 1);
}

std::string FromFortranOrder(std::string_view data, const std::vector<int64_t>& dims, size_t item_size) {
  std::string result(data.size(), '\0');
  const size_t count = data.size() / item_size;
  for (size_t from = 0; from < count; ++from) {
    size_t to = 0;
    size_t rest = from;
    for (const int64_t dim : dims) {
      to = to * dim + rest % dim;
      rest /= dim;
    }
    data.copy(&result[to * item_size], item_size, from * item_size);
  }
  return result;
}

// Fixed-width items padded with zeros: bytes, or UTF-32 if `wide`.
std::vector<std::string> DecodeStrings(std::string_view data, size_t item_size, bool wide) {
  std::vector<std::string> strings;
  for (; !data.empty(); data.remove_prefix(item_size)) {
    std::string text(data.substr(0, item_size));
    if (wide) {
      std::u32string characters(item_size / sizeof(char32_t), 0);
      std::memcpy(characters.data(), text.data(), item_size);
      text = std::filesystem::path(characters).string();  // The standard library's way to UTF-8.
    }
    text.erase(text.find_last_not_of('\0') + 1);
    strings.push_back(std::move(text));
  }
  return strings;
}

absl::StatusOr<Tensor> DecodeNpy(std::string_view data) {
  absl::Status damaged = absl::InvalidArgumentError("is not a complete .npy array");
  if (!absl::ConsumePrefix(&data, kMagic) || data.size() < 6) return damaged;
  const size_t length_size = data[0] == 1 ? 2 : 4;
  uint32_t header_size = 0;
  std::memcpy(&header_size, data.data() + 2, length_size);
  data.remove_prefix(2 + length_size);
  if (header_size > data.size()) return damaged;
  const std::string_view header = data.substr(0, header_size);
  data.remove_prefix(header_size);

  const std::string_view descr = Field(header, "descr", '\'', '\'');
  const std::string_view code = descr.substr(std::min<size_t>(1, descr.size()));
  const auto* number = std::ranges::find_if(kNumbers, [&](const auto& entry) { return entry.first == code; });
  const bool is_text = code.starts_with('U') || code.starts_with('S');
  uint32_t width = 0;
  if ((number == std::end(kNumbers) && !is_text) || descr.starts_with('>') ||
      !absl::SimpleAtoi(code.substr(1), &width) || width == 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "has the dtype '", descr, "'; little-endian numbers, bool and fixed-width strings are read"));
  }
  const size_t item_size = size_t{width} * (code[0] == 'U' ? sizeof(char32_t) : 1);

  std::vector<int64_t> dims;
  double size = item_size;
  for (const std::string_view text :
       absl::StrSplit(Field(header, "shape", '(', ')'), ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(text, &dims.emplace_back()) || dims.back() < 0) return damaged;
    size *= dims.back();
  }
  if (size != data.size()) return damaged;

  std::string bytes = Field(header, "fortran_order", ' ', ',') == "True"
                          ? FromFortranOrder(data, dims, item_size)
                          : std::string(data);
  if (!is_text) return Tensor::FromBytes(number->second, std::move(dims), std::move(bytes));
  try {
    return Tensor::FromStrings(std::move(dims), DecodeStrings(bytes, item_size, code[0] == 'U'));
  } catch (const std::filesystem::filesystem_error&) {
    return absl::InvalidArgumentError("holds text that is not Unicode");
  }
}

absl::StatusOr<std::string> EncodeNpy(const Tensor& tensor) {
  if (tensor.type() == ElementType::kBfloat16) {
    return EncodeNpy(FromDoubles(ElementType::kFloat32, tensor.dims(), *tensor.ToDoubles()));
  }
  std::string descr;
  std::string data;
  if (tensor.type() == ElementType::kString) {
    size_t width = 1;
    for (const std::string& text : tensor.strings()) width = std::max(width, text.size());
    for (const std::string& text : tensor.strings()) data.append(text).append(width - text.size(), '\0');
    descr = absl::StrCat("|S", width);
  } else {
    const auto* number =
        std::ranges::find_if(kNumbers, [&](const auto& e) { return e.second == tensor.type(); });
    if (number == std::end(kNumbers))
      return absl::InvalidArgumentError("NumPy has no " + TypeName(tensor.type()));
    descr = absl::StrCat("<", number->first);
    data = tensor.bytes();
  }
  std::string header = absl::StrCat("{'descr': '", descr, "', 'fortran_order': False, 'shape': (");
  for (const int64_t dim : tensor.dims()) absl::StrAppend(&header, dim, ",");
  header += "), }\n";
  const char version_and_size[] = {1, 0, static_cast<char>(header.size()),
                                   static_cast<char>(header.size() >> 8)};
  return absl::StrCat(kMagic, std::string_view(version_and_size, 4), header, data);
}

absl::Status ZipError(mz_zip_archive& zip) {
  return absl::InvalidArgumentError(mz_zip_get_error_string(mz_zip_get_last_error(&zip)));
}

// miniz writes no name that is unsafe as a path, such as "/encoder/x", but NumPy takes any as a key. So the
// entries get placeholders of the right length, and this overwrites them. No checksum covers a name.
absl::StatusOr<std::string> WithNames(std::string archive, const Feed& feed) {
  constexpr size_t kLocalHeaderSize = 30;
  constexpr size_t kDirectoryHeaderSize = 46;
  mz_zip_archive zip{};
  const absl::Cleanup close = [&] { mz_zip_end(&zip); };
  if (!mz_zip_reader_init_mem(&zip, archive.data(), archive.size(), 0)) return ZipError(zip);
  for (mz_uint index = 0; const auto& [name, tensor] : feed) {
    mz_zip_archive_file_stat entry;
    if (!mz_zip_reader_file_stat(&zip, index++, &entry)) return ZipError(zip);
    name.copy(&archive[entry.m_local_header_ofs + kLocalHeaderSize], name.size());
    name.copy(&archive[zip.m_central_directory_file_ofs + entry.m_central_dir_ofs + kDirectoryHeaderSize],
              name.size());
  }
  return archive;
}

}  // namespace

absl::StatusOr<Feed> ReadNpz(const std::filesystem::path& file) {
  mz_zip_archive zip{};
  const absl::Cleanup close = [&] { mz_zip_end(&zip); };
  const auto unreadable = [&] {
    return absl::InvalidArgumentError(absl::StrCat("cannot be read as .npz: ", ZipError(zip).message()));
  };
  if (!mz_zip_reader_init_file(&zip, file.c_str(), 0)) return unreadable();
  Feed feed;
  uint64_t budget = kMaxArchiveBytes;
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&zip); ++i) {
    mz_zip_archive_file_stat entry;
    if (!mz_zip_reader_file_stat(&zip, i, &entry)) return unreadable();
    if (entry.m_uncomp_size > budget) return absl::InvalidArgumentError("holds more than 8 GiB");
    budget -= entry.m_uncomp_size;
    std::string bytes(entry.m_uncomp_size, '\0');
    if (!mz_zip_reader_extract_to_mem(&zip, i, bytes.data(), bytes.size(), 0)) return unreadable();
    // The entry's own copy of the name is cut short.
    std::string full_name(mz_zip_reader_get_filename(&zip, i, nullptr, 0), '\0');
    full_name.resize(mz_zip_reader_get_filename(&zip, i, full_name.data(), full_name.size()) - 1);
    const std::string name(absl::StripSuffix(full_name, ".npy"));
    absl::StatusOr<Tensor> tensor = DecodeNpy(bytes);
    if (!tensor.ok())
      return absl::InvalidArgumentError(absl::StrCat("'", name, "' ", tensor.status().message()));
    feed.insert_or_assign(name, *std::move(tensor));
  }
  return feed;
}

absl::StatusOr<std::string> EncodeNpz(const Feed& feed) {
  mz_zip_archive zip{};
  const absl::Cleanup close = [&] { mz_zip_end(&zip); };
  if (!mz_zip_writer_init_heap(&zip, 0, 0)) return ZipError(zip);
  for (const auto& [name, tensor] : feed) {
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, EncodeNpy(tensor));
    const std::string placeholder = std::string(name.size(), '_') + ".npy";
    if (!mz_zip_writer_add_mem(&zip, placeholder.c_str(), bytes.data(), bytes.size(), MZ_NO_COMPRESSION)) {
      return ZipError(zip);
    }
  }
  void* archive = nullptr;
  size_t size = 0;
  if (!mz_zip_writer_finalize_heap_archive(&zip, &archive, &size)) return ZipError(zip);
  const absl::Cleanup release = [&] { mz_free(archive); };
  return WithNames(std::string(static_cast<const char*>(archive), size), feed);
}

}  // namespace onnx_fuse::inputs
