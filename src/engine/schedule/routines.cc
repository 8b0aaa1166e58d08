#include "src/engine/schedule/routines.h"

#include <algorithm>
#include <utility>

#include "src/engine/gather/gather.h"
#include "src/engine/product/matmul.h"

namespace onnx_fuse::engine {
namespace {

constexpr std::pair<Op, RoutineFactory> kRoutines[] = {
    {Op::kGather, GatherLoop},
    {Op::kMatMul, MatMulLoop},
    {Op::kMatMulBF16, MatMulLoop},
    {Op::kMatMulPacked, PackedMatMulLoop},
};

static_assert(std::size(kRoutines) ==
              std::ranges::count_if(program::kOps, program::IsRoutine, &program::OpInfo::op));

}  // namespace

RoutineLoop MakeRoutine(const Request& request) {
  return std::ranges::find(kRoutines, request.instruction().op, &std::pair<Op, RoutineFactory>::first)
      ->second(request);
}

}  // namespace onnx_fuse::engine
