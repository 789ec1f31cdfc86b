#include "render/formats.hpp"

#include <array>
#include <vector>

#include "policy/spelling.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::array table = {
    Format{"text", render_text}, Format{"json", render_json},   Format{"markdown", render_markdown},
    Format{"html", render_html}, Format{"junit", render_junit}, Format{"sarif", render_sarif},
};

}  // namespace

std::span<const Format> formats() { return table; }

const Format& find_format(std::string_view name) {
    std::vector<std::string_view> names;
    names.reserve(table.size());
    for (const Format& format : table) names.push_back(format.name);
    return table.at(choose("format", name, names));
}

}  // namespace stepleak::analyzer
