// Who this process is: the first record of its file, and what its launcher says about its rank.
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <array>

#include "base/containers.hpp"
#include "base/fixed_text.hpp"
#include "base/options.hpp"
#include "dump/dump.hpp"
#include "dump/secrets.hpp"
#include "dump/writer.hpp"

namespace stepleak::shim {
namespace {

struct Launcher {
    const char* rank;
    const char* world_size;
    const char* local_rank;
};

// The innermost launcher comes first: srun and mpirun are used to start torchrun.
constexpr std::array<Launcher, 5> launchers = {{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
    {"LOCAL_RANK", "WORLD_SIZE", "LOCAL_RANK"},  // Lightning's own, which sets no RANK.
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
}};

constinit std::array<char, std::size_t{16} << 10> buffer{};

std::string_view host_name() {
    static constinit utsname system{};
    system_call(SYS_uname, &system);
    return system.nodename;
}

enum class StatusField : std::uint8_t { terminal = 7, start_ticks = 22 };

std::uint64_t own_status(StatusField wanted) {
    // The 2nd field is the program's name in parentheses, which may hold anything.
    std::string_view fields = last_piece(read_file("/proc/self/stat", buffer), ")");
    for (int field = 2; field < static_cast<int>(wanted); ++field) take_until(fields, " ");
    return take_number(fields).value_or(0);
}

// `srun --pty` gives one task a terminal, and what is typed there is no rank of that step. The tasks of a
// step that is started from there have the variable too, but no terminal.
bool is_of_interactive_step(const Launcher& launcher) {
    const std::string_view name = launcher.rank;
    const bool is_from_slurm =
        name == "SLURM_PROCID" || (name == "PMI_RANK" && variable(launcher.local_rank).empty());
    return is_from_slurm && !variable("SLURM_PTY_PORT").empty() && own_status(StatusField::terminal) != 0;
}

void describe_arguments(Payload& payload) {
    static constinit SecretMasker masker;
    masker = {};
    std::string_view arguments = read_file("/proc/self/cmdline", buffer);
    const auto count = std::count(arguments.begin(), arguments.end(), '\0');
    payload.number(count);
    for (auto i = count; i > 0; --i) payload.text(masker.mask(take_until(arguments, {"\0", 1})));
}

bool copy_number(const Locked& locked, std::string_view key, const char* name) {
    std::string_view rest = variable(name);
    if (!take_number(rest) || !rest.empty()) return false;
    write_property(locked, key, variable(name));
    return true;
}

void write_rank(const Locked& locked) {
    const std::string_view node = variable("NODE_RANK");
    for (const Launcher& launcher : launchers) {
        // A local rank is the rank only on the first node.
        const bool is_local = std::string_view(launcher.rank) == launcher.local_rank;
        if (is_local && !node.empty() && node != "0") continue;
        if (is_of_interactive_step(launcher) || !copy_number(locked, "rank", launcher.rank)) continue;
        write_property(locked, "rank_source", launcher.rank);
        copy_number(locked, "world_size", launcher.world_size);
        copy_number(locked, "local_rank", launcher.local_rank);
        return;
    }
}

void write_job(const Locked& locked) {
    // torchrun's id is "none" or the user's unless it stands alone, so it only counts without the others.
    for (const char* name :
         {"SLURM_JOB_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "TORCHELASTIC_RUN_ID"}) {
        if (variable(name).empty()) continue;
        Text<24> hash;
        write_property(locked, "job", (hash << hash_text(variable(name))).view());
        return;
    }
}

}  // namespace

void describe_process(const Locked& /*locked*/, const ProcessStart& start, Payload& payload) {
    payload.number(system_call(SYS_getpid)).number(start.parent).number(own_status(StatusField::start_ticks));
    payload.number(start.origin).number(options.exact);
    payload.number(wall_time() - (monotonic_time() - start.monotonic)).number(start.monotonic);
    payload.text(host_name()).text(options.run);
    payload.text(read_link("/proc/self/exe", buffer));
    describe_arguments(payload);
}

std::string_view new_file_path(const Locked& /*locked*/) {
    static constinit PathText path;
    path.clear() << options.directory << '/';
    for (const char letter : host_name()) path << (letter == '/' || letter <= ' ' ? '_' : letter);
    const auto random =
        static_cast<std::uint32_t>(mix(mix(wall_time(), monotonic_time()), address_of(&path)));
    return (path << '-' << system_call(SYS_getpid) << '-' << random << format::file_suffix).view();
}

void write_launcher_properties(const Locked& locked) {
    if (is_attached) write_property(locked, "attached", "1");
    write_property(locked, "names_functions", "1");
    if (const auto directory = working_directory(buffer); !directory.empty())
        write_property(locked, "directory", directory);
    write_rank(locked);
    write_job(locked);
    copy_number(locked, "restart", "TORCHELASTIC_RESTART_COUNT");
}

}  // namespace stepleak::shim
