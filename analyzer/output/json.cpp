#include "output/json.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "output/accounts_json.hpp"
#include "output/diff.hpp"
#include "output/finding_words.hpp"
#include "output/formats.hpp"
#include "output/remarks.hpp"
#include "output/why.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

constexpr int schema = 1;

// A whole number where the fraction does not matter.
Json number(double value) {
    if (std::abs(value) < 100 && value != std::round(value)) return std::round(value * 1000) / 1000;
    return std::llround(std::clamp(value, -9e18, 9e18));
}

template <typename List, typename Convert>
Json array_of(const List& list, const Convert& convert) {
    Json array = Json::array();
    for (const auto& entry : list) array.push_back(convert(entry));
    return array;
}

Json by_unit(const std::map<Unit, double>& values) {
    Json json = Json::object();
    for (const auto& [unit, value] : values) json[name_of(unit)] = number(value);
    return json;
}

Json frame_json(const Frame& frame) {
    Json json = {{"function", frame.function}};
    if (!frame.module.empty()) {
        json["module"] = frame.module;
        json["offset"] = frame.offset;
    }
    if (!frame.file.empty()) {
        json["file"] = frame.file;
        json["line"] = frame.line;
    }
    if (frame.user) json["user"] = true;
    return json;
}

Json site_json(const Site& site) {
    Json json = {{"bytes_per_unit", number(site.bytes_per_unit)},
                 {"blocks_per_unit", number(site.blocks_per_unit)},
                 {"domain", site.domain.name()}};
    if (site.device) json["device"] = *site.device;
    json["frames"] = frames_json(site.frames);
    return json;
}

Json tensor_json(const TensorInfo& tensor) {
    Json json = {{"shape", tensor.shape}, {"dtype", tensor.dtype}, {"device", tensor.device}};
    if (!tensor.placement.empty()) json["placement"] = tensor.placement;
    if (!tensor.mesh.empty()) json["mesh"] = tensor.mesh;
    if (!tensor.name.empty()) json["name"] = tensor.name;
    json["local_bytes"] = tensor.local_bytes;
    return json;
}

Json object_json(const ObjectGrowth& object) {
    Json json = {{"type", object.type},
                 {"per_unit", number(object.per_unit)},
                 {"bytes_per_unit", number(object.bytes_per_unit)}};
    if (object.tensor) json.update(tensor_json(*object.tensor));
    return json;
}

Json holder_json(const Holder& holder) {
    Json json = {{"kind", name_of(holder.kind)}, {"path", step_labels(holder.path)}};
    if (!holder.other_paths.empty()) json["other_paths"] = array_of(holder.other_paths, step_labels);
    if (const std::string detail = detail_in_words(holder); !detail.empty()) json["detail"] = detail;
    return json;
}

Json rank_json(const ProcessSummary& process) { return process.rank ? Json(*process.rank) : Json(nullptr); }

Json finding_json(const Finding& finding, const Report& report) {
    Json json = {{"id", finding.id},
                 {"gating", finding.gating},
                 {"unit", name_of(finding.unit)},
                 {"bytes_per_unit", number(finding.bytes_per_unit)},
                 {"from", number(finding.from)},
                 {"to", number(finding.to)},
                 {"summary", summary_in_words(finding)},
                 {"advice", advice_in_words(finding)},
                 {"domains", array_of(finding.domains, [](const Domain& domain) { return domain.name(); })},
                 {"ranks", finding.ranks}};
    if (finding.excuse) {
        const auto [kind, reason] = excuse_in_words(finding);
        json["excuse"] = {{"kind", kind}, {"reason", reason}};
    }
    if (const auto* peak = finding.as<Breach>())
        json["peak"] = {{"bytes", number(peak->bytes)}, {"ceiling", number(peak->ceiling)}};
    json["processes"] = array_of(finding.shares, [&](const Share& share) {
        const ProcessSummary& process = report.processes.at(share.process);
        return Json{{"pid", process.pid},
                    {"rank", rank_json(process)},
                    {"bytes_per_unit", number(share.bytes_per_unit)}};
    });
    json["site_count"] = finding.site_count;
    json["sites"] = array_of(finding.sites, site_json);
    json["objects"] = array_of(finding.objects, object_json);
    json["holder"] = holder_json(finding.holder);
    return json;
}

