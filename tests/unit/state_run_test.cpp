#include "codec/state_run.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "base/packer.hpp"
#include "base/text.hpp"
#include "codec/timings.hpp"

namespace jobcache {
namespace {

using namespace std::string_literals;

// Makes state runs in which each part is, by `oddness` in 100, not as Salt would have it.
class OddRuns {
 public:
  OddRuns(uint64_t seed, size_t oddness) : random_(seed), oddness_(oddness) {}

  std::string minion() {
    return pick<std::string>({"web01.example.org", "db", "a", "file", ".", "aaa.aaa", "_|-",
                              "\xc1\xff\0x"s, std::string(300, 'm')});
  }

  std::string run(const std::string& minion, size_t states) {
    minion_ = minion;
    Packer out;
    out.map(3).string("id").text(minion).string("fun_args").array(1).string("password=hunter2");
    out.string("return").map(states);
    for (size_t number = 0; number < states; ++number) state(out, number);
    return out.take();
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }
  bool odd() { return below(100) < oddness_; }

  template <class Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[below(items.size())];
  }

  std::string odd_text() {
    std::string text;
    for (size_t parts = below(5); parts > 0; --parts) {
      text += pick<std::string>({minion_, minion_.substr(0, minion_.find('.')), name_, "_|-", "|",
                                 "start_time", "\0\0"s, std::string(below(40), 'a'),
                                 std::string(below(20) == 0 ? 70'000 : 250, '\xff')});
    }
    return text;
  }

  void text(Packer& out, const std::string& usual) {
    if (!odd()) return void(out.string(usual));
    if (below(3) == 0) return void(out.binary(usual));
    if (below(2) == 0 || usual.size() > 255) return void(out.string(odd_text()));
    out.raw(concat("\xda\0"s, std::string(1, static_cast<char>(usual.size())), usual));
  }

  void odd_value(Packer& out, int depth = 0) {
    switch (below(depth > 2 ? 7 : 9)) {
      case 0:
        out.nil();
        break;
      case 1:
        out.integer(static_cast<int64_t>(random_()) >> below(64));
        break;
      case 2:
        out.number(pick({0.0, -0.0, -1.5, 1e300, 0.0005, 1.0 / 3, 1099511627.775, 1099511627.777,
                         std::nan(""), std::numeric_limits<double>::infinity()}));
        break;
      case 3:
        out.raw(pick<std::string>({"\xca\x3f\x80\0\0"s, "\xcd\0\1"s, "\xd0\1"s, "\xc3"}));
        break;
      case 4:
        out.string(pick<std::string>({"00:00:00.000000", "23:59:59.999999", "99:59:59.000001",
                                      "12:61:00.000000", "12:00:00", "1:2:3.4", "12.5 ms",
                                      "ab:cd:ef.ghijkl", "12-00-00,000000"}));
        break;
      case 5:
        out.ext(78, odd_text());
        break;
      case 6:
        out.string(odd_text());
        break;
      case 7:
        odd_value(out.array(2).string("duration"), depth + 1);
        break;
      default:
        odd_value(out.map(1).string(pick<std::string>({"__sls__", "a_|-b_|-c_|-d"})), depth + 1);
    }
  }

  void state(Packer& out, size_t number) {
    const std::string id = concat("state-", number);
    name_ = odd() ? odd_text() : concat("/srv/", minion_, "/", number);
    text(out, concat(pick<std::string>({"file", "cmd"}), "_|-", id, "_|-", name_, "_|-managed"));
    if (odd()) return odd_value(out);
    std::vector<std::string> fields{"name",   "changes",    "result",   "comment",    "__sls__",
                                    "__id__", "start_time", "duration", "__run_num__"};
    if (odd()) std::ranges::shuffle(fields, random_);
    if (odd()) fields.pop_back();
    if (odd()) fields.push_back(fields[below(fields.size())]);
    out.map(fields.size());
    for (const std::string& field : fields) {
      text(out, field);
      odd() ? odd_value(out) : usual_value(out, field, id, number);
    }
  }

  void usual_value(Packer& out, const std::string& field, const std::string& id, size_t number) {
    if (field == "name") text(out, name_);
    if (field == "changes") out.map(0);
    if (field == "result") out.boolean(true);
    if (field == "comment") text(out, concat("File ", name_, " is in the correct state"));
    if (field == "__sls__") text(out, concat("role.part", number / 10));
    if (field == "__id__") text(out, id);
    if (field == "start_time") out.string(concat("10:15:30.", 100'000 + 2000 * number + below(50)));
    if (field == "duration") out.number(static_cast<double>(1500 + below(100)) / 1000);
    if (field == "__run_num__") out.unsigned_integer(number);
  }

  std::mt19937_64 random_;
  size_t oddness_;
  std::string minion_, name_;
};

Base base_of(const std::string& run, std::string_view minion) {
  return Base(base_text_of(Value::checked(run, "the run"), minion));
}

std::string coded_against(Base& base, const std::string& run, std::string_view minion) {
  return base.encode(columns_of(Value::checked(run, "the run"), minion));
}

TEST(StateRun, AnyMapOfStatesComesBackTheSameAgainstAnyBase) {
  for (uint64_t seed = 0; seed < 600; ++seed) {
    OddRuns runs(seed, std::array<size_t, 4>{1, 5, 20, 60}[seed % 4]);
    const std::string sibling = runs.minion();
    Base base = base_of(runs.run(sibling, seed % 30), sibling);
    const std::string minion = runs.minion();
    const std::string run = runs.run(minion, seed % 100 == 0 ? 300 : seed % 25);
    ASSERT_TRUE(base.decode(coded_against(base, run, minion), minion, run.size()) == run)
        << "seed " << seed;
  }
}

TEST(StateRun, ARunOfAnotherMinionCostsLittleMoreThanItsTimings) {
  OddRuns first(1, 0);
  OddRuns second(1, 0);
  Base base = base_of(first.run("web01.example.org", 300), "web01.example.org");
  const std::string run = second.run("db7.example.com", 300);
  const Columns columns = columns_of(Value::trusted(run), "db7.example.com");
  EXPECT_LT(columns.timings.size(), 300 * 2 + 50U);
  EXPECT_LT(base.encode(columns).size(), columns.timings.size() + 80);
}

TEST(StateRun, ABaseHoldsNoChangesNoArgumentsAndNoCommentOfAChangeOrAFailure) {
  Packer run;
  run.map(3).string("fun").string("state.apply").string("fun_args").array(1).string("secret-a");
  run.string("return").map(3);
  const auto state = [&](std::string_view key, bool result, std::string_view comment) -> Packer& {
    run.string(key).map(4).string("result").boolean(result).string("comment").string(comment);
    return run.string("warnings").string("secret-b").string("changes");
  };
  state("file_|-one_|-/etc/one_|-managed", true, "secret-c")
      .map(1)
      .string("diff")
      .string("secret-d");
  state("cmd_|-two_|-false_|-run", false, "secret-e").map(0);
  state("pkg_|-three_|-vim_|-installed", true, "already installed").map(0);
  const std::string text = base_of(run.bytes(), "web01").text();
  EXPECT_EQ(text.find("secret"), std::string::npos);
  EXPECT_NE(text.find("already installed"), std::string::npos);
  EXPECT_NE(text.find("/etc/one"), std::string::npos);
}

TEST(StateRun, DamagedColumnsGiveNoMoreThanIsAllowed) {
  std::mt19937 random(1);  // NOLINT(cert-msc*): repeatable.
  const std::string run = OddRuns(2, 3).run("web01", 12);
  const Columns sound = columns_of(Value::trusted(run), "web01");
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    Columns columns = sound;
    std::string& part = round % 4 == 0 ? columns.timings : columns.text;
    part[random() % part.size()] = static_cast<char>(round % 2 == 0 ? random() : random() % 13);
    if (round % 5 == 0) part.resize(random() % part.size());
    const auto bytes = joined(columns.text, columns.timings, "web01", run.size());
    refused += bytes && bytes->size() == run.size() ? 0 : 1;
    ASSERT_LE(bytes.value_or(run).size(), run.size());
  }
  EXPECT_GT(refused, 500);
}

TEST(Timings, AnyInRangeComeBackInAnyOrder) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc*): repeatable.
  std::vector<int64_t> times{0, kLongestTiming, kLongestTiming, 0, 0, kLongestTiming};
  while (times.size() < 5000)
    times.push_back(static_cast<int64_t>(random() >> (24 + random() % 40)));
  TimingWriter writer;
  for (size_t i = 0; i < times.size(); ++i) {
    if (i % 3 == 0) writer.begin_state(i % 5);
    i % 2 == 0 ? writer.start(times[i]) : writer.duration(times[i]);
  }
  const std::string bytes = writer.take();
  TimingReader reader(bytes);
  for (size_t i = 0; i < times.size(); ++i) {
    if (i % 3 == 0) reader.begin_state(i % 5);
    ASSERT_EQ(i % 2 == 0 ? reader.start() : reader.duration(), times[i]) << i;
  }
}

}  // namespace
}  // namespace jobcache
