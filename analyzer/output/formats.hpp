// The output formats. A format is one file, which defines a Format object and so makes itself known.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "findings/report.hpp"
#include "output/screen.hpp"
#include "run/dump.hpp"

namespace stepleak::analyzer {

struct RenderOptions {
    Terminal terminal{};
    bool everything = false;  // Text: all findings, however many screens they take.
    bool brief = false;       // Text: the summary after `run`.
    int job_status = 0;       // Text: how the job of `run` ended.
    int job_signal = 0;
    std::string_view arguments{};  // Text: the options that a suggested command needs to see this report.
    const Dump* dump = nullptr;    // For a format that shows more than the report has.

    [[nodiscard]] std::size_t at_most(std::size_t limit) const { return everything ? SIZE_MAX : limit; }
};

template <typename Writer>
struct Format {
    Format(std::string_view its_name, std::vector<std::string_view> its_suffixes, Writer writer)
        : name(its_name), suffixes(std::move(its_suffixes)), write(writer) {
        all().insert(std::ranges::upper_bound(all(), name, {}, &Format::name), this);
    }

    // By name.
    static std::vector<const Format*>& all() {
        static std::vector<const Format*> formats;
        return formats;
    }

    static std::vector<std::string_view> names() {
        std::vector<std::string_view> list(all().size());
        std::ranges::transform(all(), list.begin(), &Format::name);
        return list;
    }

    std::string_view name;
    std::vector<std::string_view> suffixes;  // Of the files for which it is the default.
    Writer write;
};

// For `report`, `check` and `snapshot`.
using ReportFormat = Format<std::string (*)(const Report&, const RenderOptions&)>;

struct Comparison;

// For `compare`.
using ComparisonFormat = Format<std::string (*)(const Comparison&, const RenderOptions&)>;

struct ExportRequest {
    const Dump& dump;
    std::optional<std::string> from;  // For profiles, as visit_gains() takes them.
    std::optional<std::string> to;
};

struct Exported {
    std::string content;
    Remarks warnings;
};

struct Exporter {
    Exported (*run)(const ExportRequest&) = nullptr;
    bool is_profile = false;  // It has bytes by stack, and not by domain at each snapshot.
    bool is_binary = false;
};

// For `export`.
using ExportFormat = Format<Exporter>;

// Other commands print these too.
std::string render_text(const Report& report, const RenderOptions& options);
std::string render_json(const Report& report, const RenderOptions& options);

}  // namespace stepleak::analyzer
