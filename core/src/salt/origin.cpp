#include "salt/origin.hpp"

#include "salt/run_kind.hpp"

namespace jobcache {

Origin origin_told_by(Value message) {
  Value id, target, schedule, function;
  for (const auto& [key, value] : message.entries()) {
    const std::string_view name = key.text();
    if (name == "id") id = value;
    if (name == "tgt") target = value;
    if (name == "schedule") schedule = value;
    if (name == "fun") function = value;
  }
  // A schedule with a returner keeps the minion's own jid, and so gets no target.
  if (id && schedule && !target) return Origin::kScheduled;
  // Salt makes whoever ran a job unasked its target.
  if (!id || target.bytes() != id.bytes()) return Origin::kForeign;
  if (runs_on_master(function.text())) return Origin::kRunner;
  return schedule ? Origin::kScheduled : Origin::kSaltCall;
}

}  // namespace jobcache
