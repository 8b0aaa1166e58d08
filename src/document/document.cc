#include "src/document/document.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "fmt/format.h"
#include "src/document/escape.h"

namespace onnx_fuse::document {
namespace {

constexpr size_t kMaxMarkdownBytes = 1'000'000;
constexpr size_t kEndingBytes = 10'000;
constexpr size_t kMaxMarkdownRows = 200;
constexpr size_t kMaxPadding = 72;  // One long name must not widen every row.

std::string TextTable(const Table& table) {
  std::vector<size_t> widths(table.header.size());
  const auto measure = [&](const std::vector<std::string>& row) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], std::min(row[i].size(), kMaxPadding));
  };
  measure(table.header);
  std::ranges::for_each(table.rows, measure);

  std::string text;
  const auto write = [&](const std::vector<std::string>& row) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      line += table.alignment[i] == 'r' ? fmt::format("  {:>{}}", cell, widths[i])
                                        : fmt::format("  {:<{}}", cell, widths[i]);
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  };
  write(table.header);
  std::ranges::for_each(table.rows, write);
  return text;
}

std::string MarkdownTable(const Table& table) {
  std::string text;
  const auto write = [&](const std::vector<std::string>& row) {
    for (const std::string& cell : row) absl::StrAppend(&text, "| ", EscapeMarkdown(cell), " ");
    text += "|\n";
  };
  write(table.header);
  for (const char side : table.alignment) text += side == 'r' ? "|--:" : "|---";
  text += "|\n";
  const size_t shown = std::min(table.rows.size(), kMaxMarkdownRows);
  std::for_each_n(table.rows.begin(), shown, write);
  if (shown < table.rows.size())
    text += fmt::format("\nThe first {} of {} rows.\n", shown, table.rows.size());
  return text;
}

}  // namespace

std::string Document::Escape(std::string_view text) const {
  return markdown_ ? EscapeMarkdown(text) : Printable(text);
}

void Document::AddBlock(std::string_view block) {
  cut_ =
      cut_ || (markdown_ && text_.size() + block.size() > kMaxMarkdownBytes - (ending_ ? 0 : kEndingBytes));
  if (!cut_) absl::StrAppend(&text_, text_.empty() ? "" : "\n", block);
}

void Document::Heading(int level, std::string_view text) {
  const std::string title = Escape(text);
  if (markdown_) {
    AddBlock(absl::StrCat(std::string(level + 1, '#'), " ", title, "\n"));
  } else if (level > 2) {
    AddBlock(title + "\n");
  } else {
    AddBlock(
        absl::StrCat(title, "\n", std::string(std::min(title.size(), kMaxPadding), "=-"[level - 1]), "\n"));
  }
}

void Document::Paragraph(std::string_view text) { AddBlock(Escape(text) + "\n"); }

void Document::List(const std::vector<std::string>& items) {
  std::string block;
  for (const std::string& item : items) absl::StrAppend(&block, "- ", Escape(item), "\n");
  if (!block.empty()) AddBlock(block);
}

void Document::Code(std::string_view lines) {
  std::string block;
  for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    absl::StrAppend(&block, "    ", Printable(line), "\n");
  }
  AddBlock(block);
}

void Document::Add(const Table& table, std::string_view summary) {
  if (table.rows.empty()) return;
  if (!markdown_) {
    AddBlock(TextTable(table));
  } else if (summary.empty()) {
    AddBlock(MarkdownTable(table));
  } else {
    AddBlock(fmt::format("<details><summary>{}</summary>\n\n{}\n</details>\n", EscapeXml(summary),
                         MarkdownTable(table)));
  }
}

void Document::StartEnding() {
  if (std::exchange(cut_, false)) text_ += "\nThis page is cut at 1 MB. The other formats hold the rest.\n";
  ending_ = true;
}

std::string Document::Finish() && {
  StartEnding();
  return std::move(text_);
}

std::string Bytes(double bytes) {
  static constexpr const char* kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; std::abs(bytes) >= 1024 && unit + 1 < std::size(kUnits); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string Seconds(double seconds) {
  if (std::abs(seconds) >= 1) return fmt::format("{:.2f} s", seconds);
  if (std::abs(seconds) >= 1e-3) return fmt::format("{:.2f} ms", seconds * 1e3);
  return fmt::format("{:.1f} us", seconds * 1e6);
}

std::string Count(int64_t count) {
  return fmt::format("{}{}", count < 0 ? "-" : "", fmt::group_digits(std::abs(count)));
}

std::string Plural(int64_t count, std::string_view noun) {
  return absl::StrCat(Count(count), " ", noun, count == 1 ? "" : "s");
}

}  // namespace onnx_fuse::document
