#pragma once

#include <stdexcept>
#include <string>

namespace jobcache {

// What every operation throws. The message names the cause and the cure, and holds no password.
class Error : public std::runtime_error {
 public:
  enum Code {
    kInvalid = 2,      // Wrong input or configuration.
    kUnknownJob = 4,   // The store answered, and has no such job.
    kUnavailable = 5,  // The store did not answer; trying later may work.
    kFailed = 6,       // The store refused: a full disk, no permission, a newer format.
  };

  Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  Code code() const { return code_; }

 private:
  Code code_;
};

}  // namespace jobcache
