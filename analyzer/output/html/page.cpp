#include "output/html/page.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "output/html/page_files.hpp"

namespace stepleak::analyzer {

std::string text(std::string_view untrusted, std::size_t limit) { return printable(untrusted, limit); }

std::int64_t whole(double value) { return std::llround(std::clamp(value, -9e18, 9e18)); }

std::string make_page(std::string_view body, std::string_view script, const Json& data) {
    std::string page(page_files::html);
    const auto fill_in = [&](std::string_view slot, std::string_view content) {
        page.replace(page.find(slot), slot.size(), content);
    };
    fill_in("/*STYLE*/", page_files::style);
    fill_in("<!--BODY-->", body);
    fill_in("/*SCRIPT*/", script);
    // Inside a script element only `<` can end the text early.
    fill_in("/*DATA*/",
            replace_all(data.dump(-1, ' ', true, Json::error_handler_t::replace), '<', "\\u003c"));
    return page;
}

}  // namespace stepleak::analyzer
