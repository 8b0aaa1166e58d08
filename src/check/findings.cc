#include "src/check/findings.h"

#include <algorithm>

#include "fmt/format.h"

namespace onnx_fuse::check {

void Fill(const Verdict& verdict, Row& row) {
  for (size_t i = 0; i < verdict.found.size(); ++i) {
    if (std::ranges::count(verdict.unstable, i) > 0) continue;
    row.max_absolute_error = std::max(row.max_absolute_error, verdict.found[i].max_absolute);
    row.max_relative_error = std::max(row.max_relative_error, verdict.found[i].max_relative);
    row.cosine_similarity = std::min(row.cosine_similarity, verdict.found[i].cosine);
  }
  row.atol = verdict.atol;
  row.rtol = verdict.rtol;
  row.rms_error = verdict.rms.error;
  row.rms_limit = verdict.rms.limit;
  row.peak_error = verdict.peak.error;
  row.peak_limit = verdict.peak.limit;
  row.rounding = verdict.rounding;
}

void Fail(Row& row, std::string status, std::string detail) {
  row.passed = false;
  row.status = std::move(status);
  row.detail = std::move(detail);
}

void Conclude(const Verdict& verdict, Row& row) {
  Fill(verdict, row);
  int64_t elements = 0;
  int64_t nans = 0;
  for (const Comparison& found : verdict.found) {
    elements += found.elements;
    nans += found.nans;
  }
  if (!verdict.wrong.empty()) {
    Fail(row, "mismatch", fmt::format("case {}: {}", verdict.wrong.front() + 1, verdict.fault));
  } else if (elements == 0) {
    row.detail = "it is empty in every case, so only its shape was compared";
  } else if (nans == elements) {
    Fail(row, "inconclusive", "the original gives only NaN; give inputs that suit it with --inputs");
  }
}

std::string FirstFault(const Findings& findings) {
  const auto row = std::ranges::find(findings.rows, false, &Row::passed);
  return row == findings.rows.end() ? "" : fmt::format("output {}: {}", row->name, row->detail);
}

}  // namespace onnx_fuse::check
