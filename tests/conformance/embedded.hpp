// Tests that run on both of the backends that keep their own files.
#pragma once

#include <gtest/gtest.h>

#include <fstream>
#include <map>

#include "conformance/samples.hpp"
#include "conformance/subject.hpp"
#include "scratch.hpp"

#define JOBCACHE_ON_EMBEDDED_BACKENDS(Suite)                           \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("file", "sqlite"), \
                           [](const auto& each) { return each.param; })

namespace jobcache::conformance {

using Files = std::map<std::string, std::string>;  // By path.

class Embedded : public testing::TestWithParam<std::string> {
 protected:
  bool is_sqlite() const { return GetParam() == "sqlite"; }

  Options options(Time now = kNoon) const {
    return {
        .url = scratch_.url(GetParam()), .timeout = 30 * kSecond, .master = "m1", .clock = [now] {
          return now;
        }};
  }

  Lines findings() const { return Subject(options()).store().examine(JOBCACHE_EXAMINE_VERIFY); }

  // Without SQLite's index of its log, which every first user of the store writes anew.
  Files files() const {
    Files found;
    for (const auto& entry : std::filesystem::directory_iterator(scratch_.folder())) {
      if (entry.path().string().ends_with("-shm")) continue;
      std::string& bytes = found[entry.path()] = std::string(entry.file_size(), '\0');
      std::ifstream(entry.path()).read(bytes.data(), std::ssize(bytes));
    }
    return found;
  }

  void restore(const Files& wanted) const {
    for (const auto& entry : std::filesystem::directory_iterator(scratch_.folder())) {
      std::filesystem::remove(entry.path());
    }
    for (const auto& [path, bytes] : wanted) std::ofstream(path) << bytes;
  }

  Scratch scratch_;
};

// What a call fails with; empty if it succeeds.
inline std::optional<Error> error_of(const std::function<void()>& call) {
  try {
    call();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

}  // namespace jobcache::conformance
