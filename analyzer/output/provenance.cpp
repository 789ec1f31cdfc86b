#include "output/provenance.hpp"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include "base/text.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_command_size = 1000;

std::tm start_of(const Report& report) {
    return fmt::gmtime(static_cast<std::time_t>(report.provenance.wall_clock_ns / 1'000'000'000));
}

}  // namespace

std::string_view own_version() { return STEPLEAK_VERSION; }

std::string start_time(const Report& report) {
    return report.provenance.wall_clock_ns != 0 ? fmt::format("{:%FT%TZ}", start_of(report)) : "";
}

std::string command_in_words(const Report& report) {
    std::string command;
    for (const std::string& word : report.provenance.command) {
        if (command.size() + word.size() > max_command_size) return command + " ...";
        command.append(command.empty() ? shell_word(base_name(word)) : fmt::format(" {}", shell_word(word)));
    }
    return command;
}

Versions named_versions(const Report& report) {
    Versions named;
    const auto add = [&](const std::string& package) {
        if (const auto version = report.provenance.versions->find(package);
            version != report.provenance.versions->end())
            named.insert(*version);
    };
    const auto add_frames = [&](std::span<const Frame> frames) {
        for (const Frame& frame : frames) add(frame.package);
    };
    add("torch");  // It counts the steps.
    for (const Finding& finding : report.findings) {
        add(finding.holder.handle.package);
        for (const Site& site : finding.sites) add_frames(site.frames);
        for (const ObjectGrowth& object : finding.objects) add(object.type.substr(0, object.type.find('.')));
        if (!finding.holder.loser) continue;
        add_frames(finding.holder.loser->frames);
        std::ranges::for_each(finding.holder.loser->libraries, add);
    }
    return named;
}

std::string package_in_words(const std::string& name, const Versions& versions) {
    const auto version = versions.find(name);
    return version != versions.end() ? fmt::format("{} {}", name, version->second) : name;
}

std::string run_in_words(const Report& report) {
    std::vector<std::string> parts;
    if (report.provenance.wall_clock_ns != 0) parts.push_back(fmt::format("{:%F %R} UTC", start_of(report)));
    if (!report.provenance.command.empty()) parts.push_back(command_in_words(report));
    std::vector<std::string> versions;
    if (!report.provenance.python.empty()) versions.push_back("Python " + report.provenance.python);
    for (const auto& [name, version] : named_versions(report))
        versions.push_back(fmt::format("{} {}", name, version));
    versions.push_back(fmt::format("stepleak {}", own_version()));
    parts.push_back(joined(versions, ", "));
    return joined(parts, "; ");
}

}  // namespace stepleak::analyzer
