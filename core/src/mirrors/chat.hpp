// People read a chat, so it gets fewer messages about minions than a program does: one for all that
// changed alike, and none for a minion that keeps changing back and forth. One minion's changes are
// never posted out of order.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "mirrors/minion_news.hpp"

namespace jobcache {

bool is_chat(const Mirror& mirror);

class Chat {
 public:
  explicit Chat(Value memory);  // What packed() gave, or nothing.
  std::string packed() const;

  // What to post now, of `news` and of what was held back before. The `data` of each also has
  // `minions` and `remark`. Without `may_hold`, nothing stays held.
  std::vector<MinionNews> posts(std::vector<MinionNews> news, Time now, bool may_hold);

  std::vector<MinionNews*> held();

 private:
  // One minion's changes in one subject.
  struct Swings {
    int64_t count = 0;  // Without a steady spell between them.
    Time last = 0;
  };
  // A cause that was posted lately. Once it has hit several minions, further ones are held.
  struct Wave {
    Time time = 0;
    uint64_t only_on = 0;  // The hash of its one minion, or 0.
  };
  struct Held {
    MinionNews news;
    bool flaps = false;  // If not, its cause has just been posted.
  };
  struct Post {
    MinionNews news;
    std::vector<std::string> minions;
    std::string remark;
  };

  bool is_due(const Held& held, Time now) const;
  void take(MinionNews news, Time now);
  void release(std::vector<Held>& held, size_t count, Time now);
  void post(MinionNews news, std::string remark, Time now);

  std::map<uint64_t, Swings> swings_;              // By subject.
  std::map<uint64_t, Wave> waves_;                 // By cause.
  std::map<std::string, std::vector<Held>> held_;  // By minion, and in order.

  // During posts().
  std::vector<Post> posts_;
  std::map<std::pair<uint64_t, std::string>, size_t> post_of_cause_;  // And remark.
  std::map<std::string, size_t> last_post_of_minion_;
};

}  // namespace jobcache
