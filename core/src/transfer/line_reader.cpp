#include "transfer/line_reader.hpp"

#include <algorithm>
#include <boost/nowide/utf/utf.hpp>
#include <iterator>
#include <new>

#include "base/text.hpp"
#include "base/units.hpp"
#include "transfer/line_format.hpp"

namespace jobcache {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr size_t kLongestMagic = 6;

constexpr std::pair<std::string_view, std::string_view> kCompressors[] = {
    {"\x1F\x8B", "zcat"},
    {"\x28\xB5\x2F\xFD", "zstdcat"},
    {"\xFD\x37zXZ\0"sv, "xzcat"},
    {"BZh", "bzcat"},
    {"PK\x03\x04", "funzip"}};

// How a dump of MySQL or PostgreSQL begins.
constexpr std::string_view kSqlStarts[] = {"--",    "/*",    "SET ",  "CREATE ", "INSERT ",
                                           "DROP ", "LOCK ", "COPY ", "PGDMP"};

}  // namespace

LineReader::LineReader(std::string name, Importer& importer)
    : name_(std::move(name)),
      importer_(importer),
      // JSON spends up to six bytes on one, and a list of minions is not bound by the limit.
      longest_line_(6 * importer.options().limits.return_size + (64 << 20)) {}

void LineReader::feed(std::string_view bytes) {
  undecoded_ += bytes;
  if (encoding_ || undecoded_.size() >= kLongestMagic) decode(false);
}

void LineReader::finish() {
  decode(true);
  end_line();
  check_.finish();
}

void LineReader::decode(bool at_end) {
  if (!encoding_) encoding_ = detect_encoding();
  if (encoding_ != Encoding::kUtf8) return decode_utf16(at_end);
  split(undecoded_);
  undecoded_.clear();
}

LineReader::Encoding LineReader::detect_encoding() const {
  for (const auto& [magic, program] : kCompressors) {
    if (!undecoded_.starts_with(magic)) continue;
    throw Error(Error::kInvalid,
                concat(name_, " is compressed; pipe it through ", program,
                       " into `jobcache import -`, or unpack it if it is an archive of a folder"));
  }
  if (undecoded_.starts_with("SQLite")) {
    throw Error(Error::kInvalid, concat(name_, " is a database; name it by a URL, sqlite:///..."));
  }
  const auto starts = [&](std::string_view one, std::string_view other) {
    return undecoded_.starts_with(one) || undecoded_.starts_with(other);
  };
  if (starts("\xFF\xFE", "{\0\"\0"sv)) return Encoding::kUtf16Little;
  if (starts("\xFE\xFF", "\0{\0\""sv)) return Encoding::kUtf16Big;
  return Encoding::kUtf8;
}

// Half a surrogate pair or half a unit becomes bytes that are not UTF-8, and so spoils its line.
void LineReader::decode_utf16(bool at_end) {
  const size_t high = encoding_ == Encoding::kUtf16Little ? 1 : 0;
  const auto unit = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(undecoded_[at + high]) << 8 |
           static_cast<uint8_t>(undecoded_[at + 1 - high]);
  };
  std::string text;
  size_t at = 0;
  for (; at + (at_end ? 2 : 4) <= undecoded_.size(); at += 2) {
    uint32_t point = unit(at);
    if (point >> 10 == 0x36 && at + 4 <= undecoded_.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      point = 0x10000 + ((point & 0x3FF) << 10) + (unit(at) & 0x3FF);
    }
    boost::nowide::utf::utf_traits<char>::encode(point, std::back_inserter(text));
  }
  undecoded_.erase(0, at);
  if (at_end && !undecoded_.empty()) text += '\xFF';
  split(text);
}

void LineReader::split(std::string_view text) {
  while (!text.empty()) {
    if (std::exchange(after_return_, false) && text[0] == '\n') {
      text.remove_prefix(1);
      continue;
    }
    const auto ends_line = [](char letter) { return letter == '\n' || letter == '\r'; };
    const size_t size = std::ranges::find_if(text, ends_line) - text.begin();
    if (line_.size() + size > longest_line_) {
      refuse_line(concat("it is longer than ", size_text(longest_line_),
                         "; raise jobcache.max_return_size"));
    }
    try {
      if (refusal_.empty()) line_ += text.substr(0, size);
    } catch (const std::bad_alloc&) {
      refuse_line(std::string(kTooLargeForMemory));
    }
    if (size == text.size()) return;
    after_return_ = text[size] == '\r';
    text.remove_prefix(size + 1);
    end_line();
  }
}

void LineReader::end_line() {
  ++number_;
  std::string_view line = line_;
  // Files that were joined have a mark each, and a crash can leave NULs before the next write.
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  line.remove_prefix(std::min(line.find_first_not_of(" \t\0"sv), line.size()));
  line = line.substr(0, line.find_last_not_of(" \t\x1A") + 1);

  if (!line.empty() && !std::exchange(any_content_, true)) refuse_other_formats(line);
  try {
    if (!line.empty()) check_.took(import_line(line, importer_));
  } catch (const Error& error) {
    refuse_line(error.what());
  } catch (const std::bad_alloc&) {
    refuse_line(std::string(kTooLargeForMemory));
  }
  if (!refusal_.empty()) {
    importer_.skip(concat("line ", number_, " of ", name_), std::exchange(refusal_, {}));
    check_.skipped_a_line();
  }
  line_.clear();
}

void LineReader::refuse_line(std::string why) {
  std::string().swap(line_);
  refusal_ = std::move(why);
}

void LineReader::refuse_other_formats(std::string_view first_line) const {
  if (first_line == "{" || first_line == "[") {
    throw Error(Error::kInvalid,
                concat("line ", number_, " of ", name_,
                       ": the JSON is spread over several lines; put one object on each, ",
                       first_line == "{" ? "as `jq -c .` does" : "as `jq -c '.[]'` does"));
  }
  if (std::ranges::any_of(kSqlStarts, [&](auto start) { return first_line.starts_with(start); })) {
    throw Error(
        Error::kInvalid,
        concat(name_,
               " is an SQL dump; load it into a database first. From MySQL, then run "
               "`mysql -NBr -e 'SELECT full_ret FROM salt_returns' salt | jobcache import -`"
               ", and from PostgreSQL `jobcache import --from postgres URL`"));
  }
}

}  // namespace jobcache
