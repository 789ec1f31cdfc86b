// The output formats of `report` and `check`. A format is one file, a declaration here and a row in
// formats.cpp.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/report.hpp"
#include "render/screen.hpp"

namespace stepleak::analyzer {

struct RenderOptions {
    Terminal terminal{};
    bool everything = false;         // Text: all findings, however many screens they take.
    bool brief = false;              // Text: the summary after `run`.
    std::string_view job_failure{};  // Text: how the job ended, as in "failed with status 1", if not well.
    std::string_view arguments{};    // Text: the options that a suggested command needs to see this report.
    const Settings* settings = nullptr;  // HTML: those of the analysis, since it reads more of the dump.
};

struct Format {
    std::string_view name;
    std::string (*render)(const Report&, const RenderOptions&);
};

std::vector<std::string_view> format_names();

// Throws Error with the names that exist.
const Format& find_format(std::string_view name);

std::string render_text(const Report& report, const RenderOptions& options);
std::string render_json(const Report& report, const RenderOptions& options);
std::string render_markdown(const Report& report, const RenderOptions& options);
std::string render_html(const Report& report, const RenderOptions& options);
std::string render_junit(const Report& report, const RenderOptions& options);
std::string render_sarif(const Report& report, const RenderOptions& options);

}  // namespace stepleak::analyzer
