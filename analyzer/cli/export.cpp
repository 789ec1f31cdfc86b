#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "dump/error.hpp"
#include "export/exports.hpp"
#include "policy/spelling.hpp"

namespace stepleak::analyzer {
namespace {

struct ExportFormat {
    std::string_view name;
    Exported (*write)(const ExportRequest&);
    bool is_profile;
    bool is_binary;
};

constexpr std::array export_formats = {
    ExportFormat{"pprof", export_pprof, true, true},
    ExportFormat{"perfetto", export_perfetto, false, true},
    ExportFormat{"folded", export_folded, true, false},
    ExportFormat{"csv", export_csv, false, false},
};

std::optional<std::string> if_given(const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(text);
}

class ExportCommand : public Command {
public:
    std::vector<Option> options() override {
        std::vector<Option> options = {
            {"DIR", "The dump", &dump_, "", true},
            {"-f,--format",
             "pprof or folded (bytes by stack), perfetto or csv (bytes over time) (default: by the suffix of "
             "-o)",
             &format_, "NAME"},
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
               "  stepleak export dump --format csv --ranks 0";
    }

    int run() override {
        std::array<std::string_view, export_formats.size()> names;
        std::ranges::transform(export_formats, names.begin(), &ExportFormat::name);
        const std::string_view name = format_for(format_, output_, names);
        if (format_.empty() && name == "text")
            throw Error("--format is required, unless -o ends in .pb.gz, .folded, .pftrace or .csv");
        const ExportFormat& format = export_formats.at(choose("format", name, names));
        if (!format.is_profile && !(from_.empty() && to_.empty()))
            throw Error(fmt::format("{} covers the whole run; --from and --to are for pprof and folded",
                                    format.name));
        if (format.is_binary && output_.empty() && ::isatty(STDOUT_FILENO) != 0)
            throw Error(fmt::format("{} is binary; write it to a file with -o", format.name));

        const Exported exported = format.write({dump_, analysis_.settings(), if_given(from_), if_given(to_)});
        write_output(output_, exported.content);
        for (const std::string& warning : exported.warnings) print_message(warning);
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
