#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <stdexcept>
#include <unordered_map>
#include <utility>
#include <vector>

namespace stepleak::analyzer {

// Values by a dump's ids, of which an exact run has millions. The shim counts them up, so most index an
// array. Ids far beyond the number of values go to a hash table, which keeps a hostile file from inflating
// the array.
template <typename Value>
class IdMap {
public:
    // Null if there is none. Adding others does not move it.
    [[nodiscard]] const Value* find(std::uint32_t id) const {
        if (id < is_near_.size() && is_near_[id]) return &near_[id];
        const auto found = far_.find(id);
        return found != far_.end() ? &found->second : nullptr;
    }

    [[nodiscard]] const Value& at(std::uint32_t id) const {
        const Value* value = find(id);
        if (value == nullptr) throw std::out_of_range("an id has no definition");
        return *value;
    }

    // Gives the id's value, and true if that is the new one.
    std::pair<const Value*, bool> try_emplace(std::uint32_t id, const Value& value) {
        if (const Value* known = find(id)) return {known, false};
        if (id > ++size_ * slots_per_value + spare_slots) return {&(far_[id] = value), true};
        if (id >= near_.size()) {
            near_.resize(id + std::size_t{1});
            is_near_.resize(near_.size());
        }
        is_near_[id] = true;
        return {&(near_[id] = value), true};
    }

private:
    static constexpr std::size_t slots_per_value = 6;
    static constexpr std::size_t spare_slots = 4096;

    std::deque<Value> near_;
    std::vector<bool> is_near_;
    std::unordered_map<std::uint32_t, Value> far_;
    std::size_t size_ = 0;
};

}  // namespace stepleak::analyzer
