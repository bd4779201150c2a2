#pragma once

#include <cstdio>
#include <cstdlib>

// Makes a broken promise a finding, as a crash is.
inline void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}
