#pragma once

#include <cstdint>
#include <string_view>

#include "base/vector.hpp"
#include "python/graph/runtime.hpp"

namespace stepleak::shim::graph {

using NameId = std::uint32_t;  // Counts from 1.

// The names that a walk has met. Most are never written, so a Python str is not read until its text is asked
// for. Without memory for a name, its id is 0 and its text is empty.
class Names {
public:
    explicit Names(const Runtime& runtime) : runtime_(runtime) {}

    NameId add_str(Address str) { return str != 0 && keys_.push_back(str) ? keys_.size() : 0; }

    NameId add_text(std::string_view text) {
        const std::uint64_t key = copied | text.size() << 32 | texts_.size();
        return texts_.append(text) && keys_.push_back(key) ? keys_.size() : 0;
    }

    // Equal for two ids of one str.
    [[nodiscard]] std::uint64_t key(NameId name) const { return keys_[name - 1]; }

    // Valid until the next add_text().
    [[nodiscard]] std::string_view text(NameId name) const {
        if (name == 0) return {};
        const std::uint64_t place = key(name);
        if ((place & copied) == 0) return runtime_.text(place);
        return {texts_.data() + static_cast<std::uint32_t>(place), (place & ~copied) >> 32};
    }

private:
    static constexpr std::uint64_t copied = std::uint64_t{1} << 63;

    const Runtime& runtime_;
    Scoped<Vector<std::uint64_t>> keys_;  // The address of a str, or `copied` with a size and an offset.
    Scoped<Vector<char>> texts_;
};

}  // namespace stepleak::shim::graph
