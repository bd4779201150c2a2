#include "mirrors/erasing.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "mirrors/outlets.hpp"
#include "mirrors/sink.hpp"

namespace jobcache {

ErasedCopies erase_copies(Core& core, const std::function<bool(const Fact&)>& concerns,
                          const std::function<void(Store&)>& erase_in, bool dry_run) {
  ErasedCopies erased;
  const auto attempt = [&](std::string_view place, const std::function<void()>& step) {
    try {
      step();
    } catch (const std::runtime_error& error) {
      erased.unreached.push_back(concat(place, ": ", error.what()));
      erased.failed = true;
    }
  };
  const auto is_picked = [&](const Fact& fact) {
    return concerns(fact) || std::ranges::any_of(sources_of(fact), [&](const std::string& jid) {
             return concerns(Fact{.job = jid});
           });
  };
  const auto clear = [&](Spool& spool) {
    if (!spool.exists()) return;
    attempt(concat("the spool of ", spool.label().name), [&] {
      if (!dry_run) spool.take_in_old_spool(INT64_MAX);
      erased.spooled += spool.queue().erase(is_picked, dry_run, erased.unreached);
      if (spool.rejected().exists()) erase_in(spool.rejected());
    });
  };
  // The store's spool comes first, since shipping it fills the sinks' queues.
  core.storage.with_spool(clear);
  for (size_t i = 0; i < core.options.mirrors.size(); ++i) {
    core.storage.with_mirror(i, [&](MirrorQueue& mirror) {
      clear(mirror.spool);
      const std::string& name = mirror.spool.label().name;
      attempt(concat("the mirror ", name), [&] {
        Outlet& outlet = outlet_of(mirror, core.options);
        if (outlet.is_sink())
          return erased.unreached.push_back(
              concat("the mirror ", name, ": a sink keeps what it was sent"));
        if (outlet.store().exists()) erase_in(outlet.store());
        erased.mirrors.push_back(name);
      });
    });
  }
  return erased;
}

}  // namespace jobcache
