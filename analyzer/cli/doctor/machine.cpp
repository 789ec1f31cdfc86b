#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "cli/doctor/diagnosis.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t comfortable_room = 100'000'000;
constexpr int oldest_cuda = 12;

// 0, or why a file cannot be written there.
int try_writing(const fs::path& folder) {
    std::string name = folder / ".stepleak-doctor-XXXXXX";
    const Descriptor file(::mkostemp(name.data(), O_CLOEXEC));
    if (!file) return errno;
    ::unlink(name.c_str());
    return write_all(file.number(), "probe") ? 0 : errno;
}

// A library stays loaded, since NVIDIA's do not expect to be closed.
void* load(const char* name) { return ::dlopen(name, RTLD_LAZY | RTLD_LOCAL); }

void examine_driver(void* driver, Diagnosis& diagnosis) {
    int version = 0;
    const auto get_version = reinterpret_cast<int (*)(int*)>(::dlsym(driver, "cuDriverGetVersion"));
    if (get_version == nullptr || get_version(&version) != 0) {
        diagnosis.add(Health::limited, "GPU",
                      "libcuda.so.1 gives no version, so it may be the toolkit's stub",
                      "take CUDA's stubs folder out of LD_LIBRARY_PATH");
        return;
    }
    const std::string name = fmt::format("the driver for CUDA {}.{}", version / 1000, version % 1000 / 10);
    if (version / 1000 < oldest_cuda) {
        diagnosis.add(Health::limited, "GPU", name + " is older than any that stepleak is tested with",
                      fmt::format("use a driver for CUDA {} or newer", oldest_cuda));
    } else {
        diagnosis.add(Health::fine, "GPU", name + ": tensors and device, pinned and NCCL memory are tracked");
    }
}

}  // namespace

void examine_folder(const std::string& folder, Diagnosis& diagnosis) {
    std::error_code ignored;
    fs::path existing = fs::absolute(folder);
    while (!fs::exists(existing, ignored) && existing != existing.parent_path())
        existing = existing.parent_path();
    const std::string remedy = "choose another folder with `stepleak run -o DIR` or STEPLEAK_DIR";
    if (const int error = try_writing(existing); error != 0) {
        diagnosis.add(
            Health::broken, "folder",
            fmt::format("cannot write to {} ({}: {})", folder, existing.string(), error_in_words(error)),
            remedy);
        return;
    }
    const std::uintmax_t room = fs::space(existing, ignored).available;
    const bool is_tight = room < comfortable_room;
    diagnosis.add(is_tight ? Health::limited : Health::fine, "folder",
                  fmt::format("{} can be written, with {} free", folder, size_in_words(room)),
                  is_tight ? "a PyTorch process writes tens of MB; make room, or " + remedy : "");
}

void examine_gpu(Diagnosis& diagnosis) {
    void* driver = load("libcuda.so.1");
    if (driver == nullptr) {
        diagnosis.add(
            Health::limited, "GPU", "there is no NVIDIA driver here, so only host memory is tracked",
            "to track a GPU, run on a node that has one, or give the container access (--gpus all)");
        return;
    }
    examine_driver(driver, diagnosis);
    if (load("libnvidia-ml.so.1") != nullptr) {
        diagnosis.add(Health::fine, "GPU", "NVML is here, so totals are checked against the device's own");
    } else {
        diagnosis.add(
            Health::limited, "GPU", "NVML is missing, so growth outside any allocation is not shown",
            "install libnvidia-ml.so.1; in a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES");
    }
    constexpr std::array names = {"libcupti.so.13", "libcupti.so.12", "libcupti.so"};
    if (std::any_of(names.begin(), names.end(), [](const char* name) { return load(name) != nullptr; })) {
        diagnosis.add(Health::fine, "GPU", "CUPTI is here, so `--cuda cupti` works too");
    } else {
        diagnosis.add(Health::limited, "GPU",
                      "CUPTI is not on the library path; only `--cuda cupti` needs it",
                      "none if the job loads it, as PyTorch does; else add its folder to LD_LIBRARY_PATH");
    }
}

void examine_preload(std::string_view list, Diagnosis& diagnosis) {
    constexpr std::array allocators = {"jemalloc",  "tcmalloc", "mimalloc",
                                       "tbbmalloc", "snmalloc", "libasan"};
    const std::size_t shim = list.find("libstepleak.so");
    for (const std::string_view entry : split_at(list.substr(0, shim), ": ")) {
        const std::string_view name = base_name(entry);
        if (std::ranges::none_of(allocators, [&](const char* word) { return name.find(word) != name.npos; }))
            continue;
        if (shim == std::string_view::npos) {
            diagnosis.add(
                Health::limited, "allocator",
                fmt::format("LD_PRELOAD has {}, which hides the heap if it comes ahead of stepleak", name),
                "none with `stepleak run`; without it, put libstepleak.so first in LD_PRELOAD");
        } else {
            diagnosis.add(
                Health::broken, "allocator",
                fmt::format("{} is ahead of libstepleak.so in LD_PRELOAD, and hides the heap", name),
                "put libstepleak.so first, or use `stepleak run`, which does");
        }
    }
}

}  // namespace stepleak::analyzer
