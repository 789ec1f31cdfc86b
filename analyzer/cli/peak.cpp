#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "findings/analysis.hpp"
#include "gate/gaps.hpp"
#include "output/accounts_text.hpp"
#include "output/peaks.hpp"

namespace stepleak::analyzer {
namespace {

std::size_t parse_count(std::string_view text) {
    std::size_t count = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
    if (error != std::errc{} || end != text.end() || count == 0) {
        throw Error(fmt::format("cannot read --top '{}': write a number of lines, such as 10", text));
    }
    return count;
}

std::vector<const ProcessSummary*> recorded_processes(const Report& report) {
    std::vector<const ProcessSummary*> chosen;
    for (const ProcessSummary& process : report.processes) {
        if (process.peak_bytes > 0) chosen.push_back(&process);
    }
    if (chosen.empty()) {
        throw Error(fmt::format("{} has no recorded memory: {}", report.dump,
                                report.gaps.empty() ? "record the job with `stepleak run`"
                                                    : remarks_in_words(report.gaps).front()));
    }
    return chosen;
}

class PeakCommand : public Command {
public:
    std::vector<Option> options() override {
        std::vector<Option> options = {
            {"DIR", "The dump", &dump_, "", true},
            {"-f,--format", "text or json (default: by the suffix of -o, else text)", &format_, "NAME"},
            {"-o,--output", "Write to this file", &output_, "FILE"},
            {"--top", "How many lines to list for each domain", &top_, "N"},
            {"--all", "Show every process, not only the one that ran out or the largest", &everything_},
        };
        analysis_.add_selection_to(options);
        return options;
    }

    [[nodiscard]] std::string_view examples() const override {
        return "  stepleak peak dump\n"
               "  stepleak peak dump --ranks 3 --top 20\n"
               "  stepleak peak dump --all --format json";
    }

    int run() override {
        const bool is_json = wants_json(format_, output_);
        const std::size_t most_lines = parse_count(top_);
        const Dump dump(dump_, analysis_.selection());
        Report report = measure(dump, {});
        find_gaps(dump, report);
        std::vector<ProcessPeaks> peaks;
        std::vector<Role> others;
        const std::vector<const ProcessSummary*> recorded = recorded_processes(report);
        const ProcessSummary* first = find_failed_process(report);
        if (first == nullptr) first = *std::ranges::max_element(recorded, {}, &ProcessSummary::peak_bytes);
        for (const ProcessSummary* summary : everything_ ? recorded : std::vector{first}) {
            const Process process = dump.load(dump.members().at(summary - report.processes.data()));
            peaks.push_back(
                {find_peaks(process, make_timeline(process, dump.selection()), most_lines, dump.symbolizer()),
                 *summary});
        }
        for (const ProcessSummary* process : recorded) {
            if (!everything_ && process != first) others.push_back(process->role);
        }
        Remarks missing;
        append(missing, dump.symbolizer().missing());
        std::vector<std::string> warnings = remarks_in_words(missing);
        // The text shows few native frames.
        if (!is_json) warnings.resize(std::min<std::size_t>(warnings.size(), 3));
        const RenderOptions options{.terminal = terminal_for(output_)};
        write_output(output_, is_json ? render_peaks_json(peaks, warnings)
                                      : render_peaks_text(peaks, others, warnings, options));
        return exit_clean;
    }

private:
    std::string dump_;
    std::string format_;
    std::string output_;
    std::string top_ = "5";
    bool everything_ = false;
    AnalysisOptions analysis_;
};

}  // namespace

std::unique_ptr<Command> make_peak_command() { return std::make_unique<PeakCommand>(); }

}  // namespace stepleak::analyzer
