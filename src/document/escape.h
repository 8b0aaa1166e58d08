// Names come from a model, so they may hold anything. These keep them text wherever they are shown.
#ifndef ONNX_FUSE_SRC_DOCUMENT_ESCAPE_H_
#define ONNX_FUSE_SRC_DOCUMENT_ESCAPE_H_

#include <string>
#include <string_view>

namespace onnx_fuse::document {

// Writes control characters, direction overrides and bytes that are not UTF-8 as \xNN.
std::string Printable(std::string_view text);

// Breaks up what a CI runner would obey in a job's log: "::" at the start of a line, and "##[", "##vso[" and
// the like anywhere.
std::string WithoutRunnerCommands(std::string_view lines);

// For an element or a quoted attribute in XML or HTML. What XML cannot hold is written as in Printable.
std::string EscapeXml(std::string_view text);

// For a paragraph or a table cell.
std::string EscapeMarkdown(std::string_view text);

}  // namespace onnx_fuse::document

#endif  // ONNX_FUSE_SRC_DOCUMENT_ESCAPE_H_
