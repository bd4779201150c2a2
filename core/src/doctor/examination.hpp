// What the doctor's checks share. Each check adds its findings, and throws only where it says so.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <jobcache/setup.hpp>
#include <optional>
#include <string>

#include "base/value.hpp"

namespace jobcache {

struct Examination {
  void say(std::string check, Diagnosis::Status status, std::string message) {
    report.findings.push_back({std::move(check), status, std::move(message)});
  }

  // An Error of `step` becomes a finding.
  template <class Step>
  bool attempt(const char* check, const Step& step) {
    try {
      step();
      return true;
    } catch (const Error& error) {
      report.unreachable = report.unreachable || error.code() == Error::kUnavailable;
      say(check, Diagnosis::kProblem, error.what());
      return false;
    }
  }

  // Whether it lies in a cachedir that Salt has yet to make.
  bool is_left_to_salt(const std::string& path) const;

  Options options;
  Value config;      // The master's; absent if only a URL is given.
  std::string user;  // Whose rights the process has.
  DoctorReport report;
};

inline bool may_access(const std::string& path, int mode) {
  return faccessat(AT_FDCWD, path.c_str(), mode, AT_EACCESS) == 0;
}

// What is wrong with its settings, as check_settings() reports it.
std::optional<std::string> problem_with(const Mirror& mirror, const Options& options);

// These two throw if the store or the spool cannot be used at all.
void check_store(Examination& exam);
void check_spools(Examination& exam);

void check_mirrors(Examination& exam);  // Sends them nothing.
void check_disks(Examination& exam);

}  // namespace jobcache
