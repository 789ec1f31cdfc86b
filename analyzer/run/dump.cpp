#include "run/dump.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <set>
#include <unordered_set>
#include <variant>

#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "base/spelling.hpp"
#include "records/reader.hpp"
#include "rules/rules.hpp"
#include "run/children.hpp"
#include "run/endings.hpp"
#include "run/killed_writers.hpp"
#include "run/launches.hpp"
#include "run/roles.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;

constexpr int max_folder_depth = 4;
constexpr int max_world_size = 1 << 20;

std::vector<std::string> list_files(const std::string& dump, const Pack* pack) {
    std::error_code error;
    const fs::file_status status = fs::status(dump, error);
    if (status.type() == fs::file_type::not_found) {
        throw Error(fmt::format("{} does not exist; record a dump with `stepleak run -o {} -- COMMAND`", dump,
                                shell_word(dump)));
    }
    std::vector<std::string> files;
    if (pack != nullptr) {
        for (const auto& member : pack->members()) files.push_back(member.first);
        return files;
    }
    if (!error && !fs::is_directory(status)) return {dump};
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
        return read_process_record(DumpFile(path)).run == token;
    } catch (const Error&) {
        return false;
    }
}

struct Unreadable {
    std::string path;
    std::string reason;
};

std::vector<Unreadable> scan_files(const std::vector<std::string>& files,
                                   const std::shared_ptr<const Pack>& pack, Run& run) {
    using Outcome = std::variant<ProcessInfo, Unreadable>;
    std::vector<Unreadable> unreadable;
    const auto scan = [&](std::size_t index) -> Outcome {
        try {
            return scan_process(DumpFile(files[index], pack));
        } catch (const Error& error) {
            return Unreadable{files[index], error.what()};
        }
    };
    Progress progress("reading file", files.size());
    for_each_in_order(files.size(), threads_for(2 * format::max_record_size), scan, [&](Outcome outcome) {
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

void check_ranks(Run& run, const Selection& selection) {
    std::set<int> present;
    std::set<int> wanted = selection.ranks.value_or(std::set<int>{});
    int world_size = 0;
    for (const Member& member : run.members) {
        if (member.role != Role::main || !member.rank || member.restarted) continue;
        present.insert(*member.rank);
        world_size = std::max(world_size, member.info.number_property("world_size").value_or(0));
    }
    if (selection.ranks) {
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
    const bool may_run_elsewhere = selection.one_launch && !selection.ranks;
    (may_run_elsewhere ? run.warnings : run.gaps)
        .emplace_back(remark::Ranks{std::move(missing), present.size(), world_size, may_run_elsewhere});
}

void put_mains_first(std::vector<Member>& members) {
    std::vector<std::size_t> order(members.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
        return std::tie(members[a].role, members[a].restarted, members[a].rank) <
               std::tie(members[b].role, members[b].restarted, members[b].rank);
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

// The shim cannot tell whose heap blocks and mappings it sees, but their stacks can.
void move_to_library_pool(Process& process, const Rule& rule) {
    std::unordered_set<ModuleId> modules;
    for (const auto& [id, module] : process.modules) {
        if (base_name(module.path).starts_with(rule.library)) modules.insert(id);
    }
    const auto is_under_library = [&](StackId stack) {
        while (stack != 0) {
            const StackNode& node = process.stacks.at(stack);
            const RawFrame& frame = process.frames.at(node.frame);
            if (frame.kind != FrameKind::native) return false;
            if (modules.contains(frame.module)) return true;
            stack = node.outer;
        }
        return false;
    };
    if (modules.empty()) return;
    const Domain domain(format::built_in_pools.at(built_in_row(rule.patterns.front())));
    for (SiteHistory& site : process.sites) {
        const bool is_general = site.pool.holds(Contents::heap_blocks) || site.pool.holds(Contents::mappings);
        if (is_general && is_under_library(site.stack)) site.pool.domain = domain;
    }
}

}  // namespace

Dump::Dump(std::string path, Selection selection)
    : path_(std::move(path)),
      selection_(std::move(selection)),
      pack_(Pack::open(path_)),
      symbolizer_(std::make_unique<Symbolizer>(selection_.symbol_folders, pack_.get())) {
    std::vector<std::string> files = list_files(path_, pack_.get());
    const auto is_foreign = [&](const std::string& file) { return !belongs_to_launch(file, selection_.run); };
    if (selection_.one_launch) std::erase_if(files, is_foreign);
    read(files);
}

Dump::Dump(const Dump& folder, const OtherCommand& other)
    : path_(folder.path_),
      pack_(folder.pack_),
      symbolizer_(std::make_unique<Symbolizer>(folder.selection_.symbol_folders, pack_.get())) {
    selection_.run = other.name.name;
    read(other.files);
}

void Dump::read(const std::vector<std::string>& files) {
    const std::vector<Unreadable> unreadable = scan_files(files, pack_, run_);
    selection_.steps = choose_steps(selection_.steps, run_.members);
    if (files.empty()) {
        run_.gaps.emplace_back(remark::EmptyDump{path_});
        return;
    }
    if (run_.members.empty()) throw Error(unreadable.front().reason);

    drop_copies(run_.members);
    link_families(run_.members);
    drop_launchers_ranks(run_.members);
    find_absent_children(run_.members);
    choose_run(run_, selection_);
    for (const Unreadable& file : unreadable) {
        if (std::error_code ignored;
            fs::file_size(file.path, ignored) == 0 && was_killed_at_start(file.path, run_.members))
            continue;
        const bool is_old = predates(file.path, run_);
        (is_old ? run_.warnings : run_.gaps).emplace_back(remark::UnreadableFile{file.reason});
        if (!is_old) run_.unreadable.push_back(file.path);
    }
    find_endings(run_.members);
    std::ranges::for_each(run_.members, excuse_cut_write);
    mark_restarted_attempts(run_);
    assign_roles(run_.members, selection_);
    drop_short_attempts(run_);
    check_ranks(run_, selection_);
    put_mains_first(run_.members);
}

std::size_t Dump::threads() const {
    constexpr std::uint64_t model_bytes_per_byte = 16;
    std::uint64_t largest = 0;
    for (const Member& member : members()) largest = std::max(largest, member.info.file_size);
    return threads_for(model_bytes_per_byte * largest);
}

std::set<Domain> Dump::domains() const {
    std::set<Domain> all = built_in_domains();
    for (const Member& member : members()) all.insert(member.info.domains.begin(), member.info.domains.end());
    return all;
}

Process Dump::load(const Member& member) const {
    Process process = load_process(std::make_shared<DumpFile>(member.info.path, pack_), member.info);
    for (const Rule& rule : rules()) {
        if (rule.sign == Sign::under_library) move_to_library_pool(process, rule);
    }
    return process;
}

Timeline Dump::timeline(const Member& member, const Process& process) const {
    if (member.main) {
        const Process main = load(members()[*member.main]);
        const StepClock clock = step_clock(main, make_timeline(main, selection_));
        Timeline followed = follow_steps(process, clock);
        if (clock.size() >= min_steps && !followed.steps.empty()) return followed;
    }
    return make_timeline(process, selection_);
}

std::string choose_steps(std::string_view word, std::span<const Member> members) {
    std::vector<std::string_view> names = {"auto"};
    const auto add = [&](const auto& kind) {
        if (can_lead(kind.role) && std::ranges::count(names, kind.name) == 0) names.push_back(kind.name);
    };
    std::ranges::for_each(format::built_in_step_kinds, add);
    for (const Member& member : members) {
        for (const auto& [id, kind] : member.info.step_kinds) add(kind);
    }
    names.emplace_back("none");
    return std::string(names.at(choose("kind of step", word, names)));
}

bool holds_files(const std::string& folder) { return !list_files(folder, nullptr).empty(); }

bool records_its_end(const std::string& folder, const std::string& token, int pid, int status, int signal) {
    const std::string part = fmt::format("-{}-", pid);
    return std::ranges::any_of(list_files(folder, nullptr), [&](const std::string& path) {
        if (base_name(path).find(part) == std::string_view::npos || !belongs_to_launch(path, token))
            return false;
        const ProcessInfo info = scan_process(DumpFile(path));
        return std::cmp_equal(info.pid, pid) &&
               (signal == 0 ? info.exit_status == status : info.number_property("stop_signal") == signal);
    });
}

std::vector<Member> members_of_launch(const std::string& folder, const std::string& token) {
    std::vector<Member> members;
    for (const std::string& path : list_files(folder, nullptr)) {
        if (!belongs_to_launch(path, token)) continue;
        members.emplace_back().info = scan_process(DumpFile(path));
    }
    return members;
}

bool holds_launch(const std::string& folder, const std::string& token) {
    return std::ranges::any_of(list_files(folder, nullptr),
                               [&](const std::string& path) { return belongs_to_launch(path, token); });
}

}  // namespace stepleak::analyzer
