// No library's emitter would give this output: they leave "yes" or "1:30" without the quotes that
// YAML 1.1 needs, and have no form without quotes for people, which shares all this layout.
#include "print/yaml.hpp"

#include <strings.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"
#include "print/terminal.hpp"

namespace jobcache::cli {
namespace {

using Type = Value::Type;

constexpr size_t kLongestSimpleKey = 1000;  // YAML looks no further than 1,024 for the colon.
// What lies deeper goes on one line, or the output would grow with its size times its depth.
constexpr size_t kDeepestIndent = 64;
constexpr size_t kBytesInPiece = 64 << 10;

bool needs_no_quotes(std::string_view text) {
  const auto harmless = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./ ").find(c) != std::string_view::npos;
  };
  if (text.empty() || text.back() == ' ' || !std::all_of(text.begin(), text.end(), harmless)) {
    return false;
  }
  for (const std::string_view word :
       {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}) {
    if (text.size() == word.size() && strncasecmp(text.data(), word.data(), word.size()) == 0) {
      return false;
    }
  }
  return std::isalpha(text[0]) != 0 || text[0] == '/';
}

// JSON is YAML, but for a few characters that YAML forbids or takes for line breaks.
std::string json_for_yaml(Value value) {
  const std::string json = to_json(value);
  std::string yaml;
  for (std::string_view rest = json; !rest.empty();) {
    const auto [bytes, code, well_formed] = take_character(rest);
    if (code == 0x2028 || code == 0x2029 || code == 0xfeff || code == 0xfffe || code == 0xffff) {
      yaml += concat("\\u", hex(code).substr(12));
    } else {
      yaml += bytes;
    }
  }
  return yaml;
}

std::string yaml_float(Value value) {
  const double number = *value.number();
  if (std::isnan(number)) return ".nan";
  if (std::isinf(number)) return number > 0 ? ".inf" : "-.inf";
  std::string text = to_json(value);
  // YAML 1.1 wants a point in every float, and a sign in its exponent.
  const size_t exponent = std::min(text.find('e'), text.size());
  if (exponent < text.size() && std::isdigit(text[exponent + 1]) != 0) {
    text.insert(exponent + 1, "+");
  }
  if (text.find('.') == std::string::npos) text.insert(exponent, ".0");
  return text;
}

std::string yaml_scalar(Value value) {
  if (value.is_text() && needs_no_quotes(value.text())) return std::string(value.text());
  return value.is(Type::kFloat) ? yaml_float(value) : json_for_yaml(value);
}

std::string outline_scalar(Value value) {
  if (value.is(Type::kFloat)) return yaml_float(value);
  if (value.is_text() && !value.text().empty()) return printable(value.text());
  return to_json(value);
}

class Writer {
 public:
  Writer(bool for_people, const EachPiece& each) : for_people_(for_people), each_(each) {}

  // The first line's indentation is written already.
  void write(Value value, size_t indent) {
    bool first = true;
    const auto start_line = [&] {
      if (text_.size() >= kBytesInPiece) flush();
      if (!std::exchange(first, false)) text_.append(indent, ' ');
    };
    if (indent > kDeepestIndent && value.size() > 0) {
      text_.append(json_for_yaml(value)).append("\n");
      return;
    }
    if (!takes_lines(value)) text_ += concat(scalar(value), "\n");
    if (takes_lines(value) && value.is_text()) {
      for (std::string_view line : split(value.text(), '\n')) {
        if (line.ends_with('\r')) line.remove_suffix(1);
        start_line();
        text_ += concat(outline_line(line), "\n");
      }
    }
    for (const Value item : value.items()) {
      start_line();
      text_ += "- ";
      write(item, indent + 2);
    }
    for (const auto& [key, item] : value.entries()) {
      start_line();
      write_key(key, indent);
      text_ += takes_lines(item) ? concat("\n", std::string(indent + 2, ' ')) : " ";
      write(item, indent + 2);
    }
  }

  void flush() { each_(std::exchange(text_, {})); }

 private:
  // Commands' output is full of tabs, which are harmless as spaces.
  static std::string outline_line(std::string_view line) {
    std::string text;
    for (const std::string_view part : split(line, '\t')) {
      if (part.data() != line.data()) text.append(8 - width_of(text) % 8, ' ');
      text += printable(part);
    }
    return text;
  }

  bool takes_lines(Value value) const {
    if (value.is(Type::kArray) || value.is(Type::kMap)) return value.size() > 0;
    return for_people_ && value.is_text() && value.text().find('\n') != std::string_view::npos;
  }

  std::string scalar(Value value) const {
    return for_people_ ? outline_scalar(value) : yaml_scalar(value);
  }

  void write_key(Value key, size_t indent) {
    std::string text = scalar(key);
    if (!for_people_ && (text.starts_with('{') || text.starts_with('['))) {
      text = json_for_yaml(Value::trusted(Packer().string(text).bytes()));
    }
    const bool simple = for_people_ || text.size() <= kLongestSimpleKey;
    text_ += simple ? concat(text, ":") : concat("? ", text, "\n", std::string(indent, ' '), ":");
  }

  bool for_people_;
  const EachPiece& each_;
  std::string text_;
};

}  // namespace

void write_yaml(Value value, const EachPiece& each) {
  Writer writer(false, each);
  writer.write(value, 0);
  writer.flush();
}

void write_outline(Value value, size_t indent, const EachPiece& each) {
  if (!value) return;
  each(std::string(indent, ' '));
  Writer writer(true, each);
  writer.write(value, indent);
  writer.flush();
}

std::string outline_of(Value value) {
  std::string text;
  write_outline(value, 0, [&text](std::string_view piece) { text += piece; });
  return text;
}

}  // namespace jobcache::cli
