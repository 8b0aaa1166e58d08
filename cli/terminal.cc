#include "cli/terminal.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cli/commands.h"
#include "fmt/format.h"
#include "src/document/escape.h"
#include "src/io/staging.h"

namespace onnx_fuse::cli {
namespace {

struct State {
  std::mutex mutex;
  std::string subject;
  std::string step;
  bool step_is_shown = false;
  std::filesystem::path output;
  int stdout_error = 0;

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
  fmt::print(stderr, "\r\033[Konnx-fuse: {}{} ({} s)", state.subject, state.step, elapsed.count());
  state.step_is_shown = true;
}

void Abandon(std::string_view cause) {
  std::unique_lock lock(Terminal().mutex);
  const std::filesystem::path output = Terminal().output;
  lock.unlock();
  const char* const fate = AbandonStagedFiles(output) ? " was written" : " was not written";
  Log(absl::StrCat("onnx-fuse: ", cause, output.empty() ? "" : absl::StrCat("; ", output.string(), fate)));
}

// Reading a mapping past the end of its file raises SIGBUS. The thread then waits for the watcher to exit.
pid_t watched_process = 0;
std::atomic<uintptr_t> unreadable_address = 0;

void OnBusError(int signal, siginfo_t* info, void*) {
  // A forked child has no watcher.
  if (getpid() != watched_process || info->si_code != BUS_ADRERR) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    return;
  }
  unreadable_address = reinterpret_cast<uintptr_t>(info->si_addr);
  while (true) pause();
}

std::string FileMappedAt(uintptr_t address) {
  std::ifstream maps("/proc/self/maps");
  uintptr_t start = 0;
  uintptr_t end = 0;
  char dash = 0;
  for (std::string rest; maps >> std::hex >> start >> dash >> end && std::getline(maps, rest);) {
    if (start <= address && address < end && absl::StrContains(rest, '/')) return rest.substr(rest.find('/'));
  }
  return "a file";
}

void Watch(const sigset_t& signals) {
  const auto start = std::chrono::steady_clock::now();
  const timespec tick = {.tv_nsec = 200'000'000};
  int signal = -1;
  while ((signal = sigtimedwait(&signals, nullptr, &tick)) < 0) {
    if (unreadable_address != 0) {
      Abandon(FileMappedAt(unreadable_address) + " was truncated or became unreadable during the run");
      std::_Exit(kBadInput);
    }
    Draw(std::chrono::floor<std::chrono::seconds>(std::chrono::steady_clock::now() - start));
  }
  Abandon("interrupted");
  // Dies of the signal itself, so that a shell loop around the command stops too.
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::raise(signal);
}

}  // namespace

void WatchTerminal() {
  // A file size limit or a closed pipe is then a write error like any other.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  watched_process = getpid();
  struct sigaction on_bus_error = {};
  on_bus_error.sa_sigaction = OnBusError;
  on_bus_error.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &on_bus_error, nullptr);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action = {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(Watch, signals).detach();
}

void ShowProgress(std::string_view step) {
  const std::lock_guard lock(Terminal().mutex);
  Terminal().step = step;
  if (step.empty()) Terminal().Erase();
}

void HideProgress() { ShowProgress(""); }

void SetProgressSubject(std::string_view subject) {
  const std::lock_guard lock(Terminal().mutex);
  Terminal().subject = document::Printable(subject) + ": ";
}

void SetOutputFile(std::filesystem::path file) {
  const std::lock_guard lock(Terminal().mutex);
  Terminal().output = std::move(file);
}

std::string SummaryLine(std::string_view label, std::string_view value) {
  return fmt::format("{:<17}{}\n", label, document::Printable(value));
}

void Print(std::string_view text) {
  HideProgress();
  const std::string inert = document::WithoutRunnerCommands(text);
  if (std::fwrite(inert.data(), 1, inert.size(), stdout) < inert.size() || std::fflush(stdout) != 0)
    Terminal().stdout_error = errno;
}

absl::Status FlushStdout() {
  Print("");
  const int error = Terminal().stdout_error;
  if (error == 0 || error == EPIPE) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot write to stdout: ", std::strerror(error)));
}

void Log(std::string_view text) {
  std::string lines;
  for (const std::string_view line : absl::StrSplit(text, '\n')) lines += document::Printable(line) + '\n';
  lines = document::WithoutRunnerCommands(lines);
  const std::lock_guard lock(Terminal().mutex);
  Terminal().Erase();
  std::fputs(lines.c_str(), stderr);
}

}  // namespace onnx_fuse::cli
