// The formats of `stepleak export`. A format is one file, a declaration here and a row in cli/export.cpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/settings.hpp"

namespace stepleak::analyzer {

struct ExportRequest {
    std::string dump;
    Settings settings;
    std::optional<std::string> from;  // For profiles, as visit_moments() takes them.
    std::optional<std::string> to;
};

struct Exported {
    std::string content;
    std::vector<std::string> warnings;
};

// Profiles: bytes by stack.
Exported export_pprof(const ExportRequest& request);
Exported export_folded(const ExportRequest& request);

// Histories: bytes by domain at each snapshot.
Exported export_perfetto(const ExportRequest& request);
Exported export_csv(const ExportRequest& request);

}  // namespace stepleak::analyzer
