#ifndef ONNX_FUSE_SRC_ENGINE_ATTENTION_TILE_H_
#define ONNX_FUSE_SRC_ENGINE_ATTENTION_TILE_H_

// Attention of some queries over some keys of one head, with an online softmax: keys are taken a block at a
// time, and the sums so far shrink whenever a larger score turns up.

#include <algorithm>
#include <cstdint>

#include "src/engine/attention/form.h"
#include "src/engine/machine/machine.h"

namespace onnx_fuse::engine {

// One row of floats for each query of each head that shares the keys. Strides count floats.
struct QueryRows {
  float* start;
  int64_t head_stride;
  int64_t query_stride;

  float* At(int64_t query, int64_t head) const { return start + query * query_stride + head * head_stride; }
};

struct KeyRows {
  const float* start;
  int64_t stride;
  int64_t length;

  const float* At(int64_t key) const { return start + key * stride; }
};

struct KeyRange {
  int64_t begin;
  int64_t end;
};

// If the keys are split, a part's row holds its unnormalized result and then these.
enum PartField : uint8_t { kPartLargest, kPartTotal, kPartStep, kPartFields };

struct AttentionTile {
  const AttentionForm& form;
  float scale;
  float cap;  // If not 0, a score s becomes cap × tanh(s).
  int64_t queries;
  int64_t heads;
  QueryRows q;
  KeyRows k;
  KeyRows v;
  QueryRows masks[kMostMasks];
  int64_t mask_key_strides[kMostMasks];  // 0 or 1.
  KeyRange keys;
  int64_t position;  // Of the first query, among the keys.
  QueryRows result;
  bool is_part;
  char* scratch;

  KeyRange SeenBy(int64_t query, KeyRange among) const {
    const int64_t end = position + query + 1;
    return {form.window > 0 ? std::clamp(end - form.window, among.begin, among.end) : among.begin,
            std::clamp(end, among.begin, among.end)};
  }
};

struct AttentionKernel {
  void (*run)(const AttentionTile& tile);
  // A row is a query of a head.
  int64_t (*scratch_bytes)(int64_t rows, int64_t depth, int64_t columns);
  int64_t rows_at_once;
};

// Each lane is a query. Keys and values are read once for all of them.
const AttentionKernel& ManyQueriesKernel(bool rounds, const Machine& machine);

// The lanes run along a key, which is read where it lies.
const AttentionKernel& FewQueriesKernel(const Machine& machine);
inline constexpr int64_t kFewRows = 8;

// Makes one row of the result from its parts. Only every kPartStep-th is set.
using PartJoiner = void (*)(const KeyRows& parts, int64_t count, AttentionForm::Blind blind, float* result);
PartJoiner PartJoinerFor(const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_ATTENTION_TILE_H_
