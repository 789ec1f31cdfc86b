#include "cli/mistakes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/spelling.hpp"
#include "cli/doctor/program.hpp"
#include "output/formats.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

// Without their dashes, which would make all names look alike.
std::vector<std::string_view> long_names(std::span<const Option> options) {
    std::vector<std::string_view> names;
    for (const Option& option : options) {
        if (const std::size_t dashes = option.names.find("--"); dashes != std::string::npos)
            names.push_back(std::string_view(option.names).substr(dashes + 2));
    }
    return names;
}

}  // namespace

Error unknown_command(std::span<const std::string> words, std::span<const std::string_view> commands) {
    const std::string& first = words.front();
    const bool is_script = first.ends_with(".py");
    if (!is_script && first != "--" && find_program(first).empty()) {
        const std::string_view closest = closest_word(first, commands);
        return Error{fmt::format(
            "unknown command '{}'; {}", first,
            closest.empty() ? "`stepleak --help` lists the commands" : suggestion(first, commands))};
    }
    std::string job = is_script ? " python" : "";
    for (const std::string& word : words.subspan(first == "--" ? 1 : 0)) job += ' ' + shell_word(word);
    return Error{fmt::format("unknown command '{}'; to track a job, write `stepleak run --{}`", first, job)};
}

Error unexpected_word(std::string_view word, Command& command) {
    if (!word.starts_with('-'))
        return wrong_usage(fmt::format("'{}' is one argument too many", word), command);
    const std::vector<Option> options = command.options();
    const std::vector<std::string_view> names = long_names(options);
    std::string_view name = word.substr(0, word.find('='));
    name.remove_prefix(std::min(name.find_first_not_of('-'), name.size()));

    std::string remedy =
        command.job() != nullptr ? "the job's command goes after --" : "--help lists the options";
    if (std::ranges::count(names, "format") > 0 &&
        std::ranges::count(ReportFormat::all(), name, &ReportFormat::name) > 0) {
        remedy = fmt::format("did you mean --format {}?", name);
    } else if (const std::string_view closest = closest_word(name, names); !closest.empty()) {
        remedy = fmt::format("did you mean --{}?", closest);
    }
    return Error{fmt::format("unknown option {}; {}", word, remedy)};
}

Error wrong_usage(std::string_view complaint, const Command& command) {
    std::string_view example = command.examples();
    example = example.substr(0, example.find('\n'));
    example.remove_prefix(example.find_first_not_of(' '));
    return Error{fmt::format("{}; an example is `{}`, and --help has more", complaint, example)};
}

}  // namespace stepleak::analyzer
