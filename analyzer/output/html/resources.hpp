// The data of the report's pictures of resources.
#pragma once

#include "account/peaks.hpp"
#include "findings/report.hpp"
#include "output/json_fields.hpp"

namespace stepleak::analyzer {

// Each resource's parts over time, with its limit and its forecast.
Json histories_json(const Process& process, const Timeline& timeline, const ProcessSummary& summary);

// The parts of the peak of each kind of memory.
Json compositions_json(const Peaks& peaks);

// The rise and fall of the highest step that was followed, or null.
Json course_json(const Process& process, const Timeline& timeline);

}  // namespace stepleak::analyzer
