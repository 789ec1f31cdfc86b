#include "records/run_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "stepleak/checksum.hpp"
#include "stepleak/format.hpp"

namespace stepleak::analyzer {
namespace {

using format::Record;

template <typename Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
void put(std::string& bytes, Number field) {
    auto value = static_cast<std::uint64_t>(field);
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    bytes += static_cast<char>(value);
}

void put(std::string& bytes, std::string_view text) {
    text = text.substr(0, format::max_string_size);
    put(bytes, text.size());
    bytes += text;
}

std::string four_bytes(std::uint32_t value) { return {reinterpret_cast<const char*>(&value), sizeof value}; }

template <typename... Fields>
std::string record(Record type, const Fields&... fields) {
    std::string payload;
    (put(payload, fields), ...);
    std::string bytes{static_cast<char>(format::record_sync), static_cast<char>(type)};
    bytes += four_bytes(payload.size()) + four_bytes(0) + payload;
    const std::span whole(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
    return bytes.replace(format::record_header_size - 4, 4, four_bytes(format::record_checksum(whole)));
}

}  // namespace

void write_run_file(const std::string& folder, const RunFile& run) {
    utsname system{};
    ::uname(&system);
    std::string host = system.nodename;
    std::string bytes = std::string(format::magic) + four_bytes(format::version);
    bytes += record(Record::process, ::getpid(), ::getppid(), 0, format::Origin::exec, 0, run.wall_clock_ns,
                    run.monotonic_ns, host, run.token, "stepleak", 1, run.program);
    bytes += record(Record::property, "role", "run");
    if (run.stop_signal != 0)
        bytes += record(Record::property, "stop_signal", std::to_string(run.stop_signal));
    bytes += record(Record::child, run.job_pid, 0, run.duration_ns, W_EXITCODE(run.status, run.signal) + 1, 0,
                    run.program);
    bytes += record(Record::snapshot, 1, format::Boundary::exit, 0, 1, run.duration_ns, 0, "");
    bytes += record(Record::end, (run.signal != 0 ? 128 + run.signal : run.status) + 1);

    std::ranges::replace_if(host, [](char letter) { return letter == '/' || letter <= ' '; }, '_');
    const std::string path =
        fmt::format("{}/{}-{}-{}{}", folder, host, ::getpid(), run.token, format::file_suffix);
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file || ::write(file.number(), bytes.data(), bytes.size()) != std::ssize(bytes))
        throw Error(fmt::format("cannot write {}: {}", path, error_in_words()));
}

}  // namespace stepleak::analyzer
