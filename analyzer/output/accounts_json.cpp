#include "output/accounts_json.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "output/peaks.hpp"

namespace stepleak::analyzer {
namespace {

double rounded(double value) { return std::round(value * 1e4) / 1e4; }

template <typename Value>
void add_if_known(Json& json, const char* key, const std::optional<Value>& value) {
    if (value) json[key] = *value;
}

void add_forecast(Json& json, const std::optional<Forecast>& forecast) {
    if (!forecast) return;
    json["full_after"] = {{"unit", name_of(forecast->unit)},
                          {"count", std::llround(std::floor(forecast->units_left))}};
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
    add_if_known(json, "device", drift.device);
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

Json sites_json(const LiveSet& set) {
    Json sites = Json::array();
    for (const LiveLine& line : set.lines) {
        Json json = {
            {"domain", line.largest.domain.name()}, {"bytes", line.live.bytes}, {"blocks", line.live.blocks}};
        add_if_known(json, "device", line.largest.device);
        json["frames"] = frames_json(line.largest.frames);
        sites.push_back(std::move(json));
    }
    return sites;
}

Json peaks_json(const ProcessPeaks& peaks) {
    const ProcessSummary& process = peaks.process;
    Json json = {{"pid", process.pid},
                 {"rank", process.rank ? Json(*process.rank) : Json(nullptr)},
                 {"role", name_of(process.role)},
                 {"peaks", Json::array()},
                 {"memory", accounts_json(process.accounts)}};
    for (const Peak& peak : peaks.pools) {
        json["peaks"].push_back({{"domain", peak.pool.domain.name()},
                                 {"bytes", peak.set.bytes},
                                 {"exact", peak.exact},
                                 {"steps_before", peak.steps_before},
                                 {"seconds", rounded(peak.seconds)},
                                 {"sites", sites_json(peak.set)}});
        add_if_known(json["peaks"].back(), "device", peak.pool.resource.device);
    }
    if (process.accounts.out_of_memory)
        json["memory"]["out_of_memory"]["sites"] = sites_json(peaks.at_failure);
    return json;
}

}  // namespace

Json accounts_json(const Accounts& accounts) {
    Json json = Json::object();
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

std::string render_peaks_json(std::span<const ProcessPeaks> processes,
                              std::span<const std::string> warnings) {
    Json json = {{"schema", 1}, {"processes", Json::array()}, {"warnings", Json::array()}};
    for (const ProcessPeaks& peaks : processes) json["processes"].push_back(peaks_json(peaks));
    for (const std::string& warning : warnings) json["warnings"].push_back(warning);
    return json_text(json);
}

}  // namespace stepleak::analyzer
