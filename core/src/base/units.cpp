#include "base/units.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <chrono>
#include <cmath>
#include <span>

#include "base/text.hpp"

namespace jobcache {
namespace {

constexpr std::string_view kMonths[] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                        "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};

// The years that have four digits.
constexpr Time kFirstWritten = -62'167'219'200 * kSecond;
constexpr Time kLastWritten = 253'402'300'800 * kSecond - 1;

struct Civil {
  int year = 0, month = 0, day = 0, hour = 0, minute = 0, second = 0, micro = 0;

  static Civil of(Time time) {
    using namespace std::chrono;
    const sys_time<microseconds> moment{
        microseconds(std::clamp(time, kFirstWritten, kLastWritten))};
    const year_month_day date(floor<days>(moment));
    const hh_mm_ss clock(moment - sys_days(date));
    return {static_cast<int>(date.year()),
            static_cast<int>(static_cast<unsigned>(date.month())),
            static_cast<int>(static_cast<unsigned>(date.day())),
            static_cast<int>(clock.hours().count()),
            static_cast<int>(clock.minutes().count()),
            static_cast<int>(clock.seconds().count()),
            static_cast<int>(clock.subseconds().count())};
  }

  std::optional<Time> time() const {
    using namespace std::chrono;
    const auto date = std::chrono::year(year) / month / day;
    if (!date.ok() || year < 1970 || hour > 23 || minute > 59 || second > 59) return std::nullopt;
    const auto moment = sys_days(date) + hours(hour) + minutes(minute) + seconds(second);
    return (moment + microseconds(micro)).time_since_epoch().count();
  }

  // Puts the seven numbers in turn where `form` has runs of zeros, each of the width given.
  std::string text(std::string form) const {
    const std::pair<int, size_t> numbers[] = {{year, 4},   {month, 2},  {day, 2},  {hour, 2},
                                              {minute, 2}, {second, 2}, {micro, 6}};
    size_t at = 0;
    for (auto [number, width] : numbers) {
      while (form[at] != '0') ++at;
      at += width;
      for (size_t digit = 1; digit <= width; ++digit, number /= 10) {
        form[at - digit] = static_cast<char>('0' + number % 10);
      }
    }
    return form;
  }
};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Each step takes something off the front of the text, or says that it is not there.
struct Scanner {
  std::string_view rest;

  bool word(std::string_view wanted) {
    if (!rest.starts_with(wanted)) return false;
    rest.remove_prefix(wanted.size());
    return true;
  }

  bool digits(size_t count, int& number) {
    if (rest.size() < count) return false;
    int read = 0;
    for (const char letter : rest.substr(0, count)) {
      if (!is_digit(letter)) return false;
      read = 10 * read + letter - '0';
    }
    number = read;
    rest.remove_prefix(count);
    return true;
  }

  bool month_name(int& month) {
    for (month = 1; month <= 12; ++month) {
      if (word(kMonths[month - 1])) return true;
    }
    return false;
  }

  bool clock(Civil& civil) {
    if (!digits(2, civil.hour) || !word(":") || !digits(2, civil.minute)) return false;
    if (!word(":")) return true;
    if (!digits(2, civil.second)) return false;
    if (!word(".")) return true;
    int scale = 100'000;
    for (int digit = 0; digits(1, digit); scale /= 10) civil.micro += digit * scale;
    return scale < 100'000;
  }

  bool zone(Duration& offset) {
    const int sign = word("+") ? 1 : word("-") ? -1 : 0;
    if (sign == 0) return word("Z") || rest.empty();
    int hours = 0;
    int minutes = 0;
    if (!digits(2, hours) || ((word(":") || !rest.empty()) && !digits(2, minutes))) return false;
    offset = sign * (hours * kHour + minutes * kMinute);
    return hours < 24 && minutes < 60;
  }

  void spaces() {
    while (word(" ")) {
    }
  }

  std::string letters() {
    std::string out;
    for (; !rest.empty() && std::isalpha(static_cast<uint8_t>(rest[0])); rest.remove_prefix(1)) {
      out += rest[0];
    }
    return out;
  }

  // A number that is not negative, then its unit.
  bool quantity(double& number, std::string& unit) {
    if (rest.empty() || !is_digit(rest[0])) return false;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
    rest.remove_prefix(end - rest.data());
    spaces();
    unit = letters();
    spaces();
    return error == std::errc();
  }
};

struct Unit {
  std::string_view name;
  int64_t worth;
};

// Largest first. Case matters, so that nobody's "1M" for a month becomes a minute.
constexpr Unit kTimeUnits[] = {{"w", 7 * kDay}, {"d", kDay},    {"h", kHour},
                               {"m", kMinute},  {"s", kSecond}, {"ms", kMillisecond}};

// Leaves room to add or subtract times without overflow. A positive amount never rounds to 0, which
// means "for ever" or "no cap".
std::optional<int64_t> whole(double amount) {
  if (amount > 1e18) return std::nullopt;
  return amount > 0 ? std::max<int64_t>(std::llround(amount), 1) : 0;
}

}  // namespace

Time system_time() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
}

