// The explanation of made-up graphs: the cases that a real job cannot be made to give on demand.
#include <fmt/core.h>

#include <map>
#include <random>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "catch.hpp"
#include "graph_builder.hpp"
#include "holders/cause.hpp"
#include "holders/instances.hpp"
#include "output/advice.hpp"
#include "output/finding_words.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::uint32_t steps = 10;

// Site N grows in each step, for N from 1 to `sites`. Step N ends at snapshot N.
std::vector<Cause> causes_of(Builder& builder, SiteId sites) {
    Process process;
    Timeline timeline;
    for (std::uint32_t step = 1; step <= steps; ++step) {
        process.snapshots.emplace_back().sequence = step;
        timeline.steps.push_back({step - 1, static_cast<double>(step)});
    }
    std::vector<Growth> growths;
    for (SiteId site = 1; site <= sites; ++site) growths.push_back({site, Unit::step, 1000, 1, 0, steps - 1});
    const Ownership owners(builder.finish(), process.info);
    const Ages ages(process, timeline, Unit::step, steps - 1);
    std::vector<Cause> causes;
    for (const Pile& pile : find_piles(owners, ages, growths, [](SiteId site) { return site; })) {
        causes.push_back(describe_pile(owners, ages, pile, growths, true).cause);
    }
    return causes;
}

std::string spelled(const HolderPath& path) { return joined(step_labels(path), " "); }

// An ownerless tuple for each step. The search finds a pointer to the first few.
void add_ownerless(Builder& builder, std::uint32_t pointed_at) {
    for (std::uint32_t step = 1; step <= steps; ++step) {
        const NodeId outer = builder.add(Kind::sequence, "tuple", step % 3 == 0 ? 2 : 1, step);
        builder.at(outer).flags = NodeFlag::unaccounted | (step <= pointed_at ? NodeFlag::pointed_at : 0);
        const NodeId inner =
            builder.link(outer, Edge::item, builder.add(Kind::sequence, "tuple", 2, step, 700));
        for (int i = 0; i < 8; ++i)
            builder.link(inner, Edge::item, builder.add(Kind::object, "Spec", 3, step, 400));
    }
}

TEST_CASE("less than one object in a step is counted over several steps") {
    Builder builder;
    const NodeId log = builder.global("log", builder.add(Kind::sequence, "list"));
    for (std::uint32_t step = 1; step <= steps; step += 3)
        builder.link(log, Edge::item, builder.add(Kind::object, "Entry", 1, step, 3000));
    const Cause cause = causes_of(builder, 1).at(0);
    Finding finding;
    finding.unit = Unit::step;
    finding.topic = cause.kept.value();
    CHECK(summary_in_words(finding) == "Keeps 1 Entry every 3 steps");
    CHECK(advice_in_words(cause.holder).starts_with("stop adding to log,"));
}

TEST_CASE("a holder is keyed if it is a mapping or a set that gains") {
    const auto is_keyed = [](Kind kind, const std::string& type, Edge edge) {
        Builder builder;
        const NodeId outer = builder.global("tables", builder.add(Kind::mapping, "dict"));
        const NodeId container = builder.link(outer, Edge::item, builder.add(kind, type));
        for (std::uint32_t step = 1; step <= steps; ++step)
            builder.link(container, edge, builder.add(Kind::object, "Entry", 1, step));
        return causes_of(builder, 1).at(0).holder.is_keyed;
    };
    CHECK(is_keyed(Kind::mapping, "dict", Edge::item));
    CHECK(is_keyed(Kind::sequence, "set", Edge::item));
    CHECK(is_keyed(Kind::object, "functools._lru_cache_wrapper", Edge::reference));
    CHECK_FALSE(is_keyed(Kind::sequence, "list", Edge::item));
}

TEST_CASE("the site that makes ownerless tuples leads, though free lists blame another") {
    Builder builder;
    builder.graph.searched = true;
    add_ownerless(builder, 3);
    const auto causes = causes_of(builder, 3);
    REQUIRE(causes.size() == 1);
    CHECK(causes[0].holder.kind == HolderKind::lost);
    CHECK(spelled(causes[0].holder.path) == "tuple [*] tuple [*] Spec");
    CHECK(causes[0].first_is_cause);
    CHECK(causes[0].growths.front() == 1);
    CHECK(causes[0].objects.front().type == "Spec");
    CHECK(causes[0].objects.front().per_unit == 8);
}

