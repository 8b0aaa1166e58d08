#include "src/engine/schedule/routines.h"

#include <algorithm>
#include <utility>

#include "src/engine/attention/append.h"
#include "src/engine/attention/rotary.h"
#include "src/engine/attention/softmax.h"
#include "src/engine/attention/stages.h"
#include "src/engine/blocked/gather.h"
#include "src/engine/blocked/matmul.h"
#include "src/engine/conv/conv.h"
#include "src/engine/gather/gather.h"
#include "src/engine/loops/lower.h"
#include "src/engine/loops/stages.h"
#include "src/engine/product/hadamard.h"
#include "src/engine/product/matmul.h"
#include "src/engine/recurrent/recurrent.h"

namespace onnx_fuse::engine {
namespace {

using Row = std::pair<Op, RoutineLoop (*)(const Request&)>;

// Each routine op has a row here, or a rule below that always takes it.
constexpr Row kRoutines[] = {
    {Op::kGather, GatherLoop},
    {Op::kGatherPacked, PackedGatherLoop},
    {Op::kMatMul, MatMulLoop},
    {Op::kMatMulBF16, MatMulLoop},
    {Op::kMatMulPacked, PackedMatMulLoop},
    {Op::kMatMulInteger, IntegerMatMulLoop},
    {Op::kHadamard, HadamardLoop},
    {Op::kGru, RecurrentLoop},
    {Op::kLstm, RecurrentLoop},
    {Op::kConv, ConvLoop},
    {Op::kConvTranspose, ConvLoop},
    {Op::kConvInteger, ConvLoop},
    {Op::kDepthwise, ChannelwiseLoop},
    {Op::kDepthwiseTranspose, ChannelwiseLoop},
    {Op::kMaxPool, ChannelwiseLoop},
    {Op::kAveragePool, ChannelwiseLoop},
    {Op::kPad, ResampleLoop},
    {Op::kResize, ResampleLoop},
    {Op::kResizeTo, ResampleLoop},
    {Op::kMatMulBlocked, BlockedMatMulLoop},
    {Op::kGatherBlocked, BlockedGatherLoop},
    {Op::kRotary, RotaryLoop},
    {Op::kAppend, AppendLoop},
};

constexpr StagedProgram::Rule kStagingRules[] = {StageBlockedMatMul, StageAttention, StageSpelledAttention,
                                                 StageSoftmax, StageGrowingCache};

}  // namespace

Loops LowerInStages(const program::Program& program, std::span<const Dims> shapes, const Machine& machine) {
  const StagedProgram staged(program, shapes, machine, kStagingRules);
  Loops loops = LowerToLoops(staged.program(), staged.shapes(), machine, [&](const Request& request) {
    const Op op = request.instruction().op;
    return op == Op::kStage ? staged.MakeStage(request)
                            : std::ranges::find(kRoutines, op, &Row::first)->second(request);
  });
  for (Preparation& preparation : loops.preparations) preparation.value = staged.Origin(preparation.value);
  return loops;
}

}  // namespace onnx_fuse::engine
