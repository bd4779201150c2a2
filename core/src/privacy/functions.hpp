// What is known of the secrets that Salt's own functions take and give.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace jobcache {

// Each takes a name without "runner." or "wheel.", unless it says otherwise.
bool hands_out_secrets(std::string_view function);
bool repeats_jobs(std::string_view full_name);   // Its answer is a copy of what a job cache holds.
bool calls_another(std::string_view full_name);  // It runs the function that an argument names.

struct SecretArguments {
  size_t first;           // Counted from 0.
  bool and_rest = false;  // The later ones are secret too, named or not.
};
std::optional<SecretArguments> secret_arguments_of(std::string_view function);

}  // namespace jobcache
