#include "ledger/mappings.hpp"

#include <algorithm>
#include <array>

#include "base/failure.hpp"
#include "base/vector.hpp"

namespace stepleak::shim {
namespace {

struct Mapping {
    std::uintptr_t start;
    std::uintptr_t end;
    SiteId site;        // `none` in reserved address space.
    bool was_reserved;  // Only then does it count by its protection.
};

// Disjoint, and sorted from the highest down: the kernel hands out addresses in that order, so most new
// ones go at the end.
constinit Vector<Mapping> mappings;

std::size_t first_that_starts_below(std::uintptr_t address) {
    return std::partition_point(mappings.begin(), mappings.end(),
                                [address](const Mapping& mapping) { return mapping.start >= address; }) -
           mappings.begin();
}

void charge_mapping(const Locked& locked, const Mapping& mapping, std::int64_t sign) {
    charge(locked, mapping.site, sign * static_cast<std::int64_t>(mapping.end - mapping.start), sign);
}

void replace(const Locked& locked, std::size_t first, std::size_t last, std::span<const Mapping> added) {
    for (std::size_t i = first; i < last; ++i) charge_mapping(locked, mappings[i], -1);
    for (const Mapping& mapping : added) charge_mapping(locked, mapping, 1);
    if (!mappings.replace(first, last, added)) stop_for_lack_of_memory();
}

// A reservation may be committed a page at a time, so its like pieces join.
void put(const Locked& locked, Mapping mapping) {
    remove_mappings(locked, mapping.start, mapping.end - mapping.start);
    std::size_t first = first_that_starts_below(mapping.start);
    std::size_t last = first;
    const auto is_like = [&mapping](const Mapping& other) {
        return mapping.was_reserved && other.was_reserved && other.site == mapping.site;
    };
    if (first > 0 && mappings[first - 1].start == mapping.end && is_like(mappings[first - 1]))
        mapping.end = mappings[--first].end;
    if (last < mappings.size() && mappings[last].end == mapping.start && is_like(mappings[last]))
        mapping.start = mappings[last++].start;
    replace(locked, first, last, std::array{mapping});
}

// The highest part of the range that is reserved, or that was and is committed. It is empty if there is none.
Mapping last_part(std::uintptr_t start, std::uintptr_t end, bool reserved) {
    for (std::size_t i = first_that_starts_below(end); i < mappings.size() && mappings[i].end > start; ++i) {
        const Mapping& mapping = mappings[i];
        if (mapping.was_reserved && (mapping.site == SiteId::none) == reserved)
            return {std::max(mapping.start, start), std::min(mapping.end, end), mapping.site, true};
    }
    return {};
}

}  // namespace

void add_mapping(const Locked& locked, SiteId site, std::uintptr_t start, std::size_t size) {
    put(locked, {start, start + size, site, site == SiteId::none});
}

bool has_reservation(const Locked& /*locked*/, std::uintptr_t start, std::size_t size) {
    const Mapping part = last_part(start, start + size, true);
    return part.start < part.end;
}

void commit_mappings(const Locked& locked, SiteId site, std::uintptr_t start, std::size_t size) {
    for (Mapping part = last_part(start, start + size, site != SiteId::none); part.start < part.end;
         part = last_part(start, part.start, site != SiteId::none)) {
        put(locked, {part.start, part.end, site, true});
    }
}

SiteId remove_mappings(const Locked& locked, std::uintptr_t start, std::size_t size) {
    const std::uintptr_t end = start + size;
    const std::size_t first = first_that_starts_below(end);
    std::size_t last = first;
    while (last < mappings.size() && mappings[last].end > start) ++last;
    if (first == last || size == 0) return SiteId::none;

    const Mapping highest = mappings[first];
    const Mapping lowest = mappings[last - 1];
    std::array<Mapping, 2> remnants{};
    std::size_t count = 0;
    if (highest.end > end) remnants[count++] = {end, highest.end, highest.site, highest.was_reserved};
    if (lowest.start < start) remnants[count++] = {lowest.start, start, lowest.site, lowest.was_reserved};
    replace(locked, first, last, {remnants.data(), count});
    return lowest.site;
}

void reset_mappings() { mappings.release(); }

}  // namespace stepleak::shim
