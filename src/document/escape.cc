#include "src/document/escape.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "fmt/format.h"
#include "utf8_validity.h"

namespace onnx_fuse::document {
namespace {

// The bytes of the first character, or 0 if it is not safe to show.
size_t PrintablePrefix(std::string_view text) {
  if (absl::ascii_isascii(text[0])) return absl::ascii_isprint(text[0]) ? 1 : 0;
  const std::string_view first = text.substr(0, std::max(1, std::countl_one<unsigned char>(text[0])));
  const auto within = [&](std::string_view low, std::string_view high) {
    return low <= first && first <= high;
  };
  // NOLINTBEGIN(misc-misleading-bidirectional)
  const bool hidden = within("\xc2\x80", "\xc2\x9f") ||          // C1 controls
                      within("\xe2\x80\xa8", "\xe2\x80\xae") ||  // line separators, direction overrides
                      within("\xe2\x81\xa6", "\xe2\x81\xa9") ||  // direction isolates
                      within("\xef\xbf\xbe", "\xef\xbf\xbf");    // not characters
  // NOLINTEND(misc-misleading-bidirectional)
  return hidden || !utf8_range::IsStructurallyValid(first) ? 0 : first.size();
}

std::string HexEscape(std::string_view text, std::string_view allowed) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const size_t size = absl::StrContains(allowed, text[0]) ? 1 : PrintablePrefix(text);
    result += size > 0 ? text.substr(0, size) : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return result;
}

}  // namespace

std::string Printable(std::string_view text) { return HexEscape(text, ""); }

std::string WithoutRunnerCommands(std::string_view lines) {
  std::string result;
  // Runners trim a line first, also of the spaces that are not ASCII.
  bool at_start = true;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string_view rest = lines.substr(i);
    const auto opens_bracket = [&] {
      const auto end = std::find_if_not(rest.begin() + 2, rest.end(), absl::ascii_isalpha);
      return end != rest.end() && *end == '[';
    };
    const bool commands = (at_start && rest.starts_with("::")) || (rest.starts_with("##") && opens_bracket());
    result += rest[0];
    if (commands) result += fmt::format("\\x{:02x}", lines[++i]);
    at_start = rest[0] == '\n' || (at_start && !absl::ascii_isgraph(rest[0]));
  }
  return result;
}

std::string EscapeXml(std::string_view text) {
  return absl::StrReplaceAll(HexEscape(text, "\t\n\r"), {{"&", "&amp;"},
                                                         {"<", "&lt;"},
                                                         {">", "&gt;"},
                                                         {"\"", "&quot;"},
                                                         {"\t", "&#9;"},
                                                         {"\n", "&#10;"},
                                                         {"\r", "&#13;"}});
}

std::string EscapeMarkdown(std::string_view text) {
  const std::string plain = Printable(text);
  std::string result;
  for (size_t i = 0; i < plain.size(); ++i) {
    const char c = plain[i];
    const bool within_word = i > 0 && absl::ascii_isalnum(plain[i - 1]) && absl::ascii_isalnum(plain[i + 1]);
    const bool ends_link_text = c == '(' && i > 0 && plain[i - 1] == ']';
    if (absl::StrContains("\\`*[~$", c) || (c == '_' && !within_word) || ends_link_text) result += '\\';
    result += absl::StrContains("&<>|", c) ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  // Forges turn these into mentions and links, whatever their escapes, except in code.
  const bool linkable =
      std::ranges::any_of(std::initializer_list<std::string_view>{"@", "#", "://", "www."},
                          [&](std::string_view mark) { return absl::StrContains(plain, mark); });
  if (!linkable) return result;
  return "<code>" + absl::StrReplaceAll(result, {{"://", "\\://"}, {"www.", "www\\."}}) + "</code>";
}

}  // namespace onnx_fuse::document
