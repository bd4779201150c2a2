// Makes a command of each question that has a name for one.
#include <algorithm>
#include <map>

#include "printer.hpp"
#include "serve/remote.hpp"

namespace jobcache::cli {
namespace {

Exit print_rows(const Call& call) {
  return call.each_row([&](Value row) {
    call.output.for_people() ? call.output.nested(row, 0) : call.output.row(row.bytes());
  });
}

Exit run_question(const Question& question, Exit (*print)(const Call&), const Setup& setup,
                  const Request& request, Output& output) {
  std::optional<Cache> cache;
  if (!setup.server()) {
    Options options = setup.options();
    options.must_exist = !may_precede_store(question, request.arguments());
    cache.emplace(std::move(options));
  }
  const Exit exit = print(
      {question, request, cache ? asker_of(*cache) : asker_of_server(*setup.server()), output});
  if (exit == kUnreachable) {
    output.note("jobcache: the store is unreachable: this answer is partial, from the spool alone");
  }
  return exit;
}

Command command_for(const Question& question) {
  Command command{question.command, question.summary, question.examples, question.parameters};
  command.can_ask_server = !question.writes;
  std::map<std::string, Exit (*)(const Call&)> printers;
  for (const Printer& printer : Registered<Printer>::all()) {
    if (std::ranges::count(printer.commands, command.name) == 0) continue;
    printers[printer.format] = printer.print;
    if (printer.is_only_format) command.formats.clear();
    if (std::ranges::count(command.formats, printer.format) == 0) {
      command.formats.push_back(printer.format);
    }
  }
  command.run = [&question, printers](const Setup& setup, const Request& request, Output& output) {
    const auto own = printers.find(output.format());
    return run_question(question, own != printers.end() ? own->second : print_rows, setup, request,
                        output);
  };
  return command;
}

}  // namespace

Asker asker_of(Cache& cache) {
  return [&cache](std::string_view name, std::string_view arguments, const Reply& reply) {
    return ask(cache, name, arguments, reply);
  };
}

bool may_precede_store(const Question& question, Value arguments) {
  return !question.needs_store || arguments["follow"];  // What follows may be the first.
}

Exit Call::each_row(const EachRow& each) const {
  return ask(question.name, request.arguments().bytes(), each);
}

Exit Call::ask(std::string_view name, std::string_view arguments, const EachRow& each) const {
  const std::string& format = output.format();
  Reply reply{.detailed = format != "json" && format != "yaml" && format != "csv"};
  reply.note = [&](const std::string& note) { output.note("jobcache: " + note); };
  reply.progress = [&](std::string_view label, int64_t done, int64_t total) {
    output.flush();
    if (!label.empty()) output.progress(label, done, total);
  };
  reply.row = [&](std::string_view bytes) {
    const Value row = Value::trusted(bytes);
    if (!is_progress_row(name, row)) return each(row);
    reply.progress("Returned", row["returned"].integer_or(0), row["expected"].integer_or(0));
  };
  return asker(name, arguments, reply);
}

const std::vector<Command>& all_commands() {
  static const std::vector<Command> all = [] {
    std::vector<Command> commands = Registered<Command>::all();
    for (const Question& question : questions()) {
      if (!question.command.empty()) commands.push_back(command_for(question));
    }
    std::ranges::sort(commands, {}, &Command::name);
    return commands;
  }();
  return all;
}

}  // namespace jobcache::cli
