// An Einsum of two operands that sums over one letter is a MatMul between transposes.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "passes/fuse/translate.h"

namespace onnx_fuse::fuse {
namespace {

using program::Op;

bool Has(std::string_view letters, char letter) { return letters.find(letter) != std::string_view::npos; }

bool IsPlain(std::string_view letters) {
  return std::ranges::all_of(letters, [&](char letter) {
    return absl::ascii_isalpha(letter) && std::ranges::count(letters, letter) == 1;
  });
}

// Puts the axes in the order of `wanted`, with axes of size 1 for the letters that it lacks.
int Arranged(Builder& builder, int x, std::string_view letters, std::string_view wanted) {
  std::vector<int64_t> order;
  std::vector<int64_t> added;
  for (size_t axis = 0; axis < wanted.size(); ++axis)
    Has(letters, wanted[axis]) ? order.push_back(letters.find(wanted[axis])) : added.push_back(axis);
  if (!std::ranges::is_sorted(order)) x = builder.Emit(Op::kTranspose, {x}, order);
  return added.empty() ? x : builder.Emit(Op::kUnsqueeze, {x}, added);
}

Objection Einsum(Node& node, Builder& builder) {
  Reason other_form = UnsupportedOp("Only a product of two operands over one letter has a kernel.");
  const std::vector<std::string> terms =
      absl::StrSplit(node.String("equation"), absl::ByAnyChar(",->"), absl::SkipEmpty());
  if (Objection objection = RequireFloats(node)) return objection;
  if (node.inputs().size() != 2 || terms.size() != 3 || !std::ranges::all_of(terms, IsPlain))
    return other_form;
  const std::string &a = terms[0], &b = terms[1], &result = terms[2];
  if (node.input(0)->rank() != std::ssize(a) || node.input(1)->rank() != std::ssize(b))
    return UnknownOperand("The rank of an operand is not known.");
  std::string summed;
  std::ranges::copy_if(a + b, std::back_inserter(summed), [&](char letter) { return !Has(result, letter); });
  // The rows and the columns are the last letters that each operand has to itself.
  const size_t row = a.find_last_not_of(b);
  const size_t column = b.find_last_not_of(a);
  if (summed.size() != 2 || summed[0] != summed[1] || row == std::string::npos ||
      column == std::string::npos || result.find_first_not_of(a + b) != std::string::npos ||
      (*node.input(0)->shape())[a.find(summed[0])] != (*node.input(1)->shape())[b.find(summed[0])]) {
    return other_form;
  }
  std::string batch = result;
  std::erase_if(batch, [&](char letter) { return letter == a[row] || letter == b[column]; });
  const int product = builder.Emit(
      Op::kMatMul, {Arranged(builder, builder.Read(node.input(0)), a, batch + a[row] + summed[0]),
                    Arranged(builder, builder.Read(node.input(1)), b, batch + summed[0] + b[column])});
  return Defined(node, builder, Arranged(builder, product, batch + a[row] + b[column], result));
}

}  // namespace

void AddEinsumTranslation(Translations& table) { table.insert({"Einsum", {Family::kProduct, 2, Einsum}}); }

}  // namespace onnx_fuse::fuse
