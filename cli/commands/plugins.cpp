#include <jobcache/setup.hpp>

#include "base/store_url.hpp"
#include "base/text.hpp"
#include "command.hpp"

namespace jobcache::cli {
namespace {

Exit list_plugins(const Setup& setup, const Request& /*request*/, Output& output) {
  const std::vector<std::string> folders = setup.options_for("").plugin_dirs;
  std::vector<std::vector<Cell>> rows;
  std::vector<std::string> errors;
  for (const std::string& name : plugin_names(folders)) {
    MapPacker row;
    row["name"].text(name);
    try {
      const PluginInfo plugin = plugin_info(name, folders);
      const char* kind = plugin.is_sink ? "sink" : "store";
      row["kind"].text(kind);
      row["abi"].integer(plugin.abi);
      row["description"].text(plugin.description);
      row["path"].text(plugin.path);
      row["error"].nil();
      rows.push_back({{name}, {kind}, {plugin.description}, {plugin.path, Colour::kDim}});
    } catch (const Error& error) {
      for (const char* unknown : {"kind", "abi", "description", "path"}) row[unknown].nil();
      row["error"].text(error.what());
      rows.push_back({{name}, {"broken", Colour::kRed}});
      errors.push_back(concat(name, ": ", error.what()));
    }
    if (!output.for_people()) output.row(row.take());
  }
  if (rows.empty()) {
    output.note(concat("jobcache: there are no plugins in ", own_plugin_folder()));
    return kFailure;
  }
  if (output.for_people()) {
    output.table(
        {{"NAME"}, {"KIND"}, {"DESCRIPTION", Column::kElastic}, {"PATH", Column::kElastic}}, rows);
    if (!errors.empty()) output.line("");
    for (const std::string& error : errors) output.line({{error, Colour::kRed}});
  }
  return errors.empty() ? kFine : kFailure;
}

Exit print_schema(const Setup& setup, const Request& request, Output& output) {
  const std::string given = *request.text("name");
  const bool is_url = given.find("://") != std::string::npos;
  const PluginInfo plugin = plugin_info(plugin_name_for(is_url ? given : given + "://"),
                                        setup.options_for("").plugin_dirs);
  if (!plugin.schema) {
    throw Error(Error::kInvalid, concat("the ", plugin.name, " plugin has no schema to print"));
  }
  if (output.for_people()) {
    output.verbatim(*plugin.schema);
  } else {
    MapPacker row;
    row["name"].text(plugin.name);
    row["schema"].text(*plugin.schema);
    output.row(row.take());
  }
  return kFine;
}

const Registered<Command> kPluginsCommand({"plugins",
                                           "List the backends and sinks, and why any fails to load",
                                           "jobcache plugins\n"
                                           "jobcache plugins --plugin-dir ./build",
                                           {},
                                           list_plugins});

const Registered<Command> kSchemaCommand(
    {"schema",
     "Print the statements that create or migrate a backend's store",
     "jobcache schema postgres | psql salt",
     {{"name", Parameter::kText, "NAME", "A plugin, such as postgres", Parameter::kRequired}},
     print_schema});

}  // namespace
}  // namespace jobcache::cli
