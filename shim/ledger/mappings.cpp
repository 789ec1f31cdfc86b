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
    SiteId site;  // `none` in reserved address space.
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

void put(const Locked& locked, const Mapping& mapping) {
    remove_mappings(locked, mapping.start, mapping.end - mapping.start);
    const std::size_t place = first_that_starts_below(mapping.start);
    replace(locked, place, place, std::array{mapping});
}

// The highest part of the range that is reserved, or that is not. It is empty if there is none.
Mapping last_part(std::uintptr_t start, std::uintptr_t end, bool reserved) {
    for (std::size_t i = first_that_starts_below(end); i < mappings.size() && mappings[i].end > start; ++i) {
        const Mapping& mapping = mappings[i];
        if ((mapping.site == SiteId::none) == reserved)
            return {std::max(mapping.start, start), std::min(mapping.end, end), mapping.site};
    }
    return {};
}

}  // namespace

void add_mapping(const Locked& locked, SiteId site, std::uintptr_t start, std::size_t size) {
    put(locked, {start, start + size, site});
}

bool has_reservation(const Locked& /*locked*/, std::uintptr_t start, std::size_t size) {
    const Mapping part = last_part(start, start + size, true);
    return part.start < part.end;
}

void commit_mappings(const Locked& locked, SiteId site, std::uintptr_t start, std::size_t size) {
    for (Mapping part = last_part(start, start + size, site != SiteId::none); part.start < part.end;
         part = last_part(start, part.start, site != SiteId::none)) {
        put(locked, {part.start, part.end, site});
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
    if (highest.end > end) remnants[count++] = {end, highest.end, highest.site};
    if (lowest.start < start) remnants[count++] = {lowest.start, start, lowest.site};
    replace(locked, first, last, {remnants.data(), count});
    return lowest.site;
}

void reset_mappings() { mappings.release(); }

}  // namespace stepleak::shim
