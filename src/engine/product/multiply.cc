#include "src/engine/product/multiply.h"

#include <algorithm>
#include <cstring>

namespace onnx_fuse::engine {
namespace {

// A patch's columns of b, this deep, stay in the L2 cache while every row passes over them.
constexpr int64_t kDeepestPass = 1024;
// Rounding error grows with the length of a running sum. ONNX Runtime's are this long too.
constexpr int64_t kLongestFloatSum = 256;

// Cuts a count into as few parts of at most `most` as can be, and evenly, because a patch of one or two rows
// cannot keep the multipliers busy.
class EvenParts {
 public:
  EvenParts(int64_t total, int64_t most)
      : count_(DivideUp(total, most)), least_(total / count_), larger_(total % count_) {}

  int64_t count() const { return count_; }
  int64_t Start(int64_t part) const { return part * least_ + std::min(part, larger_); }
  int64_t Size(int64_t part) const { return least_ + (part < larger_ ? 1 : 0); }
  // How many parts from this one on, and before `end`, have its size.
  int64_t Alike(int64_t part, int64_t end) const {
    return std::min(part < larger_ ? larger_ : count_, end) - part;
  }

 private:
  int64_t count_;
  int64_t least_;
  int64_t larger_;
};

}  // namespace

Depth::Depth(Scratch& scratch, int64_t runs, int64_t steps)
    : runs_(scratch.Take<DepthRun>(runs + steps / kLongestFloatSum + 1)),
      sum_ends_(scratch.Take<int64_t>(steps / kLongestFloatSum + 2)) {}

void Depth::Reset(const MicroKernel& kernel) {
  sums_ = steps_ = sum_ends_[0] = 0;
  step_bytes_ = StepBytes(kernel.activations);
  longest_sum_ = kernel.activations == Activations::kFloat32 ? kLongestFloatSum : kDeepestPass;
}

void Depth::Add(DepthRun run) {
  while (run.steps > 0) {
    const int64_t filled = steps_ % longest_sum_;
    if (filled == 0) {
      sum_ends_[sums_ + 1] = sum_ends_[sums_];
      ++sums_;
    }
    const int64_t steps = std::min(run.steps, longest_sum_ - filled);
    DepthRun* const next = runs_ + sum_ends_[sums_];
    if (filled > 0 && next[-1].first_step + next[-1].steps == run.first_step &&
        next[-1].a_offset + next[-1].steps * step_bytes_ == run.a_offset) {
      next[-1].steps += steps;
    } else {
      *next = {run.a_offset, run.first_step, steps};
      ++sum_ends_[sums_];
    }
    run = {run.a_offset + steps * step_bytes_, run.first_step + steps, run.steps - steps};
    steps_ += steps;
  }
}

Preparation GroupedPanels(const program::Panels& all, int64_t groups) {
  const program::Panels one{all.type, all.depth, all.columns / groups};
  const auto make = [=](const void* input, void* prepared) {
    const int64_t bytes = Info(all.type).bytes;
    std::memset(prepared, 0, groups * one.Bytes());
    for (int64_t column = 0; column < all.columns; ++column) {
      char* const target = static_cast<char*>(prepared) + column / one.columns * one.Bytes();
      for (int64_t k = 0; k < all.depth; k += all.Group()) {
        std::memcpy(target + one.At(k, column % one.columns) * bytes,
                    static_cast<const char*>(input) + all.At(k, column) * bytes, all.Group() * bytes);
      }
    }
  };
  return {groups * one.Bytes(), make};
}

Multiplier::Multiplier(Type weights, const Machine& machine)
    : kernel_(&MicroKernelFor(weights, machine)),
      patches_(kernel_->patches(machine)),
      l1_bytes_(machine.l1_bytes) {}

int64_t Multiplier::Cost(int64_t depth) const {
  const int64_t steps = program::Panels{kernel_->weights, depth, 1}.Steps();
  return 4 + static_cast<int64_t>(static_cast<double>(steps) * kernel_->cycles);
}

void Multiplier::Multiply(const TileProduct& product, Prefetcher& prefetcher, int64_t lines) const {
  if (patches_->multiply != nullptr) return patches_->multiply(product, prefetcher, lines);
  const Patches& patches =
      patches_->flat != nullptr && product.rows <= patches_->flat->rows ? *patches_->flat : *patches_;
  const Depth& depth = product.depth;
  const Weights& b = product.b;
  const int64_t lanes = patches.lanes;
  const int64_t vectors = DivideUp(product.columns, lanes);
  const EvenParts rows(product.rows, patches.rows);
  // Narrow vectors must not straddle two panels.
  const int64_t panel_vectors = std::min<int64_t>(kPanelWidth / lanes, patches.vectors);
  const EvenParts blocks(DivideUp(vectors, panel_vectors), patches.vectors / panel_vectors);
  const EvenParts passes(depth.sums_, kDeepestPass / depth.longest_sum_);
  const int64_t column_bytes = program::Panels{kernel_->weights, 1, 1}.StepBytes() / kPanelWidth;
  const int lines_per_patch = lines == 0 ? 0 : DivideUp(lines, rows.count() * blocks.count() * depth.sums_);

  Patch patch{.a = product.a,
              .a_offset = product.a_offset,
              .b_step_stride = b.step_stride,
              .b_panel_stride = b.panel_stride,
              .to = &product.to,
              .upcoming = b.start};
  const auto b_at = [&](int64_t column) {
    return b.start + (column >> 4) * b.panel_stride + (column & 15) * column_bytes;
  };
  static_assert(kPanelWidth == 16);
  const auto first_step = [&](int64_t pass) {
    return depth.runs_[depth.sum_ends_[passes.Start(pass)]].first_step;
  };
  int64_t width = 0;  // Of the patch, in vectors.
  const auto choose_columns = [&](int64_t block) {
    const int64_t column = blocks.Start(block) * panel_vectors * lanes;
    width = std::min(blocks.Size(block) * panel_vectors, vectors - blocks.Start(block) * panel_vectors);
    patch.b = b_at(column);
    patch.column = product.first_column + column;
    patch.columns = std::min(width * lanes, product.columns - column);
    return column;
  };
  const auto run = [&](int64_t row_part, int64_t first_sum, int64_t end_sum) {
    patch.row = rows.Start(row_part);
    const auto function = patches.functions[(rows.Size(row_part) - 1) * patches.vectors + width - 1];
    for (int64_t sum = first_sum; sum < end_sum; ++sum) {
      patch.runs = depth.runs_ + depth.sum_ends_[sum];
      patch.runs_end = depth.runs_ + depth.sum_ends_[sum + 1];
      patch.accumulates = sum > 0 || product.accumulates;
      patch.finishes = sum + 1 == depth.sums_ && product.finishes;
      if (lines_per_patch > 0) prefetcher.Fetch(static_cast<int>(lines_per_patch * patch.repeats));
      function(patch);
      patch.upcoming += depth.longest_sum_ * patch.upcoming_stride;
    }
  };

  // Weights that stay in L1 let the rows be read and written in order.
  if (depth.steps_ * product.columns * column_bytes <= l1_bytes_ / 2 && rows.count() > 8) {
    patch.repeats_down = false;
    // The kernel steps to the right by whole panels.
    const int64_t whole_blocks =
        patches.vectors * lanes < kPanelWidth
            ? 0
            : blocks.count() - (product.columns % std::max(lanes, panel_vectors * lanes) == 0 ? 0 : 1);
    for (int64_t row_part = 0; row_part < rows.count(); ++row_part) {
      for (int64_t block = 0; block < blocks.count(); block += patch.repeats) {
        choose_columns(block);
        patch.repeats = std::max<int64_t>(blocks.Alike(block, whole_blocks), 1);
        run(row_part, 0, depth.sums_);
      }
    }
    return;
  }
  // All patches share the fetching of the next pass's panels, so that memory is kept evenly busy.
  const int64_t panels = b.is_cold && rows.count() > 1 ? PatchColumns() / kPanelWidth : 0;
  const int64_t per_panel = std::max<int64_t>(rows.count() / std::max<int64_t>(panels, 1), 1);
  const int64_t fetch_stride = DivideUp(b.step_stride, per_panel);
  for (int64_t block = 0; block < blocks.count(); ++block) {
    const int64_t column = choose_columns(block);
    for (int64_t pass = 0; pass < passes.count(); ++pass) {
      // Past the tile's end lies the next tile.
      const bool is_last = pass + 1 == passes.count();
      const char* next =
          b_at(column + (is_last ? width * lanes : 0)) + first_step(is_last ? 0 : pass + 1) * b.step_stride;
      const int64_t steps = std::min(passes.Size(pass) * depth.longest_sum_, depth.steps_);
      for (int64_t row_part = 0, panel = 0, share = 0; row_part < rows.count(); row_part += patch.repeats) {
        const bool fetches = panel < panels;
        // Short products spend much of their time in calls.
        const int64_t end = fetches ? row_part + per_panel - share : rows.count();
        patch.repeats = depth.sums_ > 1 || lines_per_patch > 0 ? 1 : rows.Alike(row_part, end);
        patch.upcoming = fetches ? next + panel * b.panel_stride + share * steps * fetch_stride : b.start;
        patch.upcoming_stride = fetches ? fetch_stride : 0;
        share += patch.repeats;
        if (share == per_panel) {
          share = 0;
          ++panel;
        }
        run(row_part, passes.Start(pass), passes.Start(pass + 1));
      }
    }
  }
}

}  // namespace onnx_fuse::engine