TEST_CASE("stale pointers to most of many objects do not hide that they are lost") {
    Builder builder;
    builder.graph.searched = true;
    for (int round = 0; round < 4; ++round) add_ownerless(builder, steps - 2);
    CHECK(causes_of(builder, 3).at(0).holder.kind == HolderKind::lost);
}

TEST_CASE("cycles have a native owner only if it points to the same member of each") {
    const auto kind_with = [](const auto& is_pointed_at) {
        Builder builder;
        builder.graph.searched = true;
        for (std::uint32_t step = 1; step <= steps; ++step) {
            const NodeId top = builder.add(Kind::object, "Function", 1, step);
            builder.at(top).flags = NodeFlag::unaccounted;
            NodeId last = top;
            for (SiteId site = 2; site <= 3; ++site) {
                last = builder.link(last, Edge::pointer, builder.add(Kind::block, "", site, step));
                if (is_pointed_at(step, site)) builder.at(last).flags = NodeFlag::pointed_at;
            }
            builder.link(last, Edge::pointer, top);
        }
        return causes_of(builder, 3).at(0).holder.kind;
    };
    CHECK(kind_with([](std::uint32_t, SiteId site) { return site == 2; }) == HolderKind::native);
    CHECK(kind_with([](std::uint32_t step, SiteId site) { return site == 2 + step % 2; }) ==
          HolderKind::lost);
}

TEST_CASE("nothing is called lost until that is shown") {
    Builder builder;
    HolderKind expected = HolderKind::native;
    SECTION("without a search") { add_ownerless(builder, 0); }
    SECTION("with pointers to nearly all") {
        builder.graph.searched = true;
        add_ownerless(builder, steps - 1);
    }
    SECTION("in a truncated graph") {
        builder.graph.truncated = true;
        add_ownerless(builder, 0);
        expected = HolderKind::unknown;
    }
    CHECK(causes_of(builder, 3).at(0).holder.kind == expected);
}

TEST_CASE("a stale pointer from a root does not take a block from its owner") {
    Builder builder;
    const NodeId stale = builder.global("near", builder.add(Kind::object, "Handle"));
    NodeId list = builder.global("far", builder.add(Kind::sequence, "list"));
    for (int depth = 0; depth < 2; ++depth)
        list = builder.link(list, Edge::item, builder.add(Kind::sequence, "list"));
    for (std::uint32_t step = 1; step <= steps; ++step) {
        const NodeId array = builder.link(list, Edge::item, builder.add(Kind::object, "Array"));
        builder.link(stale, Edge::pointer,
                     builder.link(array, Edge::storage, builder.add(Kind::block, "", 1, step)));
    }
    CHECK(spelled(causes_of(builder, 1).at(0).holder.path) ==
          "__main__.far list [*] list [*] list [*] Array");
}

TEST_CASE("a stale pointer from a root does not take the data of an object that native code holds") {
    Builder builder;
    const NodeId stale = builder.global("unrelated", builder.add(Kind::object, "Handle"));
    for (std::uint32_t step = 1; step <= steps; ++step) {
        const NodeId array = builder.add(Kind::object, "Array");
        builder.at(array).flags = NodeFlag::unaccounted;
        builder.link(stale, Edge::pointer,
                     builder.link(array, Edge::storage, builder.add(Kind::block, "", 1, step)));
    }
    const auto causes = causes_of(builder, 1);
    CHECK(causes.at(0).holder.kind == HolderKind::native);
    CHECK(spelled(causes.at(0).holder.path) == "Array");
}

TEST_CASE("lists whose names differ in a number are one cause, and other lists are not") {
    Builder builder;
    SiteId site = 0;
    for (const char* variable : {"layer1", "layer2", "log"}) {
        const NodeId list = builder.global(variable, builder.add(Kind::sequence, "list"));
        ++site;
        for (std::uint32_t step = 1; step <= steps; ++step)
            builder.link(list, Edge::item, builder.add(Kind::object, "Item", site, step));
    }
    const auto causes = causes_of(builder, 3);
    REQUIRE(causes.size() == 2);
    CHECK(causes[0].growths == std::vector<std::size_t>{0, 1});
    CHECK(causes[0].objects.front().per_unit == 2);
    CHECK(causes[1].holder.path.front().name == "__main__.log");
}

TEST_CASE("a second name for the holder is no second holder") {
    Builder builder;
    const NodeId list = builder.global("items", builder.add(Kind::sequence, "list"));
    builder.global("alias", list);
    for (std::uint32_t step = 1; step <= steps; ++step)
        builder.link(list, Edge::item, builder.add(Kind::object, "Item", 1, step));
    CHECK(causes_of(builder, 1).at(0).holder.other_paths.empty());
}

