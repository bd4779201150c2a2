#include "salt/kills.hpp"

#include "base/json.hpp"
#include "base/text.hpp"

namespace jobcache {

bool kills_jobs(std::string_view function) {
  return function.starts_with("saltutil.kill_") || function.starts_with("saltutil.term_") ||
         function == "saltutil.signal_job";
}

std::vector<std::string> jobs_killed(const Envelope& envelope) {
  std::vector<std::string> jids;
  if (!kills_jobs(envelope.fun.text())) return jids;
  for (const std::string& text : envelope.value.texts()) {
    // "Signal 9 sent to job JID at pid 123". Other signals than these may leave the job running.
    for (const std::string_view signal : {"2", "9", "15"}) {
      const std::string lead = concat("Signal ", signal, " sent to job ");
      const size_t end = text.rfind(" at pid ");
      if (text.starts_with(lead) && end != std::string::npos && end > lead.size()) {
        jids.push_back(text.substr(lead.size(), end - lead.size()));
      }
    }
  }
  return jids;
}

std::optional<SoftKill> soft_kill_in(std::string_view function, Value arguments) {
  if (function != "state.soft_kill") return std::nullopt;
  SoftKill kill;
  const auto take = [&kill](std::string_view name, std::string value) {
    if (name == "jid")
      kill.jid = std::move(value);
    else if (name == "state_id")
      kill.state_id = std::move(value);
  };
  for (const Value argument : arguments.items()) {
    for (const auto& [name, value] : argument.entries()) take(name.text(), text_or_json(value));
    if (argument.is(Value::Type::kMap) || argument.is(Value::Type::kNil)) continue;
    const std::string text = text_or_json(argument);
    if (text.starts_with("jid=") || text.starts_with("state_id=")) {
      take(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
    } else {
      take(kill.jid.empty() ? "jid" : "state_id", text);
    }
  }
  return kill.jid.empty() ? std::nullopt : std::optional(kill);
}

}  // namespace jobcache
