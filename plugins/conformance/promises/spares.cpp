// Spares: second copies that a store keeps apart from its facts.
#include "conformance/promises/promises.hpp"

namespace jobcache::conformance {
namespace {

void a_spare_comes_back_until_it_is_replaced_or_removed(Subject& subject) {
  Store& store = subject.store();
  if (!store.keeps_spares()) throw Skip("the plugin has no slots for spares");
  const auto expect_spare = [&](const std::string& name, const std::string& bytes) {
    const std::vector<std::string> copies = store.read_spare(name);
    expect(bytes.empty() || !copies.empty(), "spare " + name, "a copy", "none");
    for (const std::string& copy : copies)
      expect(copy == bytes, "spare " + name, shown(bytes), shown(copy));
  };
  const std::string large = std::string(300'000, '\0') + "\xff'";
  store.put_spare("0a", "first");
  store.put_spare("0b", large);
  store.put_spare("0a", "2nd");
  store.close();
  expect_spare("0a", "2nd");
  expect_spare("0b", large);
  expect_in_any_order("the names of the spares", {"0a", "0b"}, store.list_spares());
  for (const char* name : {"0a", "0b", "0c"}) store.put_spare(name, {});
  expect_spare("0a", {});
  expect_in_any_order("the names of the spares after removing them", {}, store.list_spares());
}

}  // namespace

std::vector<Promise> spare_promises() {
  return {JOBCACHE_PROMISE(a_spare_comes_back_until_it_is_replaced_or_removed)};
}

}  // namespace jobcache::conformance
