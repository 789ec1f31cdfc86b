#include "base/memory_limit.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/system.hpp"
#include "base/text.hpp"

namespace stepleak::shim {
namespace {

using Folder = Text<512>;

struct Hierarchy {
    std::string_view controller;  // As /proc/self/cgroup lists it.
    std::string_view root;
    std::string_view limit;
    std::string_view usage;
    std::array<std::string_view, 2> caches;  // Lines of memory.stat.
};

constexpr std::array<Hierarchy, 2> hierarchies = {{
    {"", "/sys/fs/cgroup", "memory.max", "memory.current", {"active_file ", "inactive_file "}},
    {"memory",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
}};

Folder own_group(const Hierarchy& hierarchy, std::span<char> buffer) {
    Folder group;
    for (std::string_view lines = read_file("/proc/self/cgroup", buffer); !lines.empty();) {
        std::string_view line = take_until(lines, "\n");
        take_until(line, ":");
        if (take_until(line, ":") == hierarchy.controller) return group << line;
    }
    return group;
}

void lower_to_group(const Hierarchy& hierarchy, const Folder& folder, std::int64_t machine_bytes,
                    std::span<char> buffer, MemoryLimit& least) {
    const auto read = [&](std::string_view name) {
        return read_file((Folder(folder) << name).c_str(), buffer);
    };
    const std::int64_t limit = number_after(read(hierarchy.limit), "").value_or(0);
    if (limit <= 0 || limit >= machine_bytes) return;
    std::int64_t used = number_after(read(hierarchy.usage), "").value_or(0);
    const std::string_view statistics = read("memory.stat");
    for (const std::string_view cache : hierarchy.caches) used -= number_after(statistics, cache).value_or(0);
    least = {std::min(least.bytes, limit), std::min(least.headroom, limit - used)};
}

}  // namespace

std::optional<MemoryLimit> find_memory_limit(std::span<char> buffer) {
    const std::string_view machine = read_file("/proc/meminfo", buffer);
    const std::optional total = number_after(machine, "MemTotal:");
    if (!total) return std::nullopt;
    MemoryLimit least{*total, number_after(machine, "MemAvailable:").value_or(*total)};
    for (const Hierarchy& hierarchy : hierarchies) {
        // In a container the root is the container's own group, whatever the path says.
        const Folder group = own_group(hierarchy, buffer);
        Folder folder;
        folder << hierarchy.root;
        std::string_view rest = group.view();
        do {
            lower_to_group(hierarchy, folder << take_until(rest, "/") << '/', *total, buffer, least);
        } while (!rest.empty());
    }
    return least;
}

}  // namespace stepleak::shim
