// The file backend on a log of any bytes, and then on an index with some bytes changed. The input
// is a count, that many changes (two bytes of offset, one of value), and the log.

#include "../file/client.hpp"
#include "require.hpp"

// Every checksum holds, or hardly an input would get past the first.
uint64_t jobcache::file::checksum(std::string_view /*bytes*/, uint64_t /*seed*/) { return 0; }

namespace jobcache::file::test {
namespace {

constexpr size_t kChangeSize = 3;

void change_runs(const Scratch& scratch, std::string_view changes) {
  for (auto [name, bytes] : scratch.files()) {
    if (!name.ends_with(".idx") || bytes.empty()) continue;
    for (size_t at = 0; at + kChangeSize <= changes.size(); at += kChangeSize) {
      const size_t offset = load_fixed<uint16_t>(&changes[at]);
      if (offset < bytes.size()) bytes[offset] = changes[at + 2];
    }
    scratch.write(name, bytes);
  }
}

void use_in_every_way(const std::string& path) {
  Client client(path);
  client.everything();
  client.scan(true, 1000);
  client.history({}, 1);
  client.read("a", UINT32_MAX, {"", "web"});
  client.put({{"a", JOBCACHE_KIND_RETURN, "web", 1, 1, "again"}});
  client.erase("b");
  for (int step = 0; step < 4 && client.tidy_once();) ++step;
  client.examine(JOBCACHE_EXAMINE_VERIFY);
}

void try_store(std::string_view changes, std::string_view log) {
  static const Scratch scratch;
  scratch.restore({{"format-1", ""}, {SegmentName{1, 1}.text(), std::string(log)}});
  const Fact fresh{std::string(40, 'f'), JOBCACHE_KIND_LOAD, "", 1, 1, "fresh"};
  Client(scratch.path()).put({fresh});
  require(!Client(scratch.path()).read(fresh.job).empty(), "any log takes a new fact");
  change_runs(scratch, changes);
  try {
    use_in_every_way(scratch.path());
  } catch (const Failure&) {
    require(!changes.empty(), "damage to the log fails no call");
  }
}

}  // namespace
}  // namespace jobcache::file::test

void fuzz_log(std::string_view input) {
  using namespace jobcache::file;
  Block().parse(input);
  RunFooter().parse(input);
  if (input.empty()) return;
  const std::string_view changes = input.substr(1, (input[0] & 7) * test::kChangeSize);
  test::try_store(changes, input.substr(1 + changes.size()));
}
