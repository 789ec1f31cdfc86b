// Parsed once for all files of the analyzer and of the fuzzer. Each file still includes what it uses.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <numeric>
#include <set>
#include <thread>
#include <unordered_set>
#include <variant>

#include "model/process.hpp"
#include "model/report.hpp"
#include "model/timeline.hpp"
