#include "src/engine/schedule/feeders.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "src/engine/machine/integer.h"
#include "src/engine/schedule/legality.h"

namespace onnx_fuse::engine {
namespace {

// Rough cycles to start a nest with cold weights.
constexpr double kNestCycles = 1500;
constexpr size_t kMostFeederLoops = 4;

// The loop that reads through a window, as a member of its group, and what it reads.
struct Window {
  size_t member;
  const Loop& loop;

  const Access& input() const { return loop.accesses[1]; }
};

std::optional<Window> FindWindow(const Loops& loops, const Group& group) {
  for (size_t member = 0; member < group.loops.size(); ++member) {
    const Loop& loop = loops.loops[group.loops[member]];
    if (!loop.IsMap() && loop.routine->traits().may_be_fed) return Window{member, loop};
  }
  return std::nullopt;
}

// Keeps the feeder's axes that follow one of the host's. False if one of the host's has no follower.
bool Link(const Loops& loops, const Group& host, const Window& window, Group& feeder) {
  const std::vector<Access>& accesses = loops.loops[feeder.loops.back()].accesses;
  const auto written = std::ranges::find(accesses, window.input().buffer, &Access::buffer);
  if (written == accesses.end() || written->offset != 0 || window.input().offset != 0) return false;
  std::vector<SharedAxis> followers;
  for (const SharedAxis& leader : host.axes) {
    const int first_own = window.loop.FirstOwnAxis();
    int axis = leader.axis_in_loop[window.member];
    const std::optional<Reach> reach = window.loop.routine->ReachOf(axis - first_own);
    if (reach) axis = first_own + reach->axis;
    const auto follower = std::ranges::find_if(feeder.axes, [&](const SharedAxis& shared) {
      return shared.extent == window.loop.extents[axis] &&
             written->strides[shared.axis_in_loop.back()] == window.input().strides[axis];
    });
    if (follower == feeder.axes.end() || !IsDigit(window.loop, window.input(), axis) ||
        !IsDigit(loops.loops[feeder.loops.back()], *written, follower->axis_in_loop.back()) ||
        (reach && feeder.UnitOf(loops, *follower) > 1))
      return false;
    followers.emplace_back(*follower).reach = reach;
  }
  feeder.axes = std::move(followers);
  return true;
}

// Tries the tile sizes of a host and its linked feeder.
class TileSearch {
 public:
  TileSearch(const Loops& loops, const Tuning& tuning, const Window& window, Group& host, Group& feeder)
      : loops_(loops),
        tuning_(tuning),
        host_(host),
        feeder_(feeder),
        threads_(host.Threads(loops, tuning)),
        fed_bytes_(static_cast<double>(loops.buffers[window.input().buffer].Bytes())),
        host_cycles_(host.Cycles(loops)),
        feeder_cycles_(feeder.Cycles(loops)) {}

  // Sets the best tiles, and returns the cycles that they add.
  double Run() {
    Try(0);
    for (size_t i = 0; i < best_.size(); ++i) SetTile(i, best_[i]);
    return least_ - host_cycles_ - feeder_cycles_;
  }

 private:
  void SetTile(size_t i, int64_t tile) {
    host_.axes[i].tile = tile;
    SharedAxis& follower = feeder_.axes[i];
    follower.tile = follower.reach ? std::min(follower.reach->Length(tile), follower.extent) : tile;
  }

  void Try(size_t i) {
    if (i == host_.axes.size()) return Judge();
    const int64_t extent = host_.axes[i].extent;
    const bool is_last = i + 1 == host_.axes.size() && !feeder_.axes[i].reach;
    // Channels come last, and should fill a patch. Images of a batch gain nothing from one tile.
    const int64_t unit =
        std::lcm(std::lcm(host_.UnitOf(loops_, host_.axes[i]), feeder_.UnitOf(loops_, feeder_.axes[i])),
                 is_last ? tuning_.patch_columns : 1);
    int64_t last = 0;
    for (int64_t parts = is_last || feeder_.axes[i].reach ? 1 : extent; parts <= extent;
         parts += parts / 4 + 1) {
      const int64_t tile = std::min(extent, RoundUp(DivideUp(extent, parts), unit));
      if (std::exchange(last, tile) == tile) continue;
      SetTile(i, tile);
      Try(i + 1);
    }
  }

  void Judge() {
    int64_t tiles = 1;
    double host_share = 1;
    double feeder_share = 1;
    for (size_t i = 0; i < host_.axes.size(); ++i) {
      const SharedAxis& leader = host_.axes[i];
      tiles *= DivideUp(leader.extent, leader.tile);
      host_share *= static_cast<double>(leader.tile) / static_cast<double>(leader.extent);
      feeder_share *= static_cast<double>(feeder_.axes[i].tile) / static_cast<double>(feeder_.axes[i].extent);
    }
    if (fed_bytes_ * feeder_share > static_cast<double>(tuning_.fed_bytes)) return;
    const double tile_cycles = host_cycles_ * host_share + feeder_cycles_ * feeder_share +
                               kNestCycles * static_cast<double>(host_.loops.size() + feeder_.loops.size());
    // Threads are not equally quick, so some wait for a part of the last tile.
    const double slots =
        static_cast<double>(RoundUp(tiles, threads_)) + static_cast<double>(threads_ - 1) / 4;
    const double cycles = tile_cycles * slots;
    if (cycles >= least_) return;
    least_ = cycles;
    best_.clear();
    for (const SharedAxis& axis : host_.axes) best_.push_back(axis.tile);
  }

