#include "output/json_fields.hpp"

#include <algorithm>
#include <cmath>

#include "output/peak_words.hpp"

namespace stepleak::analyzer {
namespace {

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
    if (failure.arrays) json["composition"] = composition_json(*failure.arrays);
    json["remedies"] = array_of(failure.reliefs, [&](const Relief& relief) {
        return Json{{"kind", name_of(relief.kind)},
                    {"frees", relief.frees},
                    {"suffices", relief.frees >= shortage.missing()},
                    {"advice", relief_in_words(relief)}};
    });
    return json;
}

}  // namespace

std::string json_text(const Json& json) {
    return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

Json number(double value) {
    if (std::abs(value) < 100 && value != std::round(value)) return std::round(value * 1000) / 1000;
    return std::llround(std::clamp(value, -9e18, 9e18));
}

double rounded(double value) { return std::round(value * 1e4) / 1e4; }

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

Json rank_json(std::optional<int> rank) { return rank ? Json(*rank) : Json(nullptr); }

Json composition_json(const Composition& composition) {
    const auto held_json = [](const HeldBytes& held) {
        return Json{{"path", step_labels(held.path)}, {"bytes", held.bytes}};
    };
    Json json = {{"bytes", composition.bytes}};
    for (const auto& [use, bytes] : composition.parts) json["parts"][name_of(use)] = bytes;
    json["workspace_bytes"] = composition.workspaces;
    json["modules"] = array_of(composition.modules, [](const ModuleShare& module) {
        return Json{
            {"name", module.name}, {"bytes", module.bytes}, {"depth", module.depth}, {"type", module.type}};
    });
    json["holders"] = array_of(composition.holders, held_json);
    json["models"] = array_of(composition.models, held_json);
    json["details"] = array_of(composition.details, [](const auto& detail) {
        return Json{
            {"part", name_of(detail.first.first)}, {"what", detail.first.second}, {"bytes", detail.second}};
    });
    json["notes"] = doubts_in_words(composition);
    return json;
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

}  // namespace stepleak::analyzer
