// Whether what one site gains and what another loses have one holder, in made-up graphs.
#include "holders/transfer.hpp"

#include <array>

#include "catch.hpp"
#include "graph_builder.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::array<SiteId, 1> gaining = {1};
constexpr std::array<SiteId, 1> losing = {2};
constexpr std::uint32_t items = 10;

NodeId add_list(Builder& builder, std::uint64_t length = 0) {
    const NodeId list = builder.add(Kind::sequence, "list");
    if (length != 0) builder.graph.containers[list] = {length, length};
    return list;
}

// Each item is a tuple around a block. The gained ones are born one in each step.
void fill(Builder& builder, NodeId container, SiteId site, std::uint32_t count = items) {
    for (std::uint32_t i = 1; i <= count; ++i) {
        const NodeId item = builder.link(container, Edge::item, builder.add(Kind::sequence, "tuple"));
        builder.link(item, Edge::item, builder.add(Kind::object, "bytes", site, site == gaining[0] ? i : 0));
    }
}

std::optional<bool> answer(Builder& builder) {
    const ProcessInfo info;
    return have_one_holder(Ownership(builder.finish(), info), gaining, losing);
}

TEST_CASE("a ring that is overwritten has one holder") {
    Builder builder;
    const NodeId ring = builder.global("ring", add_list(builder));
    fill(builder, ring, gaining[0]);
    fill(builder, ring, losing[0]);
    CHECK(answer(builder) == true);
}

TEST_CASE("lists of one owner are one holder only if their slots are parallel") {
    const auto with_lengths = [](std::uint64_t first, std::uint64_t second) {
        Builder builder;
        const NodeId owner = builder.global("data", builder.add(Kind::object, "Data"));
        fill(builder, builder.attribute(owner, "decoded", add_list(builder, first)), gaining[0]);
        fill(builder, builder.attribute(owner, "raw", add_list(builder, second)), losing[0]);
        return answer(builder);
    };
    CHECK(with_lengths(20, 20) == true);
    CHECK(with_lengths(20, 30) == false);
    CHECK(with_lengths(items, items) == false);
}

TEST_CASE("a log beside a backlog has a holder of its own") {
    Builder builder;
    const NodeId log = add_list(builder);
    const NodeId backlog = add_list(builder);
    fill(builder, log, gaining[0]);
    fill(builder, backlog, losing[0]);
    SECTION("as globals") {
        builder.global("log", log);
        builder.global("backlog", backlog);
    }
    SECTION("in one dict") {
        const NodeId state = builder.global("state", builder.add(Kind::mapping, "dict"));
        builder.link(state, Edge::item, log);
        builder.link(state, Edge::item, backlog);
    }
    CHECK(answer(builder) == false);
}

TEST_CASE("a graph that does not show both holders cannot tell") {
    Builder builder;
    const NodeId ring = builder.global("ring", add_list(builder));
    SECTION("nothing is left to lose") { fill(builder, ring, gaining[0]); }
    SECTION("the gain has only begun") {
        fill(builder, ring, gaining[0], 2);
        fill(builder, ring, losing[0]);
    }
    SECTION("nothing leads to the gain") {
        for (std::uint32_t step = 1; step <= items; ++step) builder.add(Kind::block, "", gaining[0], step);
        fill(builder, ring, losing[0]);
    }
    CHECK(answer(builder) == std::nullopt);
    CHECK(have_one_holder(Process{}, gaining, losing) == std::nullopt);
}

}  // namespace
}  // namespace stepleak::analyzer
