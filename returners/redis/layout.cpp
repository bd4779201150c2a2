#include "layout.hpp"

#include <array>

namespace jobcache::redis {
namespace {

struct Tag {
  std::string_view text;
  int slot;
};
// Chosen so that each hashes to the middle of its sixth of the 16,384 slots.
constexpr std::array<Tag, kShards> kTags{
    {{"0mi", 1372}, {"1sx", 4096}, {"2bg", 6860}, {"3jo", 9565}, {"4zs", 12291}, {"5pc", 15049}}};

// Flipping it makes negative ranks order first.
constexpr uint64_t kSign = uint64_t{1} << 63;
constexpr size_t kRecordSize = 40;
constexpr size_t kMasterOffset = 26;
constexpr size_t kPutNumberSize = 6;

int64_t time_at(std::string_view bytes, size_t offset) {
  return static_cast<int64_t>(decoded(bytes.substr(offset, 8)));
}

}  // namespace

// FNV-1a, then a multiplication that lets the last digits of a jid reach the bits that count.
size_t shard_of(std::string_view job) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : job) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return ((hash * 0x9e3779b97f4a7c15) >> 32) % kShards;
}

int slot_of(size_t shard) { return kTags.at(shard).slot; }

std::string listed_kinds(uint8_t space) {
  std::string kinds;
  for (uint8_t kind = 1; kind < kKinds; ++kind) {
    if (is_listed(space, kind)) kinds += static_cast<char>(kind);
  }
  return kinds;
}

std::string encoded(uint64_t number, size_t size) {
  std::string bytes(size, '\0');
  for (; size-- > 0; number >>= 8) bytes[size] = static_cast<char>(number);
  return bytes;
}

uint64_t decoded(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

std::string printable(std::string_view name) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  constexpr size_t kMost = 100;
  std::string text = "'";
  for (const char c : name.substr(0, kMost)) {
    const auto byte = static_cast<uint8_t>(c);
    if (byte >= ' ' && byte <= '~') {
      text += c;
    } else {
      text += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return text + (name.size() > kMost ? "...'" : "'");
}

Keys::Keys(std::string_view prefix, size_t shard)
    : stem_(plugin::concat(prefix, ":{", kTags.at(shard).text, "}:")) {}

std::string payload_field(uint8_t kind, std::string_view key) {
  return encoded(kind, 1).append(key);
}

std::string head_field(uint8_t kind, std::string_view key) {
  return key.empty() ? std::string{'h', static_cast<char>(kind)} : std::string(key);
}

std::optional<JobRecord> JobRecord::parse(std::string_view bytes) {
  if (bytes.size() != kRecordSize) return std::nullopt;
  return JobRecord{time_at(bytes, 0), time_at(bytes, 8), decoded(bytes.substr(16, 8)),
                   static_cast<uint32_t>(decoded(bytes.substr(24, 4))),
                   decoded(bytes.substr(28, kPutNumberSize))};
}

std::string head_of(const jobcache_fact& fact) {
  std::string head;
  head.reserve(kMasterOffset + fact.master.size + fact.summary.size);
  head.append(encoded(static_cast<uint64_t>(fact.time)))
      .append(encoded(static_cast<uint64_t>(fact.rank) ^ kSign))
      .append(encoded(fact.digest))
      .append(encoded(fact.master.size, 2))
      .append(plugin::view(fact.master))
      .append(plugin::view(fact.summary));
  return head;
}

std::optional<uint64_t> parse_head(std::string_view head, jobcache_fact& fact) {
  if (head.size() < kMasterOffset + kPutNumberSize) return std::nullopt;
  const size_t summary_offset = kMasterOffset + decoded(head.substr(24, 2));
  const size_t end = head.size() - kPutNumberSize;
  if (summary_offset > end) return std::nullopt;
  const jobcache_receipt standing = receipt_of(JOBCACHE_KEPT, head.substr(8, 16));
  fact.time = time_at(head, 0);
  fact.rank = standing.rank;
  fact.digest = standing.digest;
  fact.master = plugin::bytes(head.substr(kMasterOffset, summary_offset - kMasterOffset));
  fact.summary = plugin::bytes(head.substr(summary_offset, end - summary_offset));
  return decoded(head.substr(end));
}

jobcache_receipt receipt_of(int32_t verdict, std::string_view rank_and_digest) {
  return {verdict, static_cast<int64_t>(decoded(rank_and_digest.substr(0, 8)) ^ kSign),
          decoded(rank_and_digest.substr(8, 8))};
}

std::optional<HistoryEntry> HistoryEntry::parse(std::string_view member) {
  if (member.size() < 3) return std::nullopt;
  const size_t key_size = decoded(member.substr(1, 2));
  if (member.size() < 3 + key_size + 8) return std::nullopt;
  return HistoryEntry{static_cast<uint8_t>(member[0]), member.substr(3, key_size),
                      time_at(member, 3 + key_size), member.substr(3 + key_size + 8)};
}

std::string HistoryEntry::stem(uint8_t kind, std::string_view key) {
  return encoded(kind, 1).append(encoded(key.size(), 2)).append(key);
}

}  // namespace jobcache::redis
