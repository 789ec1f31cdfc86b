// Dumps and packs, from their bytes to every output.
#include <zstd.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "account/peaks.hpp"
#include "gate/verdict.hpp"
#include "output/views.hpp"
#include "run/dump.hpp"
#include "stepleak/checksum.hpp"
#include "symbols/symbolizer.hpp"
#include "targets.hpp"

namespace stepleak::fuzz {
namespace {

using namespace analyzer;

// In the working directory, which belongs to the run.
constexpr const char* folder = "input";
constexpr int max_files = 8;

// Each header starts a file.
void save_files(std::string_view rest) {
    const std::string_view magic(format::magic.data(), format::magic.size());
    std::filesystem::remove_all(folder);
    std::filesystem::create_directory(folder);
    for (int file = 0; file < max_files && !rest.empty(); ++file) {
        const std::string_view content = rest.substr(0, rest.find(magic, 1));
        std::ofstream(std::string(folder) + '/' + std::to_string(file) + ".stepleak") << content;
        rest.remove_prefix(content.size());
    }
}

Selection some_selection(unsigned choice) {
    Selection selection;
    if (choice == 1) selection.ranks = {0};
    if (choice == 2) selection.steps = "none";
    if (choice == 3) selection.trials = TrialChoice::marks;
    return selection;
}

Policy some_policy(unsigned choice) {
    Policy policy;
    Limits& limits = policy.config.limits;
    if (choice == 0) limits.warm_up = {{Unit::step, 3}, {Unit::trial, 1}, {Unit::second, 1}};
    if (choice == 4) limits.unexplained = limits.overall;
    if (choice == 5) policy.config.ceilings = {{"", 1 << 20}, {"heap", 1 << 10}};
    return policy;
}

void require_no_damage_passes(const Dump& dump, const Report& report) {
    for (std::size_t i = 0; i < report.processes.size(); ++i) {
        if (dump.members().at(i).info.damage.is_any())
            require(!report.processes[i].complete && report.verdict != Verdict::clean);
    }
}

void show_peaks(const Dump& dump, const Report& report) {
    PeaksView view;
    for (std::size_t i = 0; i < report.processes.size(); ++i) {
        if (report.processes[i].peak_bytes <= 0) continue;
        const Process process = dump.load(dump.members().at(i));
        const Timeline timeline = make_timeline(process, dump.selection());
        view.processes.push_back({find_peaks(process, timeline, 3, dump.symbolizer()), report.processes[i]});
    }
    render_peaks_text(view, {});
    render_peaks_json(view);
}

using Output = std::function<void(const Dump&, const Report&)>;

std::vector<Output> all_outputs() {
    std::vector<Output> outputs = {
        show_peaks,
        [](const Dump&, const Report& report) { render_watch_screen(report, {}); },
        [](const Dump&, const Report& report) {
            for (const Finding& finding : report.findings) render_finding_text(finding, {});
        },
        [](const Dump& dump, const Report&) { render_diff_text(find_difference(dump, "step:2", "end"), {}); },
        [](const Dump& dump, const Report&) { render_diff_json(find_difference(dump, "start", "trial:2")); },
    };
    // They are missing unless their objects are linked whole.
    require(!ReportFormat::all().empty() && !ExportFormat::all().empty());
    for (const ReportFormat* format : ReportFormat::all())
        outputs.emplace_back(
            [=](const Dump& dump, const Report& report) { format->write(report, {.dump = &dump}); });
    outputs.emplace_back([](const Dump&, const Report& report) { render_metrics(report, false); });
    for (const ComparisonFormat* format : ComparisonFormat::all())
        outputs.emplace_back(
            [=](const Dump& dump, const Report&) { format->write(compare(dump, dump, {-1, -1}), {}); });
    for (const ExportFormat* format : ExportFormat::all()) {
        outputs.emplace_back([=](const Dump& dump, const Report&) {
            format->write.run({dump, {}, {}});
            if (format->write.is_profile) format->write.run({dump, "start", "end"});
        });
    }
    return outputs;
}

}  // namespace

// The input's checksum chooses the options and one more output, which keeps each run short.
void fuzz_dump(Bytes input) {
    static const std::vector<Output> outputs = all_outputs();
    save_files(text_of(input));
    const std::uint32_t choice = format::crc32(input);
    const Dump dump(folder, some_selection(choice % 16));
    const Report report = judge(dump, some_policy(choice % 16));
    require_no_damage_passes(dump, report);
    require(render_text(report, {.everything = choice % 3 == 0}).find('\x1b') == std::string::npos);
    outputs.at(choice / 16 % outputs.size())(dump, report);
}

// Unless the input is compressed itself it is the pack's content, since a mutation of that gets further.
void fuzz_pack(Bytes input) {
    std::string content(text_of(input));
    if (!content.starts_with("\x28\xb5\x2f\xfd")) {
        content.resize(ZSTD_compressBound(input.size()));
        content.resize(ZSTD_compress(content.data(), content.size(), input.data(), input.size(), 1));
    }
    const std::string path = "input.steppack";
    std::ofstream(path) << content;
    const auto pack = Pack::open(path);
    for (const auto& [name, extent] : pack->members()) {
        require(name.starts_with(path + '/') && name.rfind('/') == path.size());
        require(RawFile(name, pack).read(0, SIZE_MAX).size() == extent.size);
    }
    const std::string symbols = encode_symbols(decode_symbols(pack->symbols()));
    require(encode_symbols(decode_symbols(symbols)) == symbols);
    const Dump dump(path, {});
}

}  // namespace stepleak::fuzz
