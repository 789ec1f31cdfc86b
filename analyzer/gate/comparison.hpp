// How the peaks of two runs differ, and whether the second is worse.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "account/resource_peaks.hpp"
#include "findings/report.hpp"
#include "run/dump.hpp"

namespace stepleak::analyzer {

// A peak may rise by the larger of the two.
struct Allowance {
    double share = 0.05;
    double bytes = 16 << 20;
};

struct Amounts {
    double base = 0;
    double next = 0;

    [[nodiscard]] double change() const { return next - base; }
};

struct LineChange {
    Domain domain;
    Amounts amounts;
    std::vector<Frame> frames;  // Of its largest site, in the new run unless it is gone.
};

// Each list has the largest change first.
struct ResourceChange {
    Resource resource;  // Without a device: it stands for the fullest.
    Amounts total;
    double allowed = 0;
    std::vector<std::pair<PeakPart, Amounts>> parts{};  // All, and they sum to the total.
    std::vector<std::pair<std::string, Amounts>> modules{};
    std::vector<std::pair<std::vector<std::string>, Amounts>> holders{};
    std::vector<LineChange> lines{};

    [[nodiscard]] bool is_worse() const { return total.change() > allowed; }
    [[nodiscard]] bool is_better() const { return -total.change() > allowed; }
};

struct Comparison {
    enum class Verdict : std::uint8_t { same, better, worse, inconclusive };

    Verdict verdict = Verdict::inconclusive;
    Report base;  // Their gaps are only those that could hide a peak.
    Report next;
    std::vector<ResourceChange> resources;  // The worse ones first.
};

constexpr std::string_view name_of(Comparison::Verdict verdict) {
    constexpr std::array<std::string_view, 4> names = {"same", "better", "worse", "inconclusive"};
    return names.at(static_cast<std::size_t>(verdict));
}

Comparison compare(const Dump& base, const Dump& next, Allowance allowance);

}  // namespace stepleak::analyzer
