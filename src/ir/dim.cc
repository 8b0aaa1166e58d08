#include "onnx_fuse/dim.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/ir/size_meetings.h"

namespace onnx_fuse {
namespace {

// Past these a formula is of no use, and a long graph could grow it without bound.
constexpr size_t kMaxTerms = 16;
constexpr size_t kMaxDegree = 8;
constexpr size_t kMaxKeyLength = 512;

enum class Kind : char { kNamed, kUnknown, kUnknownInteger, kFloorDiv, kMin, kMax, kBroadcast };

struct Symbol {
  Kind kind;
  std::string key;  // Equal for equal symbols.
  std::string name;
  std::vector<Dim> operands;
  bool non_negative = true;
};
using SymbolPtr = std::shared_ptr<const Symbol>;

bool KeyLess(const SymbolPtr& a, const SymbolPtr& b) { return a->key < b->key; }

struct Term {
  int64_t coefficient;
  std::vector<SymbolPtr> factors;  // Sorted by key.
};

bool FactorsLess(const Term& a, const Term& b) {
  return std::ranges::lexicographical_compare(a.factors, b.factors, KeyLess);
}

std::optional<Term> Divide(const Term& a, const Term& b) {
  if (a.coefficient == INT64_MIN || a.coefficient % b.coefficient != 0) return std::nullopt;
  if (!std::ranges::includes(a.factors, b.factors, KeyLess)) return std::nullopt;
  Term quotient{a.coefficient / b.coefficient};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors), KeyLess);
  return quotient;
}

double EvaluateSymbol(const Symbol& symbol, const std::function<int64_t(std::string_view)>& lookup) {
  if (symbol.operands.empty()) return static_cast<double>(lookup(symbol.name));
  std::vector<double> values;
  values.reserve(symbol.operands.size());
  for (const Dim& operand : symbol.operands) values.push_back(operand.Evaluate(lookup));
  if (symbol.kind == Kind::kFloorDiv) return std::floor(values[0] / values[1]);
  return symbol.kind == Kind::kMin ? std::ranges::min(values) : std::ranges::max(values);
}

std::string JoinDims(std::span<const Dim> dims) {
  return absl::StrJoin(dims, ",", [](std::string* out, const Dim& dim) { *out += dim.ToString(); });
}

std::string SymbolText(const Symbol& symbol) {
  if (symbol.kind == Kind::kNamed) return symbol.name;
  if (symbol.operands.empty()) return "?";
  return absl::StrCat(symbol.name, "(", JoinDims(symbol.operands), ")");
}

}  // namespace

struct Dim::Formula {
  std::vector<Term> terms;  // Sorted, with distinct factors and no zero coefficient.
  std::string key;          // Equal for equal terms.

  static std::string Key(const Dim& dim) {
    return absl::StrCat(dim.formula_ ? dim.formula_->key : "", dim.constant_);
  }

  // All terms, the constant one included.
  static std::vector<Term> Terms(const Dim& dim) {
    std::vector<Term> terms = dim.formula_ ? dim.formula_->terms : std::vector<Term>();
    if (dim.constant_ != 0) terms.push_back({dim.constant_});
    return terms;
  }

  static Dim Sum(std::vector<Term> terms) {
    std::ranges::sort(terms, FactorsLess);
    Dim sum;
    Formula formula;
    for (size_t i = 0; i < terms.size();) {
      Term term = std::move(terms[i]);
      for (++i; i < terms.size() && !FactorsLess(term, terms[i]); ++i) {
        if (__builtin_add_overflow(term.coefficient, terms[i].coefficient, &term.coefficient)) {
          return UnknownInteger();
        }
      }
      if (term.factors.size() > kMaxDegree) return UnknownInteger();
      if (term.factors.empty()) {
        sum.constant_ = term.coefficient;
      } else if (term.coefficient != 0) {
        absl::StrAppend(&formula.key, term.coefficient);
        for (const SymbolPtr& factor : term.factors) absl::StrAppend(&formula.key, "*", factor->key);
        formula.key += '+';
        formula.terms.push_back(std::move(term));
      }
    }
    if (formula.terms.size() > kMaxTerms) return UnknownInteger();
    if (!formula.terms.empty()) sum.formula_ = std::make_shared<const Formula>(std::move(formula));
    return sum;
  }

  static Dim Of(Symbol symbol) { return Sum({{1, {std::make_shared<const Symbol>(std::move(symbol))}}}); }

