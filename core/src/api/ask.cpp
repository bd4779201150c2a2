#include "base/text.hpp"
#include "question.hpp"

namespace jobcache {

const std::vector<Question>& questions() { return Registered<Question>::all(); }

Exit ask(Cache& cache, std::string_view name, std::string_view arguments, const Reply& reply) {
  const Value given = arguments.empty() ? Value() : Value::checked(arguments, "the request");
  for (const Question& question : questions()) {
    if (question.name != name) continue;
    return question.answer(cache, Request(question.parameters, given, cache.core().now()), reply);
  }
  std::vector<std::string_view> names;
  for (const Question& question : questions()) names.push_back(question.name);
  throw Error(Error::kInvalid,
              concat("unknown question ", in_quotes(name), suggestion(name, names)));
}

}  // namespace jobcache
