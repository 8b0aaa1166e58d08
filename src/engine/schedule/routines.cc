#include "src/engine/schedule/routines.h"

#include <algorithm>
#include <utility>

#include "src/engine/conv/conv.h"
#include "src/engine/gather/gather.h"
#include "src/engine/product/hadamard.h"
#include "src/engine/product/matmul.h"

namespace onnx_fuse::engine {
namespace {

constexpr std::pair<Op, RoutineFactory> kRoutines[] = {
    {Op::kGather, GatherLoop},
    {Op::kMatMul, MatMulLoop},
    {Op::kMatMulBF16, MatMulLoop},
    {Op::kMatMulPacked, PackedMatMulLoop},
    {Op::kMatMulInteger, IntegerMatMulLoop},
    {Op::kHadamard, HadamardLoop},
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
};

static_assert(std::size(kRoutines) ==
              std::ranges::count_if(program::kOps, program::IsRoutine, &program::OpInfo::op));

}  // namespace

RoutineLoop MakeRoutine(const Request& request) {
  return std::ranges::find(kRoutines, request.instruction().op, &std::pair<Op, RoutineFactory>::first)
      ->second(request);
}

}  // namespace onnx_fuse::engine