  static Dim Fresh(bool non_negative) {
    static std::atomic<uint64_t> count;
    return Of({.kind = non_negative ? Kind::kUnknown : Kind::kUnknownInteger,
               .key = absl::StrCat("?", absl::Dec(++count, absl::kZeroPad10)),
               .non_negative = non_negative});
  }

  static Dim Call(Kind kind, std::string name, std::vector<Dim> operands, bool non_negative) {
    std::string key = name + "(";
    for (const Dim& operand : operands) absl::StrAppend(&key, Key(operand), ",");
    if (key.size() > kMaxKeyLength) return Fresh(non_negative);
    return Of({kind, key + ")", std::move(name), std::move(operands), non_negative});
  }

  // The operands if `dim` is just one call of that kind, and otherwise `dim` itself.
  static std::vector<Dim> Operands(const Dim& dim, Kind kind) {
    if (!dim.formula_ || dim.constant_ != 0 || dim.formula_->terms.size() != 1) return {dim};
    const Term& term = dim.formula_->terms[0];
    if (term.coefficient != 1 || term.factors.size() != 1 || term.factors[0]->kind != kind) return {dim};
    return term.factors[0]->operands;
  }

  // The operands of a call that is commutative, associative and idempotent.
  static std::vector<Dim> Union(const Dim& a, const Dim& b, Kind kind) {
    std::vector<Dim> operands = Operands(a, kind);
    std::ranges::move(Operands(b, kind), std::back_inserter(operands));
    std::ranges::sort(operands, {}, Key);
    operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
    return operands;
  }

  // Whether `a` is min(b, c) for a constant c above 1. It broadcasts with b only where it equals b.
  static bool IsCapped(const Dim& a, const Dim& b) {
    const std::vector<Dim> operands = Operands(a, Kind::kMin);
    return operands.size() == 2 && std::ranges::count(operands, b) == 1 &&
           operands[operands[0] == b ? 1 : 0].IsAtLeast(2);
  }
};

Dim Dim::Named(std::string_view name, int instance) {
  return Formula::Of(
      {Kind::kNamed, absl::StrCat("'", name.size(), ":", name, "#", instance), std::string(name)});
}

Dim Dim::Unknown() { return Formula::Fresh(true); }
Dim Dim::UnknownInteger() { return Formula::Fresh(false); }

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    Dim sum = a.is_constant() ? b : a;
    return __builtin_add_overflow(a.constant_, b.constant_, &sum.constant_) ? Dim::UnknownInteger() : sum;
  }
  std::vector<Term> terms = Dim::Formula::Terms(a);
  std::ranges::move(Dim::Formula::Terms(b), std::back_inserter(terms));
  return Dim::Formula::Sum(std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  if (int64_t product; a.is_constant() && b.is_constant()) {
    return __builtin_mul_overflow(a.constant_, b.constant_, &product) ? Dim::UnknownInteger() : product;
  }
  std::vector<Term> terms;
  for (const Term& x : Dim::Formula::Terms(a)) {
    for (const Term& y : Dim::Formula::Terms(b)) {
      Term& term = terms.emplace_back();
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient))
        return Dim::UnknownInteger();
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), KeyLess);
    }
  }
  return Dim::Formula::Sum(std::move(terms));
}

bool operator==(const Dim& a, const Dim& b) {
  return a.constant_ == b.constant_ &&
         (a.formula_ == b.formula_ || (a.formula_ && b.formula_ && a.formula_->key == b.formula_->key));
}

// floor((c*q + r) / c) = q + floor(r / c), where r's coefficients are in [0, c).
Dim Dim::FloorDiv(const Dim& a, int64_t positive) {
  std::vector<Term> whole = Formula::Terms(a);
  std::vector<Term> rest = whole;
  for (size_t i = 0; i < whole.size(); ++i) {
    const bool borrow = whole[i].coefficient % positive < 0;
    rest[i].coefficient = whole[i].coefficient % positive + (borrow ? positive : 0);
    whole[i].coefficient = whole[i].coefficient / positive - (borrow ? 1 : 0);
  }
  const Dim remainder = Formula::Sum(std::move(rest));
  Dim quotient = Formula::Sum(std::move(whole));
  if (remainder.is_constant()) return quotient;
  return quotient + Formula::Call(Kind::kFloorDiv, "floordiv", {remainder, positive}, remainder.IsAtLeast(0));
}

std::optional<Dim> Dim::ExactDiv(const Dim& a, const Dim& b) {
  const std::vector<Term> divisor = Formula::Terms(b);
  if (divisor.empty()) return std::nullopt;
  std::vector<Term> quotients;
  for (const Term& term : Formula::Terms(a)) {
    if (std::optional<Term> quotient = Divide(term, divisor[0])) quotients.push_back(*std::move(quotient));
  }
  if (Dim sum = Formula::Sum(quotients); sum * b == a) return sum;
  for (const Term& term : quotients) {
    if (Dim quotient = Formula::Sum({term}); quotient * b == a) return quotient;
  }
  return std::nullopt;
}

