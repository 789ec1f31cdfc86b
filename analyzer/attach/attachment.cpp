#include "attach/attachment.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <thread>

#include "base/text.hpp"

namespace stepleak::analyzer {
namespace {

using namespace std::chrono_literals;
using attach::Answer;

// A fork brings the recording along, and has opened its file by then. Most other new programs have ended.
constexpr auto time_to_start = 200ms;

constexpr auto time_for_one_round = 50ms;
constexpr auto time_between_tries = 1ms;
constexpr auto time_for_main_thread =
    2s;  // That is the one which forks, so no child gets a half-loaded shim.
constexpr auto time_to_find_safe_point = 10s;

constexpr auto time_to_let_go_alone = 300ms;
constexpr auto time_for_last_graph = 60s;

bool is_alive(const SystemProcess& process) {
    const std::optional now = look_up_process(process.pid);
    return now && now->start_ticks == process.start_ticks;
}

Obstacle obstacle_in(const Reply& reply, bool had_shim) {
    switch (reply.answer) {
        case Answer::preloaded:
            return Obstacle(
                "it was started with stepleak; `stepleak watch` and `stepleak snapshot` show its dump");
        case Answer::taken:
            return Obstacle("another `stepleak attach` is recording it; end that one first");
        case Answer::sanitized:
            return Obstacle("it runs under a sanitizer, which owns its heap; track a build without one",
                            true);
        case Answer::stopped:
            return Obstacle("it could not record, and has said why on its standard error");
        default:
            if (had_shim) return Obstacle("it has loaded another release of stepleak; attach with that one");
            return Obstacle(fmt::format(
                "it could not load stepleak's library{}{}; start the job with `stepleak run` instead",
                reply.loader_error.empty() ? "" : ": ", reply.loader_error));
    }
}

}  // namespace

Attachment::Attachment(int pid, std::filesystem::path dump, std::filesystem::path shim,
                       const attach::Request& request)
    : dump_(std::move(dump)), shim_(std::move(shim)), request_(request), seen_{pid, ::getpid()} {
    const std::optional process = pid != ::getpid() ? look_up_process(pid) : std::nullopt;
    if (!process)
        throw Error(
            fmt::format("no process {} is running here; `pgrep -af python` lists some that are", pid));
    if (const std::string leader = status_of(pid, "Tgid"); leader != std::to_string(pid))
        throw Error(fmt::format("{} is a thread; attach to its process, {}", pid, leader));
    members_.push_back({*process, true});
}

const Attachment::Member* Attachment::find(int pid) const {
    const auto member = std::ranges::find(members_, pid, [](const Member& one) { return one.process.pid; });
    return member != members_.end() ? &*member : nullptr;
}

void Attachment::find_new_members() {
    std::set<int> running;
    std::vector<SystemProcess> fresh;
    for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator("/proc")) {
        const std::string name = entry.path().filename();
        int pid = 0;
        std::from_chars(name.data(), name.data() + name.size(), pid);
        running.insert(pid);
        if (const auto process = seen_.contains(pid) ? std::nullopt : look_up_process(pid))
            fresh.push_back(*process);
    }
    seen_ = std::move(running);
    for (std::size_t before = 0; std::exchange(before, members_.size()) != members_.size();) {
        for (const SystemProcess& process : fresh) {
            if (find(process.parent) != nullptr && find(process.pid) == nullptr)
                members_.push_back({process, !has_begun_});
        }
    }
    has_begun_ = true;
}

Workplace& Attachment::workplace_of(int pid) {
    const std::string key = Workplace::key_of(pid);
    if (!workplaces_.contains(key))
        workplaces_.emplace(key, std::make_unique<Workplace>(pid, dump_, shim_, request_.run.data()));
    return *workplaces_.at(key);
}

// None if no safe point came in this round.
std::optional<Reply> Attachment::ask(Member& member, attach::Command command) {
    const int pid = member.process.pid;
    attach::Request request = request_;
    request.command = command;
    request.has_past = member.has_past;
    std::string shim = attach::library_name;
    if (command == attach::Command::attach) {
        const Workplace& workplace = workplace_of(pid);
        workplace.folder().copy(request.directory.data(), request.directory.size() - 1);
        if (!has_shim(pid)) shim = workplace.shim();
    }
    Libraries libraries(pid);
    if (!libraries.is_ready() || libraries.place_for_stub() == 0) return std::nullopt;
    const std::vector<int> threads =
        Clock::now() - member.since < time_for_main_thread ? std::vector{pid} : threads_of(pid);
    for (const auto end = Clock::now() + time_for_one_round;
         Clock::now() < end && is_alive(member.process);) {
        const int thread = threads[member.next_thread++ % threads.size()];
        if (auto reply = take_over(pid, thread, libraries, shim, request);
            reply && reply->answer != Answer::busy)
            return reply;
        std::this_thread::sleep_for(time_between_tries);
    }
    return std::nullopt;
}

