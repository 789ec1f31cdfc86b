// The sentences of a finding. Text from the job is not yet escaped in them.
#pragma once

#include <string>
#include <string_view>

#include "findings/report.hpp"

namespace stepleak::analyzer {

// One line that says what is kept.
std::string summary_in_words(const Finding& finding);

// "it stops at 14.1 MB, when the container has its 2,000 items"
std::string end_in_words(const End& end);

// Such as "an lru_cache with no size limit". May be empty.
std::string detail_in_words(const Holder& holder);

// "about 41 GB, and gains 2 MB per step". Empty unless the process was attached to.
std::string holdings_in_words(const Finding& finding);

// "python: an lru_cache with no size limit"
std::string holder_in_words(const Holder& holder);

// "float32 [64, 256] on cuda:0, Shard(0) on a mesh of 8, local shard 8.2 kB"
std::string tensor_in_words(const TensorInfo& tensor);

struct ExcuseWords {
    std::string_view kind;  // "suppressed", "baseline", "bounded" or "note".
    std::string reason;

    [[nodiscard]] std::string both() const { return std::string(kind) + ": " + reason; }
};

// The finding has an excuse.
ExcuseWords excuse_in_words(const Finding& finding);

}  // namespace stepleak::analyzer
