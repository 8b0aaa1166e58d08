#include "cli/terminal.h"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_split.h"
#include "fmt/base.h"
#include "src/document/escape.h"
#include "src/io/staging.h"

namespace onnx_fuse::cli {
namespace {

struct State {
  std::mutex mutex;
  std::string step;
  bool step_is_shown = false;
  std::string interrupt_message = "interrupted";

  void Erase() {
    if (std::exchange(step_is_shown, false)) std::fputs("\r\033[K", stderr);
  }
};

State& Terminal() {
  static absl::NoDestructor<State> state;
  return *state;
}

void Draw(std::chrono::seconds elapsed) {
  State& state = Terminal();
  const std::lock_guard lock(state.mutex);
  if (state.step.empty() || elapsed.count() == 0 || isatty(STDERR_FILENO) == 0) return;
  fmt::print(stderr, "\r\033[Konnx-fuse: {} ({} s)", state.step, elapsed.count());
  state.step_is_shown = true;
}

// Dies of the signal itself, so that a shell loop around the command stops too.
void Interrupt(int signal, const sigset_t& signals) {
  const bool committed = AbandonStagedFiles();
  std::unique_lock lock(Terminal().mutex);
  const std::string message = committed ? "interrupted after writing" : Terminal().interrupt_message;
  lock.unlock();
  Log("onnx-fuse: " + message);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::raise(signal);
}

}  // namespace

void WatchTerminal() {
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is then a write error like any other.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action = {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals, start = std::chrono::steady_clock::now()] {
    const timespec tick = {.tv_nsec = 200'000'000};
    int signal = -1;
    while ((signal = sigtimedwait(&signals, nullptr, &tick)) < 0) {
      Draw(std::chrono::floor<std::chrono::seconds>(std::chrono::steady_clock::now() - start));
    }
    Interrupt(signal, signals);
  }).detach();
}

void ShowProgress(std::string_view step) {
  const std::lock_guard lock(Terminal().mutex);
  Terminal().step = step;
  if (step.empty()) Terminal().Erase();
}

void HideProgress() { ShowProgress(""); }

void SetInterruptMessage(std::string message) {
  const std::lock_guard lock(Terminal().mutex);
  Terminal().interrupt_message = std::move(message);
}

void Print(std::string_view text) {
  HideProgress();
  fmt::print("{}", text);
  std::fflush(stdout);
}

void Log(std::string_view text) {
  std::string lines;
  for (const std::string_view line : absl::StrSplit(text, '\n')) lines += document::Printable(line) + '\n';
  const std::lock_guard lock(Terminal().mutex);
  Terminal().Erase();
  std::fputs(lines.c_str(), stderr);
}

}  // namespace onnx_fuse::cli
