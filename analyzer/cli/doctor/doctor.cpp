#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/quantity.hpp"
#include "cli/commands.hpp"
#include "cli/doctor/diagnosis.hpp"
#include "cli/output.hpp"
#include "cli/shim_path.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Seconds time_to_start{10};

// Tries the shim on this very program. Gives the value of LD_PRELOAD for a job, or nothing.
std::string examine_shim(Diagnosis& diagnosis) {
    try {
        const std::string shim = find_shim();
        std::string preload = preload_list(preloadable(shim));
        const Scratch scratch;
        const std::string self = std::filesystem::read_symlink("/proc/self/exe");
        const TestRun run = test_run({self, "--version"}, preload, scratch, time_to_start);
        if (run.status != 0 || run.members().empty())
            throw Error(fmt::format("{} records nothing on this machine; install stepleak again here", shim));
        diagnosis.add(Health::fine, "shim", shim + " loads and records");
        return preload;
    } catch (const Error& error) {
        diagnosis.add(Health::broken, "shim", error.what());
        return "";
    }
}

}  // namespace

void Diagnosis::add(Health health, std::string topic, std::string text, std::string remedy) {
    Observation observation{health, std::move(topic), std::move(text), std::move(remedy)};
    if (std::ranges::count(observations_, observation) == 0) observations_.push_back(std::move(observation));
}

std::size_t Diagnosis::problem_count() const {
    return std::ranges::count(observations_, Health::broken, &Observation::health);
}

std::string Diagnosis::text(Terminal terminal) const {
    constexpr std::array labels = {std::pair{"ok", Style::green}, std::pair{"note", Style::yellow},
                                   std::pair{"PROBLEM", Style::red}};
    constexpr std::size_t indent = 19;
    Screen screen(terminal);
    for (const Observation& observation : observations_) {
        const auto [label, style] = labels.at(static_cast<std::size_t>(observation.health));
        screen.put(fmt::format("{:<9}", label), style)
            .put(fmt::format("{:<10}", observation.topic), Style::bold);
        screen.line(observation.text, Style::plain, indent);
        if (observation.remedy.empty()) continue;
        screen.put(fmt::format("{:<9}{:<10}", "", "remedy"), Style::dim);
        screen.line(observation.remedy, Style::plain, indent);
    }
    const std::size_t count = problem_count();
    screen.end_line().put(count == 0 ? "No problem found." : count_in_words(count, "problem") + " found.",
                          Style::bold);
    return screen.end_line().text();
}

int doctor_command(const Arguments& given) {
    const Seconds limit{parse_seconds(given.time)};
    if (given.folder.empty()) throw Error("-o needs the name of a folder");
    Diagnosis diagnosis;
    // Before any test run changes our environment.
    if (is_switched_on("STEPLEAK_DISABLE"))
        diagnosis.add(Health::broken, "settings", "STEPLEAK_DISABLE turns all tracking off", "unset it");
    examine_preload(variable("LD_PRELOAD"), diagnosis);
    const std::string preload = examine_shim(diagnosis);
    examine_folder(given.folder, diagnosis);

    const bool can_run = !given.no_run && !preload.empty();
    if (!given.job.empty() && examine_command(given.job, diagnosis) && can_run) {
        print_message(fmt::format("running {} for up to {:g} s", given.job.front(), limit.count()));
        const Scratch scratch;
        examine_recording(test_run(given.job, preload, scratch, limit), diagnosis);
    } else if (given.job.empty() && can_run && !find_program("python3").empty()) {
        const Scratch scratch;
        examine_default_python(test_run({"python3", "-c", "pass"}, preload, scratch, time_to_start),
                               diagnosis);
    }
    examine_gpu(diagnosis);

    write_output("", diagnosis.text(terminal_at(STDOUT_FILENO)));
    if (given.job.empty()) write_output("", "`stepleak doctor -- COMMAND` also tries your job.\n");
    return diagnosis.problem_count() == 0 ? exit_clean : exit_inconclusive;
}

}  // namespace stepleak::analyzer
