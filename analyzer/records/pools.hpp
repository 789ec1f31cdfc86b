// The resources and pools that a dump declares.
#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "stepleak/built_in.hpp"

namespace stepleak::analyzer {

using format::Contents;

struct Resource {
    using Kind = format::ResourceKind;

    Kind kind = Kind::host_memory;
    std::optional<int> device{};

    // Of that device, or of the host.
    static Resource memory_of(std::optional<int> device) {
        return {device ? Kind::device_memory : Kind::host_memory, device};
    }

    [[nodiscard]] bool is_counted() const {
        return kind == Kind::descriptors || kind == Kind::threads || kind == Kind::processes;
    }

    auto operator<=>(const Resource&) const = default;
};

// The pools of one name, on any device and in any process. It is cheap to copy. The built-in ones sort first.
class Domain {
public:
    // The heap, which also takes a site whose definition is lost.
    Domain() : Domain(heap()) {}
    explicit Domain(const format::PoolKind& kind);

    [[nodiscard]] const std::string& name() const { return kind_->name; }
    [[nodiscard]] Contents contents() const { return kind_->contents; }
    [[nodiscard]] const std::string& memory_words() const { return kind_->memory_words; }
    [[nodiscard]] const std::string& block_words() const { return kind_->block_words; }

    std::strong_ordering operator<=>(const Domain& other) const {
        if (kind_ == other.kind_) return std::strong_ordering::equal;
        return kind_->row != other.kind_->row ? kind_->row <=> other.kind_->row : name() <=> other.name();
    }
    bool operator==(const Domain& other) const { return std::is_eq(*this <=> other); }

private:
    struct Kind {
        std::size_t row = 0;  // Among the built-in pools, or past them.
        std::string name;
        Contents contents{};
        std::string memory_words;
        std::string block_words;
    };

    static const Domain& heap() {
        static const Domain domain(format::built_in_pools.front());
        return domain;
    }

    std::shared_ptr<const Kind> kind_;
};

// The position of this name among the built-in pools, or their number.
constexpr std::size_t built_in_row(std::string_view name) {
    return std::ranges::find(format::built_in_pools, name, &format::PoolKind::name) -
           format::built_in_pools.begin();
}

inline Domain::Domain(const format::PoolKind& kind)
    : kind_(std::make_shared<Kind>(Kind{built_in_row(kind.name), std::string(kind.name), kind.contents,
                                        std::string(kind.memory_words), std::string(kind.block_words)})) {}

// Those of memory.
inline std::set<Domain> built_in_domains() {
    std::set<Domain> domains;
    for (const format::PoolKind& kind : format::built_in_pools) {
        if (kind.contents != Contents::items) domains.emplace(kind);
    }
    return domains;
}

struct Pool {
    Domain domain;
    Resource resource;

    [[nodiscard]] bool holds(Contents contents) const { return domain.contents() == contents; }
    [[nodiscard]] bool is_on_host() const { return resource.kind == Resource::Kind::host_memory; }

    auto operator<=>(const Pool&) const = default;
};

}  // namespace stepleak::analyzer
