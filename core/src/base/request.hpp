// The arguments of a question or a command, checked against its parameters.
#pragma once

#include <jobcache/ask.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/value.hpp"

namespace jobcache {

class Request {
 public:
  enum Spelling { kOfPrograms, kOfCommand };  // How errors name it: 'older_than' or --older-than.

  // Throws kInvalid for an argument that is unknown, missing or wrong, so the rest never do. Ages
  // count back from `now`. The parameters and the arguments must outlive it.
  Request(const std::vector<Parameter>& parameters, Value arguments, Time now,
          Spelling spelling = kOfPrograms);

  Value arguments() const { return arguments_; }
  Value operator[](std::string_view name) const;  // Absent if it was not given, or is nil.

  bool flag(std::string_view name) const;
  std::optional<std::string> text(std::string_view name) const;  // An integer gives its digits.
  std::vector<std::string> texts(std::string_view name) const;   // Of kTexts and kNames.
  std::vector<std::pair<std::string, std::string>> pairs(std::string_view name) const;
  std::optional<int64_t> count(std::string_view name) const;
  std::optional<Duration> duration(std::string_view name) const;  // Of kDuration and kRetention.
  std::optional<Time> time(std::string_view name) const;

 private:
  const Parameter& parameter(std::string_view name) const;
  std::string spelt(std::string_view name) const;
  Error wrong(std::string_view name, std::string_view expected) const;

  const std::vector<Parameter>& parameters_;
  Value arguments_;
  Time now_;
  Spelling spelling_;
};

std::string command_spelling(const Parameter& parameter);  // "--older-than", or "JID".

inline Exit exit_of_listing(bool partial) { return partial ? Exit::kUnreachable : Exit::kFine; }

}  // namespace jobcache
