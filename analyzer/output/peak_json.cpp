// The JSON of peak and compare.
#include "output/json_fields.hpp"
#include "output/peak_words.hpp"
#include "output/remarks.hpp"
#include "output/views.hpp"

namespace stepleak::analyzer {
namespace {

Json live_line_json(const LiveLine& line) {
    Json json = {
        {"domain", line.largest.domain.name()}, {"bytes", line.live.bytes}, {"blocks", line.live.blocks}};
    add_if_known(json, "device", line.largest.device);
    json["frames"] = array_of(line.largest.frames, frame_json);
    return json;
}

Json peak_json(const Peak& peak) {
    Json json = {{"domain", peak.pool.domain.name()},
                 {"bytes", peak.set.bytes},
                 {"exact", peak.exact},
                 {"steps_before", peak.steps_before},
                 {"seconds", rounded(peak.seconds)},
                 {"sites", array_of(peak.set.lines, live_line_json)}};
    add_if_known(json, "device", peak.pool.resource.device);
    return json;
}

Json resource_json(const ResourcePeak& peak) {
    Json json = {{"resource", name_of(peak.resource.kind)}};
    add_if_known(json, "device", peak.resource.device);
    json["total"] = number(peak.total);
    if (peak.limit > 0) json["limit"] = number(peak.limit);
    json["steps_before"] = peak.steps_before;
    for (const auto& [part, amount] : peak.parts) json["parts"][key_of(part)] = number(amount);
    return json;
}

Json peaks_json(const ProcessPeaks& peaks) {
    const ProcessSummary& process = peaks.process;
    Json json = {{"pid", process.pid},
                 {"rank", rank_json(process.rank)},
                 {"role", name_of(process.role)},
                 {"resources", array_of(peaks.resources, resource_json)},
                 {"peaks", array_of(peaks.pools, peak_json)},
                 {"memory", accounts_json(process.accounts)}};
    if (peaks.arrays) json["composition"] = composition_json(*peaks.arrays);
    if (process.accounts.out_of_memory)
        json["memory"]["out_of_memory"]["sites"] = array_of(peaks.at_failure.lines, live_line_json);
    return json;
}

Json amounts_json(const Amounts& amounts) {
    return {
        {"bytes", number(amounts.change())}, {"base", number(amounts.base)}, {"new", number(amounts.next)}};
}

Json change_json(const ResourceChange& change) {
    Json json = {{"resource", name_of(change.resource.kind)},
                 {"base", number(change.total.base)},
                 {"new", number(change.total.next)},
                 {"allowed", number(change.allowed)},
                 {"gating", change.is_worse()},
                 {"parts", Json::object()}};
    for (const auto& [part, amounts] : change.parts) json["parts"][key_of(part)] = number(amounts.change());
    json["sites"] = array_of(change.lines, [](const LineChange& line) {
        Json entry = amounts_json(line.amounts);
        entry.update({{"domain", line.domain.name()}, {"frames", array_of(line.frames, frame_json)}});
        return entry;
    });
    json["holders"] = array_of(change.holders, [](const auto& holder) {
        Json entry = amounts_json(holder.second);
        entry["path"] = holder.first;
        return entry;
    });
    json["modules"] = array_of(change.modules, [](const auto& module) {
        Json entry = amounts_json(module.second);
        entry["name"] = module.first;
        return entry;
    });
    return json;
}

std::string render_comparison_json(const Comparison& comparison, const RenderOptions& /*options*/) {
    return json_text({{"schema", schema},
                      {"verdict", name_of(comparison.verdict)},
                      {"resources", array_of(comparison.resources, change_json)},
                      {"gaps", gaps_in_words(comparison)},
                      {"notes", notes_in_words(comparison)}});
}

const ComparisonFormat comparison_json("json", {".json"}, render_comparison_json);

}  // namespace

std::string render_peaks_json(const PeaksView& view) {
    return json_text({{"schema", schema},
                      {"processes", array_of(view.processes, peaks_json)},
                      {"warnings", remarks_in_words(view.warnings)}});
}

}  // namespace stepleak::analyzer
