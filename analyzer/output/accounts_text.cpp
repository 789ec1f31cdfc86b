#include "output/accounts_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

// Further off than this, a forecast only says that nothing is urgent.
constexpr double longest_forecast = 1e7;

std::string parts_in_words(std::initializer_list<std::pair<std::int64_t, std::string_view>> parts) {
    std::vector<std::string> words;
    for (const auto& [bytes, what] : parts) {
        if (bytes > 0) words.push_back(fmt::format("{} {}", size_in_words(bytes), what));
    }
    return words.empty() ? "nothing" : joined(words, ", ");
}

std::pair<std::string, std::string_view> cause_and_remedy(const OutOfMemory& failure) {
    const Shortage& shortage = failure.shortage;
    switch (failure.blame) {
        case Blame::leak:
            return {fmt::format("a leak: {} piled up before it, and without that the request would have fit",
                                size_in_words(shortage.leaked)),
                    "mend the leak; a smaller batch only puts the error off"};
        case Blame::fragmentation:
            return {fmt::format("fragmentation: {} are free, in gaps between live tensors",
                                size_in_words(shortage.fragmented)),
                    "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or make long-lived tensors first"};
        case Blame::other_processes:
            return {fmt::format("other processes: they use {} of this GPU",
                                size_in_words(shortage.other_processes)),
                    "look for them with nvidia-smi; each rank should use its own GPU alone"};
        case Blame::step_size:
            break;
    }
    const std::string before = shortage.usual_step > 0 ? fmt::format(", where no earlier one took over {}",
                                                                     size_in_words(shortage.usual_step))
                                                       : "";
    return {
        fmt::format("one step's size: it needed at least {}{}", size_in_words(shortage.this_step), before),
        "make that step smaller: the batch, the sequence, or what it keeps for backward"};
}

std::string suffix_for(const Report& report, const ProcessSummary& process) {
    const bool is_plain =
        process.role == Role::main && (report.processes.size() < 2 || report.processes[1].role != Role::main);
    return is_plain ? "" : fmt::format(" ({})", process_in_words(process));
}

void put_fullest_device(Screen& screen, const Report& report) {
    std::int64_t most = -1;
    std::string line;
    for (const ProcessSummary& process : report.processes) {
        for (const DeviceAccount& device : process.accounts.devices) {
            const std::int64_t bytes =
                device.process.value_or(device.tensors + device.nccl + device.other_sites);
            if (bytes > most) line = device_in_words(device) + suffix_for(report, process) + ".";
            most = std::max(most, bytes);
        }
    }
    if (!line.empty()) screen.line(line);
}

void put_drifts(Screen& screen, const Report& report) {
    std::map<DriftKind, std::pair<double, std::string>> largest;
    for (const ProcessSummary& process : report.processes) {
        for (const Drift& drift : process.accounts.drifts) {
            auto& [per_unit, words] = largest[drift.kind];
            if (drift.per_unit > per_unit) words = drift_in_words(drift) + suffix_for(report, process);
            per_unit = std::max(per_unit, drift.per_unit);
        }
    }
    for (const auto& [kind, entry] : largest) {
        screen.put("Unexplained growth: ", Style::bold).line(entry.second + '.');
    }
}

}  // namespace

std::string process_in_words(const ProcessSummary& process) {
    if (process.role == Role::main && process.rank) return fmt::format("rank {}", *process.rank);
    return fmt::format("{} {}", process.role == Role::worker ? "worker" : "process", process.pid);
}

std::string drift_in_words(const Drift& drift) {
    const std::string rate = rate_in_words(drift.per_unit, drift.unit);
    const int device = drift.device.value_or(0);
    switch (drift.kind) {
        case DriftKind::resident:
            return rate + " of resident memory (mapped files, stacks, or pages used for the first time)";
        case DriftKind::copy_on_write:
            return rate + " of private memory in a forked process (copy-on-write of its parent's pages)";
        case DriftKind::heap_slack:
            return rate + " of free space inside malloc's heap (fragmentation)";
        case DriftKind::python_slack:
            return rate + " of free space inside Python's arenas (fragmentation)";
        case DriftKind::device:
            return fmt::format("{} on GPU {} (modules, contexts or kernels' local memory)", rate, device);
        case DriftKind::shared_device:
            return fmt::format("{} on GPU {} (modules, contexts or other processes)", rate, device);
        case DriftKind::device_cache:
            return fmt::format("{} of PyTorch's cache on GPU {} (varying sizes, streams or CUDA graphs)",
                               rate, device);
        case DriftKind::threads:
        case DriftKind::descriptors:
            break;
    }
    const std::string_view noun = drift.kind == DriftKind::threads ? "thread" : "open file";
    return fmt::format("{} per {}", count_in_words(drift.per_unit, noun), name_of(drift.unit));
}