Time steady_time() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::microseconds(1);
}

std::string jid_of(Time time) { return Civil::of(time).text("00000000000000000000"); }

std::optional<Time> time_of_jid(std::string_view jid) {
  Scanner in{jid};
  Civil civil;
  const bool digits = in.digits(4, civil.year) && in.digits(2, civil.month) &&
                      in.digits(2, civil.day) && in.digits(2, civil.hour) &&
                      in.digits(2, civil.minute) && in.digits(2, civil.second) &&
                      in.digits(6, civil.micro);
  if (!digits || !(in.rest.empty() || (in.word("_") && !in.rest.empty()))) return std::nullopt;
  return civil.time();
}

std::string salt_time(Time time) {
  const Civil civil = Civil::of(time);
  return civil.text("0000, 00 00 00:00:00.000000").replace(6, 2, kMonths[civil.month - 1]);
}

std::string iso_time(Time time) { return Civil::of(time).text("0000-00-00T00:00:00.000000Z"); }

std::optional<Time> parse_time(std::string_view text) {
  Scanner in{text};
  Civil civil;
  Duration offset = 0;
  if (!in.digits(4, civil.year)) return std::nullopt;
  const bool date = in.word(", ") ? in.month_name(civil.month) && in.word(" ")
                                  : in.word("-") && in.digits(2, civil.month) && in.word("-");
  if (!date || !in.digits(2, civil.day)) return std::nullopt;
  if ((in.word("T") || in.word(" ")) && !(in.clock(civil) && in.zone(offset))) return std::nullopt;
  const auto time = civil.time();
  if (!time || !in.rest.empty() || *time < offset) return std::nullopt;
  if (*time - offset > kLastWritten) return std::nullopt;
  return *time - offset;
}

std::optional<Duration> parse_duration(std::string_view text) {
  Scanner in{text};
  double total = 0;
  double number = 0;
  std::string name;
  do {
    const bool first = in.rest.size() == text.size();
    if (!in.quantity(number, name)) return std::nullopt;
    if (name.empty() && first && in.rest.empty()) name = "s";
    const auto* unit = std::ranges::find(kTimeUnits, name, &Unit::name);
    if (unit == std::end(kTimeUnits)) return std::nullopt;
    total += number * static_cast<double>(unit->worth);
  } while (!in.rest.empty());
  return whole(total);
}

std::string duration_text(Duration duration) {
  if (duration > 0 && duration < kSecond) return concat(duration / kMillisecond, "ms");
  const auto units = std::span(kTimeUnits).subspan(1, 4);
  for (size_t i = 0; i < units.size(); ++i) {
    if (duration < units[i].worth) continue;
    std::string text = concat(duration / units[i].worth, units[i].name);
    const int64_t rest = i + 1 < units.size() ? duration % units[i].worth / units[i + 1].worth : 0;
    return rest == 0 ? text : concat(text, " ", rest, units[i + 1].name);
  }
  return "0s";
}

std::optional<int64_t> parse_size(std::string_view text) {
  Scanner in{text};
  double number = 0;
  std::string unit;
  if (!in.quantity(number, unit) || !in.rest.empty()) return std::nullopt;
  for (char& letter : unit) letter = static_cast<char>(std::toupper(letter));
  if (unit.empty() || unit == "B") return whole(number);
  const size_t power = std::string_view("KMGT").find(unit[0]);
  const std::string suffix = unit.substr(1);
  if (power == std::string::npos || !(suffix.empty() || suffix == "B" || suffix == "IB")) {
    return std::nullopt;
  }
  return whole(number * std::pow(suffix == "B" ? 1000 : 1024, power + 1));
}

std::string size_text(int64_t bytes) {
  if (bytes < 1024) return concat(bytes, " B");
  double amount = static_cast<double>(bytes) / 1024;
  size_t power = 0;
  for (; amount >= 1024 && power < 3; ++power) amount /= 1024;
  const int64_t tenths = std::llround(amount * 10);
  return concat(tenths / 10, ".", tenths % 10, " ", std::string_view("KMGT").substr(power, 1),
                "iB");
}

}  // namespace jobcache
