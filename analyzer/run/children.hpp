// Compares what parents say about their children with the files that are there.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "run/run.hpp"

namespace stepleak::analyzer {

// In seconds, up to its last sight.
double life_of(const Child& child);

struct Sighting {
    const ProcessInfo* parent = nullptr;
    const Child* child = nullptr;

    // On the host's monotonic clock.
    [[nodiscard]] std::uint64_t started_at_ns() const { return parent->monotonic_ns + child->start_ns; }
    [[nodiscard]] std::uint64_t seen_at_ns() const { return parent->monotonic_ns + child->seen_ns; }
};

// An index of linked members, which must stay where they are.
class Relatives {
public:
    explicit Relatives(std::span<const Member> members);

    // The record that has its status, or null.
    [[nodiscard]] const Sighting* end_of(const ProcessInfo& info) const;

    // The child's last file, or null.
    [[nodiscard]] const Member* file_of(const Sighting& sighting) const;

    // The processor time of recorded processes that started during its life and whose parents have no file.
    [[nodiscard]] double seconds_of_orphans(const Sighting& sighting) const;

private:
    using Key = std::pair<std::string_view, std::uint32_t>;  // A host and a pid.

    std::multimap<Key, Sighting> ends_;
    std::multimap<Key, const Member*> files_;
    std::multimap<Key, const Member*> files_by_parent_;
    std::vector<const Member*> orphans_;
};

// Sets `missing_children` and `unrecorded_children`. The members are linked.
void find_absent_children(std::vector<Member>& members);

}  // namespace stepleak::analyzer
