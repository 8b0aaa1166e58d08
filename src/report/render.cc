#include "src/report/render.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "src/document/escape.h"
#include "src/report/page.h"

namespace onnx_fuse {
namespace {

using document::EscapeXml;

std::string RenderHtml(const Report& report) {
  // Without "<", no name can end the script element or open a comment in it.
  const std::string data = absl::StrReplaceAll(report::RenderPageData(report), {{"<", "\\u003c"}});
  return absl::StrReplaceAll(
      report::kPage, {{"{{title}}", EscapeXml(std::filesystem::path(report.input).filename().string())},
                      {"{{summary}}", EscapeXml(RenderSummary(report))},
                      {"{{style}}", report::kStyle},
                      {"{{script}}", report::kScript},
                      {"{{data}}", data}});
}

std::string RenderMapping(const Report& report) {
  std::string xml = "<?xml version=\"1.0\"?>\n<mapping>\n";
  for (const Report::Mapping& map : report.mapping) {
    absl::StrAppend(&xml, "\t<map>\n\t\t<framework name=\"", EscapeXml(map.original_node),
                    "\" output_port_id=\"", EscapeXml(map.original_tensor), "\"/>\n\t\t<IR name=\"",
                    EscapeXml(map.node), "\" output_port_id=\"", map.port, "\"/>\n\t</map>\n");
  }
  return xml + "</mapping>\n";
}

}  // namespace

absl::StatusOr<ReportFormat> ReportFormatOf(const std::filesystem::path& file) {
  const std::string extension = absl::AsciiStrToLower(file.extension().string());
  if (extension == ".html") return ReportFormat::kHtml;
  if (extension == ".json") return ReportFormat::kJson;
  if (extension == ".md") return ReportFormat::kMarkdown;
  if (extension == ".txt") return ReportFormat::kText;
  if (extension == ".mapping") return ReportFormat::kMapping;
  return absl::InvalidArgumentError(
      absl::StrCat(file.string(), ": a report's name must end in .html, .json, .md, .txt or .mapping"));
}

std::string Render(const Report& report, ReportFormat format) {
  switch (format) {
    case ReportFormat::kHtml:
      return RenderHtml(report);
    case ReportFormat::kJson:
      return report::RenderJson(report);
    case ReportFormat::kMarkdown:
      return report::RenderProse(report, document::Document::Syntax::kMarkdown);
    case ReportFormat::kMapping:
      return RenderMapping(report);
    case ReportFormat::kText:
      break;
  }
  return report::RenderProse(report, document::Document::Syntax::kText);
}

}  // namespace onnx_fuse
