#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <charconv>
#include <cmath>
#include <jobcache/error.hpp>
#include <limits>

#include "base/base64.hpp"
#include "base/json.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"

namespace jobcache {
namespace {

using Type = Value::Type;

template <class Number>
bool spells(std::string_view text, Number& number) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number);
  return result.ec == std::errc() && result.ptr == end;
}

// The msgpack that a one-key object stands for; empty if the key is no tag.
std::string untagged(std::string_view tag, Value value) {
  const auto malformed = [&] {
    return Error(Error::kInvalid, concat("the value of \"", tag, "\" is malformed"));
  };
  const auto decoded = [&](Value text) {
    auto bytes = from_base64(text.text());
    if (!bytes || !text.is(Type::kString)) throw malformed();
    return std::move(*bytes);
  };
  const auto pair = [&](Value list) {
    if (!list.is(Type::kArray) || list.size() != 2) throw malformed();
    auto items = list.items();
    const Value first = *items;
    return Value::Entry(first, *++items);
  };
  Packer out;
  if (tag == "$bytes") out.binary(decoded(value));
  if (tag == "$text") out.string(decoded(value));
  if (tag == "$float") {
    double number = 0;
    if (!spells(value.text(), number)) throw malformed();
    out.number(number);
  }
  if (tag == "$ext") {
    const auto [type, bytes] = pair(value);
    const int64_t code = type.integer_or(INT64_MAX);
    if (code < INT8_MIN || code > INT8_MAX) throw malformed();
    out.ext(static_cast<int>(code), decoded(bytes));
  }
  if (tag == "$map") {
    if (!value.is(Type::kArray)) throw malformed();
    out.map(value.size());
    for (const Value item : value.items()) out.value(pair(item).first).value(pair(item).second);
  }
  return out.take();
}

// RapidJSON's events, as msgpack. Each open array or object gathers its own bytes, because its
// header needs its count.
class Builder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Builder> {
 public:
  Builder(JsonStyle style, size_t max_depth) : style_(style), max_depth_(max_depth) {}
  std::string take() { return open_.back().take(); }

  bool Null() { return put(top().nil()); }
  bool Bool(bool value) { return put(top().boolean(value)); }
  bool String(const char* text, size_t size, bool /*copy*/) {
    return put(top().string({text, size}));
  }
  bool StartArray() { return open(); }
  bool StartObject() { return open(); }

  bool RawNumber(const char* digits, size_t size, bool /*copy*/) {
    const std::string_view text(digits, size);
    if (int64_t number = 0; spells(text, number)) return put(top().integer(number));
    if (uint64_t number = 0; spells(text, number)) return put(top().unsigned_integer(number));
    // As Salt does, an integer that msgpack cannot hold becomes its digits.
    const bool whole = text.find_first_not_of("-0123456789") == std::string_view::npos;
    if (whole) return put(top().string(text));
    double number = 0;
    return spells(text, number) && put(top().number(number));
  }

  bool EndArray(size_t count) {
    const std::string items = close();
    return put(top().array(count).raw(items));
  }

  bool EndObject(size_t count) {
    const std::string entries = close();
    if (style_ == JsonStyle::kLossless && count == 1) {
      const std::string map = Packer().map(1).raw(entries).take();
      const auto [key, value] = *Value::trusted(map).entries();
      const std::string meant = untagged(key.text(), value);
      return put(top().raw(meant.empty() ? map : meant));
    }
    return put(top().map(count).raw(entries));
  }

 private:
  static bool put(const Packer& /*written*/) { return true; }
  Packer& top() { return open_.back(); }

  bool open() {
    if (open_.size() > max_depth_) throw Error(Error::kInvalid, "the JSON is nested too deeply");
    open_.emplace_back();
    return true;
  }

  std::string close() {
    std::string bytes = take();
    open_.pop_back();
    return bytes;
  }

  JsonStyle style_;
  size_t max_depth_;
  std::vector<Packer> open_{1};
};

using Utf8Json = rapidjson::UTF8<>;

// RapidJSON would write through the null pointer that its own allocator gives when memory runs out.
struct ThrowingAllocator : rapidjson::CrtAllocator {
  // NOLINTNEXTLINE(readability-identifier-naming): RapidJSON's name.
  void* Realloc(void* old, size_t old_size, size_t size) {
    void* room = CrtAllocator::Realloc(old, old_size, size);
    if (room == nullptr && size > 0) throw std::bad_alloc();
    return room;
  }
};

}  // namespace

std::string from_json(std::string_view json, JsonStyle style, int64_t max_depth) {
  // "$map" spends three levels of JSON on one of msgpack, and a tag two more.
  Builder builder(style, style == JsonStyle::kLossless ? 3 * max_depth + 2 : max_depth);
  rapidjson::MemoryStream stream(json.data(), json.size());
  constexpr unsigned kFlags = rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag |
                              rapidjson::kParseNumbersAsStringsFlag;
  const rapidjson::ParseResult result =
      rapidjson::GenericReader<Utf8Json, Utf8Json, ThrowingAllocator>().Parse<kFlags>(stream,
                                                                                      builder);
  if (!result || stream.Tell() != json.size()) {
    std::string cause = result ? "It holds a NUL." : rapidjson::GetParseError_En(result.Code());
    if (cause.ends_with('.')) cause.pop_back();
    throw Error(Error::kInvalid, concat("not valid JSON at byte ",
                                        result ? stream.Tell() : result.Offset(), ": ", cause));
  }
  std::string bytes = builder.take();
  if (style == JsonStyle::kLossless) Value::checked(bytes, "the JSON", max_depth);
  return bytes;
}

}  // namespace jobcache
