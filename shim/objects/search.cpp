// Tells memory that native code holds from memory that is lost, by looking for its address everywhere.
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/fixed_text.hpp"
#include "base/options.hpp"
#include "objects/walk.hpp"

namespace stepleak::shim::graph {
namespace {

// A search that takes longer is given up, and nothing is then called lost.
constexpr Nanoseconds time_limit = 2 * second;

// Any job has a little that no root reaches, so it takes as much as this many steps may keep.
constexpr std::int64_t steps_worth_a_search = 4;
// A container counts for more than its size, as it keeps others.
constexpr std::size_t min_size_of_container = 2 << 10;

constexpr std::size_t chunk_size = std::size_t{64} << 10;

// A pointer this near the start of a block counts as one to the block, which may have a header.
constexpr Address max_header_size = 64;

// Whether only native code can be holding the node.
bool is_wanted(const Walk& walk, NodeId id) {
    const Node& node = walk.nodes[id];
    return !walk.reached[id] && (node.unaccounted > 0 || walk.types[node.type].kind == Kind::block);
}

// Whether it is worth a search. A site counts if its unreached blocks were allocated at three or more
// snapshots, the last of them in the second half of the run.
bool piles_up(const Walk& walk, std::uint32_t sequence) {
    struct Ages {
        std::array<std::uint32_t, 2> births;
        bool has_more;
        std::uint32_t latest;
        std::uint64_t bytes;
    };
    // A tuple from a free list has no site or age of its own, but its items have.
    Scoped<Vector<bool>> is_item;
    if (!is_item.resize(walk.nodes.size())) return false;
    for (NodeId id = 1; id < walk.nodes.size(); ++id) {
        if (!is_wanted(walk, id)) continue;
        for (const Arc& arc : walk.references.of(id)) is_item[arc.target] = !walk.reached[arc.target];
    }
    Scoped<Map<Ages>> sites;
    for (const Block& block : walk.blocks) {
        if (block.node == 0 || !(is_wanted(walk, block.node) || is_item[block.node])) continue;
        Ages* ages = sites.find_or_add(static_cast<std::uint64_t>(block.live.site) + 1);
        if (ages == nullptr) return false;
        const std::uint32_t birth = block.live.birth;
        auto* slot = std::ranges::find_if(ages->births,
                                          [&](std::uint32_t seen) { return seen == birth || seen == 0; });
        if (slot != ages->births.end()) *slot = birth;
        ages->has_more |= slot == ages->births.end();
        ages->latest = std::max(ages->latest, birth);
        const bool is_container =
            !walk.references.of(block.node).empty() || !walk.pointers.of(block.node).empty();
        const bool is_object = walk.type(block.node).kind != Kind::block;
        ages->bytes += std::max(block.live.size, is_object && is_container ? min_size_of_container : 0) *
                       block.live.weight;
    }
    std::uint64_t bytes = 0;
    sites.for_each([&](std::uint64_t /*site*/, const Ages& ages) {
        if (ages.has_more && ages.latest > sequence / 2) bytes += ages.bytes;
    });
    return bytes > 0 && std::cmp_greater_equal(bytes, steps_worth_a_search * options.limits.per_step);
}

bool uses_swap() {
    std::array<char, 4096> buffer{};
    return number_after(read_file("/proc/self/status", buffer), "VmSwap:").value_or(0) > 0;
}

class Search {
public:
    Search(Walk& walk, Address stack_in_use) : walk_(walk), stack_in_use_(stack_in_use) {}

    // False if it could not be finished.
    bool run() {
        if (!prepare()) return false;
        const Region* previous = nullptr;
        for (const Region& region : walk_.memory.regions()) {
            // A library's zeroed data follows its file. So may other memory, but seldom so little of it.
            const bool follows_file =
                previous != nullptr && previous->writable && previous->end == region.start;
            library_ = region.file.empty() && follows_file && region.end - region.start < max_static_size
                           ? previous->file
                           : region.file;
            library_name_ = 0;
            previous = &region;
            if (region.writable && !library_.starts_with("libstepleak") && !search(region)) return false;
        }
        return true;
    }

private:
    static constexpr std::size_t filter_bits = std::size_t{1} << 21;
    static constexpr std::size_t cell_size = 128;
    static constexpr std::size_t max_static_size = std::size_t{1} << 20;

    bool prepare() {
        if (!words_.resize(chunk_size / word_size) || !candidates_.resize(words_.size()) ||
            !filter_.resize(filter_bits / 64)) {
            return false;
        }
        for (NodeId id = 1; id < walk_.nodes.size(); ++id) {
            if (!is_wanted(walk_, id)) continue;
            const Node& node = walk_.nodes[id];
            const std::size_t size =
                node.block != 0 && !node.verified ? walk_.blocks[node.block].live.size : 1;
            const Address last = node.address + std::min(size, max_inside) - (size != 0 ? 1 : 0);
            for (Address cell = node.address / cell_size; cell <= last / cell_size; ++cell) {
                filter_[cell % filter_bits / 64] |= std::uint64_t{1} << (cell % 64);
            }
            lowest_ = std::min(lowest_, node.address);
            highest_ = std::max(highest_, last);
        }
        for (const Block& block : walk_.blocks) {
            if (block.live.size > max_indexed_size && !large_.push_back(&block)) return false;
        }
        return true;
    }

    // The large block that holds an address, or null.
    [[nodiscard]] const Block* large_block_around(Address address) const {
        const auto* after = std::partition_point(
            large_.begin(), large_.end(), [&](const Block* block) { return block->live.address <= address; });
        if (after == large_.begin()) return nullptr;
        const Block* block = *(after - 1);
        return address - block->live.address < block->live.size ? block : nullptr;
    }

