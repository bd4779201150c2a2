#include "privacy/credentials.hpp"

#include <algorithm>
#include <cctype>

#include "base/packer.hpp"
#include "base/text.hpp"
#include "privacy/splice.hpp"
#include "salt/outcome.hpp"

namespace jobcache {
namespace {

using Type = Value::Type;

// What says which job a message is of and how it ended, and what merely holds other fields.
constexpr std::string_view kSpared[] = {
    "jid",    "id",     "fun", "tgt", "tgt_type", "user",   "cmd",      "out",
    "_stamp", "return", "arg", "ret", "fun_args", "kwargs", "schedule", "Minions"};

std::string lowered(std::string_view text) {
  std::string out(text);
  for (char& letter : out) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return out;
}

class Redactor {
 public:
  explicit Redactor(std::span<const std::string> globs) {
    for (const std::string& glob : globs) globs_.push_back(lowered(glob));
  }

  Change edit(Value container, bool top_level) const {
    return edit_values(container, [&](Value key, Value value) -> Change {
      if (!key && value.is_text()) return edit_argument(value);
      const std::string_view name = key.text();
      if (top_level) {
        // Of several functions, these two are maps by the functions' names.
        if (name == "retcode" || name == "success") return std::nullopt;
        if ((name == "arg" || name == "fun_args") && value.is_text()) return edit_argument(value);
      }
      const bool spared = top_level && std::ranges::find(kSpared, name) != std::end(kSpared);
      if (key.is_text() && !spared && !is_state_key(name) && is_secret(name)) {
        return Packer().string(kMask).take();
      }
      return edit(value, false);
    });
  }

 private:
  bool is_secret(std::string_view name) const { return any_glob_matches(globs_, lowered(name)); }

  // Whether text like {"db": {"password": "x"}}, which the minion will parse, has a secret key.
  bool spells_secret_key(std::string_view text) const {
    if (text.find('{') == std::string_view::npos) return false;
    for (size_t colon = 0; (colon = text.find(':')) != std::string_view::npos;) {
      std::string_view name = text.substr(0, colon);
      name = name.substr(0, name.find_last_not_of("\"' ") + 1);
      if (is_secret(name.substr(name.find_last_of("\"' {,") + 1))) return true;
      text.remove_prefix(colon + 1);
    }
    return false;
  }

  Change edit_argument(Value argument) const {
    const std::string_view text = argument.text();
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) return std::nullopt;
    if (!is_secret(text.substr(0, equals)) && !spells_secret_key(text.substr(equals + 1))) {
      return std::nullopt;
    }
    const std::string masked = concat(text.substr(0, equals + 1), kMask);
    return (argument.is(Type::kString) ? Packer().string(masked) : Packer().binary(masked)).take();
  }

  std::vector<std::string> globs_;
};

}  // namespace

Change without_keys(Value map, std::initializer_list<std::string_view> names) {
  MapPacker kept;
  for (const auto& [key, value] : map.entries()) {
    if (std::ranges::find(names, key.text()) == names.end()) kept.keyed(key).value(value);
  }
  return !map.is(Type::kMap) || kept.size() == map.size() ? Change() : kept.take();
}

Change without_credentials(Value load) {
  Change outer = without_keys(load, {"key", "token"});
  Change inner = edit_values(outer ? Value::trusted(*outer) : load, [](Value key, Value value) {
    return key.text() == "kwargs" ? without_keys(value, {"token", "password"}) : Change();
  });
  return inner ? inner : outer;
}

Change event_without_credentials(Value data) {
  // A function's own answer and arguments are its own, whatever they look like.
  Change inner = edit_values(data, [](Value key, Value value) {
    const std::string_view name = key.text();
    const bool own = name == "return" || name == "arg" || name == "fun_args";
    return own ? Change() : event_without_credentials(value);
  });
  if (!data["fun"]) return inner;
  Change outer = without_credentials(inner ? Value::trusted(*inner) : data);
  return outer ? outer : inner;
}

Change redacted(Value message, std::span<const std::string> globs) {
  return globs.empty() ? Change() : Redactor(globs).edit(message, true);
}

}  // namespace jobcache
