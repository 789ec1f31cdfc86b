#include "stacks/stack_table.hpp"

#include <array>

#include "base/containers.hpp"

namespace stepleak::shim {
namespace {

// Values by id, from 1, and ids by key.
template <typename Id, typename Value>
class Interner {
public:
    template <typename Make>
    Id intern(std::uint64_t key, Make make) {
        Id* id = ids_.find_or_add(key);
        if (id != nullptr && *id == Id::none && values_.push_back(make()))
            *id = static_cast<Id>(values_.size());
        if (id != nullptr && *id != Id::none) return *id;
        stop_for_lack_of_memory();
        return Id::none;
    }

    Value operator[](Id id) const {
        return id == Id::none ? Value{} : values_[static_cast<std::size_t>(id) - 1];
    }

    void release() {
        ids_.release();
        values_.release();
    }

private:
    Map<Id> ids_;
    Vector<Value> values_;
};

struct StringPlace {
    std::uint32_t offset;
    std::uint32_t size;
};

struct PathEntry {
    StackNode node;
    StackId stack;
};

constinit Vector<char> letters;
constinit Interner<StringId, StringPlace> strings;
constinit Interner<FrameId, Frame> known_frames;
constinit Interner<StackId, StackNode> stacks;

// The node last seen at each depth. Successive stacks mostly differ in their innermost frames, so this
// spares the look-ups of the rest.
constinit std::array<PathEntry, format::max_stack_depth> last_path{};

}  // namespace

StringId intern_string(const Locked& /*locked*/, std::string_view text) {
    return strings.intern(hash_text(text) | 1, [text] {
        const auto offset = static_cast<std::uint32_t>(letters.size());
        return StringPlace{offset, letters.append(text) ? static_cast<std::uint32_t>(text.size()) : 0};
    });
}

FrameId intern_frame(const Locked& /*locked*/, const Frame& frame) {
    const std::uint64_t key = mix(mix(mix(mix(0, static_cast<int>(frame.kind)), frame.a), frame.b), frame.c);
    return known_frames.intern(key | 1, [&frame] { return frame; });
}

StackId intern_stack(const Locked& /*locked*/, StackId outer, std::span<const FrameId> frames) {
    StackId stack = outer;
    std::size_t depth = 0;
    for (std::size_t index = frames.size(); index-- > 0;) {
        const StackNode node{stack, frames[index]};
        if (node.frame == FrameId::none) continue;
        PathEntry& last = last_path[depth++ % last_path.size()];
        if (last.node.outer != node.outer || last.node.frame != node.frame) {
            const auto key =
                static_cast<std::uint64_t>(node.outer) << 32 | static_cast<std::uint32_t>(node.frame);
            last = {node, stacks.intern(key, [node] { return node; })};
        }
        stack = last.stack;
    }
    return stack;
}

std::string_view string_of(const Locked& /*locked*/, StringId id) {
    return {letters.data() + strings[id].offset, strings[id].size};
}

Frame frame_of(const Locked& /*locked*/, FrameId id) { return known_frames[id]; }

StackNode node_of(const Locked& /*locked*/, StackId id) { return stacks[id]; }

void reset_stack_table() {
    letters.release();
    strings.release();
    known_frames.release();
    stacks.release();
    last_path.fill({});
}

}  // namespace stepleak::shim
