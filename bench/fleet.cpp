#include "bench/fleet.hpp"

#include <endian.h>

#include <bit>

#include "base/hash.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"

namespace jobcache::bench {
namespace {

constexpr std::string_view kRoles[] = {"app", "store", "proxy", "build", "mail"};
constexpr const char* kFunctions[] = {"test.ping", "state.apply", "mine.update"};
constexpr int kStates = 300;
constexpr int kStatesInFormula = 12;
constexpr int kOneChangeIn = 50;

struct StateKind {
  const char* module;
  const char* function;
  const char* folder;
  const char* noun;
  const char* verdict;
};

constexpr StateKind kStateKinds[] = {
    {"file", "managed", "/etc/", "File", "already has the wanted contents and mode"},
    {"file", "symlink", "/srv/", "Link", "already points where it should"},
    {"pkg", "latest", "", "Package", "is already at the newest version"},
    {"service", "enabled", "", "Unit", "is enabled at boot, and was left alone"},
    {"group", "present", "", "Group", "exists with exactly these members"},
    {"cron", "present", "/usr/lib/", "Entry", "is there, as wanted"},
};

// Standard engines cost too much to seed once a return.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  int64_t below(int64_t bound) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<int64_t>(((state_ >> 32) * static_cast<uint64_t>(bound)) >> 32);
  }

  std::string word() {
    std::string letters(4 + below(6), ' ');
    for (char& letter : letters) letter = static_cast<char>('a' + below(23));
    return letters;
  }

 private:
  uint64_t state_;
};

void append_digits(std::string& out, int64_t number, size_t width) {
  out.append(width, '0');
  for (auto digit = out.rbegin(); width-- > 0; number /= 10) {
    *digit++ = static_cast<char>('0' + number % 10);
  }
}

// The next three pack by hand, so that making a return takes little from storing it.

void append_short_text(std::string& out, std::string_view text) {
  if (text.size() >= 32) out += '\xd9';
  out += static_cast<char>(text.size() < 32 ? 0xa0 + text.size() : text.size());
  out += text;
}

void append_float(std::string& out, double number) {
  const uint64_t bits = htobe64(std::bit_cast<uint64_t>(number));
  out += '\xcb';
  out.append(reinterpret_cast<const char*>(&bits), sizeof bits);
}

void append_time_of_day(std::string& out, int64_t microseconds) {
  const int64_t seconds = microseconds / 1'000'000;
  out += '\xaf';
  append_digits(out, seconds / 3600, 2);
  append_digits(out += ':', seconds / 60 % 60, 2);
  append_digits(out += ':', seconds % 60, 2);
  append_digits(out += '.', microseconds, 6);
}

std::string ending_of(JobKind kind) {
  Packer out;
  out.string("cmd").string("_return").string("success").boolean(true).string("retcode").integer(0);
  out.string("fun").string(kFunctions[static_cast<int>(kind)]).string("fun_args").array(0);
  out.string("user").string(kBenchName).string("_stamp").string("2026-03-02T04:30:00.250000");
  if (kind == JobKind::kHighstate) out.string("out").string("highstate");
  if (kind == JobKind::kScheduled) {
    out.string("schedule").string("mine").string("arg").array(0).string("tgt_type").string("glob");
  }
  return out.take();
}

constexpr char kReturnHeaders[] = {'\x8a', '\x8b', '\x8e'};  // Maps of 10, 11 and 14 entries.

}  // namespace

Fleet::Fleet(int64_t size) {
  for (int64_t i = 0; i < size; ++i) {
    std::string& id = minions_.emplace_back(kRoles[i % std::ssize(kRoles)]);
    append_digits(id, i, 6);
    id += concat(".z", i % 4, ".example.net");
  }
  for (const std::string_view role : kRoles) roles_.push_back(states_of(role));
  for (const JobKind kind : {JobKind::kPing, JobKind::kHighstate, JobKind::kScheduled}) {
    endings_.push_back(ending_of(kind));
  }
}

std::vector<Fleet::State> Fleet::states_of(std::string_view role) {
  Random random(hash(role));
  std::vector<State> states;
  std::string formula;
  for (int number = 0; number < kStates; ++number) {
    if (number % kStatesInFormula == 0) formula = random.word();
    const StateKind& kind = kStateKinds[random.below(std::ssize(kStateKinds))];
    const std::string part = random.word();
    const std::string name = concat(kind.folder, formula, *kind.folder ? "/" : "-", part);
    const std::string id = concat(formula, "-", part, "-", kind.module);
    Packer out;
    out.string(concat(kind.module, "_|-", id, "_|-", name, "_|-", kind.function)).map(9);
    State& state = states.emplace_back();
    state.up_to_changes = out.string("name").string(name).string("changes").bytes();
    out = {};
    out.string("result").boolean(true);
    out.string("comment").string(concat(kind.noun, " ", name, " ", kind.verdict));
    out.string("__sls__").string(concat(formula, ".", kind.module));
    state.up_to_start_time = out.string("__run_num__").integer(number).string("start_time").take();
    state.after_duration = Packer().string("__id__").string(id).take();
  }
  return states;
}

std::string Fleet::load(JobKind kind, std::string_view jid) {
  MapPacker load;
  load["cmd"].string("publish");
  load["jid"].string(jid);
  load["fun"].string(kFunctions[static_cast<int>(kind)]);
  load["arg"].array(0);
  load["tgt"].string("*");
  load["tgt_type"].string("glob");
  load["user"].string(kBenchName);
  load["kwargs"].map(1).string("show_timeout").boolean(true);
  return load.take();
}

void Fleet::append_states(std::string_view jid, int64_t minion, std::string& out) const {
  Random random(hash(jid, minion));
  int64_t clock = random.below(80'000) * 1'000'000;
  out += Packer().map(kStates).bytes();
  for (const State& state : roles_[minion % roles_.size()]) {
    out += state.up_to_changes;
    if (random.below(kOneChangeIn) == 0) {
      const std::string before = random.word();
      const std::string diff =
          concat("@@ -7 +7 @@\n-", before, "\n+", random.word(), " ", minions_[minion], "\n");
      out += Packer().map(1).string("diff").string(diff).bytes();
    } else {
      out += '\x80';
    }
    const int64_t took = 200 + random.below(int64_t{1000} << random.below(8));
    append_time_of_day(out += state.up_to_start_time, clock += took);
    append_short_text(out, "duration");
    append_float(out, static_cast<double>(took) / 1000);
    out += state.after_duration;
  }
}

void Fleet::make_return(JobKind kind, std::string_view jid, int64_t minion,
                        std::string& out) const {
  const auto entry = [&out](std::string_view key, std::string_view text) {
    append_short_text(out, key);
    append_short_text(out, text);
  };
  out.assign(1, kReturnHeaders[static_cast<int>(kind)]);
  entry("id", minions_[minion]);
  entry("jid", jid);
  if (kind == JobKind::kScheduled) entry("tgt", minions_[minion]);
  append_short_text(out, "return");
  if (kind == JobKind::kHighstate) {
    append_states(jid, minion, out);
  } else {
    out += '\xc3';  // true
  }
  out += endings_[static_cast<int>(kind)];
}

}  // namespace jobcache::bench
