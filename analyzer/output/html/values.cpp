#include "output/html/values.hpp"

#include <cmath>
#include <utility>

#include "output/stacks.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer::page {

std::string text(std::string_view untrusted, std::size_t limit) {
    if (untrusted.size() <= limit) return printable(untrusted);
    while (limit > 0 && (static_cast<unsigned char>(untrusted[limit]) & 0xc0U) == 0x80) --limit;
    return printable(untrusted.substr(0, limit)) + "...";
}

std::int64_t whole(double value) { return std::llround(std::clamp(value, -9e18, 9e18)); }

Json curve_json(const Curve& curve, std::size_t points) {
    if (curve.empty()) return nullptr;
    points = std::min(points, curve.size());
    Json steps = Json::array();
    double before = 0;
    for (std::size_t point = 0; point < points; ++point) {
        const double bytes =
            std::round(curve[point * (curve.size() - 1) / std::max<std::size_t>(points - 1, 1)].bytes);
        steps.push_back(whole(bytes - std::exchange(before, bytes)));
    }
    return {{"from", curve.front().position}, {"to", curve.back().position}, {"deltas", std::move(steps)}};
}

Json site_json(const Site& site, std::int64_t bytes, CallTree& tree) {
    return {{"bytes", bytes},
            {"domain", site.domain.name()},
            {"place", text(folded_stack(site.frames).front())},
            {"node", tree.add(0, site.frames)}};
}

}  // namespace stepleak::analyzer::page
