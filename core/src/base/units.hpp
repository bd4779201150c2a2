// Times, durations and sizes as people and Salt write them. All times are UTC.
#pragma once

#include <jobcache/job.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace jobcache {

// By how much the clocks of two masters are allowed to differ.
inline constexpr Duration kClockSkew = 5 * kMinute;

Time system_time();
Time steady_time();  // For deadlines and budgets; its zero means nothing.

std::string jid_of(Time time);                      // 20261225084501661122
std::optional<Time> time_of_jid(std::string_view);  // Also with unique_jid's "_<pid>".

std::string salt_time(Time time);  // 2026, Dec 25 08:45:01.661122
std::string iso_time(Time time);   // 2026-12-25T08:45:01.661122Z

// Salt's form, or ISO 8601 from a date alone up to fractions and an offset.
std::optional<Time> parse_time(std::string_view text);

// "90" (seconds), "1.5s", "250ms", "5m", "2h", "30d", "1w", "1h30m".
std::optional<Duration> parse_duration(std::string_view text);
std::string duration_text(Duration duration);  // Its two largest units: "1h 30m".

// "4096", "500MB" (powers of 1000), "10GiB" or "10G" (powers of 1024).
std::optional<int64_t> parse_size(std::string_view text);
std::string size_text(int64_t bytes);  // "1.5 MiB"

}  // namespace jobcache
