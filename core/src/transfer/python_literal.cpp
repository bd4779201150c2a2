#include "transfer/python_literal.hpp"

#include <boost/nowide/utf/utf.hpp>
#include <charconv>
#include <iterator>

#include "base/packer.hpp"

namespace jobcache {
namespace {

// Reads what repr() gives for the types that msgpack has. Each step returns false if the text is
// something else.
class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : rest_(text) {}

  bool whole(Packer& out, int64_t depth) { return value(out, depth) && rest_.empty(); }

 private:
  bool skip(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  bool value(Packer& out, int64_t depth) {
    if (skip("{")) return items("}", out, depth);
    if (skip("[")) return items("]", out, depth);
    if (skip("(")) return items(")", out, depth);
    if (skip("None")) {
      out.nil();
    } else if (const bool truth = skip("True"); truth || skip("False")) {
      out.boolean(truth);
    } else {
      const bool is_bytes = skip("b");
      return rest_.starts_with('\'') || rest_.starts_with('"') ? quoted(is_bytes, out)
                                                               : !is_bytes && number(out);
    }
    return true;
  }

  bool items(std::string_view close, Packer& out, int64_t depth) {
    if (depth == 0) return false;
    const bool is_dict = close == "}";
    Packer inside;
    size_t count = 0;
    for (; !skip(close); ++count) {
      if (count > 0 && !skip(", ")) return false;
      if (!value(inside, depth - 1)) return false;
      if (is_dict && !(skip(": ") && value(inside, depth - 1))) return false;
      if (rest_.starts_with(",)")) skip(",");  // A tuple of one.
    }
    (is_dict ? out.map(count) : out.array(count)).raw(inside.bytes());
    return true;
  }

  bool number(Packer& out) {
    const std::string_view digits = rest_.substr(0, rest_.find_first_of(",:)]}"));
    rest_.remove_prefix(digits.size());
    const auto is_a = [digits](auto& number) {
      const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
      return error == std::errc() && end == digits.end();
    };
    if (int64_t integer = 0; is_a(integer)) {
      out.integer(integer);
    } else if (uint64_t large = 0; is_a(large)) {
      out.unsigned_integer(large);
    } else if (double real = 0; is_a(real)) {
      out.number(real);
    } else {
      return false;
    }
    return true;
  }

  bool quoted(bool is_bytes, Packer& out) {
    const std::string_view quote = rest_.substr(0, 1);
    skip(quote);
    std::string text;
    while (!skip(quote)) {
      if (rest_.empty()) return false;
      if (!skip("\\")) {
        text += rest_[0];
        rest_.remove_prefix(1);
      } else if (!escape(is_bytes, text)) {
        return false;
      }
    }
    is_bytes ? out.binary(text) : out.text(text);
    return true;
  }

  bool escape(bool is_bytes, std::string& text) {
    constexpr std::pair<std::string_view, char> kLetters[] = {
        {"\\", '\\'}, {"'", '\''}, {"n", '\n'}, {"r", '\r'}, {"t", '\t'}};
    for (const auto& [letter, meant] : kLetters) {
      if (!skip(letter)) continue;
      text += meant;
      return true;
    }
    const size_t width = skip("x") ? 2 : skip("u") ? 4 : skip("U") ? 8 : 0;
    const std::string_view digits = rest_.substr(0, width);
    uint32_t code = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), code, 16);
    if (error != std::errc() || end != digits.end()) return false;
    rest_.remove_prefix(digits.size());
    if (is_bytes) {
      text += static_cast<char>(code);
    } else if (boost::nowide::utf::is_valid_codepoint(code)) {
      boost::nowide::utf::utf_traits<char>::encode(code, std::back_inserter(text));
    } else {
      return false;
    }
    return true;
  }

  std::string_view rest_;
};

}  // namespace

std::string from_python(std::string_view text, int64_t max_depth) {
  const bool may_be_literal = text.starts_with('{') || text.starts_with('[') || text == "True" ||
                              text == "False" || text == "None";
  Packer out;
  if (may_be_literal && LiteralReader(text).whole(out, max_depth)) return out.take();
  return Packer().text(text).take();
}

}  // namespace jobcache
