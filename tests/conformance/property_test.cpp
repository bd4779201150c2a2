// Properties of any job, value and bytes. The seed is fixed; to look further, set for instance
// RC_PARAMS="seed=7 max_success=10000".
#include <rapidcheck.h>

#include <set>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "core.hpp"
#include "embedded.hpp"
#include "storage/storage.hpp"

namespace jobcache::conformance {
namespace {

// From 0 to bound - 1, whatever the size of the case. It shrinks towards 0.
int pick(size_t bound) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, static_cast<int>(bound)));
}

// Up to a quarter of the size of the case.
int some() { return *rc::gen::inRange(0, 26); }

std::string any_bytes(size_t size) {
  const int pattern = pick(3);
  if (pattern == 0 && size <= 16) {
    std::string bytes;
    while (bytes.size() < size) bytes += static_cast<char>(pick(256));
    return bytes;
  }
  return pattern == 1 ? std::string(size, static_cast<char>(pick(256))) : noise(pick(1000), size);
}

// `tag`, and then `count` in `width` bytes.
std::string counted(int tag, size_t count, int width) {
  std::string bytes(1, static_cast<char>(tag));
  while (width-- > 0) bytes += static_cast<char>(count >> (8 * width));
  return bytes;
}

std::string any_scalar() {
  // Text that the core looks for, or abbreviates.
  const Lines telling = {"result", "changes", "retcode",      "return", "success",
                         "jid",    "job",     "web1",         "pid",    "test.ping",
                         "fun",    "data",    "a_|-b_|-c_|-d"};
  constexpr std::pair<int, size_t> kFixedSizes[] = {
      {0xc0, 0}, {0xc2, 0}, {0xc3, 0}, {0xca, 4}, {0xcb, 8}, {0xcc, 1},
      {0xcd, 2}, {0xce, 4}, {0xcf, 8}, {0xd0, 1}, {0xd1, 2}, {0xd2, 4},
      {0xd3, 8}, {0xd4, 2}, {0xd5, 3}, {0xd6, 5}, {0xd7, 9}, {0xd8, 17}};
  constexpr int kBinary = 0xc4, kExt = 0xc7, kString = 0xd9;
  switch (pick(4)) {
    case 0:
      return counted(pick(160) - 32, 0, 0);
    case 1:
      return Packer().string(telling[pick(telling.size())]).take();
    case 2: {
      const auto [tag, size] = kFixedSizes[pick(std::size(kFixedSizes))];
      return counted(tag, 0, 0) + any_bytes(size);
    }
    default: {
      const int tag = std::array{kString, kBinary, kExt}[pick(3)];
      const int form = pick(3);
      const size_t size = form == 0 ? some() : some() * some() * (form == 1 ? 1 : 200);
      return counted(tag + form, size, 1 << form) + any_bytes(size + (tag == kExt ? 1 : 0));
    }
  }
}

// Of every type, and not only in its shortest form.
std::string any_value(int depth = 0) {
  if (pick(5) >= 4 - depth) return any_scalar();
  const bool is_map = pick(2) == 1;
  const int size = some() / (2 + 2 * depth);
  const int form = pick(3);
  std::string bytes = form == 0 ? counted((is_map ? 0x80 : 0x90) + size, 0, 0)
                                : counted((is_map ? 0xdd : 0xdb) + form, size, 1 << form);
  for (int i = 0; i < size; ++i) {
    if (is_map) bytes += pick(8) == 7 ? any_value(depth + 1) : any_scalar();
    bytes += any_value(depth + 1);
  }
  return bytes;
}

// Mostly a sound message that has been mangled: pure noise is refused at its first byte.
std::string any_message() {
  const int source = pick(6);
  if (source == 0) return any_bytes(some());
  if (source == 1) return any_value();
  std::string bytes = source == 2 ? a_load("job") : a_return("job", "web1", any_value(1));
  for (int harms = pick(4); harms > 0 && !bytes.empty(); --harms) {
    const size_t at = pick(bytes.size());
    const int harm = pick(6);
    if (harm == 0) bytes.resize(at);
    if (harm == 1) bytes.insert(at, any_scalar());
    if (harm >= 2) bytes[at] = static_cast<char>(pick(256));
  }
  return bytes;
}

struct Delivery {
  int master;
  Time time;
  std::string text;
  std::function<void(Cache&)> make;
};

Delivery any_delivery(int master, Time time) {
  const std::string minion = concat("web", pick(3));
  const std::string function = pick(4) == 3 ? "cmd.run" : "test.ping";
  const std::string value = Packer().boolean(pick(4) == 3).take();
  const std::string answer = a_return("job", minion, value, concat(master, " ", time));
  const std::string end = concat("2026, Jan 01 12:00:0", pick(3), ".000000");
  const auto delivery = [&](const std::string& what, std::function<void(Cache&)> make) {
    return Delivery{master, time, concat("m", master, " at ", time - kNoon, ": ", what),
                    std::move(make)};
  };
  switch (const int roll = pick(40); roll == 39 ? -1 : roll % 8) {
    case -1:
      return delivery("nocache", [](Cache& cache) { cache.set_nocache("job"); });
    case 3:
      return delivery("publish " + function + " to " + minion, [=](Cache& cache) {
        cache.save_load("job", a_load("job", function), Lines{minion});
      });
    case 4:
      return delivery("forward " + function,
                      [=](Cache& cache) { cache.save_load("job", a_load("job", function)); });
    case 5:
      return delivery("a load from " + minion,
                      [=](Cache& cache) { cache.save_load("job", answer); });
    case 6:
      return delivery("a syndic expects " + minion,
                      [=](Cache& cache) { cache.save_minions("job", {minion}, "web0"); });
    case 7:
      return delivery("end " + end, [=](Cache& cache) { cache.save_end_time("job", end); });
    default:
      return delivery(minion + " returns " + printable(value),
                      [=](Cache& cache) { cache.save_return(answer); });
  }
}

