// `report` and `check` print the same document. Only `check` turns the verdict into its exit status.
#include <fmt/core.h>

#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "output/describe.hpp"
#include "output/formats.hpp"

namespace stepleak::analyzer {
namespace {

class ReportCommand : public Command {
public:
    explicit ReportCommand(bool gates) : gates_(gates) {}

    std::vector<Option> options() override {
        std::vector<Option> options = {
            {"DIR", "The dump", &dump_, "", true},
            {"-f,--format", format_names<ReportFormat>() + " (default: by the suffix of -o, else text)",
             &format_, "NAME"},
            {"-o,--output", "Write to this file", &output_, "FILE"},
            {"--all", "Show every finding in full", &everything_},
        };
        analysis_.add_to(options);
        return options;
    }

    [[nodiscard]] std::string_view examples() const override {
        if (!gates_)
            return "  stepleak report dump\n  stepleak report dump -o report.html\n  stepleak report dump "
                   "--format json";
        return "  stepleak check dump\n"
               "  stepleak check dump --max-growth 1KiB/step --max-growth 1MB/trial\n"
               "  stepleak check dump --ranks 0-7 --format json\n\n"
               "Exits with 0 if clean, 1 for a leak, 2 for wrong usage or an unreadable dump,\n"
               "3 if inconclusive.";
    }

    int run() override {
        const auto& format = choose_format<ReportFormat>(format_, output_);
        const Dump dump(dump_, analysis_.selection());
        const Report report = analysis_.analyze(dump);
        const std::string arguments = analysis_.as_arguments();
        write_output(output_, format.write(report, {.terminal = terminal_for(output_),
                                                    .everything = everything_,
                                                    .arguments = arguments,
                                                    .dump = &dump}));
        // Or a CI log would show a failure and no reason.
        if (gates_ && !output_.empty() && output_ != "-" && report.verdict == Verdict::leak)
            print_message(fmt::format("LEAK  {}; see {}", leak_phrase(report), output_));
        if (format.name != "text" || !output_.empty()) print_messages(report.gaps);
        return gates_ ? exit_code(report.verdict) : exit_clean;
    }

private:
    bool gates_;
    std::string dump_;
    std::string format_;
    std::string output_;
    bool everything_ = false;
    AnalysisOptions analysis_;
};

}  // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(false); }
std::unique_ptr<Command> make_check_command() { return std::make_unique<ReportCommand>(true); }

}  // namespace stepleak::analyzer
