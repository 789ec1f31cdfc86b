#include "render/diff.hpp"

#include <unistd.h>

#include <array>

#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "policy/spelling.hpp"

namespace stepleak::analyzer {
namespace {

class DiffCommand : public Command {
public:
    std::vector<Option> options() override {
        std::vector<Option> options = {
            {"DIR", "The dump", &dump_, "", true},
            {"FROM", "step:10, trial:2, mark:NAME, time:1.5, start or end", &from_, "", true},
            {"TO", "The same", &to_, "", true},
            {"-f,--format", "text or json", &format_, "NAME"},
            {"-o,--output", "Write to this file", &output_, "FILE"},
            {"--all", "List every site", &everything_},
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
        constexpr std::array<std::string_view, 2> names = {"text", "json"};
        const bool is_json = choose("format", format_, names) == 1;
        const Difference difference = find_difference(dump_, from_, to_, analysis_.settings());
        const RenderOptions options{.colour = output_.empty() && wants_colour(STDOUT_FILENO),
                                    .everything = everything_};
        write_output(output_, is_json ? render_diff_json(difference) : render_diff_text(difference, options));
        return exit_clean;
    }

private:
    std::string dump_;
    std::string from_;
    std::string to_;
    std::string format_ = "text";
    std::string output_;
    bool everything_ = false;
    AnalysisOptions analysis_;
};

}  // namespace

std::unique_ptr<Command> make_diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace stepleak::analyzer
