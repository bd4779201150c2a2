#include "base/packer.hpp"
#include "base/text.hpp"
#include "command.hpp"
#include "storage/loader.hpp"

namespace jobcache::cli {
namespace {

Exit list_plugins(const Setup& setup, const Arguments& /*arguments*/, Output& output) {
  const std::vector<std::string> folders = setup.options_for("").plugin_dirs;
  std::vector<std::vector<Cell>> rows;
  std::vector<std::string> errors;
  for (const std::string& name : plugin_names(folders)) {
    MapPacker row;
    row["name"].text(name);
    try {
      const Plugin plugin = load_plugin(name, folders);
      const char* kind = plugin.is_sink() ? "sink" : "store";
      const char* description = plugin.slots.description;
      row["kind"].text(kind);
      row["abi"].integer(plugin.slots.abi_version);
      row["description"].text(description);
      row["path"].text(plugin.path);
      row["error"].nil();
      rows.push_back({{name}, {kind}, {description}, {plugin.path, Colour::kDim}});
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

Exit print_schema(const Setup& setup, const Arguments& arguments, Output& output) {
  const std::string given = *arguments.text("NAME");
  const bool is_url = given.find("://") != std::string::npos;
  const Plugin plugin = load_plugin(plugin_name_for(is_url ? given : given + "://"),
                                    setup.options_for("").plugin_dirs);
  const char* schema = plugin.slots.schema ? plugin.slots.schema() : nullptr;
  if (schema == nullptr) {
    throw Error(Error::kInvalid, concat("the ", plugin.name, " plugin has no schema to print"));
  }
  if (output.for_people()) {
    output.verbatim(schema);
  } else {
    MapPacker row;
    row["name"].text(plugin.name);
    row["schema"].text(schema);
    output.row(row.take());
  }
  return kFine;
}

}  // namespace

Command plugins_command() {
  return {"plugins",
          "List the backends and sinks, and why any fails to load",
          "jobcache plugins\n"
          "jobcache plugins --plugin-dir ./build",
          {},
          list_plugins};
}

Command schema_command() {
  return {"schema",
          "Print the statements that create or migrate a backend's store",
          "jobcache schema postgres | psql salt",
          {{.name = "NAME", .help = "A plugin, such as postgres", .required = true}},
          print_schema};
}

}  // namespace jobcache::cli
