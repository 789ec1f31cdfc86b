#include "output/remarks.hpp"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <cmath>
#include <csignal>
#include <cstring>
#include <ctime>
#include <map>
#include <set>
#include <utility>

#include "output/words.hpp"
#include "run/timeline.hpp"
#include "stepleak/graph_format.hpp"

namespace stepleak::analyzer {
namespace {

using namespace remark;

std::string words(Plain plain) {
    switch (plain) {
        case Plain::only_launchers:
            return "nothing was recorded but launchers; `stepleak doctor -- COMMAND` says why the job was "
                   "not";
        case Plain::graph_truncated:
            return fmt::format(
                "the heap has over {} million objects or {} million references, so its graph is partial and "
                "holders may be missing; run the job on less data",
                format::graph::max_nodes / 1'000'000, format::graph::max_edges / 2'000'000);
        case Plain::baseline_inconclusive:
            return "the baseline's run was inconclusive, so old findings may look new";
        default:
            return "holders are sought while the job runs, for growth near the limits that `stepleak run` "
                   "knew; if these are tighter, record again with them";
    }
}

std::string words(const EmptyDump& dump) {
    return fmt::format(
        "nothing was recorded: {} is empty of .stepleak files; `stepleak doctor -- COMMAND` says why",
        dump.path);
}

std::string words(const DamagedFile& file) {
    return fmt::format(
        "{} is {}, and only its intact records were used; copy it again or rerun the job", file.path,
        file.damage.has_holes() ? fmt::format("damaged ({})", file.damage.first_fault) : "truncated");
}

std::string words(const Ranks& ranks) {
    if (ranks.may_run_elsewhere) {
        return fmt::format(
            "this covers {} of {} ranks; once all have ended, `stepleak check` on the dump judges the whole "
            "job",
            ranks.present, ranks.world_size);
    }
    const bool is_beyond = ranks.world_size > 0 && ranks.missing.front() >= ranks.world_size;
    return fmt::format("{} {} missing{}; {}", ranks_in_words(ranks.missing),
                       ranks.missing.size() == 1 ? "is" : "are",
                       ranks.world_size > 1 ? fmt::format(" from a job of {} ranks", ranks.world_size) : "",
                       is_beyond ? "--ranks counts from 0"
                                 : "gather the files of every node, or choose a subset with --ranks");
}

// "`python train.py` in dump at 2026-03-01 14:02:11 UTC"
std::string words(RunName run) {
    constexpr std::size_t longest_command = 60;
    if (!run.arguments.empty()) run.arguments.front() = std::string(base_name(run.arguments.front()));
    std::string command = joined(run.arguments, " ");
    if (command.size() > longest_command)
        command = command.substr(0, command.rfind(' ', longest_command)).substr(0, longest_command) + " ...";
    return fmt::format("`{}` in {} at {:%F %T} UTC", command, run.folder.empty() ? "." : run.folder,
                       fmt::gmtime(static_cast<std::time_t>(seconds(run.start_ns))));
}

std::string words(const OtherRuns& runs) {
    constexpr std::size_t max_listed = 4;
    std::vector<std::string> entries;
    for (const RunName& run : runs.others) {
        if (entries.size() < max_listed) entries.push_back(fmt::format("{}, --run {}", words(run), run.name));
    }
    if (runs.others.size() > max_listed)
        entries.push_back(fmt::format("and {} more", runs.others.size() - max_listed));
    if (const auto* name = std::get_if<std::string>(&runs.chosen))
        return fmt::format("the dump holds no run '{}'; its runs are: {}", *name, joined(entries, "; "));
    return fmt::format("the folder holds more than one run. Only the latest is shown: {}. Not shown: {}",
                       words(std::get<RunName>(runs.chosen)), joined(entries, "; "));
}

std::string words(const OtherRunFails& other) {
    return fmt::format(
        "the folder also holds a run of another command that {}: {}; see it with --run {}, and fix and rerun "
        "it or give each command a folder of its own",
        other.leaks ? "leaks" : "is inconclusive", words(other.run), other.run.name);
}

std::string words(const NothingRecorded& latest) {
    return fmt::format("nothing was recorded of {}; `stepleak doctor -- COMMAND` says why",
                       words(latest.run));
}

std::string words(const Restarted& job) {
    return fmt::format(
        "the job was restarted; a leak in the {} of its earlier attempts counts, and how they ended does not",
        count_in_words(job.earlier_processes, "process"));
}

std::string words(const JobFailed& job) {
    const std::string how =
        job.signal == 0 ? fmt::format("failed with status {}", job.status)
                        : fmt::format("was killed by signal {} ({})", job.signal, ::strsignal(job.signal));
    return fmt::format("the job {}{}, so its work is unfinished; fix that and run it again", how,
                       job.signal == SIGKILL ? ", as when memory runs out" : "");
}

std::string words(const MissingChildren& children) {
    return fmt::format("the dump lacks the {}; gather every file of the run, or record it again",
                       children.count == 1 ? fmt::format("file of its child {}", children.pid)
                                           : fmt::format("files of its child {} and {} more", children.pid,
                                                         children.count - 1));
}

std::string words(const UnrecordedChildren& children) {
    return fmt::format(
        "it has children that did real work and were not recorded: {} for {:.1f} s{}; keep LD_PRELOAD and "
        "the "
        "STEPLEAK_ variables in their environment, or see `stepleak doctor -- COMMAND`",
        children.program.empty() ? "one" : children.program, children.seconds,
        children.count > 1 ? fmt::format(", and {} more", children.count - 1) : "");
}

std::string words(const OnlyWaited& wait) {
    return fmt::format(
        "it started {} and only waited, so the job itself was not recorded; put `stepleak run` right in "
        "front of "
        "the command that does the work",
        wait.program.empty() ? "another program" : wait.program);
}

std::string words(const TooShort& run) {
    std::vector<std::string> spans;
    spans.reserve(run.warm_up.size());
    for (const auto& [unit, span] : run.warm_up) spans.push_back(count_in_words(span, name_of(unit)));
    const std::string after = spans.empty() ? "" : " after the warm-up of " + joined(spans, " and ");
    if (run.steps > 0)
        return fmt::format(
            "too few steps ({}); a verdict needs {} steps or {} trials{}, so run the job longer", run.steps,
            min_steps, min_trials, after);
    return fmt::format(
        "too short, with no steps, {} and {:.0f} s; a verdict needs {} steps, {} trials or {} s{}, so run "
        "the job longer or mark its steps with stepleak_step()",
        count_in_words(run.trials, "trial"), std::floor(run.seconds), min_steps, min_trials, min_seconds,
        after);
}

std::string words(Shortfall shortfall) {
    switch (shortfall) {
        case Shortfall::still_running:
            return "the recording has no end; the process is still running, so check again when it has ended";
        case Shortfall::killed:
            return "the recording has no end; the process was killed, as by SIGKILL or a crash, unless this "
                   "copy of its file is truncated";
        case Shortfall::killed_or_running:
            return "the recording has no end; the process was killed or is still running, or its file is "
                   "truncated";
        case Shortfall::left_recording:
            return "the recording has no end, though the process exited; if it ran another program with "
                   "exec, "
                   "keep LD_PRELOAD for that, and otherwise copy its file again";
        case Shortfall::out_of_memory:
            return "it ran out of memory and took no step afterwards; make the job fit, and run it again";
        case Shortfall::left_shared_files:
            return "it and others like it left files in /dev/shm, which keeps filling; delete the old ones, "
                   "or write them from the job's own process to see the line";
        case Shortfall::children_unrecorded:
            return "its children did most of the work and were not recorded; `stepleak doctor -- COMMAND` "
                   "says why";
        default:
            return "small blocks were not traced, and their swings could hide a leak over the limit; record "
                   "with --exact";
    }
}

std::string words(const MissingSymbols& missing) {
    if (missing.cause == MissingSymbols::Cause::bad_pack)
        return fmt::format("the pack's symbols are not used: {}; pack the dump again", missing.subject);
    return fmt::format(
        "{} {}, so some of its frames are offsets; point --symbols at a copy of it", missing.subject,
        missing.cause == MissingSymbols::Cause::rebuilt ? "was rebuilt since the run" : "is missing");
}

std::string words(const DamagedGraph& graph) {
    return fmt::format("an object graph is damaged ({}), so holders may be missing; record the run again",
                       graph.fault);
}

std::string words(const LeftoverModels& models) {
    return fmt::format("At exit only a library still holds {} ({}): {}{}",
                       count_in_words(models.count, "model"), size_in_words(models.bytes), models.path,
                       models.rule != nullptr ? fmt::format(" ({})", models.rule->detail) : "");
}

std::string words(const EarlierHolder& holder) {
    return fmt::format("{} had at least {} at the start{}", holder.path, size_in_words(holder.bytes),
                       holder.rank ? fmt::format(", on rank {}", *holder.rank) : "");
}

std::string words(const AfterLastStep& gain) {
    return fmt::format(
        "{} piles up {} after the last step, too briefly to judge; call stepleak.step() in that loop",
        gain.place, size_in_words(gain.bytes));
}

std::string words(const Transfer& transfer) {
    return fmt::format(
        "{} gains {} while {} loses as much, so the total cannot show a leak; run the job until that loss "
        "has ended",
        transfer.gaining_place, rate_in_words(transfer.bytes_per_step, Unit::step),
        transfer.losing_place.empty() ? "the memory from before attaching" : transfer.losing_place);
}

std::string words(const RiseToTheEnd& rise) {
    return fmt::format(
        "memory rose by {} until the end, but on no line steadily; run the job longer, or mark its steps "
        "with stepleak.step()",
        size_in_words(rise.bytes));
}

std::string words(const LateGrowth& late) {
    return fmt::format(
        "{} gained {} in the last {:.0f} steps, too few to tell a leak from a burst; run the job longer",
        late.place, size_in_words(late.bytes), late.steps);
}

std::string words(const CollectedPile& pile) {
    return fmt::format("{} of garbage from {} piled up before a collection freed it",
                       size_in_words(pile.bytes), pile.place);
}

std::string words(const SumGates& sum) {
    return fmt::format(
        "findings that are each under the limit add up to {:.1f} times the limit in one process, so they "
        "gate",
        sum.times_the_limit);
}

std::string words(const WorseThanBaseline& worse) {
    return fmt::format("finding {} is worse than in the baseline: {} in one process, up from {}", worse.id,
                       rate_in_words(worse.rate, worse.unit), rate_in_words(worse.before, worse.unit));
}

std::string words(const SuppressionName& name) { return fmt::format("{} ({})", name.where, name.reason); }

std::string words(const OverBudget& over) {
    if (!over.budget) return fmt::format("has no budget per {}", name_of(over.unit));
    return fmt::format("is over its budget: {}, where {} is allowed", rate_in_words(over.spent, over.unit),
                       limit_in_words(*over.budget, over.unit));
}

std::string words(const LapsedSuppression& lapsed) {
    return fmt::format("the suppression at {} {}, so it does not apply", words(lapsed.name),
                       lapsed.over_budget ? words(*lapsed.over_budget) : "expired on " + lapsed.name.expires);
}

std::string words(const UnreadableFile& file) { return file.error; }
std::string words(const MoreDamagedFiles& more) {
    return fmt::format("{} more files are damaged or truncated", more.count);
}
std::string words(const ProcessLeftOut& process) {
    return fmt::format("pid {} is left out: {}", process.pid, process.error);
}
std::string words(const ConfigUsed& config) { return "the limits are those of " + config.path; }
std::string words(const Problem& problem) { return problem.message; }

// Without who it is about.
std::string words(const AboutProcess& about) {
    return std::visit([](const auto& what) { return words(what); }, about.what);
}

std::string who(std::span<const AboutProcess* const> processes) {
    std::set<int> ranks;
    for (const AboutProcess* process : processes) {
        if (process->rank) ranks.insert(*process->rank);
    }
    if (!ranks.empty()) return ranks_in_words(std::vector(ranks.begin(), ranks.end()));
    const std::string others = processes.size() > 1 ? fmt::format(" and {} more", processes.size() - 1) : "";
    return fmt::format("{} (pid {}){}", processes.front()->program, processes.front()->pid, others);
}

}  // namespace

std::vector<std::string> remarks_in_words(std::span<const Remark> remarks) {
    std::vector<std::string> lines;
    std::set<std::string> said;
    std::map<std::string, std::vector<const AboutProcess*>> subjects;
    const auto name_subjects = [&] {
        for (const auto& [text, processes] : std::exchange(subjects, {}))
            lines.push_back(who(processes) + ": " + text);
    };
    for (const Remark& remark : remarks) {
        std::string text = std::visit([](const auto& one) { return words(one); }, remark);
        if (const auto* about = std::get_if<AboutProcess>(&remark)) {
            subjects[text].push_back(about);
        } else if (said.insert(text).second) {
            name_subjects();
            lines.push_back(std::move(text));
        }
    }
    name_subjects();
    return lines;
}

std::string error_message(const std::exception& error) {
    const auto* refusal = dynamic_cast<const Refusal*>(&error);
    return refusal != nullptr ? remarks_in_words({&refusal->reason, 1}).front() : error.what();
}

}  // namespace stepleak::analyzer
