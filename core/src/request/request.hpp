// Questions by name, with msgpack in and out: what jobcache_ask, and so Python and Salt, can reach.
#pragma once

#include <functional>
#include <initializer_list>
#include <jobcache/cache.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"

namespace jobcache {

// A question's arguments. nil counts as not given; a value of the wrong type throws kInvalid.
class Request {
 public:
  explicit Request(Value arguments);

  void allow_only(std::initializer_list<std::string_view> names) const;

  Value operator[](std::string_view name) const;
  std::string required_text(std::string_view name) const;
  std::optional<std::string> text(std::string_view name) const;   // An integer gives its digits.
  std::vector<std::string> texts(std::string_view name) const;    // One, or a list.
  std::optional<int64_t> count(std::string_view name) const;      // Not negative.
  std::optional<Duration> duration(std::string_view name) const;  // Seconds, or text like "5m".
  bool flag(std::string_view name) const;

 private:
  Value arguments_;
};

// Takes one row, as msgpack. It may throw to end the answer.
using RowSink = std::function<void(std::string_view row)>;

struct Question {
  std::string_view name;
  bool (*answer)(Cache& cache, const Request& request, const RowSink& row);  // True if partial.
};

std::span<const Question> salt_questions();      // Salt's returner functions, in Salt's shapes.
std::span<const Question> operator_questions();  // Those of questions.hpp.
std::span<const Question> upkeep_questions();
std::span<const Question> event_questions();

std::string row_of(const DrainReport& report);

bool ask(Cache& cache, std::string_view name, Value request, const RowSink& row);

}  // namespace jobcache
