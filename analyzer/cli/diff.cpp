#include "output/diff.hpp"
#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"

namespace stepleak::analyzer {
namespace {

class DiffCommand : public Command {
public:
    std::vector<Option> options() override {
        std::vector<Option> options = {
            {"DIR", "The dump", &dump_, "", true},
            {"FROM", "step:10, trial:2, mark:NAME, time:1.5, start or end", &from_, "", true},
            {"TO", "The same", &to_, "", true},
            {"-f,--format", "text or json (default: by the suffix of -o, else text)", &format_, "NAME"},
            {"-o,--output", "Write to this file", &output_, "FILE"},
            {"--all", "List every line", &everything_},
        };
        analysis_.add_selection_to(options);
        return options;
    }

    [[nodiscard]] std::string_view examples() const override {
        return "  stepleak diff dump step:10 step:60\n"
               "  stepleak diff dump trial:2 trial:3 --ranks 0\n"
               "  stepleak diff dump mark:loaded end --format json";
    }

    int run() override {
        const bool is_json = wants_json(format_, output_);
        const Difference difference = find_difference(Dump(dump_, analysis_.selection()), from_, to_);
        const RenderOptions options{.terminal = terminal_for(output_), .everything = everything_};
        write_output(output_, is_json ? render_diff_json(difference) : render_diff_text(difference, options));
        return exit_clean;
    }

private:
    std::string dump_;
    std::string from_;
    std::string to_;
    std::string format_;
    std::string output_;
    bool everything_ = false;
    AnalysisOptions analysis_;
};

}  // namespace

std::unique_ptr<Command> make_diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace stepleak::analyzer
