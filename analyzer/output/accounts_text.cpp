#include "output/accounts_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <tuple>

#include "output/peak_words.hpp"
#include "output/words.hpp"
#include "trend/thresholds.hpp"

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

// The step would have gone on to take more, which nothing shows.
std::string reliefs_in_words(const OutOfMemory& failure) {
    std::vector<std::string> words;
    words.reserve(failure.reliefs.size());
    for (const Relief& relief : failure.reliefs) words.push_back(relief_in_words(relief));
    const std::int64_t missing = failure.shortage.missing();
    return fmt::format("at least {} must go, {}: {}", size_in_words(missing),
                       failure.reliefs.front().frees >= missing ? "which any of these does"
                                                                : "which none of these does alone",
                       joined(words, "; "));
}

std::string suffix_for(const Report& report, const ProcessSummary& process) {
    const bool is_plain =
        process.role == Role::main && (report.processes.size() < 2 || report.processes[1].role != Role::main);
    return is_plain ? "" : fmt::format(" ({})", process_in_words(process));
}

std::string device_in_words(const DeviceAccount& device) {
    const char* const context = device.context_has_earlier ? "from before attaching" : "context";
    return fmt::format("GPU {} at its fullest: {}", device.device,
                       parts_in_words({{device.tensors, "tensors"},
                                       {device.cached, "cached"},
                                       {device.fragmented, "fragmented"},
                                       {device.nccl, "NCCL"},
                                       {device.other_sites, "other allocations"},
                                       {device.context, context},
                                       {device.unexplained, "unexplained"}}));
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

// The live blocks and the remainder always show, and any other part with a share worth reading.
std::string rates_in_words(const Account& account) {
    constexpr double least_share = 0.02;
    const auto figure = [&](double rate) {
        return account.resource.is_counted() ? count_in_words(rate, "") : size_in_words(rate);
    };
    std::string text;
    double left = account.per_unit;
    for (const auto& [part, rate] : account.rates) {
        const bool is_last = part == account.rates.rbegin()->first;
        if (!is_last && part != Part::live && std::abs(rate) < least_share * std::abs(account.per_unit))
            continue;
        const double shown = is_last ? left : rate;
        left -= shown;
        const std::string_view name = part_in_words(part, account.resource);
        text += text.empty() ? fmt::format("{} {}", name, figure(shown))
                             : fmt::format(" {} {} {}", shown < 0 ? '-' : '+', name, figure(std::abs(shown)));
    }
    return text;
}

// Each resource once, on the host where it grows the most. Resident memory always shows.
std::vector<const JobAccount*> accounts_to_show(const Report& report) {
    std::map<Resource::Kind, const JobAccount*> chosen;
    for (const JobAccount& account : report.accounts) {
        if (!account.grows && account.resource != Resource{}) continue;
        const JobAccount*& best = chosen.try_emplace(account.resource.kind, &account).first->second;
        const auto merit = [](const JobAccount& one) {
            return std::tuple(one.grows, one.grows ? one.per_unit : one.total);
        };
        if (merit(account) > merit(*best)) best = &account;
    }
    std::vector<const JobAccount*> accounts;
    accounts.reserve(chosen.size());
    for (const auto& [kind, account] : chosen) accounts.push_back(account);
    return accounts;
}

bool has_one_host(const Report& report) {
    return std::ranges::all_of(report.processes, [&](const ProcessSummary& process) {
        return process.host == report.processes.front().host;
    });
}

}  // namespace

std::string_view part_in_words(Part part, Resource resource) {
    if (part == Part::live && resource.is_counted()) return "with a site";
    if (part == Part::live && resource.kind == Resource::Kind::shared_memory) return "the job's files";
    if (part == Part::others && !resource.device) return "first touches and other programs";
    if (part == Part::free && resource.device) return "cache";
    constexpr std::array<std::string_view, 11> words = {
        "live blocks",           "first touches", "pinned free space",
        "other free space",      "copied pages",  "unrecorded children",
        "from before attaching", "context",       "stepleak's own",
        "other programs",        "unexplained"};
    return words.at(static_cast<std::size_t>(part));
}

std::string process_in_words(const ProcessSummary& process) {
    if (process.role == Role::main && process.rank) return fmt::format("rank {}", *process.rank);
    return fmt::format("{} {}", process_in_words(process.name), process.pid);
}

std::string drift_in_words(const Drift& drift) {
    std::string rate =
        fmt::format("{} per {}", quantity_in_words(drift.per_unit, drift.resource), name_of(drift.unit));
    const int device = drift.resource.device.value_or(0);
    switch (drift.kind) {
        case DriftKind::resident:
            return rate +
                   (drift.is_lasting
                        ? " of resident memory (raw system calls, stacks, or a private allocator)"
                        : " of resident memory (mapped files, stacks, or pages used for the first time)");
        case DriftKind::copy_on_write:
            return rate + " of private memory in a forked process (copy-on-write of its parent's pages)";
        case DriftKind::heap_slack:
            return rate + " of free space inside malloc's heap (fragmentation)";
        case DriftKind::python_slack:
            return rate + " of free space inside Python's arenas (fragmentation)";
        case DriftKind::first_touch:
            return rate + " of pages that are used for the first time";
        case DriftKind::unrecorded:
            return rate + " in children that run without stepleak";
        case DriftKind::device:
            return fmt::format("{} on GPU {} (contexts, or kernels' local memory)", rate, device);
        case DriftKind::shared_device:
            return fmt::format("{} on GPU {} (contexts, or other processes)", rate, device);
        case DriftKind::device_cache:
            return fmt::format("{} of PyTorch's cache on GPU {} (varying sizes or streams)", rate, device);
        case DriftKind::step_peak:
            return fmt::format("{} at the top of a step on GPU {}", rate, device);
        default:
            return rate;
    }
}

