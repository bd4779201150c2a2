// Prometheus' text format.
#pragma once

#include <string>
#include <string_view>

#include "output.hpp"

namespace jobcache::cli {

// Names get the prefix "jobcache_". The series of one gauge must follow each other.
class Gauges {
 public:
  explicit Gauges(Output& output) : output_(output) {}

  void add(std::string_view name, std::string_view help, int64_t value, std::string_view label = {},
           std::string_view label_value = {});

  // So that a file which is no longer renewed can be told from good news.
  void add_time_of_writing(std::string_view command);

 private:
  Output& output_;
  std::string last_name_;
};

}  // namespace jobcache::cli
