#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "findings/report.hpp"
#include "output/screen.hpp"

namespace stepleak::analyzer {

// Puts the findings of the text report on its screen.
class FindingWriter {
public:
    FindingWriter(Screen& screen, const Report& report, std::size_t rank_count, bool everything)
        : screen_(screen), report_(report), rank_count_(rank_count), everything_(everything) {}

    void in_full(std::size_t number, const Finding& finding);
    void in_brief(const Finding& finding);

private:
    [[nodiscard]] std::size_t at_most(std::size_t limit) const { return everything_ ? SIZE_MAX : limit; }
    [[nodiscard]] std::string processes_in_words(const Finding& finding) const;
    void holder(const Holder& holder);
    void sites(const Finding& finding);

    Screen& screen_;
    const Report& report_;
    std::size_t rank_count_;
    bool everything_;
};

}  // namespace stepleak::analyzer
