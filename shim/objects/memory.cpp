#include "objects/memory.hpp"

#include <algorithm>

#include "base/fixed_text.hpp"

namespace stepleak::shim::graph {
namespace {

Address parse_hex(std::string_view digits) {
    Address value = 0;
    for (const char digit : digits) value = value * 16 + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
    return value;
}

}  // namespace

bool Memory::open() {
    if (!pages_.resize(cached_pages) || !page_addresses_.resize(cached_pages) || !read_maps()) return false;
    for (std::string_view text(maps_.data(), maps_.size()); !text.empty();)
        add_region(take_until(text, "\n"));
    return true;
}

bool Memory::read_maps() {
    for (std::size_t room = std::size_t{1} << 20; maps_.resize(room); room *= 4) {
        maps_.truncate(read_file("/proc/self/maps", maps_).size());
        if (maps_.size() < room) return !maps_.empty();
    }
    return false;
}

void Memory::add_region(std::string_view line) {
    Region region{};
    region.start = parse_hex(take_until(line, "-"));
    region.end = parse_hex(take_until(line, " "));
    const std::string_view rights = take_until(line, " ");
    for (int skipped = 0; skipped < 3; ++skipped) take_until(line, " ");
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    if (!rights.starts_with('r') || !rights.ends_with('p') || line.starts_with("/dev/") ||
        line.starts_with("[v")) {
        return;
    }
    region.writable = rights.find('w') != std::string_view::npos;
    if (line.starts_with('/')) region.file = last_piece(line, "/");
    (void)regions_.push_back(region);  // A region that is left out is never read.
}

const Region* Memory::region_of(Address address) const {
    const Region* region = std::partition_point(regions_.begin(), regions_.end(),
                                                [&](const Region& other) { return other.end <= address; });
    return region != regions_.end() && region->start <= address ? region : nullptr;
}

std::span<const Address> Memory::words_at(Address address) {
    const Address start = small_page_of(address);
    if (start == 0 || address % word_size != 0) return {};
    const std::size_t slot = start / small_page % cached_pages;
    if (page_addresses_[slot] != start) {
        if (region_of(start) == nullptr) return {};
        page_addresses_[slot] = copy_checked(&pages_[slot], start, small_page) ? start : 0;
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

// Each block is preceded by its size, whose lowest bit says that the one before it is in use.
std::size_t Memory::size_in_malloc(Address address) {
    constexpr Address flags = 5;  // The third marks a mapping, which is large enough to have a site.
    constexpr std::size_t min_size = 32;
    constexpr std::size_t max_size = std::size_t{32} << 10;
    constexpr std::size_t max_neighbour_size = std::size_t{1} << 32;
    const auto is_size = [](Address size, std::size_t limit) {
        return size % 16 == 0 && size >= min_size && size <= limit;
    };

    const Region* region = address % 16 == 0 ? region_of(address) : nullptr;
    if (region == nullptr || !region->writable || !region->file.empty()) return 0;
    const Address size = word(address - word_size) & ~flags;
    if (!is_size(size, max_size)) return 0;
    const Address next = word(address + size - word_size);
    return (next & 1) != 0 && is_size(next & ~flags, max_neighbour_size) ? size - word_size : 0;
}

}  // namespace stepleak::shim::graph
