#include <fmt/core.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/spelling.hpp"
#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"

namespace stepleak::analyzer {
namespace {

std::optional<std::string> if_given(const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(text);
}

class ExportCommand : public Command {
public:
    std::vector<Option> options() override {
        std::vector<Option> options = {
            {"DIR", "The dump", &dump_, "", true},
            {"-f,--format", format_names<ExportFormat>() + " (default: by the suffix of -o)", &format_,
             "NAME"},
            {"-o,--output", "Write to this file", &output_, "FILE"},
            {"--from", "By stack: only the growth since step:10, trial:2, mark:NAME, ...", &from_, "MOMENT"},
            {"--to", "By stack: what is live then (default: the last step)", &to_, "MOMENT"},
        };
        analysis_.add_selection_to(options);
        return options;
    }

    [[nodiscard]] std::string_view examples() const override {
        return "  stepleak export dump --format pprof --from step:10 -o growth.pb.gz\n"
               "  stepleak export dump --format perfetto -o job.pftrace\n"
               "  stepleak export dump --format folded | flamegraph.pl > live.svg\n"
               "  stepleak export dump --format csv --ranks 0\n\n"
               "pprof and folded have bytes by stack, perfetto and csv bytes over time.";
    }

    int run() override {
        const auto& format = choose_format<ExportFormat>(format_, output_);
        if (!format.write.is_profile && !(from_.empty() && to_.empty()))
            throw Error(fmt::format("{} covers the whole run; --from and --to are for pprof and folded",
                                    format.name));
        if (format.write.is_binary && output_.empty() && ::isatty(STDOUT_FILENO) != 0)
            throw Error(fmt::format("{} is binary; write it to a file with -o", format.name));

        const Dump dump(dump_, analysis_.selection());
        const Exported exported = format.write.run({dump, if_given(from_), if_given(to_)});
        write_output(output_, exported.content);
        print_messages(exported.warnings);
        return exit_clean;
    }

private:
    std::string dump_;
    std::string format_;
    std::string output_;
    std::string from_;
    std::string to_;
    AnalysisOptions analysis_;
};

}  // namespace

std::unique_ptr<Command> make_export_command() { return std::make_unique<ExportCommand>(); }

}  // namespace stepleak::analyzer
