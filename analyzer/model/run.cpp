#include "model/run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <set>
#include <variant>

#include "dump/progress.hpp"
#include "model/launches.hpp"
#include "model/parallel.hpp"
#include "model/roles.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;

constexpr int max_folder_depth = 4;
constexpr int max_world_size = 1 << 20;

std::vector<std::string> list_files(const std::string& dump) {
    std::error_code error;
    const fs::file_status status = fs::status(dump, error);
    if (status.type() == fs::file_type::not_found) {
        throw Error(fmt::format("{} does not exist; record a dump with `stepleak run -o {} -- COMMAND`", dump,
                                shell_word(dump)));
    }
    std::vector<std::string> files;
    if (!error && !fs::is_directory(status)) {
        const auto pack = Pack::open(dump);
        if (!pack) return {dump};
        for (const auto& member : pack->members()) files.push_back(member.first);
        return files;
    }
    for (fs::recursive_directory_iterator entry(dump, error), end; !error && entry != end;
         entry.increment(error)) {
        if (entry.depth() >= max_folder_depth) entry.disable_recursion_pending();
        if (entry->path().native().ends_with(format::file_suffix) && !entry->is_directory())
            files.push_back(entry->path());
    }
    if (error) throw Error(fmt::format("cannot read {}: {}", dump, error.message()));
    std::sort(files.begin(), files.end());
    return files;
}

bool belongs_to_launch(const std::string& path, const std::string& token) {
    try {
        return read_process_record(path).run == token;
    } catch (const Error&) {
        return false;
    }
}

struct Unreadable {
    std::string path;
    std::string reason;
};

std::vector<Unreadable> scan_files(const std::vector<std::string>& files, Run& run) {
    using Outcome = std::variant<ProcessInfo, Unreadable>;
    std::vector<Unreadable> unreadable;
    const auto scan = [&](std::size_t index) -> Outcome {
        try {
            return scan_process(files[index]);
        } catch (const Error& error) {
            return Unreadable{files[index], error.what()};
        }
    };
    Progress progress("reading file", files.size());
    for_each_in_order(files.size(), scan, [&](Outcome outcome) {
        progress.advance();
        if (auto* info = std::get_if<ProcessInfo>(&outcome)) {
            run.members.emplace_back().info = std::move(*info);
        } else {
            unreadable.push_back(std::get<Unreadable>(std::move(outcome)));
        }
    });
    return unreadable;
}

// Folders that were gathered twice hold copies of a file, of which the longest is the latest.
void drop_copies(std::vector<Member>& members) {
    const auto identity = [](const Member& member) {
        const ProcessInfo& info = member.info;
        return std::tie(info.host, info.run, info.pid, info.wall_clock_ns, info.monotonic_ns);
    };
    std::stable_sort(members.begin(), members.end(), [&](const Member& a, const Member& b) {
        return std::tuple(identity(a), b.info.ended, b.info.duration_ns) <
               std::tuple(identity(b), a.info.ended, a.info.duration_ns);
    });
    const auto is_copy = [&](const Member& a, const Member& b) {
        return identity(a) == identity(b) &&
               fs::path(a.info.path).filename() == fs::path(b.info.path).filename();
    };
    members.erase(std::unique(members.begin(), members.end(), is_copy), members.end());
}

// A file that was last written before the run began is left over from another.
bool predates(const std::string& path, const Run& run) {
    std::error_code error;
    const auto written = fs::last_write_time(path, error);
    return !error && std::all_of(run.members.begin(), run.members.end(), [&](const Member& member) {
        std::error_code ignored;
        const auto lifetime = std::chrono::nanoseconds(member.info.duration_ns) + std::chrono::seconds(2);
        return written + lifetime < fs::last_write_time(member.info.path, ignored);
    });
}