Dim Dim::Min(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.value(), b.value());
  if ((b - a).IsAtLeast(0)) return a;
  if ((a - b).IsAtLeast(0)) return b;
  return Formula::Call(Kind::kMin, "min", Formula::Union(a, b, Kind::kMin), a.IsAtLeast(0) && b.IsAtLeast(0));
}

Dim Dim::Max(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.value(), b.value());
  if ((a - b).IsAtLeast(0)) return a;
  if ((b - a).IsAtLeast(0)) return b;
  return Formula::Call(Kind::kMax, "max", Formula::Union(a, b, Kind::kMax), a.IsAtLeast(0) || b.IsAtLeast(0));
}

Dim Dim::Broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  // Always the same one of two namesakes, so that all that follows their meetings agrees.
  if (SizeMeetings::Note(a, b)) return Formula::Key(a) < Formula::Key(b) ? a : b;
  if (a == 1 || b.is_constant()) return b;
  if (a.is_constant() || a.IsAtLeast(2) || Formula::IsCapped(b, a)) return a;
  if (b.IsAtLeast(2) || Formula::IsCapped(a, b)) return b;
  return Formula::Call(Kind::kBroadcast, "broadcast", Formula::Union(a, b, Kind::kBroadcast), true);
}

bool Dim::IsAtLeast(int64_t bound) const {
  if (constant_ < bound) return false;
  return !formula_ || std::ranges::all_of(formula_->terms, [](const Term& term) {
    return term.coefficient > 0 && std::ranges::all_of(term.factors, &Symbol::non_negative);
  });
}

bool Dim::HasUnknown() const {
  return formula_ && std::ranges::any_of(formula_->terms, [](const Term& term) {
           return std::ranges::any_of(term.factors, [](const SymbolPtr& symbol) {
             return symbol->name.empty() || std::ranges::any_of(symbol->operands, &Dim::HasUnknown);
           });
         });
}

std::vector<Dim> Dim::NamedSymbols() const {
  std::vector<Dim> symbols;
  for (const Term& term : Formula::Terms(*this)) {
    for (const SymbolPtr& factor : term.factors) {
      if (factor->kind == Kind::kNamed) symbols.push_back(Formula::Of(*factor));
      for (const Dim& operand : factor->operands)
        std::ranges::move(operand.NamedSymbols(), std::back_inserter(symbols));
    }
  }
  return symbols;
}

double Dim::Evaluate(const std::function<int64_t(std::string_view)>& symbol) const {
  auto sum = static_cast<double>(constant_);
  if (!formula_) return sum;
  for (const Term& term : formula_->terms) {
    auto product = static_cast<double>(term.coefficient);
    for (const SymbolPtr& factor : term.factors) product *= EvaluateSymbol(*factor, symbol);
    sum += product;
  }
  return sum;
}

std::string Dim::ToString() const {
  if (!formula_) return absl::StrCat(constant_);
  std::string text;
  for (const Term& term : Formula::Terms(*this)) {
    if (!text.empty() && term.coefficient > 0) text += '+';
    std::vector<std::string> parts;
    if (term.coefficient != 1 || term.factors.empty()) parts.push_back(absl::StrCat(term.coefficient));
    for (const SymbolPtr& factor : term.factors) parts.push_back(SymbolText(*factor));
    text += absl::StrJoin(parts, "*");
  }
  return text;
}

size_t Dim::Hash() const { return formula_ ? absl::HashOf(constant_, formula_->key) : constant_; }

Dim Product(std::span<const Dim> dims) {
  Dim product = 1;
  for (const Dim& dim : dims) product = product * dim;
  return product;
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const size_t offset = result.size() - shorter.size();
  for (size_t i = 0; i < shorter.size(); ++i)
    result[offset + i] = Dim::Broadcast(result[offset + i], shorter[i]);
  return result;
}

std::optional<std::vector<int64_t>> StaticDims(std::span<const Dim> dims) {
  if (!std::ranges::all_of(dims, &Dim::is_constant)) return std::nullopt;
  std::vector<int64_t> values(dims.size());
  std::ranges::transform(dims, values.begin(), &Dim::value);
  return values;
}

std::string ToString(const Shape& shape) { return absl::StrCat("[", JoinDims(shape), "]"); }

}  // namespace onnx_fuse
