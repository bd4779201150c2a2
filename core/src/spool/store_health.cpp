#include "spool/store_health.hpp"

#include "base/units.hpp"

namespace jobcache {
namespace {

using plugin::ByteLock;

constexpr char kHealthFile[] = "health";
constexpr Duration kLongestTurnRest = 30 * kSecond;
enum HealthLock { kChangerByte = 0, kLiveShipperByte = 1 };

StoreHealth::State state_in(const plugin::Fd& file) {
  StoreHealth::State state;
  if (pread(file.get(), &state, sizeof state, 0) != sizeof state) return {};
  state.cause[sizeof state.cause - 1] = '\0';
  // The steady clock starts again with the machine.
  if (state.next_turn > steady_time() + kLongestTurnRest) state.next_turn = 0;
  return state;
}

}  // namespace

StoreHealth::StoreHealth(std::string spool, const Options& options)
    : spool_(std::move(spool)), path_(spool_ + "/" + kHealthFile), options_(options) {}

void StoreHealth::close() {
  shipper_lock_.reset();
  shipper_file_ = {};
}

// The file is opened anew each time, so that a spool that was moved is not followed.
StoreHealth::State StoreHealth::state() const {
  if (unshared_ || spool_.empty()) return unshared_.value_or(State());
  const plugin::Fd file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? state_in(file) : State();
}

void StoreHealth::change(const std::function<void(State&)>& edit) {
  try {
    if (spool_.empty()) return edit(*(unshared_ = state()));
    const plugin::Fd file =
        plugin::Folder(spool_, options_.group, true).open(kHealthFile, O_RDWR | O_CREAT);
    // A stopped holder of the lock is passed over: at worst a line is logged twice.
    const auto lock = ByteLock::attempt(file.get(), kChangerByte, ByteLock::kExclusive,
                                        std::chrono::milliseconds(50));
    if (!unshared_) unshared_ = state_in(file);
    edit(*unshared_);
    if (pwrite(file.get(), &*unshared_, sizeof(State), 0) == sizeof(State)) unshared_.reset();
  } catch (const plugin::Failure&) {
    unshared_ = state();
    edit(*unshared_);
  }
}

bool StoreHealth::note_down(const std::string& cause, bool silent) {
  bool first = false;
  change([&](State& state) {
    first = std::exchange(state.down, 1) == 0;
    state.silent = silent ? 1 : 0;
    state.cause[cause.copy(state.cause, sizeof state.cause - 1)] = '\0';
  });
  return first;
}

bool StoreHealth::note_up() {
  bool first = false;
  change([&](State& state) {
    first = std::exchange(state.down, 0) != 0;
    state.silent = 0;
  });
  return first;
}

bool StoreHealth::take_turn() {
  if (steady_time() < state().next_turn) return false;
  bool taken = false;
  change([&](State& state) {
    taken = steady_time() >= state.next_turn;
    // If this process dies before it ends the turn, the next comes after that time.
    if (taken)
      state.next_turn = steady_time() + std::min(shipper_lease(options_), kLongestTurnRest);
  });
  return taken;
}

void StoreHealth::end_turn(Duration rest) {
  change([&](State& state) { state.next_turn = steady_time() + std::min(rest, kLongestTurnRest); });
}

// Long enough for the slowest calls that still count as answers.
Duration shipper_lease(const Options& options) {
  return std::max(10 * options.timeout, 10 * kSecond);
}

// The lock shows at once when a shipper dies, and the lease when it hangs.
void StoreHealth::note_shipper() {
  change([this](State& state) { state.shipper_until = steady_time() + shipper_lease(options_); });
  plugin::Fd file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  auto lock =
      file ? ByteLock::attempt(file.get(), kLiveShipperByte, ByteLock::kShared) : std::nullopt;
  close();
  shipper_file_ = std::move(file);
  if (lock) shipper_lock_.emplace(std::move(*lock));
}

void StoreHealth::note_shipper_wait(Duration wait) {
  change([&](State& state) {
    state.shipper_wait = wait;
    if (shipper_lock_) state.shipper_until = steady_time() + shipper_lease(options_);
  });
}

bool StoreHealth::has_shipper(const State& state) const {
  if (steady_time() >= state.shipper_until) return false;
  const plugin::Fd file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_start = kLiveShipperByte;
  range.l_len = 1;
  return fcntl(file.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

}  // namespace jobcache
