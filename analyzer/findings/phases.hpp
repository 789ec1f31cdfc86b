// The parts of a run that are judged as if each were the whole of it.
#pragma once

#include <optional>
#include <vector>

#include "findings/findings.hpp"

namespace stepleak::analyzer {

struct PartOfRun {
    Phase phase{};
    Timeline timeline;  // It has only steps.
};

// The trials that gain the most within themselves, and the evaluation after the last step if it gains.
std::vector<PartOfRun> find_phases(const Subject& subject);

// The trials up to a late fall, if memory rose through all of them. A first collection may come so late.
std::optional<Timeline> trials_before_fall(const Subject& subject);

// What the collection of a cycle has freed with it is that cycle's, wherever else pointers lead to it from.
void gather_collected(const Subject& subject, std::span<const Growth> growths, SnapshotIndex after_fall,
                      std::vector<Draft>& causes);

}  // namespace stepleak::analyzer
