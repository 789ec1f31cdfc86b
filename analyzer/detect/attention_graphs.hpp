// PyTorch builds a cuDNN graph of a few MB for each new shape of attention, and never drops one. Its blocks
// come from a thousand sites of two lines, and stale words in them lead to holders that have no part in it.
#pragma once

#include <vector>

#include "detect/findings.hpp"

namespace stepleak::analyzer {

// Takes those sites out of `growths`, and gives one finding for each unit.
std::vector<Finding> take_attention_graphs(const Subject& subject, std::vector<Growth>& growths);

}  // namespace stepleak::analyzer
