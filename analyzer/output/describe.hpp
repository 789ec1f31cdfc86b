// A report in sentences, for the formats that CI systems show. Text from the job is not yet escaped in them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "findings/report.hpp"

namespace stepleak::analyzer {

struct Fact {
    std::string_view label;
    std::string text;
    bool is_code = false;
};

// "2 findings are over the limits", or why there is no verdict.
std::string verdict_sentence(const Report& report);

// What all gating findings come to: "38.4 kB per step, mostly Python objects".
std::string leak_phrase(const Report& report);

// "16.8 MB per trial", or "a peak of 41.2 GB".
std::string amount_in_words(const Finding& finding);

// "2 open files and 12.9 MB per step". What it takes beside its amount. May be empty.
std::string other_uses_in_words(const Finding& finding);

// Empty unless it gates although it has an end, or is under the limit.
std::string why_it_gates(const Finding& finding);

// "2 DataLoader workers". Empty if only main processes have the finding.
std::string children_with(const Finding& finding, const Report& report);

// "16.8 MB per trial of CPU tensors (rank 0)", or "... (2 DataLoader workers of rank 0)"
std::string growth_phrase(const Finding& finding, const Report& report);

// "float32 [64, 256] on cuda:0, such as layer1.weight"
std::string tensor_and_name(const TensorInfo& tensor);

// What is kept, who holds it, where it is allocated and what to do, as far as each is known.
std::vector<Fact> facts_about(const Finding& finding);

// The facts as printable lines.
std::string facts_as_text(const Finding& finding);

// The innermost frames of the first site, as printable lines.
std::string stack_as_text(const Finding& finding);

// The line to point at: the one that lost a reference, or the user's in the first site that has one. Null if
// no site has a frame.
const Frame* blamed_frame(const Finding& finding);

// Gaps, warnings, notes and unused suppressions.
std::vector<Fact> remarks_on(const Report& report);

}  // namespace stepleak::analyzer
