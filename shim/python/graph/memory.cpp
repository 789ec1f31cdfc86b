#include "python/graph/memory.hpp"

#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/system.hpp"

namespace stepleak::shim::graph {
namespace {

// Removes the first field and the separators after it.
std::string_view take_field(std::string_view& text, char separator) {
    std::string_view first = text;  // substr() would need libstdc++, for its exception.
    first.remove_suffix(text.size() - std::min(text.find(separator), text.size()));
    text.remove_prefix(std::min(text.find_first_not_of(separator, first.size()), text.size()));
    return first;
}

Address parse_hex(std::string_view digits) {
    Address value = 0;
    for (const char digit : digits) value = value * 16 + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
    return value;
}

}  // namespace

bool Memory::open() {
    if (!pages_.resize(cached_pages) || !page_addresses_.resize(cached_pages) || !read_maps()) return false;
    for (std::string_view text(maps_.data(), maps_.size()); !text.empty();)
        add_region(take_field(text, '\n'));
    return true;
}

bool Memory::read_maps() {
    constexpr std::size_t piece = 16 * page_size;
    const long descriptor = system_call(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    std::size_t size = 0;
    long count = 1;
    while (count > 0 && maps_.resize(size + piece)) {
        count = system_call(SYS_read, descriptor, maps_.data() + size, piece);
        size += std::max(count, 0L);
    }
    system_call(SYS_close, descriptor);
    maps_.truncate(size);
    return count == 0;
}

void Memory::add_region(std::string_view line) {
    Region region{};
    region.start = parse_hex(take_field(line, '-'));
    region.end = parse_hex(take_field(line, ' '));
    const std::string_view rights = take_field(line, ' ');
    for (int skipped = 0; skipped < 3; ++skipped) take_field(line, ' ');
    if (!rights.starts_with('r') || !rights.ends_with('p') || line.starts_with("/dev/") ||
        line.starts_with("[v")) {
        return;
    }
    region.writable = rights.find('w') != std::string_view::npos;
    if (line.starts_with('/')) {
        line.remove_prefix(line.rfind('/') + 1);
        region.file = line;
    }
    (void)regions_.push_back(region);  // A region that is left out is never read.
}

const Region* Memory::region_of(Address address) const {
    const Region* region = std::partition_point(regions_.begin(), regions_.end(),
                                                [&](const Region& other) { return other.end <= address; });
    return region != regions_.end() && region->start <= address ? region : nullptr;
}

std::span<const Address> Memory::words_at(Address address) {
    const Address start = address & ~(page_size - 1);
    if (start == 0 || address % word_size != 0) return {};
    const std::size_t slot = start / page_size % cached_pages;
    if (page_addresses_[slot] != start) {
        if (region_of(start) == nullptr) return {};
        page_addresses_[slot] = copy_checked(&pages_[slot], start, page_size) ? start : 0;
        if (page_addresses_[slot] == 0) return {};
    }
    return std::span(pages_[slot].words).subspan((address - start) / word_size);
}

std::string_view Memory::c_string(Address address, std::span<char> buffer) {
    for (std::size_t length = 0; length < buffer.size(); ++length) {
        const Address place = address + length;
        buffer[length] = static_cast<char>(word(place - place % word_size) >> (place % word_size * 8));
        if (buffer[length] == '\0') return {buffer.data(), length};
    }
    return {};
}

}  // namespace stepleak::shim::graph
