#include "gate/other_runs.hpp"

#include <algorithm>

#include "run/liveness.hpp"

namespace stepleak::analyzer {
namespace {

bool is_too_short(const Remark& gap) {
    const auto* about = std::get_if<remark::AboutProcess>(&gap);
    return about != nullptr && std::holds_alternative<remark::TooShort>(about->what);
}

}  // namespace

void judge_other_runs(const Dump& dump, const Policy& policy, Report& report) {
    // A live view judges again and again, and has no verdict to give yet.
    if (dump.run().other_commands.empty() || (!report.gaps.empty() && is_running(dump.run()))) return;
    for (const OtherCommand& other : dump.run().other_commands) {
        bool leaks = false;
        try {
            const Report theirs = judge(Dump(dump, other), policy);
            leaks = theirs.verdict == Verdict::leak;
            // To run a script for longer, as that gap asks, takes other arguments.
            const bool is_made_up_for =
                other.script_ran_again && std::ranges::all_of(theirs.gaps, is_too_short);
            if (theirs.verdict == Verdict::clean || (!leaks && is_made_up_for)) continue;
        } catch (const Error&) {
            leaks = false;  // A run that cannot be read has not passed.
        }
        report.gaps.emplace_back(remark::OtherRunFails{other.name, leaks});
        return;
    }
}

}  // namespace stepleak::analyzer
