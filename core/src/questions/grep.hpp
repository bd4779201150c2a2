// Searches jobs' arguments and returns for a text.
#pragma once

#include <jobcache/ask.hpp>
#include <string>

#include "base/value.hpp"
#include "storage/storage.hpp"

namespace jobcache {

class Grep {
 public:
  Grep(Storage& storage, std::string text, const Reply& reply)
      : storage_(storage), text_(std::move(text)), reply_(reply) {}

  bool operator()(const JobRecord& record);
  bool partial() const { return partial_; }

 private:
  bool is_in(Value value) const;
  bool is_in_arguments(const std::string& jid);

  Storage& storage_;
  std::string text_;
  const Reply& reply_;
  int64_t searched_ = 0;
  bool partial_ = false;
};

}  // namespace jobcache