void put_out_of_memory(Screen& screen, const ProcessSummary& process) {
    if (!process.accounts.out_of_memory) return;
    const OutOfMemory& failure = *process.accounts.out_of_memory;
    const Shortage& shortage = failure.shortage;
    const auto [cause, remedy] = cause_and_remedy(failure);
    const bool is_capped = shortage.free >= shortage.requested;
    screen.put("OUT OF MEMORY", failure.survived ? Style::yellow : Style::red);
    screen.put(fmt::format("  {} was refused {} {} after {}", process_in_words(process),
                           size_in_words(shortage.requested),
                           failure.device ? fmt::format("on GPU {}", *failure.device) : "of pinned memory",
                           count_in_words(failure.steps_before, "step")));
    if (failure.count > 1) screen.put(fmt::format(", the last of {} times", failure.count));
    screen.line(failure.survived ? ", and went on" : "");
    if (failure.survived) return;
    screen.field("cause", cause);
    screen.field("asked at", failure.where ? label_of(*failure.where) : "");
    screen.field("memory",
                 parts_in_words({{shortage.live, "live"},
                                 {shortage.cached, "cached"},
                                 {shortage.fragmented, "fragmented"},
                                 {shortage.free, is_capped ? "free but over the process's cap" : "free"}}));
    screen.field("next", remedy);
}

const ProcessSummary* find_failed_process(const Report& report) {
    const ProcessSummary* found = nullptr;
    for (const ProcessSummary& process : report.processes) {
        const std::optional<OutOfMemory>& failure = process.accounts.out_of_memory;
        if (failure && !failure->survived) return &process;
        if (failure && found == nullptr) found = &process;
    }
    return found;
}

std::string device_in_words(const DeviceAccount& device) {
    return fmt::format("GPU {} at its fullest: {}", device.device,
                       parts_in_words({{device.tensors, "tensors"},
                                       {device.cached, "cached"},
                                       {device.fragmented, "fragmented"},
                                       {device.nccl, "NCCL"},
                                       {device.other_sites, "other allocations"},
                                       {device.context, "context"},
                                       {device.unexplained, "unexplained"}}));
}

std::string host_in_words(const HostAccount& host) {
    return fmt::format("Host at the end: {} resident; {}", size_in_words(host.resident),
                       parts_in_words({{host.in_sites, "allocated"},
                                       {host.slack, "free in allocators"},
                                       {host.shim, "stepleak's own"},
                                       {host.unexplained, "code, stacks and the unexplained"}}));
}

std::string forecast_in_words(const Report& report) {
    double soonest = longest_forecast;
    if (report.verdict != Verdict::leak) return "";
    const bool has_one_host = std::ranges::all_of(report.processes, [&](const ProcessSummary& process) {
        return process.host == report.processes.front().host;
    });
    std::string line;
    for (const ProcessSummary& process : report.processes) {
        const Accounts& accounts = process.accounts;
        if (accounts.out_of_memory && !accounts.out_of_memory->survived) return "";
        const auto consider = [&](const std::optional<Forecast>& forecast, const std::string& what,
                                  const std::string& where) {
            if (!forecast || forecast->units_left >= soonest) return;
            soonest = forecast->units_left;
            line = fmt::format("At this rate {} is full in about {}{}.", what,
                               estimate_in_words(soonest, forecast->unit), where);
        };
        if (accounts.host)
            consider(accounts.host->forecast, "the host's memory",
                     has_one_host ? "" : " (" + process.host + ')');
        for (const DeviceAccount& device : accounts.devices)
            consider(device.forecast, fmt::format("GPU {}", device.device), suffix_for(report, process));
    }
    return line;
}

void put_accounts(Screen& screen, const Report& report, bool brief) {
    if (const std::string forecast = forecast_in_words(report); !forecast.empty()) screen.line(forecast);
    if (brief) return;
    put_fullest_device(screen, report);
    put_drifts(screen, report);
}

}  // namespace stepleak::analyzer
