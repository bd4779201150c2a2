#include "record.hpp"

namespace jobcache::file {
namespace {

// Offsets of the header's five words.
constexpr size_t kHeaderSum = 0;
constexpr size_t kFieldsSize = 4;
constexpr size_t kPayloadSize = 8;
constexpr size_t kFieldsSum = 12;
constexpr size_t kPayloadSum = 16;

constexpr uint8_t kTypeMask = 0x0f;
constexpr int kSpaceShift = 4;
constexpr uint8_t kCopied = 0x40;
constexpr uint8_t kContinued = 0x80;

// Bounds the search for one changed byte to some milliseconds.
constexpr uint64_t kMostBytesHashed = 32 << 20;

uint32_t sum(std::string_view bytes) { return static_cast<uint32_t>(checksum(bytes)); }

uint32_t header_sum(const char* header, Place place) {
  const std::string_view rest(header + kFieldsSize, kFrameHeaderSize - kFieldsSize);
  return static_cast<uint32_t>(checksum(rest, place.salt + place.at));
}

void put_fields(std::string& out, const Record& record, Position at) {
  out += static_cast<char>(record.type | record.space << kSpaceShift |
                           (record.copied ? kCopied : 0) | (record.continued ? kContinued : 0));
  if (record.type == Record::kSeal) return;
  put_text(out, record.job);
  put_numbers(out, at - record.born, record.started);
  put_text(out, record.frees);
  if (record.type != Record::kFact) return;
  out += static_cast<char>(record.kind);
  put_text(out, record.key);
  put_text(out, record.master);
  put_numbers(out, difference(record.time, record.started), difference(record.rank, record.time));
  put_fixed(out, record.digest);
  put_text(out, record.summary);
}

bool parse_fields(std::string_view fields, Position at, Record& record) {
  Decoder in(fields);
  const uint8_t tag = in.byte();
  const uint8_t type = tag & kTypeMask;
  if (type < Record::kFact || type > Record::kSeal) return false;
  record.type = static_cast<Record::Type>(type);
  record.continued = (tag & kContinued) != 0;
  record.copied = (tag & kCopied) != 0;
  record.space = (tag & ~(kCopied | kContinued)) >> kSpaceShift;
  if (record.type != Record::kSeal) {
    record.job = in.text();
    record.born = at - std::min(at, in.number());
    record.started = static_cast<int64_t>(in.number());
    record.frees = in.text();
  }
  if (record.type == Record::kFact) {
    record.kind = in.byte();
    record.key = in.text();
    record.master = in.text();
    record.time = static_cast<int64_t>(in.difference(record.started));
    record.rank = static_cast<int64_t>(in.difference(record.time));
    record.digest = in.fixed();
    record.summary = in.text();
  }
  return in.ok() && in.done() && record.space < kSpaces && record.kind < 32 &&
         record.started >= 0 && record.time >= 0 &&
         (record.born > 0 || record.type == Record::kSeal);
}

}  // namespace

std::string encode_garbage(const Garbage& garbage) {
  std::string out;
  for (const auto& [segment, bytes] : garbage) put_numbers(out, segment, bytes);
  return out;
}

void add_garbage(Garbage& total, std::string_view encoded) {
  for (Decoder in(encoded); !in.done();) {
    const Position segment = in.number();
    total[segment] += in.number();
  }
}

void append_head(std::string& out, const Record& record, Place place) {
  const size_t start = out.size();
  out.append(kFrameHeaderSize, '\0');
  put_fields(out, record, place.at);
  const std::string_view fields = std::string_view(out).substr(start + kFrameHeaderSize);
  char* header = out.data() + start;
  store_fixed(header + kFieldsSize, static_cast<uint32_t>(fields.size()));
  store_fixed(header + kPayloadSize, static_cast<uint32_t>(record.payload.size()));
  store_fixed(header + kFieldsSum, sum(fields));
  store_fixed(header + kPayloadSum, sum(record.payload));
  store_fixed(header + kHeaderSum, header_sum(header, place));
}

Frame parse_frame(std::string_view bytes, Place place) {
  Frame frame;
  if (bytes.size() >= kFrameHeaderSize) {
    const auto word = [bytes](size_t offset) { return load_fixed<uint32_t>(&bytes[offset]); };
    if (word(kFieldsSize) == 0 || word(kHeaderSum) != header_sum(bytes.data(), place)) return frame;
    frame.head_size += word(kFieldsSize);
    frame.size = frame.head_size + word(kPayloadSize);
    if (bytes.size() >= frame.head_size) {
      const std::string_view fields = bytes.substr(kFrameHeaderSize, word(kFieldsSize));
      if (sum(fields) == word(kFieldsSum) && parse_fields(fields, place.at, frame.record)) {
        frame.state = Frame::kSound;
      }
      return frame;
    }
  }
  frame.state = Frame::kShort;
  return frame;
}

Frame parse_whole_frame(std::string_view bytes, Place place) {
  Frame frame = parse_frame(bytes, place);
  if (frame.state != Frame::kSound || frame.size != bytes.size()) return {};
  frame.record.payload = bytes.substr(frame.head_size);
  if (sum(frame.record.payload) != load_fixed<uint32_t>(&bytes[kPayloadSum])) return {};
  return frame;
}

std::optional<Record> salvage(std::string& bytes, uint64_t size, Place place) {
  const Frame damaged = parse_frame(bytes, place);
  if (bytes.size() < damaged.head_size) return std::nullopt;
  // A header that holds leaves the fields to blame.
  const size_t first = damaged.size > 0 ? kFrameHeaderSize : 0;
  uint64_t tries = kMostBytesHashed / damaged.head_size;
  for (const bool one_bit : {true, false}) {
    for (size_t at = first; at < damaged.head_size; ++at) {
      for (unsigned mask = 1; mask < 256; mask = one_bit ? mask * 2 : mask + 1) {
        if (tries-- == 0) return std::nullopt;
        bytes[at] = static_cast<char>(bytes[at] ^ mask);
        const Frame frame = parse_frame(bytes, place);
        if (frame.state == Frame::kSound && frame.size == size) return frame.record;
        bytes[at] = static_cast<char>(bytes[at] ^ mask);
      }
    }
  }
  return std::nullopt;
}

}  // namespace jobcache::file
