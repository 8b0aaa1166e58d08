// The stored text of a program.

#include "src/program/text.h"

#include <algorithm>
#include <charconv>

#include "src/program/program.h"

namespace onnx_fuse::program {
namespace {

constexpr std::string_view kMagic = "onnx-fuse";
constexpr size_t kMaxTextBytes = size_t{1} << 20;

// Takes the text before the next separator off the front.
std::string_view Take(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

[[noreturn]] void Unexpected(std::string_view word, std::string_view expected) {
  std::string shown(word.substr(0, 40));
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  throw Error("expected " + std::string(expected) + " in the program, found '" + shown + "'");
}

template <typename Number>
Number ParseNumber(std::string_view word) {
  Number number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc() || end != word.data() + word.size()) Unexpected(word, "a number");
  return number;
}

int ParseValue(std::string_view word) {
  if (!word.starts_with('%')) Unexpected(word, "a value");
  return ParseNumber<int>(word.substr(1));
}

template <typename Row, size_t kRows>
const Row& Find(const Row (&table)[kRows], std::string_view word, std::string_view expected) {
  const Row* row = std::ranges::find(table, word, &Row::text);
  if (row == std::end(table)) Unexpected(word, expected);
  return *row;
}

void ParseHeader(std::string_view line) {
  if (const std::string_view word = Take(line, ' '); word != kMagic) Unexpected(word, "'onnx-fuse'");
  const int version = ParseNumber<int>(line);
  if (version < 1) Unexpected(line, "a format version");
  if (version > kFormatVersion) {
    throw Error("the model has program format " + std::to_string(version) +
                ", and this onnx-fuse reads up to " + std::to_string(kFormatVersion) +
                ": upgrade onnx-fuse and its ops library");
  }
}

Instruction ParseInstruction(std::string_view line) {
  Instruction instruction{Find(kOps, Take(line, ' '), "an op").op};
  if (instruction.op == Op::kInput) {
    instruction.type = Find(kTypes, line, "a type").type;
  } else if (instruction.op == Op::kConst) {
    instruction.constant = ParseNumber<float>(line);
  } else {
    while (line.starts_with('%')) instruction.operands.push_back(ParseValue(Take(line, ' ')));
    while (!line.empty()) instruction.integers.push_back(ParseNumber<int64_t>(Take(line, ' ')));
  }
  return instruction;
}

}  // namespace

std::string FloatText(float value) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), value).ptr};
}

Program Parse(std::string_view text) {
  ParseHeader(Take(text, '\n'));
  if (text.size() > kMaxTextBytes) throw Error("the program is longer than 1 MiB");
  Program program;
  while (!text.empty()) {
    std::string_view line = Take(text, '\n');
    const std::string_view first = Take(line, ' ');
    if (first == "output") {
      const int value = ParseValue(Take(line, ' '));
      program.outputs.push_back({value, Find(kTypes, line, "a type").type});
      continue;
    }
    if (ParseValue(first) != std::ssize(program.instructions)) Unexpected(first, "the next value");
    if (const std::string_view word = Take(line, ' '); word != "=") Unexpected(word, "'='");
    program.Add(ParseInstruction(line));
  }
  Validate(program);
  return program;
}

std::string Print(const Program& program) {
  std::string text = std::string(kMagic) + " " + std::to_string(OldestFormat(program)) + "\n";
  int value = 0;
  for (const Instruction& instruction : program.instructions) {
    text.append("%").append(std::to_string(value++)).append(" = ").append(Info(instruction.op).text);
    if (instruction.op == Op::kInput) text.append(" ").append(Info(instruction.type).text);
    if (instruction.op == Op::kConst) text.append(" ").append(FloatText(instruction.constant));
    for (const int operand : instruction.operands) text.append(" %").append(std::to_string(operand));
    for (const int64_t integer : instruction.integers) text.append(" ").append(std::to_string(integer));
    text += '\n';
  }
  for (const Output& output : program.outputs) {
    text.append("output %").append(std::to_string(output.value)).append(" ").append(Info(output.type).text);
    text += '\n';
  }
  return text;
}

}  // namespace onnx_fuse::program
