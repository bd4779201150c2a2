#include "world.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <jobcache/plugin.hpp>
#include <span>
#include <utility>
#include <vector>

#include "facts/fact.hpp"
#include "store/loader.hpp"

namespace jobcache::simulation {
namespace {

World* world = nullptr;

const jobcache_plugin& real() {
  static const Plugin file = load_plugin("file", {});
  return file.slots;
}

struct Connection {
  int master = 0;
  int restarts = 0;
  void* store = nullptr;
};

int fail(jobcache_call* call, int status, const char* cause) {
  call->fail(call, cause);
  return status;
}

// The way to the store and back. `act` is the store's part.
template <class Act>
int over_link(Connection& connection, jobcache_call* call, bool writes, const Act& act) {
  const Link link = world->links.at(connection.master);
  if (std::exchange(connection.restarts, world->restarts) != world->restarts) {
    return fail(call, JOBCACHE_PLUGIN_UNAVAILABLE, "the server has restarted");
  }
  if (link == Link::kRefusing) return fail(call, JOBCACHE_PLUGIN_UNAVAILABLE, "refused");
  if (link == Link::kFull && writes) return fail(call, JOBCACHE_PLUGIN_FAILED, "a new error");
  if (link == Link::kRejecting && writes) return fail(call, JOBCACHE_PLUGIN_REJECTED, "stopped");
  const Duration timeout = call->timeout_ms * kMillisecond;
  const Duration delay = link == Link::kFrozen     ? kHour
                         : link == Link::kVerySlow ? 1500 * kMillisecond
                         : link == Link::kSlow     ? 40 * kMillisecond
                                                   : 200;
  world->now += std::min(delay, timeout);
  if (link == Link::kFrozen) return fail(call, JOBCACHE_PLUGIN_UNAVAILABLE, "no answer");
  if (world->meanwhile) world->meanwhile();
  if (writes) world->maybe_kill();
  const int status = act();
  if (world->meanwhile) world->meanwhile();
  if (writes) world->maybe_kill();
  const bool lost = delay > timeout || (link == Link::kLosingReplies && world->chance(40));
  return lost ? fail(call, JOBCACHE_PLUGIN_UNAVAILABLE, "the reply was lost") : status;
}

template <auto kSlot, bool kWrites, class... Arguments>
int linked(void* handle, jobcache_call* call, Arguments... arguments) {
  auto& connection = *static_cast<Connection*>(handle);
  return over_link(connection, call, kWrites,
                   [&] { return (real().*kSlot)(connection.store, call, arguments...); });
}

int open_link(jobcache_call* call, const jobcache_settings* given, void** handle) {
  Connection connection{std::string_view(given->url).back() - '0', world->restarts};
  jobcache_settings settings = *given;
  settings.url = world->url.c_str();
  const int status = real().open(call, &settings, &connection.store);
  if (status == JOBCACHE_PLUGIN_OK) *handle = new Connection(connection);
  return status;
}

void close_link(void* handle) {
  const std::unique_ptr<Connection> connection(static_cast<Connection*>(handle));
  real().close(connection->store);
}

int put_over_link(void* handle, jobcache_call* call, const jobcache_fact* facts, size_t count,
                  jobcache_receipt* receipts) {
  const auto is_large = [](const jobcache_fact& fact) {
    return fact.payload.size >= kTooLargeForTheStore;
  };
  const bool large = std::ranges::any_of(std::span(facts, count), is_large);
  if (std::exchange(world->choked,
                    large && world->old_fault == OldFault::kLargeFactLooksLikeOutage) ||
      large) {
    return fail(call, JOBCACHE_PLUGIN_UNAVAILABLE, "out of memory");
  }
  if (world->old_fault == OldFault::kPutIgnoresGuard) call->guarded_kinds = 0;
  if (world->old_fault == OldFault::kMastersAreUnknown && facts->space == JOBCACHE_SPACE_NOTES) {
    return JOBCACHE_PLUGIN_OK;
  }
  std::vector<std::pair<size_t, size_t>> parts;  // Each one's first fact, and its count.
  for (size_t i = 0; i < count; ++i) {
    if (i == 0 ||
        (world->splits_puts && plugin::view(facts[i].job) != plugin::view(facts[i - 1].job))) {
      parts.emplace_back(i, 0);
    }
    ++parts.back().second;
  }
  std::ranges::shuffle(parts, world->random);
  for (const auto& [first, size] : parts) {
    const int status =
        linked<&jobcache_plugin::put, true>(handle, call, facts + first, size, receipts + first);
    if (status != JOBCACHE_PLUGIN_OK) return status;
    if (world->old_fault == OldFault::kBasesLookOpen &&
        facts[first].kind == static_cast<uint8_t>(Kind::kBaseState)) {
      receipts[first] = {JOBCACHE_KEPT, 1};
    }
  }
  return JOBCACHE_PLUGIN_OK;
}

}  // namespace

World::World(uint64_t seed, std::string store_url, OldFault fault)
    : random(seed), url(std::move(store_url)), old_fault(fault) {
  world = this;
}

World::~World() { world = nullptr; }

void World::maybe_kill() {
  if (writes_to_live > 0 && --writes_to_live == 0) throw Killed();
}

// NOLINTBEGIN(readability-*,bugprone-reserved-identifier): these stand in for the C library's.
extern "C" {

const jobcache_plugin* simulated_plugin() {
  static const jobcache_plugin slots = [] {
    jobcache_plugin table{.struct_size = sizeof table,
                          .abi_version = JOBCACHE_ABI_VERSION,
                          .description = "a file store behind a link that fails",
                          .open = open_link,
                          .close = close_link,
                          .put = put_over_link,
                          .read = linked<&jobcache_plugin::read, false>,
                          .scan = linked<&jobcache_plugin::scan, false>,
                          .erase = linked<&jobcache_plugin::erase, true>,
                          .history = linked<&jobcache_plugin::history, false>,
                          .tidy = linked<&jobcache_plugin::tidy, true>};
    table.guards_kinds = 1;
    table.put_spare = linked<&jobcache_plugin::put_spare, true>;
    table.read_spares = linked<&jobcache_plugin::read_spares, false>;
    table.raise_format = linked<&jobcache_plugin::raise_format, false>;
    table.feed = linked<&jobcache_plugin::feed, false>;
    return table;
  }();
  return &slots;
}

int clock_gettime(clockid_t clock, timespec* time) noexcept {
  if (world == nullptr) return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  ++world->now;
  *time = {world->now / kSecond, world->now % kSecond * 1000};
  return 0;
}

int nanosleep(const timespec* length, timespec* left) {
  if (world == nullptr) return static_cast<int>(syscall(SYS_nanosleep, length, left));
  world->now += length->tv_sec * kSecond + length->tv_nsec / 1000;
  return 0;
}

// Only the core's calls come here, which are those that write the spool.
ssize_t __real_pwrite(int file, const void* bytes, size_t size, off_t offset);
ssize_t __wrap_pwrite(int file, const void* bytes, size_t size, off_t offset) {
  if (world != nullptr) world->maybe_kill();
  return __real_pwrite(file, bytes, size, offset);
}

pid_t __wrap_getpid() { return 1000; }
}
// NOLINTEND(readability-*,bugprone-reserved-identifier)

}  // namespace jobcache::simulation
