#include "salt/target.hpp"

#include <algorithm>

#include "base/sorting.hpp"
#include "base/text.hpp"

namespace jobcache {
namespace {

void add_names(std::string_view commas, std::vector<std::string>& names) {
  for (const std::string_view name : split(commas, ',')) {
    if (!name.empty()) names.emplace_back(name);
  }
}

// A compound target, such as "( L@a,b or web* ) and not G@os:Debian". Nodegroups arrive as these.
class Compound {
 public:
  explicit Compound(std::span<const std::string> target) : text_(join(target, " ")) {
    std::ranges::replace_if(
        text_, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
    for (const std::string_view text : split(text_, ' ')) {
      if (text.empty()) continue;
      Word& word = words_.emplace_back(Word{text});
      if (text.starts_with("L@")) add_names(text.substr(2), word.names);
      sort_distinct(word.names);
    }
  }

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const Word& word : words_) all.insert(all.end(), word.names.begin(), word.names.end());
    return all;
  }

  // Whatever its grains and pillar may be.
  bool surely_matches(const std::string& name) {
    next_ = 0;
    return either(name, 0) == kYes;
  }

 private:
  enum Match { kNo, kPerhaps, kYes };  // So `and` is the least of two, and `or` the greatest.
  static constexpr int kDeepest = 200;

  struct Word {
    std::string_view text;
    std::vector<std::string> names;
  };

  bool is_next(std::string_view text) const {
    return next_ < words_.size() && words_[next_].text == text;
  }
  bool take(std::string_view text) { return is_next(text) && ++next_ > 0; }

  Match either(const std::string& name, int depth) {
    Match match = both(name, depth);
    while (take("or")) match = std::max(match, both(name, depth));
    return match;
  }

  Match both(const std::string& name, int depth) {
    Match match = term(name, depth);
    // Salt reads "a not b" as "a and not b".
    while (take("and") || (is_next("not") && depth < kDeepest)) {
      match = std::min(match, term(name, depth));
    }
    return match;
  }

  Match term(const std::string& name, int depth) {
    if (next_ == words_.size() || depth >= kDeepest) return kPerhaps;
    if (take("not")) return static_cast<Match>(kYes - term(name, depth + 1));
    if (take("(")) {
      const Match match = either(name, depth + 1);
      take(")");
      return match;
    }
    const auto& [text, names] = words_[next_++];
    if (text.starts_with("L@")) return std::ranges::binary_search(names, name) ? kYes : kNo;
    if (text.substr(0, 3).find('@') != std::string_view::npos) return kPerhaps;
    return glob_matches(text, name) ? kYes : kNo;
  }

  std::string text_;
  std::vector<Word> words_;
  size_t next_ = 0;
};

}  // namespace

std::vector<std::string> names_in_target(std::string_view type,
                                         std::span<const std::string> target) {
  std::vector<std::string> names;
  if (type == "compound") names = Compound(target).names();
  if (type == "list" && target.size() == 1) add_names(target[0], names);
  if (type == "list" && target.size() > 1) names.assign(target.begin(), target.end());
  std::erase(names, "");
  sort_distinct(names);
  return names;
}

std::vector<std::string> dropped_names(std::string_view type, std::span<const std::string> target,
                                       std::span<const std::string> listed) {
  std::vector<std::string> names = names_in_target(type, target);
  // An id may hold a comma itself.
  if (type == "list" && target.size() == 1 && std::ranges::binary_search(listed, target[0])) {
    return {};
  }
  std::erase_if(names,
                [&](const std::string& name) { return std::ranges::binary_search(listed, name); });
  if (type == "compound" && !names.empty()) {
    Compound compound(target);
    std::erase_if(names, [&](const std::string& name) { return !compound.surely_matches(name); });
  }
  return names;
}

}  // namespace jobcache
