#include "facts/seal.hpp"

#include <zstd.h>

#include <bit>
#include <cstring>
#include <jobcache/error.hpp>
#include <memory>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "codec/phrases.hpp"
#include "codec/state_run.hpp"

namespace jobcache {
namespace {

static_assert(std::endian::native == std::endian::little, "checksums are stored little-endian");

// Sealed bytes are a checksum of what follows, a codec, and the coded bytes.
enum Codec : uint8_t { kPlain = 0, kZstd = 1, kPhrases = 2, kAgainstBase = 3 };
constexpr size_t kChecksumSize = sizeof(uint32_t);
constexpr size_t kHeaderSize = kChecksumSize + 1;

constexpr size_t kSmallestForZstd = 512;
constexpr int kZstdLevel = 1;
constexpr size_t kCompressionStep = size_t{1} << 20;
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
  const size_t most = out.size() + bytes.size() - bytes.size() / 8;
  // Room is touched a step at a time, so that a large payload takes only what it needs.
  const size_t step = ZSTD_compressBound(std::min(bytes.size(), kCompressionStep));
  out.reserve(most + step);
  ZSTD_CCtx_reset(context.get(), ZSTD_reset_session_only);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, kZstdLevel);
  ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
  for (size_t left = 1; left > 0;) {
    const size_t end = out.size();
    out.resize(end + step);
    ZSTD_outBuffer room{out.data(), out.size(), end};
    left = ZSTD_compressStream2(context.get(), &room, &in, ZSTD_e_end);
    if (ZSTD_isError(left) || room.pos > most) return false;
    out.resize(room.pos);
  }
  if (out.size() < most / 4) out.shrink_to_fit();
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

// `out` has room for the header, and then the coded bytes.
std::string with_header(std::string out, Codec codec, uint64_t seed) {
  out[kChecksumSize] = static_cast<char>(codec);
  const uint32_t checksum = checksum_of(out, seed);
  std::memcpy(out.data(), &checksum, kChecksumSize);
  return out;
}

std::string sealed_as(Codec codec, std::string_view coded, uint64_t seed) {
  std::string out(kHeaderSize, '\0');
  out.reserve(kHeaderSize + coded.size());
  out += coded;
  return with_header(std::move(out), codec, seed);
}

std::string sealed(std::string_view bytes, const Fact& fact, uint64_t seed, bool try_phrases) {
  if (std::string out(kHeaderSize, '\0'); bytes.size() >= kSmallestForZstd) {
    if (compress(bytes, out)) return with_header(std::move(out), kZstd, seed);
  } else if (try_phrases && Value::trusted(bytes).is(Value::Type::kMap)) {
    out.reserve(kHeaderSize + bytes.size());
    shorten(Value::trusted(bytes), fact.job, fact.key, out);
    if (out.size() < kHeaderSize + bytes.size()) return with_header(std::move(out), kPhrases, seed);
  }
  return sealed_as(kPlain, bytes, seed);
}

bool has_codec(const Fact& fact, Codec codec) {
  return fact.kind == Kind::kReturn && fact.payload.size() >= kHeaderSize &&
         fact.payload[kChecksumSize] == static_cast<char>(codec);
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
  if (codec > kAgainstBase)
    throw unreadable(fact, "was written by a newer jobcache; upgrade this one");
  std::optional<std::string> plain;
  if (codec == kZstd) plain = decompressed(coded);
  if (codec == kPhrases) plain = lengthened(coded, fact.job, fact.key);
  if (codec == kAgainstBase && fact.base && bytes.data() == fact.payload.data()) {
    plain = fact.base->decode(coded, fact.key, Summary(fact).integer(kSizeField));
  }
  if (!plain) throw unreadable(fact, kDamaged);
  return room = std::move(*plain);
}

// The fields of a summary that say nothing of how its payload is stored.
MapPacker own_fields_of(const Fact& fact) {
  std::string room;
  MapPacker fields;
  for (const auto& [key, value] : Value::trusted(opened(fact.summary, fact, room)).entries()) {
    const int64_t field = key.integer_or(kFirstOwnField);
    if (field >= kFirstOwnField && field != kBaseField) fields.keyed(key).value(value);
  }
  return fields;
}

Fact head_of(const Fact& fact) {
  return {fact.space,  fact.kind,   fact.job,  fact.key,    fact.rank,
          fact.master, fact.digest, fact.time, fact.started};
}

void seal_summary(Fact& fact, MapPacker summary, size_t size, uint64_t seed) {
  if (size > 0) {
    summary.numbered(kSizeField).unsigned_integer(size);
    summary.numbered(kStoredSizeField).unsigned_integer(fact.payload.size());
  }
  fact.summary = sealed(summary.take(), fact, seed, false);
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

void seal(Fact& fact, MapPacker summary, std::string_view payload, bool is_state_run) {
  const uint64_t seed = seed_of(fact);
  fact.payload.clear();
  if (!payload.empty()) {
    fact.payload =
        is_state_run ? sealed_as(kPlain, payload, seed) : sealed(payload, fact, seed, true);
  }
  seal_summary(fact, std::move(summary), payload.size(), seed);
}

std::optional<Fact> self_contained(const Fact& fact) {
  const size_t size = fact.payload.size();
  const bool waits =
      has_codec(fact, kPlain) && size >= kSmallestForZstd && size <= kHeaderSize + kLargestCodedRun;
  if (!(waits || needs_base(fact)) || !intact(fact, true)) return std::nullopt;
  return resealed(fact, fact, fact.rank);
}

Fact resealed(const Fact& head, const Fact& whole, int64_t rank) {
  Fact fact = head_of(head);
  fact.rank = rank;
  std::string room;
  seal(fact, own_fields_of(head), payload_of(whole, room));
  return fact;
}

Fact against_base(const Fact& run, uint64_t base_id, std::string_view coded) {
  Fact fact = head_of(run);
  const uint64_t seed = seed_of(fact);
  fact.payload = sealed_as(kAgainstBase, coded, seed);
  MapPacker summary = own_fields_of(run);
  summary.numbered(kBaseField).unsigned_integer(base_id);
  seal_summary(fact, std::move(summary), Summary(run).integer(kSizeField), seed);
  return fact;
}

bool needs_base(const Fact& fact) { return has_codec(fact, kAgainstBase); }

uint64_t base_id_of(const Fact& fact) {
  return intact(fact, false) ? Summary(fact)[kBaseField].unsigned_integer().value_or(0) : 0;
}

bool intact(const Fact& fact, bool with_payload) {
  const uint64_t seed = seed_of(fact);
  if (!holds(fact.summary, seed)) return false;
  if (!with_payload) return true;
  if (fact.payload.empty()) return !Summary(fact)[kSizeField];
  return holds(fact.payload, seed) && (fact.base || !needs_base(fact));
}

std::string_view payload_of(const Fact& fact, std::string& room) {
  return fact.payload.empty() ? std::string_view() : opened(fact.payload, fact, room);
}

std::string payload_of(const Fact& fact) {
  std::string room;
  const std::string_view bytes = payload_of(fact, room);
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
