// A libc10.so whose profiler counts the reports that reach it.
#include "fake_c10.hpp"

namespace {

int reports = 0;

}  // namespace

void c10::reportMemoryUsageToProfiler(void*, std::int64_t, std::size_t, std::size_t, Device device) {
    reports += device.type;
}

void c10::reportOutOfMemoryToProfiler(std::int64_t, std::size_t, std::size_t, Device device) {
    reports += device.type;
}

extern "C" int profiled_reports() { return reports; }
