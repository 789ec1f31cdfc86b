#include "run/killed_writers.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/text.hpp"
#include "run/children.hpp"
#include "run/timeline.hpp"

namespace stepleak::analyzer {
namespace {

// The kernel looks for a fatal signal between the pages of a write. The shim's mark of a failed write is one
// byte more.
constexpr std::uint64_t smallest_page = 4096;
// A cut copy can end with a page too, but then the process has lived on.
constexpr double most_share_lost = 0.1;
constexpr double seconds_to_be_reaped = 0.1;
constexpr double most_seconds_lost = 1;

bool died_by_signal(const Child& child) { return child.wait_status && WIFSIGNALED(*child.wait_status); }

struct Owner {
    std::string_view host;
    std::uint32_t pid = 0;
};

// From a name such as HOST-PID-RANDOM.stepleak.
std::optional<Owner> owner_of(std::string_view path) {
    const std::string_view name = base_name(path);
    const std::string_view both = name.substr(0, name.rfind('-'));
    const std::size_t dash = both.rfind('-');
    if (dash == std::string_view::npos) return std::nullopt;
    Owner owner{both.substr(0, dash)};
    std::from_chars(both.data() + dash + 1, both.data() + both.size(), owner.pid);
    return owner.pid != 0 ? std::optional(owner) : std::nullopt;
}

}  // namespace

void excuse_cut_write(Member& member) {
    ProcessInfo& info = member.info;
    if (!info.damage.truncated || info.file_size % smallest_page != 0 || !member.parent || !member.ending ||
        member.ending->signal == 0)
        return;
    const double life = seconds(member.ending->at_ns) - seconds(info.monotonic_ns);
    info.died_writing = life - seconds(info.duration_ns) <=
                        std::clamp(most_share_lost * life, seconds_to_be_reaped, most_seconds_lost);
    info.damage.truncated = !info.died_writing;
}

bool was_killed_at_start(std::string_view path, std::span<const Member> members) {
    const std::optional owner = owner_of(path);
    if (!owner) return false;
    bool is_known = false;
    for (const Member& member : members) {
        const std::optional parent = owner_of(member.info.path);
        if (!parent || parent->host != owner->host) continue;
        // Pids are used again, so it may be any of these.
        const auto& children = member.info.children;
        for (auto entry = children.lower_bound({owner->pid, 0});
             entry != children.end() && entry->second.pid == owner->pid; ++entry) {
            const Child& child = entry->second;
            if (!died_by_signal(child) || life_of(child) > most_seconds_lost) return false;
            is_known = true;
        }
    }
    return is_known;
}

}  // namespace stepleak::analyzer
