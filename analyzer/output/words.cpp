#include "output/words.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

namespace stepleak::analyzer {

std::string size_in_words(double bytes) {
    constexpr std::array units = {"B", "kB", "MB", "GB", "TB", "PB"};
    std::size_t unit = 0;
    for (; std::abs(bytes) >= 999.5 && unit + 1 < units.size(); ++unit) bytes /= 1000;
    const int decimals = unit == 0 || std::abs(bytes) >= 99.95 ? 0 : 1;
    return fmt::format("{:.{}f} {}", bytes, decimals, units.at(unit));
}

std::string rate_in_words(double bytes, Unit unit) {
    return fmt::format("{} per {}", size_in_words(bytes), name_of(unit));
}

std::string capitalized(std::string words) {
    if (!words.empty())
        words.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(words.front())));
    return words;
}

std::string quantity_in_words(double amount, Resource resource) {
    if (resource.kind == Resource::Kind::descriptors) return count_in_words(amount, "open file");
    if (resource.kind == Resource::Kind::threads) return count_in_words(amount, "thread");
    return resource.is_counted() ? count_in_words(amount, "child process") : size_in_words(amount);
}

std::string resource_in_words(Resource resource) {
    constexpr std::array<std::string_view, format::resource_names.size()> words = {
        "resident memory", "device memory",   "shared memory",   "open files",
        "threads",         "child processes", "another resource"};
    if (resource.device) return fmt::format("GPU {}'s memory", *resource.device);
    return std::string(words.at(static_cast<std::size_t>(resource.kind)));
}

std::string rates_in_words(const std::map<Unit, double>& rates, std::string_view separator) {
    std::vector<std::string> parts;
    parts.reserve(rates.size());
    for (const auto& [unit, bytes] : rates) parts.push_back(rate_in_words(bytes, unit));
    return joined(parts, separator);
}

std::string limit_in_words(double bytes, Unit unit) {
    constexpr std::array units = {"B", "KiB", "MiB", "GiB"};
    double scaled = bytes;
    std::size_t power = 0;
    for (; scaled >= 1024 && std::fmod(scaled, 1024) == 0 && power + 1 < units.size(); ++power)
        scaled /= 1024;
    if (scaled >= 1024) return rate_in_words(bytes, unit);
    return fmt::format("{:g} {} per {}", scaled, units.at(power), name_of(unit));
}

std::string count_in_words(double count, std::string_view noun) {
    const bool is_rare = count > 0 && count < 0.1;
    const bool shows_fraction =
        is_rare || (std::abs(count) < 10 && std::abs(count - std::round(count)) >= 0.05);
    std::string number =
        is_rare ? fmt::format("{:.1g}", count) : fmt::format("{:.{}f}", count, shows_fraction ? 1 : 0);
    const std::size_t sign = number.starts_with('-') ? 1 : 0;
    for (std::size_t end = number.size(); end > 3 + sign && !shows_fraction; end -= 3)
        number.insert(end - 3, 1, ',');
    if (noun.empty()) return number;
    if (number == "1") return fmt::format("1 {}", noun);
    return fmt::format("{} {}{}", number, noun, noun.ends_with('s') ? "es" : "s");
}

std::string estimate_in_words(double count, Unit unit) {
    constexpr double minute = 60;
    constexpr double hour = 60 * minute;
    constexpr double day = 24 * hour;
    if (unit == Unit::second) {
        if (count >= 2 * day) return count_in_words(std::round(count / day), "day");
        if (count >= 2 * hour) return count_in_words(std::round(count / hour), "hour");
        if (count >= 2 * minute) return count_in_words(std::round(count / minute), "minute");
    }
    const double grain = count < 100 ? 1 : std::pow(10, std::floor(std::log10(count)) - 1);
    return count_in_words(std::floor(count / grain) * grain, name_of(unit));
}

