// The JSON of report, check, diff and why. docs/reference.md lists the fields.
#include <algorithm>
#include <cmath>

#include "output/advice.hpp"
#include "output/finding_words.hpp"
#include "output/json_fields.hpp"
#include "output/provenance.hpp"
#include "output/remarks.hpp"
#include "output/views.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

Json by_unit(const std::map<Unit, double>& values) {
    Json json = Json::object();
    for (const auto& [unit, value] : values) json[name_of(unit)] = number(value);
    return json;
}

Json site_json(const Site& site) {
    Json json = {{"bytes_per_unit", number(site.bytes_per_unit)},
                 {"blocks_per_unit", number(site.blocks_per_unit)},
                 {"domain", site.domain.name()}};
    add_if_known(json, "device", site.device);
    json["frames"] = array_of(site.frames, frame_json);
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
    if (holder.handle.reach != Handle::Reach::none) json["name"] = holder.handle.name;
    if (!holder.other_paths.empty()) json["other_paths"] = array_of(holder.other_paths, step_labels);
    if (const std::string detail = detail_in_words(holder); !detail.empty()) json["detail"] = detail;
    if (holder.holdings) json["bytes"] = number(holder.holdings->bytes);
    if (const std::optional<Capacity>& capacity = holder.capacity) {
        constexpr std::array<std::string_view, 3> kinds = {"container", "optimizer_state", "garbage"};
        json["capacity"] = {{"kind", kinds.at(static_cast<std::size_t>(capacity->kind))},
                            {"items", number(capacity->items)},
                            {"bytes", number(capacity->bytes)}};
    }
    return json;
}

Json finding_json(const Finding& finding, const Report& report) {
    Json json = {{"id", finding.id},
                 {"gating", finding.gating},
                 {"unit", name_of(finding.unit)},
                 {"bytes_per_unit", number(finding.bytes_per_unit)},
                 {"resource", name_of(finding.resource.kind)},
                 {"mechanism", name_of(finding.mechanism())},
                 {"from", number(finding.from)},
                 {"to", number(finding.to)},
                 {"summary", summary_in_words(finding)},
                 {"advice", advice_in_words(finding)},
                 {"domains", array_of(finding.domains, [](const Domain& domain) { return domain.name(); })},
                 {"ranks", finding.ranks}};
    if (finding.count_per_unit() > 0) json["count_per_unit"] = rounded(finding.count_per_unit());
    if (finding.pinned_per_unit > 0) json["pinned_per_unit"] = number(finding.pinned_per_unit);
    if (finding.phase != Phase::whole_run)
        json["phase"] = finding.phase == Phase::trial ? "trial" : "evaluation";
    if (const std::optional<End>& end = finding.end) {
        json["bound"] = {{"kind", name_of(end->kind)}, {"bytes", number(end->bytes)}};
        if (end->items > 0) json["bound"]["items"] = number(end->items);
    }
    if (finding.excuse) {
        const auto [kind, reason] = excuse_in_words(finding);
        json["excuse"] = {{"kind", kind}, {"reason", reason}};
    }
    if (const auto* peak = finding.as<Breach>())
        json["peak"] = {{"bytes", number(peak->bytes)}, {"ceiling", number(peak->ceiling)}};
    json["processes"] = array_of(finding.shares, [&](const Share& share) {
        const ProcessSummary& process = report.processes.at(share.process);
        Json entry = {{"pid", process.pid},
                      {"rank", rank_json(process.rank)},
                      {"bytes_per_unit", number(share.bytes_per_unit)}};
        if (const double count = finding.count_in(share.by_resource); count > 0)
            entry["count_per_unit"] = rounded(count);
        return entry;
    });
    json["site_count"] = finding.site_count;
    json["sites"] = array_of(finding.sites, site_json);
    if (const std::optional<Loser>& loser = finding.holder.loser) {
        Json& sites = json["sites"];
        if (!loser->is_birthplace)
            sites.insert(sites.begin(),
                         site_json({finding.sites.front().domain, std::nullopt, 0, 0, loser->frames}));
        sites.front()["loses_reference"] = loser->libraries;
    }
    json["objects"] = array_of(finding.objects, object_json);
    json["holder"] = holder_json(finding.holder);
    return json;
}

Json process_json(const ProcessSummary& process) {
    return {{"pid", process.pid},
            {"rank", rank_json(process.rank)},
            {"role", name_of(process.role)},
            {"name", process_in_words(process.name)},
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
            {"rank", rank_json(answer.rank)},
            {"role", name_of(answer.role)},
            {"graph", moment_in_words(answer.moment)},
            {"truncated", answer.truncated},
            {"live", array_of(answer.live, live_json)},
            {"groups", array_of(answer.groups, group_json)}};
}

const ReportFormat json_format("json", {".json"}, render_json);

}  // namespace

std::string render_json(const Report& report, const RenderOptions& /*options*/) {
    Json json = {{"schema", schema}, {"verdict", name_of(report.verdict)}};
    json["run"] = {{"started", start_time(report)},
                   {"command", report.provenance.command},
                   {"python", report.provenance.python},
                   {"packages", named_versions(report)},
                   {"stepleak", own_version()}};
    json["processes"] = array_of(report.processes, process_json);
    json["findings"] =
        array_of(report.findings, [&](const Finding& finding) { return finding_json(finding, report); });
    json["accounts"] = array_of(report.accounts, [](const JobAccount& account) {
        Json entry = {{"host", account.host}};
        entry.update(account_json(account));
        return entry;
    });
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
                    {"frames", array_of(site.frames, frame_json)}};
    });
    json["warnings"] = remarks_in_words(difference.warnings);
    return json_text(json);
}

}  // namespace stepleak::analyzer
