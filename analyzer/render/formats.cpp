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

std::vector<std::string_view> format_names() {
    std::vector<std::string_view> names;
    names.reserve(table.size());
    for (const Format& format : table) names.push_back(format.name);
    return names;
}

const Format& find_format(std::string_view name) { return table.at(choose("format", name, format_names())); }

}  // namespace stepleak::analyzer