std::string ranks_in_words(std::span<const int> ranks) {
    constexpr std::size_t max_ranges = 8;
    std::string text = ranks.size() == 1 ? "rank " : "ranks ";
    for (std::size_t first = 0, ranges = 0; first < ranks.size(); ++ranges) {
        if (ranges == max_ranges) return fmt::format("{} and {} more", text, ranks.size() - first);
        std::size_t last = first;
        while (last + 1 < ranks.size() && ranks[last + 1] - 1 == ranks[last]) ++last;
        text += fmt::format("{}{}", first == 0 ? "" : ", ", ranks[first]);
        if (last != first) text += fmt::format("-{}", ranks[last]);
        first = last + 1;
    }
    return text;
}

std::string process_in_words(const ProcessName& name, std::optional<double> count) {
    const auto noun = [&](std::string_view word) {
        return count ? count_in_words(*count, word) : std::string(word);
    };
    if (name.role == Role::worker) return noun("DataLoader worker");
    for (const Rule* rule : rules_for(Sign::process_target)) {
        if (name.target.ends_with(rule->patterns[0])) return noun(rule->keeper);
    }
    const std::string words = noun(name.role == Role::launcher ? "parent process"
                                   : name.role == Role::main   ? "process"
                                                               : "child process");
    const std::string what =
        name.target.empty() ? name.program : name.target.substr(name.target.rfind('.') + 1);
    return what.empty() ? words : fmt::format("{} ({})", words, what);
}

std::string children_in_words(std::span<const ProcessName> names) {
    constexpr std::size_t max_kinds = 4;
    std::map<std::pair<Role, std::string>, std::pair<const ProcessName*, double>> kinds;
    for (const ProcessName& name : names) {
        if (name.is_plain_main()) continue;
        auto& [example, count] = kinds[{name.role, process_in_words(name)}];
        example = &name;
        ++count;
    }
    std::vector<std::string> parts;
    parts.reserve(kinds.size());
    for (const auto& [key, kind] : kinds)
        parts.push_back(parts.size() < max_kinds ? process_in_words(*kind.first, kind.second) : "others");
    parts.resize(std::min(parts.size(), max_kinds + 1));
    return joined(parts, ", ");
}

std::string steps_in_words(const Boundaries& boundaries) {
    return boundaries.follows_parent ? "its parent's steps" : boundaries.steps;
}

std::string trials_in_words(const Boundaries& boundaries) {
    if (boundaries.trials == TrialChoice::marks) return fmt::format("the mark '{}'", boundaries.trial_name);
    if (boundaries.trials == TrialChoice::constructions) return "each new " + boundaries.trial_name;
    return boundaries.trials == TrialChoice::explicit_calls ? "calls of stepleak_trial()" : "";
}

std::string plateau_in_words(const Plateau& plateau) {
    return fmt::format("{} ({} by {} {:.0f})", plateau.where, size_in_words(plateau.bytes),
                       name_of(plateau.unit), plateau.until);
}

std::string why_line(std::string_view dump, std::string_view subject, std::string_view arguments) {
    return fmt::format("stepleak why {} {}{}", dump_word(dump), shell_word(subject), arguments);
}

std::string dump_word(std::string_view dump) {
    return shell_word(fmt::format("{}{}", dump.starts_with('-') ? "./" : "", dump));
}

std::string sparkline(const Curve& curve, std::size_t width) {
    constexpr std::array<std::string_view, 8> bars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    if (curve.size() < 2 || width < 2) return "";
    const auto [low, high] = std::ranges::minmax_element(curve, {}, &CurvePoint::bytes);
    const double range = std::max(high->bytes - low->bytes, 1.0);
    width = std::min(width, curve.size());
    std::string line;
    for (std::size_t column = 0; column < width; ++column) {
        const double bytes = curve[column * (curve.size() - 1) / (width - 1)].bytes;
        line +=
            bars.at(static_cast<std::size_t>(std::lround((bytes - low->bytes) / range * (bars.size() - 1))));
    }
    return line;
}

}  // namespace stepleak::analyzer