    bool search(const Region& region) {
        const bool is_own_stack = region.start <= stack_in_use_ && stack_in_use_ < region.end;
        for (Address start = region.start; start < region.end;) {
            if (monotonic_time() > deadline_) return false;
            const std::size_t pages = std::min(resident_.size(), (region.end - start) / page_size());
            // Anonymous pages that were never touched hold nothing, and reading a file's would load them.
            if (swapped_ || system_call(SYS_mincore, start, pages * page_size(), resident_.data()) != 0)
                resident_.fill(1);
            for (std::size_t page = 0; page < pages;) {
                std::size_t run = 0;
                while (run < chunk_size / page_size() && page + run < pages &&
                       (resident_[page + run] & 1) != 0 &&
                       may_hold_pointers(start + (page + run) * page_size(), is_own_stack)) {
                    ++run;
                }
                if (run != 0) search(start + page * page_size(), run * page_size());
                page += std::max<std::size_t>(run, 1);
            }
            start += pages * page_size();
        }
        return true;
    }

    [[nodiscard]] bool may_hold_pointers(Address page, bool is_own_stack) const {
        if (is_own_stack && is_dead_stack(page + page_size() - 1)) return false;
        const Block* block = large_block_around(page);
        const bool is_tensor = block != nullptr && block->live.contents != Contents::heap_blocks &&
                               block->live.contents != Contents::objects;
        return !(is_tensor && page + page_size() <= block->live.address + block->live.size) &&
               !is_shim_memory(page);
    }

    [[nodiscard]] bool is_dead_stack(Address address) const {
        constexpr std::size_t walk_stack_size = 64 * 1024;
        return address < stack_in_use_ && address + walk_stack_size >= stack_in_use_;
    }

    void search(Address start, std::size_t size) {
        if (!copy_checked(words_.data(), start, size)) return;  // It has just been unmapped.
        const Address span = highest_ - lowest_;
        // Without a branch, since which words are pointers cannot be predicted.
        std::size_t count = 0;
        for (std::size_t i = 0; i < size / word_size; ++i) {
            const Address cell = words_[i] / cell_size;
            candidates_[count] = static_cast<std::uint16_t>(i);
            count += filter_[cell % filter_bits / 64] >> (cell % 64) & Address{words_[i] - lowest_ <= span};
        }
        for (const std::size_t i : std::span(candidates_.data(), count))
            note(words_[i], start + i * word_size);
    }

    NodeId node_around(Address address) {
        if (const NodeId node = walk_.node_around(address)) return node;
        const Block* block = large_block_around(address);
        return block != nullptr ? block->node : 0;
    }

    // A C++ object's buffers point back into it, as a hash table's buckets do. They may have no site, but
    // glibc has a block's size before it.
    bool is_in_own_buffer(const Node& node, Address place) {
        constexpr std::size_t first_fields = 256;
        constexpr Address largest_buffer = 16 << 20;
        if (node.block == 0 || node.type == Types::plain_block) return false;
        const std::size_t size = std::min(walk_.blocks[node.block].live.size, first_fields);
        for (std::size_t field = 0; field + word_size <= size; field += word_size) {
            const Address buffer = walk_.memory.word(node.address + field);
            const Address offset = place - buffer;
            if (offset >= largest_buffer || buffer % 16 != 0) continue;
            const Address buffer_size = walk_.memory.word(buffer - word_size);
            if (offset < buffer_size && buffer_size < largest_buffer) return true;
        }
        return false;
    }

    void note(Address word, Address place) {
        const NodeId id = node_around(word);
        if (id == 0 || !is_wanted(walk_, id) || is_dead_stack(place)) return;
        Node& node = walk_.nodes[id];
        const Address inside = word - node.address;
        // The collector's lists and an object's own fields point around it, but only its address can own it.
        if (walk_.types[node.type].kind != Kind::block && inside > 1) return;

        // A pointer from one unreached node to the start of another is an edge already.
        const NodeId source = walk_.node_around(place);
        if (source != 0 && !walk_.reached[source] && (source == id || inside <= 1)) return;

        if (inside > 1 && is_in_own_buffer(node, place)) return;

        node.flags |= inside <= max_header_size ? NodeFlag::pointed_at : NodeFlag::pointed_into;
        if (library_.empty() || inside > max_header_size) return;
        if (library_name_ == 0) library_name_ = walk_.names.add_text(library_);
        Extra extra = walk_.extra(id);
        extra.pointer_source = library_name_;
        walk_.set_extra(id, extra);
    }

    // Pointers further inside a block than this are not looked for.
    static constexpr std::size_t max_inside = std::size_t{1} << 20;

    Walk& walk_;
    Address stack_in_use_;
    Nanoseconds deadline_ = monotonic_time() + time_limit;
    bool swapped_ = uses_swap();
    Address lowest_ = ~Address{0};
    Address highest_ = 0;
    std::string_view library_;
    NameId library_name_ = 0;
    std::array<std::uint8_t, 1024> resident_{};
    Scoped<Vector<Address>> words_;
    Scoped<Vector<std::uint16_t>> candidates_;  // Indices of words.
    Scoped<Vector<std::uint64_t>> filter_;      // The cells of wanted nodes, modulo its size.
    Scoped<Vector<const Block*>> large_;
};

}  // namespace

void search_memory(Walk& walk, std::uint32_t sequence, Address stack_in_use) {
    walk.searched = !walk.truncated && piles_up(walk, sequence) && Search(walk, stack_in_use).run();
}

}  // namespace stepleak::shim::graph
