#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <exception>
#include <new>

#include "cli/command.hpp"
#include "cli/help.hpp"
#include "cli/mistakes.hpp"
#include "cli/output.hpp"

namespace stepleak::analyzer {
namespace {

struct Row {
    const char* name;
    std::unique_ptr<Command> (*make)();
    const char* summary;
};

constexpr std::array rows = {
    Row{"run", make_run_command, "Track a command and everything that it starts"},
    Row{"report", make_report_command, "Say what grows, and who holds it"},
    Row{"check", make_check_command, "Report, and exit with the verdict, for CI"},
    Row{"diff", make_diff_command, "Show the net change between two moments"},
    Row{"why", make_why_command, "Show the full stacks and holder paths of a finding or a type"},
    Row{"peak", make_peak_command, "Show what was live at the peak, or when memory ran out"},
    Row{"watch", make_watch_command, "Follow a running job"},
    Row{"snapshot", make_snapshot_command, "Ask a running job for a snapshot with holders"},
    Row{"export", make_export_command, "Write a dump as pprof, Perfetto, folded stacks or CSV"},
    Row{"lib", make_lib_command, "Print the path of the library to put in LD_PRELOAD"},
    Row{"pack", make_pack_command, "Put a dump and its symbols into one file"},
    Row{"doctor", make_doctor_command, "Say what can and cannot be tracked here, and the remedy"},
};

CLI::Option* add_target(CLI::App& parser, const Option& option) {
    if (auto* const* flag = std::get_if<bool*>(&option.target))
        return parser.add_flag(option.names, **flag, option.help);
    if (auto* const* value = std::get_if<std::string*>(&option.target)) {
        return parser.add_option(option.names, **value, option.help);
    }
    auto& values = *std::get<std::vector<std::string>*>(option.target);
    return parser.add_option(option.names, values, option.help)
        ->allow_extra_args(!option.names.starts_with('-'));
}

void describe(CLI::App& parser, Command& command) {
    for (const Option& option : command.options()) {
        add_target(parser, option)->required(option.required);
    }
    parser.allow_extras()->prefix_command(command.job() != nullptr);
}

// A new command has the defaults, which parsing may have replaced in the chosen one.
std::string help_text(std::string_view chosen) {
    std::vector<std::pair<std::string_view, std::string_view>> commands;
    for (const Row& row : rows) {
        if (row.name == chosen) return command_help(row.name, row.summary, *row.make());
        commands.emplace_back(row.name, row.summary);
    }
    return overview_help(commands);
}

// The job starts after `--`, or at the first word that is not ours.
std::vector<std::string> job_words(std::vector<std::string> unparsed,
                                   const std::vector<std::string>& from_dashes) {
    const bool dashes_are_ours = unparsed.empty() && !from_dashes.empty();
    unparsed.insert(unparsed.end(), from_dashes.begin() + (dashes_are_ours ? 1 : 0), from_dashes.end());
    return unparsed;
}

int parse_and_run(std::vector<std::string> words) {
    if (!words.empty() && words.front() == "help") {
        words.erase(words.begin());
        words.insert(words.begin() + (words.empty() ? 0 : 1), "--help");
    }
    CLI::App app("", "stepleak");
    app.set_version_flag("--version", "stepleak " STEPLEAK_VERSION);
    app.require_subcommand(0, 1);

    std::unique_ptr<Command> chosen;
    for (const Row& row : rows) {
        CLI::App* parser = app.add_subcommand(row.name, row.summary);
        if (words.empty() || words.front() != row.name) continue;
        chosen = row.make();
        describe(*parser, *chosen);
    }
    if (!chosen && !words.empty() && (!words.front().starts_with('-') || words.front() == "--")) {
        std::array<std::string_view, rows.size()> names;
        std::ranges::transform(rows, names.begin(), &Row::name);
        throw unknown_command(words, names);
    }

    std::vector<std::string>* job = chosen ? chosen->job() : nullptr;
    const auto dashes = job != nullptr ? std::find(words.begin(), words.end(), "--") : words.end();
    std::vector<std::string> reversed(std::make_reverse_iterator(dashes), words.rend());
    try {
        app.parse(reversed);
    } catch (const CLI::CallForHelp&) {
        write_output("", help_text(words.front()));
        return exit_clean;
    } catch (const CLI::ParseError& error) {
        if (error.get_exit_code() == 0) return app.exit(error);
        if (chosen) throw wrong_usage(error.what(), *chosen);
        throw Error("the command comes first, and then its options; `stepleak --help` lists the commands");
    }
    if (!chosen) {
        std::cerr << help_text("");
        return exit_usage;
    }
    std::vector<std::string> unparsed = app.remaining(true);
    if (job == nullptr) std::erase(unparsed, "--");
    if (!unparsed.empty() && (job == nullptr || unparsed.front().starts_with('-')))
        throw unexpected_word(unparsed.front(), *chosen);
    if (job != nullptr) *job = job_words(unparsed, {dashes, words.end()});
    return chosen->run();
}

}  // namespace
}  // namespace stepleak::analyzer

int main(int argc, char** argv) {
    using namespace stepleak::analyzer;
    try {
        return parse_and_run({argv + std::min(argc, 1), argv + argc});
    } catch (const std::bad_alloc&) {
        print_message(
            "out of memory; analyze fewer processes with --ranks, or record with a smaller --max-size");
    } catch (const std::exception& error) {
        print_message(error_message(error));
    }
    return exit_usage;
}