std::vector<std::string> accounts_in_words(const Report& report) {
    std::vector<std::string> lines;
    for (const JobAccount* account : accounts_to_show(report)) {
        std::string line = capitalized(resource_in_words(account->resource)) +
                           (has_one_host(report) ? "" : " on " + account->host);
        const std::string_view unit = name_of(account->unit);
        const bool has_risen = account->per_unit * account->units >= thresholds::min_drift_bytes;
        if ((account->grows || has_risen) && account->per_unit > 0) {
            const std::string rate = account->resource.is_counted() ? count_in_words(account->per_unit, "")
                                                                    : size_in_words(account->per_unit);
            line += fmt::format(" +{} per {}{} = {}", rate, unit,
                                account->grows ? "" : " of late, unsteadily", rates_in_words(*account));
        } else {
            const bool has_leak = std::ranges::any_of(report.findings, [&](const Finding& finding) {
                return finding.gating && finding.resource == account->resource &&
                       finding.as<Breach>() == nullptr;
            });
            line += fmt::format(" {}", size_in_words(account->total));
            if (!account->rates.empty())
                line += has_leak ? ", in which the leak does not stand out yet" : ", with no steady growth";
        }
        if (account->mapped_files_per_unit > 0)
            line += fmt::format("; mapped files add {} per {}, which the kernel can drop",
                                size_in_words(account->mapped_files_per_unit), unit);
        lines.push_back(line + '.');
    }
    return lines;
}

void put_out_of_memory(Screen& screen, const ProcessSummary& process) {
    if (!process.accounts.out_of_memory) return;
    const OutOfMemory& failure = *process.accounts.out_of_memory;
    const Shortage& shortage = failure.shortage;
    const auto [cause, remedy] = cause_and_remedy(failure);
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
    screen.field(
        "memory",
        parts_in_words({{shortage.live, "live"},
                        {shortage.cached, "cached"},
                        {shortage.fragmented, "fragmented"},
                        {shortage.free, shortage.is_capped() ? "free but over the process's cap" : "free"}}));
    if (failure.arrays) screen.field("tensors", composition_in_words(*failure.arrays));
    const bool has_reliefs = failure.blame == Blame::step_size && !failure.reliefs.empty();
    screen.field("next", has_reliefs ? reliefs_in_words(failure) : remedy);
    if (failure.blame == Blame::fragmentation && failure.reliefs.size() > 1)
        screen.field("or", reliefs_in_words(failure));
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

std::string forecast_in_words(const Report& report) {
    double soonest = std::numeric_limits<double>::infinity();
    if (report.verdict != Verdict::leak) return "";
    std::string line;
    for (const ProcessSummary& process : report.processes) {
        const Accounts& accounts = process.accounts;
        if (accounts.out_of_memory && !accounts.out_of_memory->survived) return "";
        const auto consider = [&](const std::optional<Forecast>& forecast, const std::string& what,
                                  const std::string& where) {
            if (!forecast || forecast->units_left >= longest_forecast) return;
            const double seconds_left = forecast->units_left * process.seconds_per.at(forecast->unit);
            if (seconds_left >= soonest) return;
            soonest = seconds_left;
            line = fmt::format("At this rate {} in about {}{}.", what,
                               estimate_in_words(forecast->units_left, forecast->unit), where);
        };
        const std::string host = has_one_host(report) ? "" : " (" + process.host + ')';
        if (accounts.host) consider(accounts.host->forecast, "the host's memory is full", host);
        for (const DeviceAccount& device : accounts.devices)
            consider(device.forecast, fmt::format("GPU {} is full", device.device),
                     suffix_for(report, process));
        for (const Account& account : accounts.by_resource) {
            if (account.resource.kind == Resource::Kind::shared_memory)
                consider(account.forecast, "/dev/shm is full", host);
            if (account.resource.is_counted())
                consider(account.forecast,
                         fmt::format("the limit of {} is reached",
                                     quantity_in_words(account.limit, account.resource)),
                         suffix_for(report, process));
        }
    }
    return line;
}

void put_accounts(Screen& screen, const Report& report, bool brief) {
    for (const std::string& line : accounts_in_words(report)) screen.line(line);
    if (const std::string forecast = forecast_in_words(report); !forecast.empty()) screen.line(forecast);
    if (!brief) put_fullest_device(screen, report);
}

}  // namespace stepleak::analyzer
