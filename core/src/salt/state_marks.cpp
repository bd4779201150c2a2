#include "salt/state_marks.hpp"

#include "base/hash.hpp"
#include "base/text.hpp"

namespace jobcache {
namespace {

constexpr std::string_view kBetween = "_|-";

}  // namespace

StateKey::StateKey(std::string_view key, Value fields) : id(key) {
  const size_t first = key.find(kBetween);
  const size_t last = key.rfind(kBetween);
  if (first == last) return;
  module = key.substr(0, first);
  function = key.substr(last + kBetween.size());
  id = key.substr(first + kBetween.size(), last - first - kBetween.size());
  size_t middle = id.find(kBetween);
  if (middle != id.rfind(kBetween)) {
    const std::string_view own = fields["__id__"].text();
    if (id.starts_with(concat(own, kBetween))) middle = own.size();
  }
  if (middle != std::string_view::npos) {
    name = id.substr(middle + kBetween.size());
    id = id.substr(0, middle);
  }
}

std::string StateKey::full_function() const { return concat(module, ".", function); }

std::string_view name_of(StateResult result) {
  constexpr std::string_view kResults[] = {"ok", "pending", "changed", "failed"};
  return kResults[static_cast<size_t>(result)];
}

StateId state_id_of(std::string_view key, Value fields) {
  const StateKey parts(key, fields);
  const std::string_view module_and_id = key.substr(0, parts.id.end() - key.begin());
  const std::string_view function = key.substr(key.rfind(kBetween));
  return state_in(hash(module_and_id, hash(function, hash(fields["__sls__"].text()))));
}

}  // namespace jobcache
