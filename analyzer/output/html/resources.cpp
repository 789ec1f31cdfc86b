#include "output/html/resources.hpp"

#include <algorithm>
#include <map>

#include "account/books.hpp"
#include "output/accounts_text.hpp"
#include "output/html/page.hpp"
#include "output/peak_words.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_points = 200;
constexpr std::size_t max_resources = 12;
constexpr std::size_t rows_below_a_part = 12;

// Those from the first step to the last, if there are steps.
std::vector<SnapshotIndex> moments_to_draw(const ProcessUsage& usage, const Books& books, Unit unit) {
    const SnapshotIndex first = unit == Unit::step ? usage.first_at_work() : books.surveys.front();
    const SnapshotIndex last =
        std::max(first, unit == Unit::step ? usage.last_at_work() : books.surveys.back());
    std::vector<SnapshotIndex> all = {first};
    std::ranges::copy_if(books.surveys, std::back_inserter(all),
                         [&](SnapshotIndex one) { return one > first && one < last; });
    std::vector<SnapshotIndex> moments;
    for (std::size_t i = 0; i < all.size(); i += 1 + all.size() / max_points) moments.push_back(all[i]);
    moments.push_back(last);
    return moments;
}

Json history_json(const ProcessUsage& usage, const Books& books, const ProcessSummary& summary) {
    const Unit unit = summary.curve_unit;
    Json json = {{"name", resource_in_words(books.resource)},
                 {"isCounted", books.resource.is_counted()},
                 {"unit", name_of(unit)},
                 {"limit", whole(books.limit)}};
    const std::vector<SnapshotIndex> moments = moments_to_draw(usage, books, unit);
    std::map<Part, std::vector<std::int64_t>> layers;
    for (std::size_t i = 0; i < moments.size(); ++i) {
        json["positions"].push_back(rounded(usage.timeline.position(usage.process, unit, moments[i])));
        Parts parts = books.parts_at(books.survey_at(moments[i]));
        parts[Part::live] += std::exchange(parts[Part::untouched], 0);
        for (const auto& [part, amount] : parts)
            layers.try_emplace(part, moments.size()).first->second[i] = whole(amount);
    }
    json["layers"] = Json::array();
    for (const auto& [part, values] : layers) {
        if (std::ranges::any_of(values, std::identity{}))
            json["layers"].push_back(
                {{"key", name_of(part)}, {"name", part_in_words(part, books.resource)}, {"values", values}});
    }
    const std::vector<Account>& accounts = summary.accounts.by_resource;
    const auto account = std::ranges::find(accounts, books.resource, &Account::resource);
    if (account == accounts.end() || !account->forecast) return json;
    const Forecast& forecast = *account->forecast;
    json["forecast"] = {{"words", estimate_in_words(forecast.units_left, forecast.unit)},
                        {"after", forecast.units_left * summary.seconds_per.at(forecast.unit) /
                                      summary.seconds_per.at(unit)}};
    return json;
}

}  // namespace

Json histories_json(const Process& process, const Timeline& timeline, const ProcessSummary& summary) {
    if (process.snapshots.empty()) return Json::array();
    const Scales scales(process, timeline, {});
    const ProcessUsage usage{process, timeline, scales};
    return first_of(open_books(usage), max_resources,
                    [&](const Books& books) { return history_json(usage, books, summary); });
}

Json compositions_json(const Peaks& peaks) {
    std::vector<ResourcePeak> memories = peaks.resources;
    std::erase_if(memories, [](const ResourcePeak& peak) {
        return peak.resource.is_counted() || !peak.is_worth_showing();
    });
    return first_of(memories, max_resources, [](const ResourcePeak& peak) {
        const auto row_json = [](const PeakRow& row) {
            return Json{{"depth", row.depth},
                        {"bytes", whole(row.bytes)},
                        {"name", text(row.name)},
                        {"key", text(row.key)}};
        };
        return Json{{"title", peak_in_words(peak)},
                    {"total", whole(peak.total)},
                    {"rows", first_of(rows_of(peak, rows_below_a_part), SIZE_MAX, row_json)},
                    {"notes", peak.arrays ? doubts_in_words(*peak.arrays) : std::vector<std::string>{}}};
    });
}

Json course_json(const Process& process, const Timeline& timeline) {
    if (!process.highest_step) return nullptr;
    const StepCourse& course = *process.highest_step;
    Json json = {{"pool", text(course.pool.domain.memory_words())},
                 {"step", whole(timeline.position(process, Unit::step, course.end))},
                 {"end", course.bytes_at_end}};
    for (const auto& [site, bytes] : course.heights) json["heights"].push_back(bytes);
    json["phases"] = phases_of(process, course);
    return json;
}

}  // namespace stepleak::analyzer