// All that a reader can learn of the job.
std::string account_of_job(Cache& cache) {
  const auto record = read_job(cache.core().storage, "job");
  if (!record) return "unknown";
  const auto load = cache.load("job");
  std::string account = concat(
      "load ", load ? printable(load->payload) : "none", " by ", record->job.master, "\nstarted ",
      record->job.started, "\nnocache ", record->nocache, "\nreused ", record->reused, "\nend ",
      record->end_time, "\nlisted ", join(record->listed, ","), "\nexpected ",
      join(record->expected, ","), "\nconflicting ", join(record->conflicting, ","));
  cache.returns("job", {}, [&](Return& each) {
    account += concat("\n", each.master, " ", each.time, " ", printable(each.payload));
  });
  return account;
}

class Property : public Embedded {
 protected:
  static void SetUpTestSuite() { setenv("RC_PARAMS", "seed=1 max_success=200", 0); }

  static void check(const std::function<void()>& property) {
    EXPECT_TRUE(rc::check([&] { property(); }));
  }

  Subject subject_{options()};
};

TEST_P(Property, AnyOrderAndRepetitionOfAJobsFactsGivesTheSameJob) {
  Time now = 0;
  std::vector<Cache> masters;
  for (const char* name : {"m0", "m1"}) {
    Options master = subject_.master(name, 0);
    master.clock = [&now] { return now; };
    masters.emplace_back(master);
  }
  const auto account_after = [&](const std::vector<Delivery>& deliveries) {
    subject_.erase("job");
    RC_LOG("In this order:");
    for (const Delivery& delivery : deliveries) {
      RC_LOG(delivery.text);
      now = delivery.time;
      delivery.make(masters[delivery.master]);
    }
    return account_of_job(masters[0]);
  };
  check([&] {
    // Two masters may receive something at the same instant; one master receives one thing.
    std::set<std::pair<int, Time>> stamps;
    std::vector<Delivery> first;
    for (int left = 2 + some() / 2; left > 0; --left) {
      const int master = pick(2);
      const Time time = kNoon + pick(12);
      if (stamps.emplace(master, time).second) first.push_back(any_delivery(master, time));
    }
    std::vector<Delivery> second;
    for (const Delivery& delivery : first) {
      for (int copies = 1 + pick(3) / 2; copies > 0; --copies) {
        second.insert(second.begin() + pick(second.size() + 1), delivery);
      }
    }
    const std::string one = account_after(first);
    const std::string other = account_after(second);
    RC_ASSERT(one == other);
  });
}

TEST_P(Property, AnyMsgpackValueComesBackTheSame) {
  Cache cache(options());
  check([&] {
    subject_.erase("job");
    const std::string value = any_value();
    MapPacker fields;
    fields["fun"].string("test.arg");
    fields["arg"].array(1).raw(value);
    const std::string load = fields.take();
    const std::string answer = a_return("job", "web1", value);
    cache.save_load("job", load, Lines{"web1"});
    cache.save_return(answer);

    std::string came;
    cache.returns("job", {}, [&](Return& each) { came += each.payload; });
    RC_ASSERT(came == answer);
    RC_ASSERT(cache.load("job").value().payload == load);
  });
}

TEST_P(Property, AnyBytesAreEitherStoredAndReadableOrRefusedWithoutATrace) {
  Cache cache(options());
  int stored = 0;
  int refused = 0;
  check([&] {
    for (const std::string& jid : subject_.all_jobs()) subject_.erase(jid);
    const std::string bytes = any_message();
    const bool as_load = pick(3) == 2;
    const auto error =
        error_of([&] { as_load ? cache.save_load("job", bytes) : void(cache.save_return(bytes)); });
    const Lines jids = subject_.all_jobs();
    ++(error ? refused : stored);
    RC_ASSERT(jids.size() == (error ? 0U : 1U));
    if (error) {
      RC_ASSERT(error->code() == Error::kInvalid);
      return;
    }
    std::string came;
    cache.returns(jids[0], {}, [&](Return& each) { came += each.payload; });
    RC_ASSERT(came == (as_load ? "" : bytes));
    RC_ASSERT(is_utf8(to_json(Value::checked(cache.load(jids[0]).value().payload, "the load"))));
  });
  EXPECT_GT(stored, 0);
  EXPECT_GT(refused, 0);
}

JOBCACHE_ON_EMBEDDED_BACKENDS(Property);

}  // namespace
}  // namespace jobcache::conformance
