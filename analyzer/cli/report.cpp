// The commands that read a dump once and write one thing: report, check, diff, peak, compare, export and
// pack.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <iterator>

#include "base/progress.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "findings/analysis.hpp"
#include "gate/gaps.hpp"
#include "output/accounts_text.hpp"
#include "output/describe.hpp"
#include "output/views.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;

// `report` and `check` print the same document. Only `check` turns the verdict into its exit status.
Verdict write_report(const Arguments& given, bool gates) {
    const auto& format = choose_format<ReportFormat>(given.format, given.output);
    const Dump dump(given.dump, given.selection());
    const Report report = judge(dump, given.read_policy(dump.domains()));
    write_output(given.output, format.write(report, render_options(given, &dump)));
    // Or a CI log would show a failure and no reason.
    if (gates && !given.output.empty() && given.output != "-" && report.verdict == Verdict::leak)
        print_message(fmt::format("LEAK  {}; see {}", leak_phrase(report), given.output));
    if (format.name != "text" || !given.output.empty()) print_messages(report.gaps);
    return report.verdict;
}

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

std::optional<std::string> if_given(const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(text);
}

std::string default_pack_name(const std::string& dump) {
    fs::path path = fs::absolute(dump).lexically_normal();
    if (!path.has_filename()) path = path.parent_path();
    return path.filename().string() + ".steppack";
}

// All of them, since `diff` and `export` may ask for any.
void resolve_native_frames(const Dump& dump) {
    Progress progress("naming frames in file", dump.members().size());
    for (const Member& member : dump.members()) {
        const Process process = dump.load(member);
        for (const auto& [id, frame] : process.frames) {
            if (frame.kind == FrameKind::native) dump.symbolizer().expand(process, id);
        }
        progress.advance();
    }
}

}  // namespace

int report_command(const Arguments& given) {
    write_report(given, false);
    return exit_clean;
}

int check_command(const Arguments& given) { return exit_code(write_report(given, true)); }

int diff_command(const Arguments& given) {
    const bool is_json = wants_json(given);
    const Difference difference = find_difference(Dump(given.dump, given.selection()), given.from, given.to);
    write_output(given.output, is_json ? render_diff_json(difference)
                                       : render_diff_text(difference, render_options(given)));
    return exit_clean;
}

int peak_command(const Arguments& given) {
    const bool is_json = wants_json(given);
    const std::size_t most_lines = parse_count(given.top);
    const Dump dump(given.dump, given.selection());
    Report report = measure(dump, {});
    find_gaps(dump, report);
    const std::vector<const ProcessSummary*> recorded = recorded_processes(report);
    const ProcessSummary* first = find_failed_process(report);
    if (first == nullptr) first = *std::ranges::max_element(recorded, {}, &ProcessSummary::peak_bytes);

    PeaksView view;
    view.most_lines = std::min<std::size_t>(most_lines, 1 << 20);
    for (const ProcessSummary* summary : given.everything ? recorded : std::vector{first}) {
        const Process process = dump.load(dump.members().at(summary - report.processes.data()));
        const Timeline timeline = make_timeline(process, dump.selection());
        view.processes.push_back({find_peaks(process, timeline, most_lines, dump.symbolizer()), *summary});
    }
    for (const ProcessSummary* process : recorded) {
        if (!given.everything && process != first) view.left_out.push_back(process->role);
    }
    std::ranges::copy_if(report.gaps, std::back_inserter(view.warnings),
                         [](const Remark& gap) { return std::holds_alternative<remark::DamagedFile>(gap); });
    append(view.warnings, dump.symbolizer().missing());
    write_output(given.output,
                 is_json ? render_peaks_json(view) : render_peaks_text(view, render_options(given)));
    return exit_clean;
}

int compare_command(const Arguments& given) {
    using Outcome = Comparison::Verdict;
    const auto& format = choose_format<ComparisonFormat>(given.format, given.output);
    Allowance allowance;
    if (given.max_increase.find('%') != std::string::npos) {
        allowance.share = parse_share(given.max_increase);
    } else {
        allowance = {0, parse_size(given.max_increase, "5% or 64MiB")};
    }
    const Comparison comparison =
        compare(Dump(given.base, given.selection()), Dump(given.dump, given.selection()), allowance);
    write_output(given.output, format.write(comparison, render_options(given)));
    if (!given.output.empty() && given.output != "-" && comparison.verdict == Outcome::worse)
        print_message(fmt::format("WORSE  {}; see {}", headline_of(comparison), given.output));
    if (format.name != "text" || !given.output.empty())
        std::ranges::for_each(gaps_in_words(comparison), print_message);
    if (comparison.verdict == Outcome::inconclusive) return exit_inconclusive;
    return comparison.verdict == Outcome::worse ? exit_leak : exit_clean;
}

int export_command(const Arguments& given) {
    const auto& format = choose_format<ExportFormat>(given.format, given.output);
    if (!format.write.is_profile && !(given.from.empty() && given.to.empty()))
        throw Error(
            fmt::format("{} covers the whole run; --from and --to are for pprof and folded", format.name));
    if (format.write.is_binary && given.output.empty() && ::isatty(STDOUT_FILENO) != 0)
        throw Error(fmt::format("{} is binary; write it to a file with -o", format.name));

    const Dump dump(given.dump, given.selection());
    const Exported exported = format.write.run({dump, if_given(given.from), if_given(given.to)});
    write_output(given.output, exported.content);
    print_messages(exported.warnings);
    return exit_clean;
}

int pack_command(const Arguments& given) {
    const Dump dump(given.dump, given.selection());
    const Run& run = dump.run();
    if (run.members.empty()) throw dump.lacks_job();

    // A file that cannot be used goes in too, so that the pack is no more conclusive than the dump.
    std::vector<std::string> files = run.unreadable;
    for (const Member& member : run.members) files.push_back(member.info.path);
    const std::string path = given.output.empty() ? default_pack_name(given.dump) : given.output;
    if (std::error_code ignored;
        fs::equivalent(path, given.dump, ignored) || path.ends_with(format::file_suffix))
        throw Error(fmt::format("-o {} would overwrite a dump, or pass for one; end it in .steppack", path));

    resolve_native_frames(dump);
    const PackSizes sizes = write_pack(path, files, dump.pack(), dump.symbolizer().encoded());
    Remarks remarks = run.gaps;
    append(remarks, run.warnings);
    append(remarks, dump.symbolizer().missing());
    print_messages(remarks);
    print_message(fmt::format("wrote {}: {}, {} packed to {}", path, count_in_words(files.size(), "file"),
                              size_in_words(sizes.unpacked), size_in_words(sizes.packed)));
    return exit_clean;
}

}  // namespace stepleak::analyzer
