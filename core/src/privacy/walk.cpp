#include "privacy/walk.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "privacy/clues.hpp"
#include "privacy/functions.hpp"
#include "privacy/mask.hpp"
#include "privacy/rules.hpp"
#include "privacy/texts.hpp"
#include "salt/outcome.hpp"

namespace jobcache {
namespace {

using Type = Value::Type;

// A message's own fields. The first say which job it is of and how it ended, and stay as they are.
// The others are never masked for their names, but what they hold may be.
constexpr std::string_view kIdentifying[] = {"jid",     "id",     "fun",     "tgt",    "Minions",
                                             "minions", "_stamp", "retcode", "success"};
constexpr std::string_view kHolding[] = {"tgt_type", "user", "cmd",      "out",    "return",
                                         "arg",      "ret",  "fun_args", "kwargs", "schedule"};

constexpr std::string_view kSecretHeaders[] = {"authorization", "proxy-authorization", "cookie",
                                               "set-cookie", "x-auth-token"};

bool is_one_of(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

Change text_like(Value value, const std::optional<std::string>& text) {
  if (!text || *text == value.text()) return std::nullopt;
  return (value.is(Type::kBinary) ? Packer().binary(*text) : Packer().string(*text)).take();
}

Change replaced(Value value, std::string_view text) {
  return value.is_text() && value.text() == text ? Change() : Packer().string(text).take();
}

// Keeps the keys and the flags, which tell what was meant and give nothing away.
Change values_masked(Value value) {
  if (value.is(Type::kMap) || value.is(Type::kArray))
    return edit_values(value, [](Value, Value item) { return values_masked(item); });
  const bool is_blank = value.is(Type::kNil) || (value.is_text() && value.text().empty());
  return is_blank || value.is(Type::kBool) ? Change() : replaced(value, kMask);
}

Change own_setting_masked(std::string_view name, Value value) {
  if (name == "redact_text" || name == "options") return replaced(value, kMask);
  if (name != "url" && name != "mirrors") return std::nullopt;
  if (value.is_text()) {
    return holds_mask(value) ? Change() : text_like(value, masked_own_url(value.text()));
  }
  return edit_values(value, [](Value key, Value item) {
    return own_setting_masked(key ? key.text() : "url", item);
  });
}

// jobcache's settings, wherever a message has them by name, as wheel.config.values does.
Change own_settings_masked(std::string_view name, Value value) {
  constexpr std::string_view kFlat = "jobcache.";
  if (name.starts_with(kFlat)) return own_setting_masked(name.substr(kFlat.size()), value);
  if (name != "jobcache") return std::nullopt;
  return edit_values(value,
                     [](Value key, Value item) { return own_setting_masked(key.text(), item); });
}

// The passwords that `function` takes by their place among its arguments.
Change positions_masked(Value function, Value arguments) {
  if (function.is(Type::kArray)) {
    auto names = function.items();
    return edit_values(arguments, [&names](Value, Value own) {
      if (!(names != names.end())) return Change();
      const Value name = *names;
      ++names;
      return positions_masked(name, own);
    });
  }
  std::string_view name = function.text();
  const bool is_caller = calls_another(name);
  if (name.starts_with("runner.")) name.remove_prefix(name.find('.') + 1);
  auto secret = secret_arguments_of(name);
  if (!secret && !is_caller) return std::nullopt;
  size_t next = 0;
  return edit_values(arguments, [&](Value, Value argument) -> Change {
    const size_t place = next++;
    // A caller passes arguments on in many shapes, so all that follow the name are masked.
    if (!secret && secret_arguments_of(argument.text())) secret = {place + 1, true};
    if (!secret || place < secret->first) return std::nullopt;
    if (secret->and_rest) return values_masked(argument);
    constexpr int64_t kLargestId = 65535;  // On Linux, user.add has a uid where Windows has one.
    const bool is_other = argument.is(Type::kMap) || argument.integer_or(INT64_MAX) <= kLargestId;
    return place > secret->first || is_other ? Change() : values_masked(argument);
  });
}

// Where in a message a value is.
struct Within {
  bool top = false;        // It is the message.
  bool answer = false;     // A function's own answer or arguments, which hold no load.
  bool arguments = false;  // Of any call.
  bool step = false;       // Of an orchestration.
  std::string_view state;  // Its key, if it is a state.
};

class SecretWalk {
 public:
  SecretWalk(Value message, Value result, bool is_event, bool passwords, const Options& options)
      : message_(message.bytes()),
        result_(result),
        is_event_(is_event),
        passwords_(passwords),
        options_(options) {
    for (const std::string& glob : options.redact) globs_.push_back(lowered(glob));
    const auto is_held = [&](const std::string& secret) { return holds_text(message, secret); };
    reads_all_ = is_event || !globs_.empty() || !options.redact_text.empty() ||
                 std::ranges::any_of(options.secrets, is_held);
    if (!reads_all_) clue_ = find_clue(message_, 0).at;
  }

  Change edit(Value value, Within within) {
    if (value.is_text()) return text_like(value, masked_text(value.text(), options_, passwords_));
    if (value.is(Type::kMap)) return edit_map(value, within);
    within.top = false;
    within.state = {};
    return edit_values(value, [&](Value, Value item) {
      if (!needs_look(item.bytes(), within)) return Change();
      return item.is_text() ? edit_argument(item, within) : edit(item, within);
    });
  }

 private:
  // The parts must be asked about in their order.
  bool needs_look(std::string_view part, const Within& within) {
    if (reads_all_ || within.arguments || within.step) return true;
    const size_t start = part.data() - message_.data();
    if (clue_ < start) clue_ = find_clue(message_, start).at;
    return clue_ < start + part.size();
  }

  Value take(std::string_view& rest) const {
    if (rest.data() != result_.bytes().data()) return Value::take(rest);
    rest.remove_prefix(result_.bytes().size());
    return result_;
  }

  // What stands for the results in this map, if it is a state or a call whose results are withheld.
  std::string_view marker_for(Value map, const Within& within, bool is_lone_state) const {
    Call call{.is_step = !is_lone_state};
    if (is_lone_state || !within.state.empty()) {
      call.functions = functions_called_by(within.state, map);
      const bool failed = map["result"].boolean() == false;
      if (failed || !is_lone_state) call.succeeded = !failed;
    } else if (!within.top && (within.step || (is_event_ && !within.answer))) {
      call.functions = map["fun"].texts();  // As salt.parallel_runners has a runner's answer.
    }
    if (call.functions.empty()) return {};
    return treatment_of(call, options_.rules, passwords_).marker;
  }

  Change edit_map(Value map, Within within) {
    const bool is_lone_state = is_event_ && within.state.empty() && map["__run_num__"];
    const bool is_state = is_lone_state || !within.state.empty();
    const bool is_step = within.state.starts_with("salt_|-");
    const std::string_view marker = marker_for(map, within, is_lone_state);
    const bool is_load = is_event_ ? !within.answer && map["fun"] : within.top;
    bool has_credentials = false;
    within.step |= is_step || is_lone_state;

    Splice splice(map);
    std::set<std::string> masked_keys;
    Value function;
    std::string_view rest = map.bytes();
    for (size_t left = Value::take_token(rest).size(); left > 0; --left) {
      if (!within.top && marker.empty() && !needs_look(rest, within)) break;
      const Value key = take(rest);
      const Value value = take(rest);
      const std::string_view name = key.text();
      if (name == "fun") function = value;
      if (within.top && is_one_of(kIdentifying, name)) continue;
      has_credentials |= is_load && (name == "key" || name == "token");

      const bool key_has_clue = needs_look(key.bytes(), within);
      if (key_has_clue && key.is_text() && !within.top)
        splice.replace(key, edit_key(key, masked_keys));
      if (!marker.empty() && name == (is_state ? "comment" : "return") && !is_step) {
        splice.replace(value, replaced(value, marker));
      } else if (!marker.empty() && is_state && name == "changes" && value.size() > 0) {
        const std::string changes = Packer().map(1).string("ret").string(marker).take();
        if (changes != value.bytes()) splice.replace(value, changes);
      } else if (key_has_clue || needs_look(value.bytes(), within)) {
        Change change = edit_entry(key, value, within);
        const Value now = change ? Value::trusted(*change) : value;
        Change more;
        if (is_load && name == "kwargs") more = without_keys(now, {"token", "password"});
        if (passwords_ && (name == "arg" || name == "fun_args") && now.size() > 0)
          more = positions_masked(function ? function : map["fun"], now);
        splice.replace(value, more ? more : change);
      }
    }
    Change change = splice.take();
    const auto remove = [&](std::initializer_list<std::string_view> names) {
      if (Change less = without_keys(change ? Value::trusted(*change) : map, names))
        change = std::move(less);
    };
    if (has_credentials) remove({"key", "token"});
    if (is_lone_state && !marker.empty()) remove({"name"});
    return change;
  }

  // `within` is where the map is.
  Change edit_entry(Value key, Value value, Within within) {
    const std::string_view name = key.text();
    const bool is_state = is_state_key(name);
    if (key.is_text() && !is_state && !(within.top && is_one_of(kHolding, name))) {
      if (is_redacted(name) || (is_event_ && is_one_of(kSecretHeaders, lowered(name))))
        return replaced(value, kMask);
      if (passwords_ && within.arguments && is_secret_argument(name)) return values_masked(value);
      if (passwords_ && value.is_text() && is_secret_name(name, false) &&
          !is_harmless(value.text())) {
        return replaced(value, kMask);
      }
      if (Change settings = own_settings_masked(name, value)) {
        // They lie outside the message now, so they get a walk of their own.
        const Value masked = Value::trusted(*settings);
        Change more = SecretWalk(masked, {}, false, passwords_, options_).edit(masked, {});
        return more ? more : settings;
      }
    }
    const bool is_call = name == "arg" || name == "fun_args";
    within.top = false;
    within.state = is_state ? name : std::string_view();
    within.answer |= is_call || name == "return";
    within.arguments |= is_call || name == "args" || name == "kwarg" || name.ends_with("kwargs") ||
                        name == "__pub_arg";
    return is_call && value.is_text() ? edit_argument(value, within) : edit(value, within);
  }

  // A state's key keeps its four parts, whatever a pattern would swallow. Keys that differed only
  // in a secret stay distinct, or a reader would drop all but one.
  Change edit_key(Value key, std::set<std::string>& taken) const {
    std::string masked;
    std::string_view rest = key.text();
    while (true) {
      const size_t end = rest.find("_|-");
      const std::string_view part = rest.substr(0, end);
      const auto changed = masked_text(part, options_, passwords_);
      masked += changed ? *changed : part;
      if (end == std::string_view::npos) break;
      masked += "_|-";
      rest.remove_prefix(end + 3);
    }
    if (masked == key.text()) return std::nullopt;
    while (!taken.insert(masked).second) masked.insert(masked.find('*'), "*");
    return text_like(key, masked);
  }

  // A text that the minion may take for name=value.
  Change edit_argument(Value argument, const Within& within) {
    const std::string_view text = argument.text();
    if (const size_t equals = text.find('='); equals != std::string_view::npos) {
      const std::string_view name = text.substr(0, equals);
      const bool is_name =  // Unlike that in `PGPASSWORD=x psql`.
          name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
      const std::string_view value = text.substr(equals + 1);
      if (is_redacted(name) || spells_redacted_key(value) ||
          (passwords_ && within.arguments && is_name && is_secret_argument(name) &&
           !is_harmless(value))) {
        const std::string masked = concat(name, "=", kMask);
        return text_like(argument, masked_text(masked, options_, passwords_).value_or(masked));
      }
    }
    return edit(argument, within);
  }

  // `grep` is how an operator looks for a secret that got in.
  static bool is_secret_argument(std::string_view name) {
    return name == "pillar" || name == "grep" || is_secret_name(name, true) ||
           is_one_of(kSecretHeaders, lowered(name));
  }

  bool is_redacted(std::string_view name) const {
    return !globs_.empty() && any_glob_matches(globs_, lowered(name));
  }

  // Whether text like {"db": {"password": "x"}}, which the minion will parse, has such a key.
  bool spells_redacted_key(std::string_view text) const {
    if (globs_.empty() || text.find('{') == std::string_view::npos) return false;
    for (size_t colon = 0; (colon = text.find(':')) != std::string_view::npos;) {
      std::string_view name = text.substr(0, colon);
      name = name.substr(0, name.find_last_not_of("\"' ") + 1);
      if (is_redacted(name.substr(name.find_last_of("\"' {,") + 1))) return true;
      text.remove_prefix(colon + 1);
    }
    return false;
  }

  const std::string_view message_;
  const Value result_;
  const bool is_event_;
  const bool passwords_;
  const Options& options_;
  std::vector<std::string> globs_;  // Of `redact`.
  bool reads_all_;                  // No clue would lead to what must be found.
  size_t clue_ = 0;                 // The offset of the next.
};

}  // namespace

Change without_secrets(Value message, Value result, bool is_event, bool passwords,
                       const Options& options) {
  return SecretWalk(message, result, is_event, passwords, options).edit(message, {.top = true});
}

}  // namespace jobcache
