#include "conformance/child.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <jobcache/error.hpp>
#include <new>

#include "base/units.hpp"
#include "conformance/expect.hpp"

namespace jobcache::conformance {
namespace {

// A report starts with one of these, or with an Error::Code.
constexpr char kReturned = 'r';
constexpr char kBreached = 'b';

Error system_error(std::string_view action) {
  return {Error::kFailed, plugin::system_failure(action, "for the check").what()};
}

std::string report_of(const std::function<std::string()>& body) {
  try {
    return kReturned + body();
  } catch (const Error& error) {
    return concat(std::string(1, static_cast<char>(error.code())), error.what());
  } catch (const std::exception& error) {
    return concat(std::string(1, kBreached), error.what());
  }
}

[[noreturn]] void live(const std::function<std::string()>& body, int pipe) noexcept {
  const std::string report = report_of(body);
  for (std::string_view rest = report; !rest.empty();) {
    const ssize_t written = write(pipe, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) _exit(1);
    if (written > 0) rest.remove_prefix(written);
  }
  _exit(0);
}

}  // namespace

Child::Child(const std::function<std::string()>& body) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw system_error("make a pipe");
  pipe_ = plugin::Fd(ends[0]);
  const plugin::Fd writing(ends[1]);
  const pid_t parent = getpid();
  std::fflush(stdout);
  pid_ = fork();
  if (pid_ < 0) throw system_error("start a process");
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  // What a plugin prints stays out of the report, and is not lost in a buffer when it crashes.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  live(body, writing.get());
}

Child::Child(Child&& other) noexcept
    : pid_(std::exchange(other.pid_, 0)), pipe_(std::move(other.pipe_)) {}

Child::~Child() {
  if (pid_ <= 0) return;
  ::kill(pid_, SIGKILL);
  reap();
}

// The child's own children hold the pipe too, so its end means that all of them are gone.
bool Child::listen(std::optional<Duration> patience) {
  const Time deadline = steady_time() + patience.value_or(0);
  while (!patience || steady_time() < deadline) {
    pollfd readable{pipe_.get(), POLLIN, 0};
    if (poll(&readable, 1, 100) <= 0) continue;
    char buffer[1 << 16];
    const ssize_t size = read(pipe_.get(), buffer, sizeof buffer);
    if (size == 0) return true;
    if (size > 0) report_.append(buffer, size);
  }
  return false;
}

int Child::reap() {
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
  pid_ = 0;
  return status;
}

std::string Child::outcome(int status) const {
  if (WIFSIGNALED(status)) {
    throw Breach(contrast("a process that uses the plugin", "it runs to its end",
                          concat("it crashed (", strsignal(WTERMSIG(status)), ")")));
  }
  expect(status == 0 && !report_.empty(), "a process that uses the plugin", "it runs to its end",
         concat("it exited early, with status ", WEXITSTATUS(status)));
  std::string text = report_.substr(1);
  if (report_[0] == kReturned) return text;
  if (report_[0] == kBreached) throw Breach(text);
  throw Error(static_cast<Error::Code>(report_[0]), text);
}

std::string Child::wait(std::optional<Duration> patience) {
  if (listen(patience)) return outcome(reap());
  kill();
  throw Breach(contrast("a process that uses the plugin",
                        concat("it ends within ", duration_text(*patience)), "it hung"));
}

bool Child::finished() const {
  pollfd readable{pipe_.get(), POLLIN, 0};
  return poll(&readable, 1, 0) > 0;
}

void Child::kill() {
  ::kill(pid_, SIGKILL);
  listen(5 * kSecond);
  const int status = reap();
  if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL) outcome(status);
}

SharedCount::SharedCount() {
  void* page =
      mmap(nullptr, sizeof *count_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw system_error("share memory");
  count_ = new (page) std::atomic<int64_t>(0);
}

SharedCount::~SharedCount() { munmap(count_, sizeof *count_); }

void SharedCount::await(int64_t least, const Child* counter) const {
  while (get() < least && (counter == nullptr || !counter->finished())) pause_for(50);
}

void pause_for(Duration duration) { usleep(static_cast<useconds_t>(duration)); }

}  // namespace jobcache::conformance