  const Loops& loops_;
  const Tuning& tuning_;
  Group& host_;
  Group& feeder_;
  int64_t threads_;
  double fed_bytes_;
  double host_cycles_;
  double feeder_cycles_;
  double least_ = HUGE_VAL;
  Dims best_;
};

class Feeding {
 public:
  Feeding(const Loops& loops, const Tuning& tuning)
      : loops_(loops), tuning_(tuning), users_(loops.buffers.size()) {
    for (int index = 0; index < std::ssize(loops.loops); ++index) {
      for (const Access& access : loops.loops[index].accesses) users_[access.buffer].push_back(index);
    }
  }

  // The loop that writes the window's input, if that is large and serves nothing else.
  std::optional<int> SoleWriter(const Window& window) const {
    const Buffer& buffer = loops_.buffers[window.input().buffer];
    const std::vector<int>& users = users_[window.input().buffer];
    if (buffer.role != Buffer::Role::kTemporary || buffer.Bytes() <= tuning_.least_fed_bytes ||
        users.size() != 2)
      return std::nullopt;
    return users[0];
  }

  // Takes as many of the source's last loops as pay best.
  void Feed(Group& source, const Window& window, Group& host) const {
    double most = 0;
    Group best;
    Group tail = Group::Alone(loops_, source.loops.back());
    const size_t longest = std::min(kMostFeederLoops, source.loops.size());
    for (size_t length = 1; length <= longest; ++length) {
      if (length > 1) tail = Joined(loops_, tail, source.loops.end()[-static_cast<int>(length)]);
      Group fed = host;
      Group feeder = tail;
      if (!KeepsItsResults(tail, window) || !Link(loops_, fed, window, feeder) || HasObjector(feeder)) break;
      const int64_t saved = loops_.buffers[window.input().buffer].Bytes() - PassedBytes(source, feeder);
      const double gain = tuning_.spill_cycles * static_cast<double>(saved) -
                          TileSearch(loops_, tuning_, window, fed, feeder).Run();
      if (gain <= most) continue;
      most = gain;
      fed.feeder.push_back(std::move(feeder));
      best = std::move(fed);
    }
    if (most == 0) return;
    source.KeepFirst(source.loops.size() - best.feeder[0].loops.size());
    source.apart = "its readers feed a window";
    host = std::move(best);
  }

 private:
  static bool Holds(const Group& group, int loop) { return std::ranges::count(group.loops, loop) > 0; }

  // What is computed twice must be in a thread's own memory.
  bool KeepsItsResults(const Group& feeder, const Window& window) const {
    return std::ranges::all_of(loops_.loops[feeder.loops[0]].accesses, [&](const Access& access) {
      const std::vector<int>& users = users_[access.buffer];
      return !access.writes || access.buffer == window.input().buffer ||
             (loops_.buffers[access.buffer].role == Buffer::Role::kTemporary && users.size() > 1 &&
              std::ranges::all_of(users, [&](int user) { return Holds(feeder, user); }));
    });
  }

  bool HasObjector(const Group& feeder) const {
    for (size_t member = 0; member < feeder.loops.size(); ++member) {
      const Loop& loop = loops_.loops[feeder.loops[member]];
      if (loop.IsHeavy() && !loop.routine->ObjectTo(feeder.SharingOf(loops_, member, tuning_)).empty())
        return true;
    }
    return false;
  }

  // Of what the rest of the source passed to the feeder within a tile, and now passes whole.
  int64_t PassedBytes(const Group& source, const Group& feeder) const {
    int64_t bytes = 0;
    for (const int index : feeder.loops) {
      for (const Access& access : loops_.loops[index].accesses) {
        const int writer = users_[access.buffer][0];
        if (loops_.buffers[access.buffer].IsComputed() && Holds(source, writer) && !Holds(feeder, writer))
          bytes += loops_.buffers[access.buffer].Bytes();
      }
    }
    return bytes;
  }

  const Loops& loops_;
  const Tuning& tuning_;
  std::vector<std::vector<int>> users_;  // Of each buffer, its writers first.
};

}  // namespace

void FormFeeders(const Loops& loops, const Tuning& tuning, std::vector<Group>& groups) {
  const Feeding feeding(loops, tuning);
  // From the last on, so that a host has given its own end away before its tiles are chosen.
  for (auto host = groups.rbegin(); host != groups.rend(); ++host) {
    const std::optional<Window> window = FindWindow(loops, *host);
    const std::optional<int> writer = window ? feeding.SoleWriter(*window) : std::nullopt;
    if (!writer) continue;
    const auto source = std::find_if(host + 1, groups.rend(), [&](const Group& group) {
      return !group.loops.empty() && group.loops.back() == *writer;
    });
    // What is fed depends on the threads, and the order of a sum must not.
    const auto sums = [&](int index) { return Sums(loops, loops.loops[index]); };
    if (source == groups.rend() || std::ranges::any_of(source->loops, sums)) continue;
    host->SortAxesBy(window->member);
    feeding.Feed(*source, *window, *host);
  }
  std::erase_if(groups, [](const Group& group) { return group.loops.empty(); });
}

}  // namespace onnx_fuse::engine
