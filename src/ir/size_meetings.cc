#include "src/ir/size_meetings.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <string>

namespace onnx_fuse {
namespace {

thread_local SizeMeetings* collector = nullptr;

// Not set if a name stands for two different symbols.
std::optional<std::map<std::string, Dim>> SymbolsByName(const Dim& dim) {
  std::map<std::string, Dim> symbols;
  for (const Dim& symbol : dim.NamedSymbols()) {
    if (symbols.try_emplace(symbol.ToString(), symbol).first->second != symbol) return std::nullopt;
  }
  return symbols;
}

}  // namespace

SizeMeetings::SizeMeetings() { collector = this; }
SizeMeetings::~SizeMeetings() { collector = nullptr; }

bool SizeMeetings::Note(const Dim& a, const Dim& b) {
  if (collector == nullptr || a == b || a.HasUnknown() || a.ToString() != b.ToString()) return false;
  const auto left = SymbolsByName(a);
  const auto right = SymbolsByName(b);
  if (!left || !right || !std::ranges::equal(std::views::keys(*left), std::views::keys(*right))) return false;
  for (const auto& [name, symbol] : *left) {
    const Dim kept = collector->Representative(symbol);
    const Dim other = collector->Representative(right->at(name));
    if (kept != other) collector->parents_[other] = kept;
  }
  return true;
}

Dim SizeMeetings::Representative(Dim symbol) const {
  for (auto it = parents_.find(symbol); it != parents_.end(); it = parents_.find(symbol)) symbol = it->second;
  return symbol;
}

}  // namespace onnx_fuse
