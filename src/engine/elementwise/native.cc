#include "src/engine/elementwise/native.h"

#ifdef __x86_64__

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <utility>
#include <vector>

#define XBYAK_NO_OP_NAMES
#include "xbyak/xbyak.h"

namespace onnx_fuse::engine {
namespace {

using program::Op;
using Xbyak::Address;
using Xbyak::Reg64;
using Xbyak::RegExp;
using Xbyak::Xmm;

// The longest step, Clip, has four instructions for each vector. The rest is for its addresses and the loop.
constexpr size_t kMostStepBytes = 384;

bool FitsAnInstruction(const Place& place) {
  constexpr int64_t kFar = 1 << 27;
  return (place.column_stride == 0 || place.column_stride == sizeof(float)) &&
         std::abs(place.row_stride) < kFar && std::abs(place.vector_stride) < kFar && place.offset < kFar;
}

bool IsSimple(const Step& step) {
  const StepKind& kind = step.kind;
  if (kind.type != program::Type::kF32 || !FitsAnInstruction(step.first) || !FitsAnInstruction(step.second))
    return false;
  switch (kind.action) {
    case Action::kLoad:
      return kind.layout <= Layout::kScalars;
    case Action::kStore:
      return kind.layout <= Layout::kVectors;
    case Action::kApply:
    case Action::kApplyReversed:
      return IsArithmetic(*kind.op) || kind.op == Op::kSquare || kind.op == Op::kSqrt ||
             kind.op == Op::kNeg || kind.op == Op::kAbs || kind.op == Op::kRelu || kind.op == Op::kClip;
    case Action::kReduceEach:
    case Action::kReduceAll:
    case Action::kReduceRow:
      return kind.op == Op::kSum;
    default:
      return kind.action == Action::kReturn;
  }
}

// Writes handlers in the interpreter's calling convention.
class Writer : private Xbyak::CodeGenerator {
 public:
  Writer(void* memory, size_t bytes, int lanes) : CodeGenerator(bytes, memory), lanes_(lanes) {
    L(sign_bit_);
    dd(0x80000000);
  }

  // For some consecutive steps. It goes on to the step after them.
  Handler Run(std::span<const Step> steps) {
    const Handler handler = Begin();
    for (const Step& step : steps) Write(step);
    if (steps.back().kind.action != Action::kReturn) {
      add(kStep, steps.size_bytes());
      jmp(ptr[kStep + offsetof(Step, handler)]);
    }
    return handler;
  }

  // For all the steps of a strip. A tall one keeps to its rows.
  Handler Loop(std::span<const Step> steps, bool is_tall) {
    const Handler handler = Begin();
    const Reg64 spare[] = {r10, r11, kStep, rbx, rbp, r12, r13, r14, r15};
    constexpr size_t kFirstSaved = 3;
    for (const Step& step : steps) {
      if (ReadsPlace(step) && Hoisted(step.first) == nullptr && hoisted_.size() < std::size(spare))
        hoisted_.emplace_back(step.first, spare[hoisted_.size()]);
    }
    for (size_t i = kFirstSaved; i < hoisted_.size(); ++i) push(spare[i]);
    Xbyak::Label next_row;
    Xbyak::Label next_strip;
    L(next_row);
    for (const auto& [place, pointer] : hoisted_) PointToRow(place, pointer);
    L(next_strip);
    for (const Step& step : steps.first(steps.size() - 1)) Write(step);
    add(kColumn, is_tall ? lanes_ : lanes_ * kStripVectors);
    cmp(kColumn, ptr[kEnds + offsetof(StripEnds, column)]);
    jl(next_strip, T_NEAR);
    if (!is_tall) {
      xor_(kColumn, kColumn);
      inc(kRow);
      cmp(kRow, ptr[kEnds + offsetof(StripEnds, row)]);
      jl(next_row, T_NEAR);
    }
    for (size_t i = hoisted_.size(); i-- > kFirstSaved;) pop(spare[i]);
    ret();
    hoisted_.clear();
    return handler;
  }

 private:
  static constexpr Reg64 kStep = Xbyak::util::rdi;
  static constexpr Reg64 kBases = Xbyak::util::rsi;
  static constexpr Reg64 kEnds = Xbyak::util::rdx;
  static constexpr Reg64 kRow = Xbyak::util::rcx;
  static constexpr Reg64 kColumn = Xbyak::util::r8;

