#include "cli/help.hpp"

#include <fmt/core.h>

#include "output/screen.hpp"

namespace stepleak::analyzer {
namespace {

constexpr Terminal page = {.width = 80};
constexpr std::size_t command_column = 13;
constexpr std::size_t option_column = 26;

constexpr std::string_view overview_examples = R"(  stepleak run -o dump -- python train.py
  stepleak report dump
  stepleak check dump --max-growth 4KiB/step

`stepleak COMMAND --help` describes a command.)";

void put_row(Screen& screen, std::string_view name, std::string_view text, std::size_t column) {
    screen.put(fmt::format("  {:<{}}  ", name, column - 4))
        .put(text, Screen::Style::plain, column)
        .end_line();
}

void put_option(Screen& screen, const Option& option) {
    std::string names = option.names;
    if (const std::size_t comma = names.find(','); comma != std::string::npos)
        names.insert(comma + 1, 1, ' ');
    if (!option.value_name.empty()) names += ' ' + option.value_name;
    const auto* const* value = std::get_if<std::string*>(&option.target);
    const bool has_default = value != nullptr && !(*value)->empty();
    put_row(screen, names, has_default ? fmt::format("{} (default: {})", option.help, **value) : option.help,
            option_column);
}

std::string with_examples(const Screen& screen, std::string_view examples) {
    return fmt::format("{}\nExamples:\n{}\n", screen.text(), examples);
}

}  // namespace

std::string overview_help(std::span<const std::pair<std::string_view, std::string_view>> commands) {
    Screen screen(page);
    screen.put("stepleak finds what keeps growing in a training job, and who holds it.")
        .end_line()
        .end_line();
    screen.put("Usage: stepleak [-h | --help | --version] COMMAND ...").end_line().end_line();
    screen.put("Subcommands:").end_line();
    for (const auto& [name, summary] : commands) put_row(screen, name, summary, command_column);
    return with_examples(screen, overview_examples);
}

std::string command_help(std::string_view name, std::string_view summary, Command& command) {
    const std::vector<Option> options = command.options();
    Screen screen(page);
    screen.put(summary).end_line().end_line().put(fmt::format("Usage: stepleak {} [OPTIONS]", name));
    for (const Option& option : options) {
        if (!option.names.starts_with('-'))
            screen.put(option.required ? ' ' + option.names : " [" + option.names + ']');
    }
    screen.put(command.job() != nullptr ? " -- COMMAND..." : "").end_line().end_line();
    for (const Option& option : options) put_option(screen, option);
    put_row(screen, "-h, --help", "Print this help", option_column);
    return with_examples(screen, command.examples());
}

}  // namespace stepleak::analyzer
