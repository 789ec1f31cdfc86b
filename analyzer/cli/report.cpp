// `report` and `check` print the same document. Only `check` turns the verdict into its exit status.
#include <unistd.h>

#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "render/formats.hpp"

namespace stepleak::analyzer {
namespace {

class ReportCommand : public Command {
public:
    explicit ReportCommand(bool gates) : gates_(gates) {}

    std::vector<Option> options() override {
        std::string names;
        for (const Format& format : formats()) names.append(names.empty() ? "" : ", ").append(format.name);
        std::vector<Option> options = {
            {"DIR", "The dump", &dump_, "", true},
            {"-f,--format", "One of " + names, &format_, "NAME"},
            {"-o,--output", "Write to this file", &output_, "FILE"},
            {"--all", "Show every finding in full", &everything_},
        };
        analysis_.add_to(options);
        return options;
    }

    [[nodiscard]] std::string_view examples() const override {
        if (!gates_) return "  stepleak report dump\n  stepleak report dump --format json -o report.json";
        return "  stepleak check dump\n"
               "  stepleak check dump --max-growth 1KiB/step --max-growth 1MB/trial\n"
               "  stepleak check dump --ranks 0-7 --format json\n\n"
               "Exits with 0 if clean, 1 for a leak, 2 for wrong usage or an unreadable dump, 3 if "
               "inconclusive.";
    }

    int run() override {
        const Format& format = find_format(format_);
        const Report report = analysis_.analyze(dump_);
        const Settings settings = analysis_.settings();
        write_output(output_, format.render(report, {.colour = output_.empty() && wants_colour(STDOUT_FILENO),
                                                     .everything = everything_,
                                                     .settings = &settings}));
        if (format.name != "text" || !output_.empty()) {
            for (const std::string& gap : report.gaps) print_message(gap);
        }
        return gates_ ? exit_code(report.verdict) : exit_clean;
    }

private:
    bool gates_;
    std::string dump_;
    std::string format_ = "text";
    std::string output_;
    bool everything_ = false;
    AnalysisOptions analysis_;
};

}  // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(false); }
std::unique_ptr<Command> make_check_command() { return std::make_unique<ReportCommand>(true); }

}  // namespace stepleak::analyzer
