// RapidJSON's writer would change the output: it leaves DEL, C1 controls and bidirectional
// overrides raw, where they act on a terminal, and its digits for a float are not always the
// shortest.
#include <charconv>
#include <cmath>

#include "base/base64.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace jobcache {
namespace {

using Type = Value::Type;

constexpr int kSaltDatetime = 78;  // Its bytes are like 20240229T12:30:01.000005

class Writer {
 public:
  explicit Writer(JsonStyle style) : plain_(style == JsonStyle::kPlain) {}
  std::string take() { return std::move(out_); }

  void write(Value value) {
    switch (value.type()) {
      case Type::kAbsent:
      case Type::kNil:
        out_ += "null";
        break;
      case Type::kBool:
        out_ += *value.boolean() ? "true" : "false";
        break;
      case Type::kInt:
        out_ += value.integer() ? concat(*value.integer()) : concat(*value.unsigned_integer());
        break;
      case Type::kFloat:
        number(*value.number());
        break;
      case Type::kString:
      case Type::kBinary:
        text(value);
        break;
      case Type::kExt:
        extension(value);
        break;
      case Type::kArray:
        list('[', value.items(), ']', [&](Value item) { write(item); });
        break;
      case Type::kMap:
        map(value);
    }
  }

 private:
  template <class Range, class Each>
  void list(char open, const Range& range, char close, const Each& each) {
    out_ += open;
    for (const char* comma = ""; const auto& item : range) {
      out_ += std::exchange(comma, ",");
      each(item);
    }
    out_ += close;
  }

  void string(std::string_view utf8) {
    out_ += '"';
    for (size_t i = 0; i < utf8.size(); ++i) {
      const auto byte = static_cast<uint8_t>(utf8[i]);
      if (byte == '"' || byte == '\\') {
        (out_ += '\\') += utf8[i];
      } else if (byte == '\n' || byte == '\t' || byte == '\r') {
        out_ += printable(utf8.substr(i, 1));
      } else if (byte < 0x20 || byte == 0x7F) {
        out_ += "\\u" + hex(byte).substr(12);
      } else if (byte == 0xC2 || byte == 0xE2) {  // These start all other control characters.
        const size_t size = byte == 0xC2 ? 2 : 3;
        out_ += printable(utf8.substr(i, size));
        i += size - 1;
      } else {
        out_ += utf8[i];
      }
    }
    out_ += '"';
  }

  void number(double value) {
    if (!std::isfinite(value)) {
      out_ += concat(R"({"$float":")",
                     std::isnan(value) ? "nan"
                     : value < 0       ? "-inf"
                                       : "inf",
                     "\"}");
      return;
    }
    char buffer[32];
    const std::string_view digits(buffer, std::to_chars(buffer, std::end(buffer), value).ptr);
    out_ += digits;
    if (digits.find_first_of(".e") == std::string_view::npos) out_ += ".0";
  }

  bool reads_as_string(Value value) const {
    return (value.is(Type::kString) || (plain_ && value.is_text())) && is_utf8(value.text());
  }

  void text(Value value) {
    if (reads_as_string(value)) return string(value.text());
    out_ += concat(value.is(Type::kString) ? R"({"$text":")" : R"({"$bytes":")",
                   to_base64(value.text()), "\"}");
  }

  void extension(Value value) {
    const std::string_view bytes = value.text();
    if (plain_ && value.ext_type() == kSaltDatetime && bytes.size() > 8 && bytes[8] == 'T') {
      const std::string iso =
          concat(bytes.substr(0, 4), "-", bytes.substr(4, 2), "-", bytes.substr(6));
      if (is_utf8(iso)) return string(iso);
    }
    out_ += concat(R"({"$ext":[)", value.ext_type(), ",\"", to_base64(bytes), "\"]}");
  }

  bool needs_pairs(Value map) const {
    if (plain_) return false;
    for (const auto& entry : map.entries()) {
      if (!reads_as_string(entry.first)) return true;
      if (map.size() == 1 && entry.first.text().starts_with('$')) return true;
    }
    return false;
  }

  void key(Value value) {
    if (reads_as_string(value)) return string(value.text());
    // A key that holds keys is not spelt as JSON: each level would double the escapes.
    const bool nests = value.is(Type::kMap) || value.is(Type::kArray);
    const std::string json = to_json(value, nests ? JsonStyle::kLossless : JsonStyle::kPlain);
    if (json.starts_with('"')) {
      out_ += json;
    } else {
      string(json);
    }
  }

  void map(Value value) {
    if (needs_pairs(value)) {
      out_ += R"({"$map":)";
      list('[', value.entries(), ']', [&](const Value::Entry& entry) {
        const Value pair[] = {entry.first, entry.second};
        list('[', pair, ']', [&](Value item) { write(item); });
      });
      out_ += '}';
      return;
    }
    list('{', value.entries(), '}', [&](const Value::Entry& entry) {
      key(entry.first);
      out_ += ':';
      write(entry.second);
    });
  }

  bool plain_;
  std::string out_;
};

}  // namespace

std::string to_json(Value value, JsonStyle style) {
  Writer writer(style);
  writer.write(value);
  return writer.take();
}

std::string text_or_json(Value value) {
  if (value.is_text()) return std::string(value.text());
  return !value || value.is(Type::kNil) ? std::string() : to_json(value);
}

}  // namespace jobcache