TEST_CASE("a cycle of many links needs no deep stack and gives a short path") {
    Builder builder;
    const NodeId first = builder.add(Kind::object, "Link", 1, 1);
    NodeId last = first;
    for (int i = 0; i < 100'000; ++i)
        last = builder.link(last, Edge::item, builder.add(Kind::object, "Link", 1, 1));
    builder.link(last, Edge::item, first);
    const auto causes = causes_of(builder, 1);
    CHECK(causes.at(0).holder.kind == HolderKind::cycle);
    CHECK(causes.at(0).holder.path.size() <= 32);
}

TEST_CASE("a long path without repeats is shortened, and is no chain") {
    Builder builder;
    NodeId last = builder.global("far", builder.add(Kind::object, "Start"));
    for (char letter = 'A'; letter <= 'T'; ++letter)
        last = builder.link(last, Edge::item, builder.add(Kind::object, {letter}));
    for (std::uint32_t step = 1; step <= steps; ++step)
        builder.link(last, Edge::item, builder.add(Kind::object, "Item", 1, step));
    const Holder holder = causes_of(builder, 1).at(0).holder;
    CHECK(std::ranges::count(holder.path, PathStep::Kind::shortened, &PathStep::kind) == 1);
    CHECK(detail_in_words(holder).empty());
    CHECK(advice_in_words(holder).starts_with("stop adding to "));
}

TEST_CASE("a chain is known as one, however long its links are") {
    const int objects_in_a_link = GENERATE(1, 6, 7, 20);
    CAPTURE(objects_in_a_link);
    Builder builder;
    NodeId last = 0;
    for (std::uint32_t step = steps; step > 0; --step) {
        const NodeId link = builder.add(Kind::mapping, "dict", 1, step, 1000);
        last = last == 0 ? builder.global("newest", link) : builder.link(last, Edge::item, link);
        for (int part = 1; part < objects_in_a_link; ++part)
            last = builder.link(last, Edge::item, builder.add(Kind::object, fmt::format("Part{}", part)));
    }
    const Holder holder = causes_of(builder, 1).at(0).holder;
    CHECK(detail_in_words(holder) == "a chain, in which each link keeps the next");
    CHECK(advice_in_words(holder).starts_with("cut the chain "));
}

TEST_CASE("any graph can be explained") {
    constexpr NodeId size = 40;
    for (unsigned seed = 0; seed < 300; ++seed) {
        std::mt19937 random(seed);
        Builder builder;
        builder.graph.searched = seed % 2 == 0;
        for (NodeId i = 1; i < size; ++i) {
            const auto kind = static_cast<Kind>(random() % 14);
            builder
                .at(builder.add(kind, fmt::format("T{}", static_cast<int>(kind)), random() % 4,
                                random() % 12))
                .flags = random() % 3 == 0 ? random() % 64 : 0;
        }
        for (NodeId i = 0; i < seed % 90; ++i)
            builder.link(1 + random() % size, static_cast<Edge>(random() % 7), 1 + random() % size);
        for (const Cause& cause : causes_of(builder, 3)) CHECK(!cause.holder.path.empty());
    }
}

// One type, and two nodes that refer to each other.
const std::vector<std::uint8_t> small_graph = {0, 1, 0, 0, 1,  2, 32, 2, 0, 0, 1,
                                               2, 0, 0, 0, 10, 1, 0,  0, 1, 1, 'T'};

TEST_CASE("a graph is decoded") {
    const Graph graph = decode_graph(small_graph);
    CHECK(graph.follow(1, Edge::reference) == 2);
    CHECK(graph.attribute(2, "T") == 1);
    CHECK(count_types(graph, {}).at(0).count == 2);
}

TEST_CASE("a graph that is cut short or points outside itself is refused") {
    for (std::size_t size = 0; size < small_graph.size(); ++size) {
        CHECK_THROWS_AS(decode_graph(std::span(small_graph).first(size)), MalformedRecord);
    }
    // The kind, the type's name, the count of nodes, a node's type, an edge's target and an edge's name.
    for (const std::size_t position : {2, 4, 7, 8, 11, 15}) {
        auto damaged = small_graph;
        damaged[position] = 98;
        CHECK_THROWS_AS(decode_graph(damaged), MalformedRecord);
    }
}

}  // namespace
}  // namespace stepleak::analyzer
