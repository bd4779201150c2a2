// People read a chat, so it gets fewer messages about minions than a program does: one for all that
// changed alike, and none for a minion that keeps changing back and forth.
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
  // `minions`, and perhaps a `remark`.
  std::vector<MinionNews> posts(std::vector<MinionNews> news, Time now);

 private:
  // One minion's changes in one subject.
  struct Swings {
    int64_t count = 0;  // Without a steady spell between them.
    Time last = 0;
    std::optional<MinionNews> held;  // The latest, once they are damped.
  };
  // A cause that has just been posted.
  struct Wave {
    Time posted = 0;
    std::vector<MinionNews> held;
  };
  struct Post {
    MinionNews news;
    std::vector<std::string> minions;
    std::string remark;
  };

  void take(MinionNews news, Time now);
  void post(MinionNews news, std::string remark);
  void release(Wave& wave);

  std::map<uint64_t, Swings> swings_;  // By subject.
  std::map<uint64_t, Wave> waves_;     // By cause.

  // During posts().
  std::vector<Post> posts_;
  std::map<std::pair<uint64_t, std::string>, size_t> post_of_cause_;  // And remark.
  std::map<std::string, size_t> last_post_of_minion_;
  std::map<std::string, uint64_t> wave_of_minion_;
};

}  // namespace jobcache
