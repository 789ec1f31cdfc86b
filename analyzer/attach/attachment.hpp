// Attaches to a process and all below it, follows those that start later, and lets them go.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "attach/takeover.hpp"
#include "attach/workplace.hpp"
#include "run/liveness.hpp"

namespace stepleak::analyzer {

// SIGCHLD must be blocked while it lives. Its end lets the job go too, but without waiting for that.
class Attachment {
public:
    // The dump's path is absolute. The request needs no directory.
    Attachment(int pid, std::filesystem::path dump, std::filesystem::path shim,
               const attach::Request& request);

    // Call it several times a second. Throws Error if no part of the job can be recorded, or if one would be
    // missing unnoticed.
    void follow();

    // Whether all that ran at the start have been attached to, or given up.
    [[nodiscard]] bool is_complete() const;
    [[nodiscard]] std::size_t recording_count() const;

    // It returns once the dump is whole.
    void let_go();

    // About the processes that were left out since the last call.
    std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

private:
    using Clock = std::chrono::steady_clock;

    enum class Stage : std::uint8_t { waiting, recording, left_out };

    struct Member {
        SystemProcess process;
        bool has_past = false;
        Stage stage = Stage::waiting;
        Clock::time_point since = Clock::now();  // When it began to wait.
        std::string program{};                   // When it was left out.
        std::string file_link{};
        std::size_t next_thread = 0;
    };

    void find_new_members();
    [[nodiscard]] const Member* find(int pid) const;
    void review(Member& member);
    void attach_to(Member& member);
    void leave_out(Member& member, const Obstacle& obstacle);
    std::optional<Reply> ask(Member& member, attach::Command command);
    Workplace& workplace_of(int pid);

    std::filesystem::path dump_;
    std::filesystem::path shim_;
    attach::Request request_;
    std::vector<Member> members_;  // Parents first.
    std::set<int> seen_;
    std::map<std::string, std::unique_ptr<Workplace>> workplaces_;
    std::vector<std::string> warnings_;
    bool has_begun_ = false;
    bool has_recorded_ = false;
};

}  // namespace stepleak::analyzer