Json process_json(const ProcessSummary& process) {
    return {{"pid", process.pid},
            {"rank", rank_json(process)},
            {"role", name_of(process.role)},
            {"steps", process.steps},
            {"trials", process.trials},
            {"complete", process.complete},
            {"host", process.host},
            {"command", process.command},
            {"seconds", number(process.seconds)},
            {"exact", process.exact},
            {"peak_bytes", process.peak_bytes},
            {"step_boundary", steps_in_words(process.boundaries)},
            {"trial_boundary", trials_in_words(process.boundaries)},
            {"memory", accounts_json(process.accounts)}};
}

Json plateau_json(const Plateau& plateau) {
    return {{"where", plateau.where},
            {"bytes", number(plateau.bytes)},
            {"unit", name_of(plateau.unit)},
            {"until", number(plateau.until)}};
}

Json group_json(const ShownGroup& shown) {
    const InstanceGroup& group = shown.group;
    Json json = {{"type", group.type}, {"count", group.count}, {"bytes", number(group.bytes)}};
    if (group.tensor) json["tensor"] = tensor_json(*group.tensor);
    json["holder"] = holder_json(group.holder);
    json["advice"] = advice_in_words(group.holder);
    json["frames"] = array_of(shown.frames, frame_json);
    return json;
}

Json answer_json(const TypeAnswer& answer) {
    const auto live_json = [](const LiveType& live) {
        return Json{{"type", live.type}, {"count", live.count}, {"bytes", live.bytes}};
    };
    return {{"pid", answer.pid},
            {"rank", answer.rank ? Json(*answer.rank) : Json(nullptr)},
            {"role", name_of(answer.role)},
            {"graph", answer.moment},
            {"truncated", answer.truncated},
            {"live", array_of(answer.live, live_json)},
            {"groups", array_of(answer.groups, group_json)}};
}

const ReportFormat json_format("json", {".json"}, render_json);

}  // namespace

Json frames_json(std::span<const Frame> frames) { return array_of(frames, frame_json); }

std::string json_text(const Json& json) {
    return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

std::string render_json(const Report& report, const RenderOptions& /*options*/) {
    Json json = {{"schema", schema}, {"verdict", name_of(report.verdict)}};
    json["processes"] = array_of(report.processes, process_json);
    json["findings"] =
        array_of(report.findings, [&](const Finding& finding) { return finding_json(finding, report); });
    json["limits"] = by_unit(report.limits.overall);
    json["sensitivity"] = by_unit(report.sensitivity);
    json["levelled_off"] = array_of(report.levelled_off, plateau_json);
    json["gaps"] = remarks_in_words(report.gaps);
    json["warnings"] = remarks_in_words(report.warnings);
    json["notes"] = remarks_in_words(report.notes);
    json["unused_suppressions"] = remarks_in_words(report.unused_suppressions);
    return json_text(json);
}

std::string render_types_json(std::span<const TypeAnswer> answers) {
    return json_text({{"schema", schema}, {"processes", array_of(answers, answer_json)}});
}

std::string render_diff_json(const Difference& difference) {
    Json json = {{"schema", schema},
                 {"from", difference.from},
                 {"to", difference.to},
                 {"bytes", difference.bytes},
                 {"exact", difference.exact}};
    json["domains"] = Json::object();
    for (const auto& [domain, bytes] : difference.domains) json["domains"][domain.name()] = bytes;
    json["sites"] = array_of(difference.sites, [](const SiteChange& site) {
        return Json{{"domain", site.domain.name()},
                    {"bytes", site.bytes},
                    {"blocks", site.blocks},
                    {"frames", frames_json(site.frames)}};
    });
    json["warnings"] = remarks_in_words(difference.warnings);
    return json_text(json);
}

}  // namespace stepleak::analyzer
