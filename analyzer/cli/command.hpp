// The subcommands. A command is one file, a declaration here and a row in main.cpp.
// Options are plain data, so that only main.cpp compiles the parser.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace stepleak::analyzer {

enum ExitCode : int { exit_clean = 0, exit_leak = 1, exit_usage = 2, exit_inconclusive = 3 };

inline constexpr std::string_view default_dump = "stepleak-dump";

struct Option {
    std::string names;  // "-o,--output", or "DIR" for a positional argument.
    std::string help;

    // A flag, one value, or a value that may repeat. What a string holds beforehand is its default.
    std::variant<bool*, std::string*, std::vector<std::string>*> target;

    std::string value_name{};  // NOLINT(readability-redundant-member-init): lets initializers leave it out.
    bool required = false;
};

class Command {
public:
    Command() = default;
    virtual ~Command() = default;
    Command(const Command&) = delete;
    Command& operator=(const Command&) = delete;
    Command(Command&&) = delete;
    Command& operator=(Command&&) = delete;

    // The targets are members of the command, and are filled in before run().
    virtual std::vector<Option> options() = 0;

    // Where the job's command line goes, word for word, in a command that takes `-- CMD...`.
    virtual std::vector<std::string>* job() { return nullptr; }

    [[nodiscard]] virtual std::string_view examples() const = 0;

    // Returns the exit status. An Error is printed and gives exit_usage.
    virtual int run() = 0;
};

std::unique_ptr<Command> make_run_command();
std::unique_ptr<Command> make_lib_command();
std::unique_ptr<Command> make_doctor_command();
std::unique_ptr<Command> make_pack_command();
std::unique_ptr<Command> make_export_command();
std::unique_ptr<Command> make_watch_command();
std::unique_ptr<Command> make_snapshot_command();
std::unique_ptr<Command> make_report_command();
std::unique_ptr<Command> make_check_command();
std::unique_ptr<Command> make_diff_command();
std::unique_ptr<Command> make_peak_command();
std::unique_ptr<Command> make_why_command();

}  // namespace stepleak::analyzer
