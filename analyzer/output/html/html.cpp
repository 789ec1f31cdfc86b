// One self-contained page. The job's text only ever reaches it as JSON, and the scripts only set it as text.
#include "output/formats.hpp"
#include "output/html/data.hpp"
#include "output/html/page_files.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_page_size = 4'900'000;
constexpr unsigned max_coarseness = 12;

// Inside a script element only `<` can end the text early.
std::string inert(std::string_view json) {
    std::string text;
    for (const char letter : json) {
        if (letter == '<') {
            text += "\\u003c";
        } else {
            text += letter;
        }
    }
    return text;
}

void fill_in(std::string& page, std::string_view slot, std::string_view content) {
    page.replace(page.find(slot), slot.size(), content);
}

std::string render_html(const Report& report, const RenderOptions& options) {
    std::string page(page_files::html);
    fill_in(page, "/*STYLE*/", page_files::style);
    fill_in(page, "/*SCRIPT*/", page_files::script);
    std::string data = inert(page::data(report, *options.dump, 0));
    for (unsigned coarseness = 1; page.size() + data.size() > max_page_size && coarseness <= max_coarseness;
         ++coarseness)
        data = inert(page::data(report, *options.dump, coarseness));
    fill_in(page, "/*DATA*/", data);
    return page;
}

const ReportFormat html("html", {".html", ".htm"}, render_html);

}  // namespace

}  // namespace stepleak::analyzer
