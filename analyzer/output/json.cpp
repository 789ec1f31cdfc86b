// The JSON of report, check, diff, peak and why. docs/reference.md lists the fields.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "output/advice.hpp"
#include "output/finding_words.hpp"
#include "output/provenance.hpp"
#include "output/remarks.hpp"
#include "output/views.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

using Json = nlohmann::ordered_json;

constexpr int schema = 1;

// ASCII, since names from the job need not be UTF-8 and the output may go to a terminal.
std::string json_text(const Json& json) {
    return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

// A whole number where the fraction does not matter.
Json number(double value) {
    if (std::abs(value) < 100 && value != std::round(value)) return std::round(value * 1000) / 1000;
    return std::llround(std::clamp(value, -9e18, 9e18));
}

double rounded(double value) { return std::round(value * 1e4) / 1e4; }

template <typename Value>
void add_if_known(Json& json, const char* key, const std::optional<Value>& value) {
    if (value) json[key] = *value;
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
    if (!frame.cell.empty()) json["cell"] = frame.cell;
    if (!frame.source.empty()) json["source"] = frame.source;
    if (frame.user) json["user"] = true;
    if (frame.fingerprint != 0) json["fingerprint"] = frame.fingerprint;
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
    if (const std::optional<Capacity>& capacity = holder.capacity) {
        constexpr std::array<std::string_view, 3> kinds = {"container", "optimizer_state", "garbage"};
        json["capacity"] = {{"kind", kinds.at(static_cast<std::size_t>(capacity->kind))},
                            {"items", number(capacity->items)},
                            {"bytes", number(capacity->bytes)}};
    }
    return json;
}

Json rank_json(std::optional<int> rank) { return rank ? Json(*rank) : Json(nullptr); }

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

void add_forecast(Json& json, const std::optional<Forecast>& forecast) {
    if (!forecast) return;
    json["full_after"] = {{"unit", name_of(forecast->unit)},
                          {"count", number(std::floor(forecast->units_left))}};
}

// Rounding goes to the last part, so that the parts still sum to the total.
void add_parts(Json& json, const char* total_key, const char* parts_key, const Parts& parts, double total,
               double grain) {
    const auto round = [&](double value) { return std::round(value / grain); };
    const auto write = [&](double grains) {
        return grain == 1 ? number(grains) : Json(grains / std::round(1 / grain));
    };
    json[total_key] = write(round(total));
    Json& object = json[parts_key] = Json::object();
    double left = round(total);
    for (const auto& [part, amount] : parts) {
        const double grains = part == parts.rbegin()->first ? left : round(amount);
        object[name_of(part)] = write(grains);
        left -= grains;
    }
}

Json account_json(const Account& account) {
    Json json = {{"resource", name_of(account.resource.kind)}};
    add_if_known(json, "device", account.resource.device);
    add_parts(json, "total", "parts", account.parts, account.total, 1);
    if (account.limit > 0) json["limit"] = number(account.limit);
    json["grows"] = account.grows;
    json["unit"] = name_of(account.unit);
    add_parts(json, "per_unit", "rates", account.rates, account.per_unit,
              account.resource.is_counted() ? 1e-4 : 1);
    if (account.mapped_files_per_unit > 0)
        json["mapped_files_per_unit"] = number(account.mapped_files_per_unit);
    add_forecast(json, account.forecast);
    return json;
}

Json host_json(const HostAccount& host) {
    Json json = {{"resident", host.resident},
                 {"in_sites", host.in_sites},
                 {"slack", host.slack},
                 {"shim", host.shim},
                 {"unexplained", host.unexplained},
                 {"threads", host.threads},
                 {"descriptors", host.descriptors}};
    add_if_known(json, "private", host.private_bytes);
    add_if_known(json, "shared", host.shared);
    add_forecast(json, host.forecast);
    return json;
}

Json device_json(const DeviceAccount& device) {
    Json json = {{"device", device.device}, {"tensors", device.tensors},
                 {"cached", device.cached}, {"fragmented", device.fragmented},
                 {"nccl", device.nccl},     {"other_sites", device.other_sites}};
    add_if_known(json, "total", device.total);
    if (device.process) {
        json["process"] = *device.process;
        json["context"] = device.context;
        json["unexplained"] = device.unexplained;
    }
    if (device.explained_share) json["explained_share"] = rounded(*device.explained_share);
    add_forecast(json, device.forecast);
    return json;
}

Json drift_json(const Drift& drift) {
    Json json = {{"kind", name_of(drift.kind)},
                 {"unit", name_of(drift.unit)},
                 {"per_unit", rounded(drift.per_unit)},
                 {"from", rounded(drift.from)},
                 {"to", rounded(drift.to)}};
    add_if_known(json, "device", drift.resource.device);
    return json;
}

Json out_of_memory_json(const OutOfMemory& failure) {
    const Shortage& shortage = failure.shortage;
    Json json = {{"blame", name_of(failure.blame)},
                 {"where", failure.where ? label_of(*failure.where) : ""},
                 {"steps_before", failure.steps_before},
                 {"count", failure.count},
                 {"survived", failure.survived},
                 {"requested", shortage.requested},
                 {"live", shortage.live},
                 {"cached", shortage.cached},
                 {"fragmented", shortage.fragmented},
                 {"free", shortage.free},
                 {"other_processes", shortage.other_processes},
                 {"leaked", shortage.leaked},
                 {"this_step", shortage.this_step},
                 {"usual_step", shortage.usual_step}};
    add_if_known(json, "device", failure.device);
    return json;
}

Json accounts_json(const Accounts& accounts) {
    Json json = Json::object();
    for (const Account& account : accounts.by_resource) json["accounts"].push_back(account_json(account));
    if (accounts.host) json["host"] = host_json(*accounts.host);
    for (const DeviceAccount& device : accounts.devices) json["devices"].push_back(device_json(device));
    for (const Drift& drift : accounts.drifts) json["unexplained_growth"].push_back(drift_json(drift));
    if (accounts.out_of_memory) json["out_of_memory"] = out_of_memory_json(*accounts.out_of_memory);
    if (accounts.communicators_created > 0) {
        json["communicators"] = {{"created", accounts.communicators_created},
                                 {"destroyed", accounts.communicators_destroyed}};
    }
    if (!accounts.cuda_backend.empty()) {
        json["driver"] = {{"back_end", accounts.cuda_backend},
                          {"calls", accounts.driver_calls},
                          {"bytes", accounts.driver_bytes}};
    }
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

Json peaks_json(const ProcessPeaks& peaks) {
    const ProcessSummary& process = peaks.process;
    Json json = {{"pid", process.pid},
                 {"rank", rank_json(process.rank)},
                 {"role", name_of(process.role)},
                 {"peaks", array_of(peaks.pools, peak_json)},
                 {"memory", accounts_json(process.accounts)}};
    if (process.accounts.out_of_memory)
        json["memory"]["out_of_memory"]["sites"] = array_of(peaks.at_failure.lines, live_line_json);
    return json;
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

std::string render_peaks_json(const PeaksView& view) {
    return json_text({{"schema", schema},
                      {"processes", array_of(view.processes, peaks_json)},
                      {"warnings", remarks_in_words(view.warnings)}});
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
