#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "cli/doctor/diagnosis.hpp"
#include "run/timeline.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::string_view keep_preload =
    "let the script or launcher pass LD_PRELOAD and the STEPLEAK_ variables on (add to LD_PRELOAD at "
    "its end, do not replace it), or move `stepleak run` inside it, right in front of the job";

void examine_ending(const TestRun& run, Diagnosis& diagnosis) {
    if (run.status.value_or(0) == 0) {
        diagnosis.add(
            Health::fine, "test run",
            fmt::format("{} after {:.1f} s", run.status ? "it ended" : "it was stopped", run.seconds));
        return;
    }
    diagnosis.add(Health::broken, "test run",
                  fmt::format("it failed with status {}{}{}", *run.status,
                              run.last_output.empty() ? "" : ": ", run.last_output),
                  "run it bare; if it only fails under stepleak, please report that");
}

void examine_strays(const TestRun& run, Diagnosis& diagnosis) {
    for (const Stray& stray : run.strays) {
        if (examine_program(stray.path, diagnosis) || !stray.lost_preload) continue;
        diagnosis.add(Health::broken, "preload",
                      fmt::format("LD_PRELOAD was cleared or replaced before {} started", stray.path),
                      std::string(keep_preload));
    }
}

void examine_torch(const Process& process, const std::set<Domain>& domains, Diagnosis& diagnosis) {
    const std::string_view version = process.info.property("torch");
    const bool is_loaded = std::any_of(process.modules.begin(), process.modules.end(), [](const auto& entry) {
        return base_name(entry.second.path).starts_with("libtorch");
    });
    if (version.empty() && !is_loaded) return;
    const std::string name = version.empty() ? "PyTorch" : fmt::format("PyTorch {}", version);
    if (std::ranges::count(domains, Contents::arrays, &Domain::contents) > 0) {
        diagnosis.add(Health::fine, "PyTorch", fmt::format("the tensors of {} are recorded", name));
        return;
    }
    diagnosis.add(
        Health::broken, "PyTorch",
        fmt::format("{} is loaded, but its allocator's hooks never fired, so no tensor is seen", name),
        "if the job had made no tensor yet, give it longer with --time; otherwise this build hides "
        "libc10's allocator (static, or -Bsymbolic): use one from PyPI or conda-forge");
}

void examine_steps(const Process& process, Diagnosis& diagnosis) {
    const Timeline timeline = make_timeline(process, {});
    if (timeline.step_count > 0) {
        diagnosis.add(Health::fine, "steps", "they are counted by " + timeline.boundaries.steps);
        return;
    }
    const bool has_torch = !process.info.property("torch").empty();
    diagnosis.add(
        Health::limited, "steps",
        fmt::format("{}, so growth is judged by time, which takes {:.0f} s",
                    has_torch ? "PyTorch's optimizer and forward hooks never fired" : "none was seen",
                    min_seconds),
        "if the loop had not begun, give it longer with --time; otherwise call stepleak.step() or "
        "stepleak_step() in each turn of it");
}

void examine_main(const Dump& dump, const Member& member, Diagnosis& diagnosis) {
    const Process process = dump.load(member);
    std::set<Domain> domains;
    for (const SiteHistory& site : process.sites) domains.insert(site.pool.domain);
    std::vector<std::string> seen(domains.size());
    std::ranges::transform(domains, seen.begin(), &Domain::memory_words);
    diagnosis.add(Health::fine, "recorded",
                  member.info.executable + (seen.empty() ? "" : ": ") + joined(seen, ", "));
    if (const std::string_view version = member.info.property("python"); !version.empty())
        diagnosis.add(Health::fine, "Python",
                      fmt::format("the lines and objects of {} are recorded", version));
    examine_torch(process, domains, diagnosis);
    examine_steps(process, diagnosis);
}

}  // namespace

void examine_recording(const TestRun& run, Diagnosis& diagnosis) {
    examine_ending(run, diagnosis);
    examine_strays(run, diagnosis);
    bool has_main = false;
    for (const Member& member : run.members()) {
        for (const Problem& problem : member.info.problems) {
            const bool hides_memory = problem.severity != format::Severity::note;
            diagnosis.add(hides_memory ? Health::broken : Health::limited, "shim", problem.message);
        }
        if (member.role != Role::main) continue;
        has_main = true;
        examine_main(*run.recording, member, diagnosis);
    }
    if (has_main || diagnosis.problem_count() > 0) return;
    diagnosis.add(Health::broken, "preload",
                  run.members().empty()
                      ? "nothing was recorded"
                      : "only a shell or launcher was recorded: its job was static, or lost LD_PRELOAD",
                  std::string(keep_preload));
}

void examine_default_python(const TestRun& run, Diagnosis& diagnosis) {
    for (const Member& member : run.members()) {
        for (const Problem& problem : member.info.problems)
            diagnosis.add(Health::limited, "Python", problem.message);
        if (const std::string_view version = member.info.property("python"); !version.empty())
            diagnosis.add(Health::fine, "Python", fmt::format("python3 is {}, which is supported", version));
    }
}

}  // namespace stepleak::analyzer