void Attachment::attach_to(Member& member) {
    const int pid = member.process.pid;
    check_for_obstacles(pid);
    const bool had_shim = has_shim(pid);
    const std::optional reply = ask(member, attach::Command::attach);
    if (reply && reply->answer != Answer::done) throw obstacle_in(*reply, had_shim);
    if (reply) {
        member.stage = Stage::recording;
        has_recorded_ = true;
    } else if (Clock::now() - member.since > time_to_find_safe_point) {
        throw Obstacle(
            fmt::format("for {} s none of its threads was seen outside malloc, the loader, the driver and "
                        "signal handlers, with a "
                        "stack that can be read; try again, or start the job with `stepleak run`",
                        time_to_find_safe_point.count()));
    }
}

// A parent that records says in the dump which children it is missing. A static launcher is no loss.
void Attachment::leave_out(Member& member, const Obstacle& obstacle) {
    const int pid = member.process.pid;
    member.stage = Stage::left_out;
    member.program = program_of(pid);
    if (!is_alive(member.process)) return;
    const std::string message =
        fmt::format("cannot attach to process {} ({}): {}", pid, status_of(pid, "Name"), obstacle.what());
    const Member* parent = find(member.process.parent);
    if ((parent == nullptr || parent->stage != Stage::recording) && !obstacle.is_of_program)
        throw Error(message);
    warnings_.push_back(message);
}

// A process that calls exec closes its file, and leaves the shim behind.
void Attachment::review(Member& member) {
    const int pid = member.process.pid;
    const bool is_young = !member.has_past && Clock::now() - member.since < time_to_start;
    const Member* parent = find(member.process.parent);
    if (member.stage == Stage::left_out) {
        if (program_of(pid) != member.program) member = {member.process};
        return;
    }
    if (member.stage == Stage::recording || (!member.has_past && !is_young)) {
        member.file_link = open_dump_file(pid, member.file_link);
        if (!member.file_link.empty()) member.stage = Stage::recording;
        if (member.file_link.empty() && member.stage == Stage::recording) member = {member.process};
        if (member.stage == Stage::recording || member.since > Clock::now() - time_to_start) return;
    }
    if (is_young) return;
    // The dump tells a parent by its earlier start.
    if (parent != nullptr && parent->stage == Stage::waiting) {
        member.since = Clock::now() - time_to_start;
        return;
    }
    try {
        attach_to(member);
    } catch (const Obstacle& obstacle) {
        leave_out(member, obstacle);
    }
}

void Attachment::follow() {
    find_new_members();
    std::erase_if(members_, [](const Member& member) { return !is_alive(member.process); });
    for (Member& member : members_) review(member);
    for (const auto& [key, workplace] : workplaces_) workplace->exchange_files();
    if (!has_recorded_ && is_complete())
        throw Error(warnings_.empty() ? "the process ended before it could be attached to"
                                      : warnings_.front());
}

bool Attachment::is_complete() const {
    return std::ranges::none_of(
        members_, [](const Member& member) { return member.has_past && member.stage == Stage::waiting; });
}

std::size_t Attachment::recording_count() const {
    return members_.size() - std::ranges::count(members_, Stage::left_out, &Member::stage);
}

// A process that allocates nothing does not look at its lease, and must be told.
void Attachment::let_go() {
    find_new_members();
    for (const auto& [key, workplace] : workplaces_) workplace->end_lease();
    const auto start = Clock::now();
    for (Member& member : members_) member.since = start;
    const auto has_let_go = [&](Member& member) {
        const int pid = member.process.pid;
        if (!is_alive(member.process) || !has_shim(pid)) return true;
        member.file_link = open_dump_file(pid, member.file_link);
        if (member.stage == Stage::recording && member.file_link.empty()) return true;
        if (Clock::now() - start < time_to_let_go_alone) return false;
        try {
            return ask(member, attach::Command::let_go).has_value();
        } catch (const Obstacle&) {
            return true;
        }
    };
    for (; !members_.empty() && Clock::now() - start < time_for_last_graph;
         std::this_thread::sleep_for(10ms)) {
        for (Member& member : members_) {
            if (has_let_go(member)) member.process.pid = 0;
        }
        std::erase_if(members_, [](const Member& member) { return member.process.pid == 0; });
    }
    for (const Member& member : members_)
        warnings_.push_back(
            fmt::format("process {} did not answer; it lets go when it next allocates", member.process.pid));
    for (const auto& [key, workplace] : workplaces_) workplace->exchange_files();
}

}  // namespace stepleak::analyzer
