// Where the processes of one container and user load the shim from, and write their files to.
//
// Most use the installed shim and the dump itself. Those that cannot reach either get a *stand-in*: a private
// folder in their own /tmp or the like, whose files are copied to the dump as they grow.
#pragma once

#include <sys/types.h>

#include <ctime>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "attach/target.hpp"
#include "base/descriptor.hpp"

namespace stepleak::analyzer {

class Workplace {
public:
    // Equal for processes that can share one.
    static std::string key_of(int pid);

    // The paths are absolute, and the dump exists. Throws Obstacle.
    Workplace(int pid, std::filesystem::path dump, const std::filesystem::path& installed_shim,
              const std::string& run);
    ~Workplace();
    Workplace(const Workplace&) = delete;
    Workplace& operator=(const Workplace&) = delete;
    Workplace(Workplace&&) = delete;
    Workplace& operator=(Workplace&&) = delete;

    // As the processes see them.
    [[nodiscard]] const std::string& shim() const { return shim_; }
    [[nodiscard]] const std::string& folder() const { return folder_; }

    // Brings the dump up to date, and passes a request for a snapshot on. Throws Error.
    void exchange_files();

    // From now on each process lets go when it next looks.
    void end_lease();

private:
    struct Copy {
        ino_t inode = 0;
        off_t size = 0;
    };

    bool take_lease(const Descriptor& folder);
    void make_stand_in(int pid, const std::filesystem::path& installed_shim);
    bool copy_shim(const std::filesystem::path& installed_shim);
    void remove_stand_in();
    void copy_to_dump(const std::string& name);
    [[nodiscard]] Descriptor create(const Descriptor& folder, const std::string& name) const;

    std::filesystem::path dump_;
    Owner owner_;
    std::string shim_;
    std::string folder_;
    std::string lease_name_;
    std::string stand_in_name_;
    Descriptor place_;  // The folder that the processes write to,
    Descriptor above_;  // and for a stand-in, those around and inside it.
    Descriptor inner_;
    Descriptor lease_;
    std::map<std::string, Copy> copies_;
    std::filesystem::file_time_type last_request_;
};

}  // namespace stepleak::analyzer
