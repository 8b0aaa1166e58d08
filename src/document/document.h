#ifndef ONNX_FUSE_SRC_DOCUMENT_DOCUMENT_H_
#define ONNX_FUSE_SRC_DOCUMENT_DOCUMENT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace onnx_fuse::document {

struct Table {
  std::vector<std::string> header;
  std::string alignment;  // 'l' or 'r' for each column.
  std::vector<std::vector<std::string>> rows;
};

// Writes the same content as plain text or as Markdown. It takes plain text, and escapes all of it.
class Document {
 public:
  enum class Syntax { kText, kMarkdown };

  explicit Document(Syntax syntax) : markdown_(syntax == Syntax::kMarkdown) {}

  void Heading(int level, std::string_view text);
  void Paragraph(std::string_view text);
  void List(const std::vector<std::string>& items);
  void Code(std::string_view lines);
  // Markdown folds a table that has a `summary`. An empty table is left out.
  void Add(const Table& table, std::string_view summary = "");

  // What follows is a few lines, and is kept even if what came before was cut.
  void StartEnding();

  // Markdown is cut, with a note, where it would pass the size of a GitHub job summary.
  std::string Finish() &&;

 private:
  std::string Escape(std::string_view text) const;
  void AddBlock(std::string_view block);

  bool markdown_;
  bool cut_ = false;
  bool ending_ = false;
  std::string text_;
};

std::string Bytes(double bytes);                           // "1.5 MiB"
std::string Seconds(double seconds);                       // "12.3 ms"
std::string Count(int64_t count);                          // "1,266"
std::string Plural(int64_t count, std::string_view noun);  // "1 node", "2 nodes"

}  // namespace onnx_fuse::document

#endif  // ONNX_FUSE_SRC_DOCUMENT_DOCUMENT_H_
