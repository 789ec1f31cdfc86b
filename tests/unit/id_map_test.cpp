#include "base/id_map.hpp"

#include "catch.hpp"

using stepleak::analyzer::IdMap;

TEST_CASE("An id keeps its first value, whether it is near or far") {
    IdMap<int> map;
    for (const std::uint32_t id : {7U, 50'000U, UINT32_MAX}) {
        CHECK(map.find(id) == nullptr);
        CHECK(map.try_emplace(id, 1).second);
        CHECK_FALSE(map.try_emplace(id, 2).second);
    }
    CHECK(map.find(6) == nullptr);

    // The array grows past an id that was far when it came.
    for (std::uint32_t id = 0; id < 60'000; ++id) map.try_emplace(id, 3);
    CHECK(map.at(50'000) == 1);
    CHECK(map.at(50'001) == 3);
    CHECK(map.at(UINT32_MAX) == 1);
    CHECK_THROWS(map.at(60'000));
}
