#include "src/ir/size_meetings.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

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

SizeMeetings::SizeMeetings() : outer_(std::exchange(collector, this)) {}
SizeMeetings::~SizeMeetings() { Stop(); }

void SizeMeetings::Stop() {
  if (collector == this) collector = outer_;
}

bool SizeMeetings::AreNamesakes(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant() || a == b || a.HasUnknown() || a.ToString() != b.ToString())
    return false;
  const auto left = SymbolsByName(a);
  const auto right = SymbolsByName(b);
  return left && right && std::ranges::equal(std::views::keys(*left), std::views::keys(*right));
}

bool SizeMeetings::Note(const Dim& a, const Dim& b) {
  if (!AreNamesakes(a, b)) return false;
  if (collector == nullptr) return true;
  const auto left = SymbolsByName(a);
  const auto right = SymbolsByName(b);
  for (const auto& [name, symbol] : *left) {
    const Dim kept = collector->Representative(symbol);
    const Dim other = collector->Representative(right->at(name));
    if (kept != other) collector->parents_[other] = kept;
  }
  return true;
}

void SizeMeetings::NoteCommon(const SizeMeetings& a, const SizeMeetings& b) {
  absl::flat_hash_map<std::pair<Dim, Dim>, Dim> firsts;
  for (const auto& [child, parent] : a.parents_) {
    for (const Dim& symbol : {child, parent})
      Note(firsts.try_emplace({a.Representative(symbol), b.Representative(symbol)}, symbol).first->second,
           symbol);
  }
}

Dim SizeMeetings::Representative(Dim symbol) const {
  for (auto it = parents_.find(symbol); it != parents_.end(); it = parents_.find(symbol)) symbol = it->second;
  return symbol;
}

}  // namespace onnx_fuse
