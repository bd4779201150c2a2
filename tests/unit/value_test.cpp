#include "base/value.hpp"

#include <gtest/gtest.h>

#include <jobcache/error.hpp>
#include <msgpack/null_visitor.hpp>
#include <msgpack/unpack.hpp>
#include <random>

namespace jobcache {
namespace {

struct DepthLimit : msgpack::null_visitor {
  int64_t room = 0;

  bool start_array(uint32_t /*size*/) { return --room >= 0; }
  bool start_map(uint32_t /*size*/) { return --room >= 0; }
  bool end_array() { return ++room != 0; }
  bool end_map() { return ++room != 0; }
};

bool msgpack_accepts(std::string_view bytes, int64_t depth) {
  DepthLimit limit;
  limit.room = depth;
  size_t offset = 0;
  try {
    return !bytes.empty() && msgpack::parse(bytes.data(), bytes.size(), offset, limit) &&
           offset == bytes.size();
  } catch (const msgpack::size_overflow&) {
    return false;
  }
}

// Any first byte, with a small size where it takes one.
void add_any_value(std::string& out, std::mt19937& random, int depth) {
  const size_t size = random() % 4;
  const auto add_size = [&](unsigned width) { out.append(width - 1, '\0') += char(size); };
  const bool nests = depth > 0 && random() % 2 == 0;
  if (nests) {
    const unsigned is_map = random() % 2;
    const unsigned form = random() % 3;
    out += char(form == 0 ? (is_map != 0 ? 0x80 : 0x90) + size : 0xdb + 2 * is_map + form);
    if (form != 0) add_size(2 * form);
    for (size_t i = 0; i < size << is_map; ++i) add_any_value(out, random, depth - 1);
    return;
  }
  const unsigned lead = 0xa0 + random() % (0xdc - 0xa0);
  out += char(lead);
  if (lead < 0xc0) out.append(lead & 31, 'x');
  if (lead >= 0xc4 && lead <= 0xc9) add_size(1U << (lead - 0xc4) % 3);
  if (lead >= 0xd9) add_size(1U << (lead - 0xd9));
  if ((lead >= 0xc4 && lead <= 0xc9) || lead >= 0xd9) out.append(size, 'x');
  if (lead >= 0xc7 && lead <= 0xc9) out += 'x';
  if (lead == 0xca || lead == 0xcb) out.append(4U << (lead - 0xca), 'x');
  if (lead >= 0xcc && lead <= 0xd3) out.append(1U << (lead & 3), 'x');
  if (lead >= 0xd4 && lead <= 0xd8) out.append(1 + (1U << (lead - 0xd4)), 'x');
}

TEST(Value, TheCheckAcceptsExactlyWhatTheMsgpackLibraryDoes) {
  int accepted = 0;
  constexpr int kSeeds = 30'000;
  for (int seed = 0; seed < kSeeds; ++seed) {
    std::mt19937 random(seed);
    std::string made;
    add_any_value(made, random, 4);
    if (seed % 4 == 1) made[random() % made.size()] = char(random());
    if (seed % 4 == 2) made.resize(random() % (made.size() + 2));
    const std::vector<char> exact(made.begin(), made.end());  // So that ASan sees a byte too many.
    const std::string_view bytes(exact.data(), exact.size());
    const auto depth = static_cast<int64_t>(1 + random() % 5);

    std::vector<Value::Entry> entries;
    Value value;
    try {
      value = Value::checked(bytes, "it", depth, &entries);
    } catch (const Error&) {
      ASSERT_FALSE(msgpack_accepts(bytes, depth)) << "seed " << seed;
      continue;
    }
    ++accepted;
    ASSERT_TRUE(msgpack_accepts(bytes, depth)) << "seed " << seed;
    std::string_view rest = bytes;
    ASSERT_EQ(Value::take(rest).bytes(), bytes) << "seed " << seed;
    ASSERT_EQ(entries.size(), value.is(Value::Type::kMap) ? value.size() : 0) << "seed " << seed;
    auto given = entries.begin();
    for (const auto& [key, field] : value.entries()) {
      ASSERT_EQ(given->first.bytes(), key.bytes()) << "seed " << seed;
      ASSERT_EQ(given++->second.bytes(), field.bytes()) << "seed " << seed;
    }
  }
  EXPECT_GT(accepted, kSeeds / 3);
  EXPECT_LT(accepted, kSeeds * 9 / 10);
}

}  // namespace
}  // namespace jobcache
