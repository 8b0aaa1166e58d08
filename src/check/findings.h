// What a comparison of one way to run the candidate has found.
#ifndef ONNX_FUSE_SRC_CHECK_FINDINGS_H_
#define ONNX_FUSE_SRC_CHECK_FINDINGS_H_

#include <map>
#include <string>
#include <vector>

#include "onnx_fuse/check.h"
#include "src/check/referee.h"

namespace onnx_fuse::check {

using Row = CheckResult::Output;

struct Findings {
  std::vector<Row> rows;
  std::vector<CheckResult::Score> scores;
  std::map<std::string, Verdict> verdicts;  // Of the outputs that no gate applies to.
};

// Copies the verdict's figures.
void Fill(const Verdict& verdict, Row& row);
// Copies its figures and its outcome.
void Conclude(const Verdict& verdict, Row& row);
void Fail(Row& row, std::string status, std::string detail);

// Empty if all rows have passed.
std::string FirstFault(const Findings& findings);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_FINDINGS_H_
