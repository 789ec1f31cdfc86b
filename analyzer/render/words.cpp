#include "render/words.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

namespace stepleak::analyzer {
namespace {

struct Character {
    char32_t code = 0;
    std::size_t size = 0;  // 0 where the bytes are not UTF-8.
};

Character decode(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text.front());
    if (lead < 0x80) return {lead, 1};
    const std::size_t size = 2U + (lead >= 0xe0 ? 1U : 0U) + (lead >= 0xf0 ? 1U : 0U);
    if (lead < 0xc2 || lead > 0xf4 || text.size() < size) return {};
    char32_t code = lead & (0x7fU >> size);
    for (const char byte : text.substr(1, size - 1)) {
        if ((static_cast<unsigned char>(byte) & 0xc0U) != 0x80) return {};
        code = (code << 6) | (static_cast<unsigned char>(byte) & 0x3fU);
    }
    constexpr std::array<char32_t, 3> smallest = {0x80, 0x800, 0x10000};
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    if (code < smallest.at(size - 2) || code > 0x10ffff || is_surrogate) return {};
    return {code, size};
}

// Controls, line separators, direction overrides, and the two characters that XML forbids.
bool is_unsafe(char32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ||
           code == 0xfffe || code == 0xffff;
}

}  // namespace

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

std::string_view domain_in_words(Domain domain) {
    constexpr std::array<std::string_view, format::domain_count> words = {
        "heap memory",  "mapped memory", "Python objects", "CPU tensors",
        "CUDA tensors", "CUDA memory",   "pinned memory",  "NCCL memory"};
    return words.at(static_cast<std::size_t>(domain));
}

std::string children_in_words(std::span<const Role> roles) {
    std::vector<std::string> parts;
    for (const auto& [role, noun] :
         {std::pair{Role::worker, "DataLoader worker"}, {Role::helper, "child process"}}) {
        if (const auto count = std::ranges::count(roles, role); count > 0)
            parts.push_back(count_in_words(static_cast<double>(count), noun));
    }
    return joined(parts, ", ");
}

std::string frame_in_words(const Frame& frame) {
    if (!frame.file.empty()) return fmt::format("{}:{} in {}", frame.file, frame.line, frame.function);
    if (frame.module.empty() || frame.function.starts_with(frame.module)) return frame.function;
    return fmt::format("{} ({})", frame.function, frame.module);
}

std::string path_in_words(std::span<const std::string> path) { return joined(path, " -> "); }

std::string joined(std::span<const std::string> parts, std::string_view separator) {
    std::string text;
    for (const std::string& part : parts) text.append(text.empty() ? "" : separator).append(part);
    return text;
}

std::string shell_word(std::string_view word) {
    const auto is_plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 ||
               std::string_view("/._-+:@,").find(static_cast<char>(letter)) != std::string_view::npos;
    };
    if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
    std::string quoted = "'";
    for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
    return quoted + '\'';
}

const Frame* blamed_frame(const Site& site) {
    const auto& frames = site.frames;
    auto found = std::find_if(frames.begin(), frames.end(), [](const Frame& frame) { return frame.user; });
    if (found == frames.end()) {
        found = std::find_if(frames.begin(), frames.end(),
                             [](const Frame& frame) { return frame.kind == format::FrameKind::python; });
    }
    if (found == frames.end()) found = frames.begin();
    return found == frames.end() ? nullptr : &*found;
}

std::string printable(std::string_view untrusted) {
    std::string text;
    while (!untrusted.empty()) {
        const Character character = decode(untrusted);
        if (character.size != 0 && !is_unsafe(character.code)) {
            text += untrusted.substr(0, character.size);
        } else if (character.size <= 1) {
            text += fmt::format("\\x{:02x}", static_cast<unsigned char>(untrusted.front()));
        } else {
            text += fmt::format("\\u{:04x}", static_cast<std::uint32_t>(character.code));
        }
        untrusted.remove_prefix(std::max<std::size_t>(character.size, 1));
    }
    return text;
}

std::string sparkline(const Curve& curve, std::size_t width) {
    constexpr std::array<std::string_view, 8> bars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    if (curve.size() < 2 || width < 2) return "";
    const auto [low, high] =
        std::minmax_element(curve.begin(), curve.end(),
                            [](const CurvePoint& a, const CurvePoint& b) { return a.bytes < b.bytes; });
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
