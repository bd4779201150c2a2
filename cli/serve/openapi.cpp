#include <map>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"
#include "serve/api.hpp"

namespace jobcache::cli {
namespace {

constexpr std::string_view kComponents = R"({
  "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
  "schemas": {"End": {"type": "object", "required": ["exit"], "properties": {
    "exit": {"type": "integer", "description": "The command's exit status"},
    "notes": {"type": "array", "items": {"type": "string"}},
    "error": {"type": "string"},
    "again": {"type": "boolean", "description": "The server cut the answer short; ask again"}}}},
  "responses": {
    "Rows": {"description": "A row a line. The last line is an End.",
             "content": {"application/jsonl": {"schema": {"type": "string"}}}},
    "Error": {"description": "The last line is an End, with the error.",
              "content": {"application/jsonl": {"schema": {"$ref": "#/components/schemas/End"}}}}}})";

constexpr std::string_view kResponses = R"({"200": {"$ref": "#/components/responses/Rows"},
                                        "default": {"$ref": "#/components/responses/Error"}})";

std::string described(const Parameter& parameter) {
  const std::string_view schema =
      parameter.repeats()                   ? R"({"type": "array", "items": {"type": "string"}})"
      : parameter.placeholder.empty()       ? R"({"type": "boolean"})"
      : parameter.type == Parameter::kCount ? R"({"type": "integer", "minimum": 0})"
                                            : R"({"type": "string"})";
  MapPacker out;
  out["name"].text(parameter.name);
  out["in"].text("query");
  out["description"].text(parameter.help);
  out["required"].boolean(parameter.use == Parameter::kRequired);
  out["schema"].raw(from_json(schema));
  return out.take();
}

std::string described(const Question& question) {
  MapPacker out;
  out["operationId"].text(question.name);
  out["summary"].text(question.summary);
  Packer& parameters = out["parameters"].array(question.parameters.size());
  for (const Parameter& parameter : question.parameters) parameters.raw(described(parameter));
  out["responses"].raw(from_json(kResponses));
  return out.take();
}

std::string described(const Screen& screen) {
  std::vector<std::string> names;
  for (const std::string_view segment : split(screen.pattern, '/')) {
    if (!segment.starts_with('{')) continue;
    MapPacker name;
    name["name"].text(segment.substr(1, segment.size() - 2));
    name["in"].text("path");
    name["required"].boolean(true);
    name["schema"].map(1).text("type").text("string");
    names.push_back(name.take());
  }
  MapPacker out;
  out["parameters"].array(names.size()).raw(join(names, ""));
  out["responses"].raw(
      from_json(R"({"200": {"description": "A screen of the console, in HTML."}})"));
  return out.take();
}

}  // namespace

std::string openapi_json() {
  std::map<std::string, std::string> operations;
  for (const Question& question : questions()) {
    if (!question.writes) operations[concat(kApiPrefix, question.name)] = described(question);
  }
  for (const Screen& screen : Registered<Screen>::all())
    operations[screen.pattern] = described(screen);
  MapPacker out;
  out["openapi"].text("3.0.3");
  out["info"].map(2).text("title").text("jobcache").text("version").text(version());
  out["security"].raw(from_json(R"([{"token": []}])"));
  Packer& paths = out["paths"].map(operations.size());
  for (const auto& [path, operation] : operations)
    paths.text(path).map(1).text("get").raw(operation);
  out["components"].raw(from_json(kComponents));
  return to_json(Value::trusted(out.take())) + "\n";
}

}  // namespace jobcache::cli