void check_ranks(Run& run, const Settings& settings) {
    std::set<int> present;
    std::set<int> wanted = settings.ranks.value_or(std::set<int>{});
    int world_size = 0;
    for (const Member& member : run.members) {
        if (member.role != Role::main || !member.rank) continue;
        present.insert(*member.rank);
        world_size = std::max(world_size, member.info.number_property("world_size").value_or(0));
    }
    if (settings.ranks) {
        std::vector<bool> keep;
        keep.reserve(run.members.size());
        for (const Member& member : run.members)
            keep.push_back(member.rank ? wanted.contains(*member.rank) : member.role != Role::main);
        leave_out(run, keep);
    } else {
        for (int rank = 0; rank < std::min(world_size, max_world_size); ++rank)
            wanted.insert(wanted.end(), rank);
    }
    std::vector<int> missing;
    std::set_difference(wanted.begin(), wanted.end(), present.begin(), present.end(),
                        std::back_inserter(missing));
    if (missing.empty()) return;
    if (settings.one_launch && !settings.ranks) {
        run.warnings.push_back(
            fmt::format("this covers {} of {} ranks; once all have ended, `stepleak check` on the dump "
                        "judges the whole job",
                        present.size(), world_size));
        return;
    }
    const bool is_beyond = world_size > 0 && missing.front() >= world_size;
    run.gaps.push_back(
        fmt::format("{} {} missing{}; {}", ranks_in_words(missing), missing.size() == 1 ? "is" : "are",
                    world_size > 1 ? fmt::format(" from a job of {} ranks", world_size) : "",
                    is_beyond ? "--ranks counts from 0"
                              : "gather the files of every node, or choose a subset with --ranks"));
}

void put_mains_first(std::vector<Member>& members) {
    std::vector<std::size_t> order(members.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
        return std::tie(members[a].role, members[a].rank) < std::tie(members[b].role, members[b].rank);
    });
    std::vector<std::size_t> moved(members.size());
    std::vector<Member> sorted;
    for (const std::size_t index : order) {
        moved[index] = sorted.size();
        sorted.push_back(std::move(members[index]));
    }
    for (Member& member : sorted) {
        if (member.parent) member.parent = moved[*member.parent];
        if (member.main) member.main = moved[*member.main];
    }
    members = std::move(sorted);
}

}  // namespace

Timeline timeline_of(const Run& run, const Member& member, const Process& process, const Settings& settings) {
    if (member.main) {
        const Process main = load_process(run.members[*member.main].info.path);
        const StepClock clock = step_clock(main, make_timeline(main, settings));
        Timeline followed = follow_steps(process, clock);
        if (clock.size() >= min_steps && !followed.steps.empty()) return followed;
    }
    return make_timeline(process, settings);
}

bool holds_launch(const std::string& dump, const std::string& token) {
    const std::vector<std::string> files = list_files(dump);
    return std::any_of(files.begin(), files.end(),
                       [&](const std::string& path) { return belongs_to_launch(path, token); });
}

Run open_run(const std::string& dump, const Settings& settings) {
    std::vector<std::string> files = list_files(dump);
    const auto is_foreign = [&](const std::string& path) { return !belongs_to_launch(path, settings.run); };
    if (settings.one_launch) std::erase_if(files, is_foreign);
    Run run;
    if (files.empty()) {
        run.gaps.push_back(fmt::format(
            "nothing was recorded: {} is empty of .stepleak files; `stepleak doctor -- COMMAND` says why",
            dump));
        return run;
    }
    const std::vector<Unreadable> unreadable = scan_files(files, run);
    if (run.members.empty()) throw Error(unreadable.front().reason);

    drop_copies(run.members);
    link_families(run.members);
    choose_run(run, settings);
    for (const Unreadable& file : unreadable) {
        const bool is_old = predates(file.path, run);
        (is_old ? run.warnings : run.gaps).push_back(file.reason);
        if (!is_old) run.unreadable.push_back(file.path);
    }
    drop_restarted_attempts(run);
    assign_roles(run.members, settings);
    check_ranks(run, settings);
    put_mains_first(run.members);
    return run;
}

}  // namespace stepleak::analyzer
