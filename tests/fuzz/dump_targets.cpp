// Dumps and packs, from their bytes to every output.
#include <zstd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <string>

#include "account/forecast.hpp"
#include "account/peaks.hpp"
#include "findings/analysis.hpp"
#include "gate/verdict.hpp"
#include "output/diff.hpp"
#include "output/export/exports.hpp"
#include "output/formats.hpp"
#include "output/peaks.hpp"
#include "output/watch.hpp"
#include "output/why.hpp"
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

Settings some_settings(unsigned choice) {
    Settings settings;
    if (choice == 0) settings.warm_up = {{Unit::step, 3}, {Unit::trial, 1}, {Unit::second, 1}};
    if (choice == 1) settings.ranks = {0};
    if (choice == 2) settings.steps = StepChoice::none;
    if (choice == 3) settings.trials = TrialChoice::marks;
    if (choice == 4) settings.limits.unexplained = settings.limits.overall;
    return settings;
}

void require_no_damage_passes(const Report& report) {
    for (const ProcessSummary& process : report.processes) {
        const Damage damage = scan_process(process.path).damage;
        if (damage.truncated || damage.has_holes())
            require(!process.complete && report.verdict != Verdict::clean);
    }
}

void show_peaks(const Report& report) {
    Symbolizer symbolizer;
    std::vector<Peaks> peaks;
    for (const ProcessSummary& process : report.processes) {
        if (process.peak_bytes > 0) peaks.push_back(find_peaks(process, {}, 3, symbolizer));
    }
    render_peaks_text(peaks, {}, {}, {});
    render_peaks_json(peaks, {});
}

constexpr std::array<void (*)(const Report&), 14> outputs = {
    show_peaks,
    [](const Report& report) { render_html(report, {}); },
    [](const Report& report) { render_json(report, {}); },
    [](const Report& report) { render_markdown(report, {}); },
    [](const Report& report) { render_junit(report, {}); },
    [](const Report& report) { render_sarif(report, {}); },
    [](const Report& report) { render_watch_screen(report, {}); },
    [](const Report& report) {
        for (const Finding& finding : report.findings) render_finding_text(finding, {});
    },
    [](const Report&) { render_diff_text(find_difference(folder, "step:2", "end", {}), {}); },
    [](const Report&) { render_diff_json(find_difference(folder, "start", "trial:2", {})); },
    [](const Report&) { export_pprof({folder, {}, "start", "end"}); },
    [](const Report&) { export_folded({folder, {}, {}, {}}); },
    [](const Report&) { export_perfetto({folder, {}, {}, {}}); },
    [](const Report&) { export_csv({folder, {}, {}, {}}); },
};

}  // namespace

// The input's checksum chooses the settings and one more output, which keeps each run short.
void fuzz_dump(Bytes input) {
    save_files(text_of(input));
    const std::uint32_t choice = format::crc32(input);
    Report report = measure(folder, some_settings(choice % 16));
    forecast_hosts(report);
    apply_policy({}, report);
    judge(report);
    require_no_damage_passes(report);
    require(render_text(report, {.everything = choice % 3 == 0}).find('\x1b') == std::string::npos);
    outputs.at(choice / 16 % outputs.size())(report);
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
        require(RawFile(name).read(0, SIZE_MAX).size() == extent.size);
    }
    const std::string symbols = encode_symbols(decode_symbols(pack->symbols()));
    require(encode_symbols(decode_symbols(symbols)) == symbols);
    open_run(path, {});
}

}  // namespace stepleak::fuzz
