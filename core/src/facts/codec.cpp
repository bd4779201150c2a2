#include "facts/codec.hpp"

#include <zstd.h>

#include <bit>
#include <cstring>
#include <jobcache/error.hpp>
#include <memory>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/phrases.hpp"

namespace jobcache {
namespace {

static_assert(std::endian::native == std::endian::little, "checksums are stored little-endian");

// Sealed bytes are a checksum of what follows, a codec, and the coded bytes.
enum Codec : uint8_t { kPlain = 0, kZstd = 1, kPhrases = 2 };
constexpr size_t kChecksumSize = sizeof(uint32_t);
constexpr size_t kHeaderSize = kChecksumSize + 1;

constexpr size_t kSmallestForZstd = 512;
constexpr int kZstdLevel = 1;
constexpr size_t kLargestExpansion = size_t{1} << 31;

// Ties a checksum to its fact, so that a flipped jid or rank shows too.
uint64_t seed_of(const Fact& fact) {
  const uint64_t numbers[] = {static_cast<uint64_t>(fact.space), static_cast<uint64_t>(fact.kind),
                              static_cast<uint64_t>(fact.rank), fact.digest,
                              static_cast<uint64_t>(fact.time)};
  const uint64_t seed = hash({reinterpret_cast<const char*>(numbers), sizeof numbers});
  return hash(fact.job, hash(fact.key, hash(fact.master, seed)));
}

uint32_t checksum_of(std::string_view sealed, uint64_t seed) {
  return static_cast<uint32_t>(hash(sealed.substr(kChecksumSize), seed));
}

bool holds(std::string_view sealed, uint64_t seed) {
  if (sealed.size() < kHeaderSize) return false;
  const uint32_t checksum = checksum_of(sealed, seed);
  return std::memcmp(sealed.data(), &checksum, kChecksumSize) == 0;
}

// Appends, if that saves an eighth.
bool compress(std::string_view bytes, std::string& out) {
  thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                                ZSTD_freeCCtx);
  const size_t room = ZSTD_compressBound(bytes.size());
  const auto buffer = std::make_unique_for_overwrite<char[]>(room);
  const size_t size =
      ZSTD_compressCCtx(context.get(), buffer.get(), room, bytes.data(), bytes.size(), kZstdLevel);
  if (ZSTD_isError(size) || size > bytes.size() - bytes.size() / 8) return false;
  out.append(buffer.get(), size);
  return true;
}

std::optional<std::string> decompressed(std::string_view frame) {
  thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                                ZSTD_freeDCtx);
  const auto size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > kLargestExpansion) return std::nullopt;
  std::string out(size, '\0');
  if (ZSTD_decompressDCtx(context.get(), out.data(), size, frame.data(), frame.size()) != size) {
    return std::nullopt;
  }
  return out;
}

std::string sealed(std::string_view bytes, const Fact& fact, uint64_t seed, bool try_phrases) {
  std::string out(kHeaderSize, '\0');
  Codec codec = kPlain;
  if (bytes.size() >= kSmallestForZstd) {
    if (compress(bytes, out)) codec = kZstd;
  } else if (try_phrases && Value::trusted(bytes).is(Value::Type::kMap)) {
    out.reserve(kHeaderSize + bytes.size());
    shorten(Value::trusted(bytes), fact.job, fact.key, out);
    if (out.size() < kHeaderSize + bytes.size()) codec = kPhrases;
  }
  if (codec == kPlain) out.erase(kHeaderSize).append(bytes);
  out[kChecksumSize] = static_cast<char>(codec);
  const uint32_t checksum = checksum_of(out, seed);
  std::memcpy(out.data(), &checksum, kChecksumSize);
  return out;
}

Error unreadable(const Fact& fact, std::string_view why) {
  return {Error::kFailed, concat("a record of job ", in_quotes(fact.job), " ", why)};
}

// The bytes that were sealed: in place if they are plain, else in `room`.
std::string_view opened(std::string_view bytes, const Fact& fact, std::string& room) {
  constexpr std::string_view kDamaged = "is damaged; run `jobcache verify`";
  if (!holds(bytes, seed_of(fact))) throw unreadable(fact, kDamaged);
  const std::string_view coded = bytes.substr(kHeaderSize);
  const auto codec = static_cast<uint8_t>(bytes[kChecksumSize]);
  if (codec == kPlain) return coded;
  if (codec > kPhrases) throw unreadable(fact, "was written by a newer jobcache; upgrade this one");
  auto plain = codec == kZstd ? decompressed(coded) : lengthened(coded, fact.job, fact.key);
  if (!plain) throw unreadable(fact, kDamaged);
  return room = std::move(*plain);
}

}  // namespace

Fact new_fact(Space space, Kind kind, std::string_view job, std::string_view key, Stamp stamp) {
  const Time time = std::max<Time>(stamp.time, 0);
  // A runner is heard of only when it ends; its jid tells when it began.
  const Time started = space == Space::kJobs ? time_of_jid(job).value_or(time) : time;
  return {.space = space,
          .kind = kind,
          .job = std::string(job),
          .key = std::string(key),
          .rank = time,
          .master = std::string(stamp.master),
          .time = time,
          .started = std::min(started, time)};
}

void seal(Fact& fact, MapPacker summary, std::string_view payload) {
  const uint64_t seed = seed_of(fact);
  fact.payload.clear();
  if (!payload.empty()) {
    fact.payload = sealed(payload, fact, seed, true);
    summary.numbered(kSizeField).unsigned_integer(payload.size());
    summary.numbered(kStoredSizeField).unsigned_integer(fact.payload.size());
  }
  fact.summary = sealed(summary.take(), fact, seed, false);
}

bool intact(const Fact& fact, bool with_payload) {
  const uint64_t seed = seed_of(fact);
  if (!holds(fact.summary, seed)) return false;
  if (!with_payload) return true;
  return fact.payload.empty() ? !Summary(fact)[kSizeField] : holds(fact.payload, seed);
}

std::string payload_of(const Fact& fact) {
  if (fact.payload.empty()) return {};
  std::string room;
  const std::string_view bytes = opened(fact.payload, fact, room);
  if (room.empty()) room = bytes;
  return room;
}

Summary::Summary(const Fact& fact) {
  for (const auto& [key, value] : Value::trusted(opened(fact.summary, fact, expanded_)).entries()) {
    const int64_t field = key.integer_or(-1);
    if (field >= 0 && field < kFields) fields_[field] = value;
  }
}

}  // namespace jobcache