  // The addresses of an operand's vectors.
  struct Vectors {
    RegExp first;
    int64_t stride;

    Address operator[](int j) const { return Xbyak::util::ptr[first + j * stride]; }
  };

  static bool ReadsPlace(const Step& step) {
    const bool applies = step.kind.action == Action::kApply;
    return step.kind.action != Action::kReturn && (!applies || Info(*step.kind.op).operands > 1);
  }

  // The strip is the first eight, and the others are free.
  Xmm Vector(int index) const { return {lanes_ == 16 ? Xbyak::Operand::ZMM : Xbyak::Operand::YMM, index}; }
  Xmm Spare(int index) const { return Vector(kStripVectors + index % kStripVectors); }

  template <typename Visit>
  void ForEachVector(Visit visit) {
    for (int j = 0; j < kStripVectors; ++j) visit(j, Vector(j));
  }

  Handler Begin() {
    align(16);
    const auto handler = getCurr<Handler>();
    endbr64();
    return handler;
  }

  const Reg64* Hoisted(const Place& place) const {
    const auto found = std::ranges::find_if(hoisted_, [&](const auto& entry) {
      return entry.first.base == place.base && entry.first.row_stride == place.row_stride;
    });
    return found == hoisted_.end() ? nullptr : &found->second;
  }

  void PointToRow(const Place& place, const Reg64& pointer) {
    const Address base = ptr[kBases + place.base * sizeof(char*)];
    if (place.row_stride == 0) return mov(pointer, base);
    imul(pointer, kRow, static_cast<int>(place.row_stride));
    add(pointer, base);
  }

  Vectors Locate(const Place& place, const Reg64& scratch = Xbyak::util::rax) {
    const Reg64* pointer = Hoisted(place);
    if (pointer == nullptr) PointToRow(place, *(pointer = &scratch));
    const RegExp start = *pointer + place.offset;
    return {place.column_stride == 0 ? start : start + kColumn * sizeof(float), place.vector_stride};
  }

  void Write(const Step& step) {
    if (step.kind.action == Action::kReturn) return ret();
    if (!ReadsPlace(step)) return ApplyAlone(*step.kind.op);
    const Vectors at = Locate(step.first);
    switch (step.kind.action) {
      case Action::kLoad:
        return ForEachVector([&](int j, const Xmm& v) {
          step.kind.layout <= Layout::kVectors ? vmovups(v, at[j]) : vbroadcastss(v, at[j]);
        });
      case Action::kStore:
        return ForEachVector([&](int j, const Xmm& v) { vmovups(at[j], v); });
      case Action::kReduceEach:
        return ForEachVector([&](int j, const Xmm& v) { Accumulate(v, at[j], Spare(j)); });
      case Action::kReduceAll:
        return Accumulate(SumOfStrip(), at[0], Spare(0));
      case Action::kReduceRow:
        mov(r9, kRow);
        and_(r9, kStripVectors - 1);
        imul(r9, r9, lanes_ * static_cast<int>(sizeof(float)));
        return Accumulate(SumOfStrip(), ptr[at.first + r9], Spare(0));
      default:
        return step.kind.op == Op::kClip ? Clip(at, Locate(step.second, r9)) : ApplyArithmetic(step.kind, at);
    }
  }

  void Accumulate(const Xmm& v, const Address& total, const Xmm& scratch) {
    vaddps(scratch, v, total);
    vmovups(total, scratch);
  }

  // In the interpreter's order, since that still takes the ragged strips.
  Xmm SumOfStrip() {
    for (int j = 0; j < 4; ++j) vaddps(Spare(j), Vector(2 * j), Vector(2 * j + 1));
    for (const auto& [sum, other] : {std::pair(0, 1), {2, 3}, {0, 2}})
      vaddps(Spare(sum), Spare(sum), Spare(other));
    return Spare(0);
  }

