#include "src/engine/runtime/phases.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>
#include <functional>

#include "src/engine/machine/team.h"

namespace onnx_fuse::engine {
namespace {

// In task order, so that the result does not depend on which thread finished first.
void CombineTaskTotals(const Phase& phase, char* workspace) {
  for (const Totals& totals : phase.totals) {
    auto* result = reinterpret_cast<float*>(workspace + totals.offset);
    for (int64_t task = 1; task < phase.tasks; ++task) {
      const auto* part = reinterpret_cast<float*>(workspace + totals.offset + task * phase.task_totals_bytes);
      if (totals.reduction == Op::kSum) {
        std::transform(result, result + totals.elements, part, result, std::plus());
        continue;
      }
      std::transform(result, result + totals.elements, part, result, [&](float best, float other) {
        return std::isnan(other) || (totals.reduction == Op::kReduceMax ? other > best : other < best) ? other
                                                                                                       : best;
      });
    }
  }
}

void ResetTotals(const Phase& phase, char* workspace) {
  for (int64_t copy = 0; copy < (phase.task_totals_bytes > 0 ? phase.tasks : 1); ++copy) {
    for (const Totals& totals : phase.totals) Reset(workspace + copy * phase.task_totals_bytes, totals);
  }
}

bool IsParallel(const Phase& phase) { return phase.tasks > 1; }

bool UsesThreads(const Phase& phase) {
  return phase.nests[0].routine != nullptr && phase.nests[0].routine->traits().uses_threads;
}

void RunAlone(const Plan& plan, const Phase& phase, const Buffers& buffers, Host& host) {
  ResetTotals(phase, buffers.workspace);
  RunTask(plan, phase, buffers, 0, host);
}

// Phases that one team goes through. Those with several tasks are its stages, and the first is one.
class Stretch {
 public:
  Stretch(const Plan& plan, std::span<const Phase> phases, const Buffers& buffers, Host& host)
      : plan_(plan), phases_(phases), buffers_(buffers), host_(host) {}

  void RunAll() {
    // With more members than threads, the host can tell if it has more than the plan is made for.
    members_ =
        std::min<int64_t>(std::ranges::max_element(phases_, {}, &Phase::tasks)->tasks, 2 * plan_.threads);
    ResetTotals(phases_[0], buffers_.workspace);
    host_.ParallelFor(
        members_, [](void* self, size_t member) { static_cast<Stretch*>(self)->Join(member); }, this);
    if (failure_) std::rethrow_exception(failure_);
  }

  int64_t Tasks(int64_t stage) const { return phases_[stage].tasks; }

  void Run(int64_t stage, int64_t task) {
    Guard([&] { RunTask(plan_, phases_[stage], buffers_, task, host_); });
  }

  // The thread that ends a stage goes on alone until there is work to share.
  int64_t End(int64_t stage) {
    if (phases_[stage].task_totals_bytes > 0) CombineTaskTotals(phases_[stage], buffers_.workspace);
    for (++stage; stage < std::ssize(phases_) && !IsParallel(phases_[stage]); ++stage)
      Guard([&] { RunAlone(plan_, phases_[stage], buffers_, host_); });
    if (stage < std::ssize(phases_)) ResetTotals(phases_[stage], buffers_.workspace);
    return stage;
  }

 private:
  void Join(size_t member) {
    const int64_t shares = std::min<int64_t>({members_, plan_.threads, Team::kMostShares});
    team_.Join(static_cast<int>(static_cast<int64_t>(member) * shares / members_), static_cast<int>(shares),
               std::ssize(phases_), *this);
  }

  template <typename Work>
  void Guard(Work work) {
    try {
      if (!has_failed_.test(std::memory_order_relaxed)) work();
    } catch (...) {
      if (!has_failed_.test_and_set()) failure_ = std::current_exception();
    }
  }

  const Plan& plan_;
  std::span<const Phase> phases_;
  const Buffers& buffers_;
  Host& host_;
  int64_t members_ = 0;
  std::atomic_flag has_failed_;
  std::exception_ptr failure_;
  Team team_;
};

}  // namespace

void RunPhases(const Plan& plan, const Buffers& buffers, Host& host) {
  for (auto next = plan.phases.begin(); next != plan.phases.end();) {
    if (!IsParallel(*next)) {
      RunAlone(plan, *next++, buffers, host);
      continue;
    }
    auto end = std::find_if(next, plan.phases.end(), UsesThreads);
    while (!IsParallel(end[-1])) --end;
    Stretch(plan, {next, end}, buffers, host).RunAll();
    next = end;
  }
}

}  // namespace onnx_fuse::engine
