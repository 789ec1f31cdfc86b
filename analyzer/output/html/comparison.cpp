// The page of `compare`.
#include "output/html/page.hpp"
#include "output/html/page_files.hpp"
#include "output/peak_words.hpp"
#include "output/provenance.hpp"
#include "output/views.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_remarks = 50;

Json row_json(const ChangeRow& row) {
    return {{"name", text(row.name)}, {"base", whole(row.amounts.base)}, {"next", whole(row.amounts.next)}};
}

Json change_json(const ResourceChange& change) {
    Json json = row_json({resource_in_words(change.resource), change.total});
    json.update({{"isCounted", change.resource.is_counted()},
                 {"isWorse", change.is_worse()},
                 {"isBetter", change.is_better()},
                 {"allowed", whole(change.allowed)}});
    auto parts = change.parts;
    std::ranges::sort(parts, {}, [](const auto& entry) { return entry.first; });
    json["parts"] = first_of(parts, SIZE_MAX, [&](const auto& entry) {
        Json part = row_json({peak_part_in_words(entry.first, change.resource), entry.second});
        part["key"] = text(key_of(entry.first));
        return part;
    });
    json["groups"] = first_of(changes_in(change), SIZE_MAX, [](const auto& group) {
        return Json{{"heading", group.first}, {"rows", first_of(group.second, SIZE_MAX, row_json)}};
    });
    return json;
}

std::string render_page(const Comparison& comparison, const RenderOptions& /*options*/) {
    const auto sentence = [](const std::string& words) { return text(words, max_sentence); };
    return make_page(page_files::comparison_body, page_files::comparison_script,
                     {{"verdict", name_of(comparison.verdict)},
                      {"headline", headline_of(comparison)},
                      {"base", sentence(run_in_words(comparison.base))},
                      {"next", sentence(run_in_words(comparison.next))},
                      {"gaps", first_of(gaps_in_words(comparison), max_remarks, sentence)},
                      {"notes", notes_in_words(comparison)},
                      {"resources", first_of(comparison.resources, SIZE_MAX, change_json)}});
}

const ComparisonFormat page("html", {".html", ".htm"}, render_page);

}  // namespace
}  // namespace stepleak::analyzer