  void ApplyAlone(Op op) {
    const Xmm constant = Spare(0);
    if (op == Op::kRelu) vxorps(constant, constant, constant);
    if (op == Op::kNeg || op == Op::kAbs) vbroadcastss(constant, ptr[rip + sign_bit_]);
    ForEachVector([&](int, const Xmm& v) {
      if (op == Op::kSquare) vmulps(v, v, v);
      if (op == Op::kSqrt) vsqrtps(v, v);
      if (op == Op::kNeg) vxorps(v, constant, v);
      if (op == Op::kAbs) vandnps(v, constant, v);
      if (op == Op::kRelu) vmaxps(v, constant, v);
    });
  }

  // As the second operand, a NaN passes.
  void Clip(const Vectors& low, const Vectors& high) {
    ForEachVector([&](int j, const Xmm& v) {
      if (j == 0 || low.stride != 0) vmovups(Spare(0), low[j]);
      if (j == 0 || high.stride != 0) vmovups(Spare(1), high[j]);
      vmaxps(v, Spare(0), v);
      vminps(v, Spare(1), v);
    });
  }

  void ApplyArithmetic(const StepKind& kind, const Vectors& other) {
    const auto apply = [&](const Xmm& result, const Xmm& a, const Xbyak::Operand& b) {
      if (kind.op == Op::kAdd) vaddps(result, a, b);
      if (kind.op == Op::kSub) vsubps(result, a, b);
      if (kind.op == Op::kMul) vmulps(result, a, b);
      if (kind.op == Op::kDiv) vdivps(result, a, b);
    };
    const bool is_reversed =
        kind.action == Action::kApplyReversed && (kind.op == Op::kSub || kind.op == Op::kDiv);
    const bool has_vectors = kind.layout <= Layout::kVectors;
    ForEachVector([&](int j, const Xmm& v) {
      if (has_vectors && !is_reversed) return apply(v, v, other[j]);
      if (j == 0 || other.stride != 0)
        has_vectors ? vmovups(Spare(0), other[j]) : vbroadcastss(Spare(0), other[j]);
      is_reversed ? apply(v, Spare(0), v) : apply(v, v, Spare(0));
    });
  }

  int lanes_;
  Xbyak::Label sign_bit_;
  std::vector<std::pair<Place, Reg64>> hoisted_;  // The registers that hold the start of a row.
};

// They take effect only once their memory is executable.
struct Changes {
  std::vector<std::pair<Step*, Handler>> handlers;
  std::vector<bool*> loops;
};

void Compile(std::vector<Step>& steps, bool is_tall, bool& loops, Writer& writer, Changes& changes) {
  for (auto first = steps.begin(); first != steps.end();) {
    const auto end = std::find_if_not(first, steps.end(), IsSimple);
    if (end - first == std::ssize(steps)) {
      changes.handlers.emplace_back(&*first, writer.Loop(steps, is_tall));
      changes.loops.push_back(&loops);
    } else if (end - first > 1) {
      changes.handlers.emplace_back(&*first, writer.Run({first, end}));
    }
    first = std::find_if(end, steps.end(), IsSimple);
  }
}

}  // namespace

std::shared_ptr<const void> CompileSteps(std::span<BlockCode* const> blocks, const Machine& machine) {
  if (!machine.Has(kAvx2) || blocks.empty()) return nullptr;
  size_t bytes = kMostStepBytes;
  for (const BlockCode* block : blocks) bytes += (block->wide.size() + block->tall.size()) * kMostStepBytes;
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  std::shared_ptr<void> memory(pages, [bytes](void* start) { munmap(start, bytes); });
  Writer writer(pages, bytes, machine.Lanes());
  Changes changes;
  for (BlockCode* block : blocks) {
    Compile(block->wide, false, block->wide_loops, writer, changes);
    Compile(block->tall, true, block->tall_loops, writer, changes);
  }
  if (changes.handlers.empty() || mprotect(pages, bytes, PROT_READ | PROT_EXEC) != 0) return nullptr;
  for (const auto& [step, handler] : changes.handlers) step->handler = handler;
  for (bool* loops : changes.loops) *loops = true;
  return memory;
}

}  // namespace onnx_fuse::engine

#else

namespace onnx_fuse::engine {

std::shared_ptr<const void> CompileSteps(std::span<BlockCode* const> /*blocks*/, const Machine& /*machine*/) {
  return nullptr;
}

}  // namespace onnx_fuse::engine

#endif
