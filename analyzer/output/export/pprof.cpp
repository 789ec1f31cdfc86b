// The field numbers are those of pprof's profile.proto.
#include <libdeflate.h>

#include <memory>
#include <new>
#include <unordered_map>

#include "base/text.hpp"
#include "output/export/data.hpp"
#include "output/export/protobuf.hpp"

namespace stepleak::analyzer {
namespace {

namespace in_profile {
enum : unsigned { sample_type = 1, sample, mapping, location, function, string, default_sample_type = 14 };
}
namespace in_value_type {
enum : unsigned { type = 1, unit };
}
namespace in_sample {
enum : unsigned { locations = 1, value, label };
}
namespace in_label {
enum : unsigned { key = 1, text };
}
namespace in_mapping {
enum : unsigned { id = 1, file = 5, has_functions = 7, has_files, has_lines, has_inlined_frames };
}
namespace in_location {
enum : unsigned { id = 1, mapping, line = 4 };
}
namespace in_line {
enum : unsigned { function = 1, number };
}
namespace in_function {
enum : unsigned { id = 1, name, file = 4 };
}

std::string gzipped(const std::string& bytes) {
    const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
        libdeflate_alloc_compressor(1), libdeflate_free_compressor);
    if (!compressor) throw std::bad_alloc();
    std::string result(libdeflate_gzip_compress_bound(compressor.get(), bytes.size()), '\0');
    result.resize(
        libdeflate_gzip_compress(compressor.get(), bytes.data(), bytes.size(), result.data(), result.size()));
    return result;
}

class PprofWriter {
public:
    std::string write(const Profile& profile) {
        string_id("");
        add_type("inuse_objects", "count");
        add_type("inuse_space", "bytes");
        out_.number(in_profile::default_sample_type, string_id("inuse_space"));
        add_mapping();
        std::uint64_t id = 0;
        for (const Frame& frame : profile.tree.frames()) add_location(++id, frame);
        for (const auto& [key, live] : profile.samples)
            add_sample(key.first, profile.tree.stack_of(key.second), live);
        return gzipped(out_.bytes());
    }

private:
    std::uint64_t string_id(std::string_view untrusted) {
        const auto [entry, is_new] = strings_.try_emplace(printable(untrusted), strings_.size());
        if (is_new) out_.text(in_profile::string, entry->first);
        return entry->second;
    }

    void add_type(std::string_view type, std::string_view unit) {
        Message message;
        message.number(in_value_type::type, string_id(type)).number(in_value_type::unit, string_id(unit));
        out_.message(in_profile::sample_type, message);
    }

    // It says that all is resolved, so that pprof looks for no binary.
    void add_mapping() {
        Message mapping;
        mapping.number(in_mapping::id, 1).number(in_mapping::file, string_id("stepleak"));
        for (unsigned flag = in_mapping::has_functions; flag <= in_mapping::has_inlined_frames; ++flag)
            mapping.number(flag, 1);
        out_.message(in_profile::mapping, mapping);
    }

    void add_location(std::uint64_t id, const Frame& frame) {
        Message function;
        function.number(in_function::id, id).number(in_function::name, string_id(frame.function));
        function.number(in_function::file, string_id(frame.path.empty() ? frame.module : frame.path));
        out_.message(in_profile::function, function);

        Message location;
        location.number(in_location::id, id).number(in_location::mapping, 1);
        location.message(in_location::line,
                         Message().number(in_line::function, id).number(in_line::number, frame.line));
        out_.message(in_profile::location, location);
    }

    void add_sample(const Domain& domain, const std::vector<CallTree::Index>& stack, const Live& live) {
        std::string locations;
        for (const CallTree::Index frame : stack) append_number(locations, frame + 1);
        Message label;
        label.number(in_label::key, string_id("domain")).number(in_label::text, string_id(domain.name()));
        Message sample;
        sample.text(in_sample::locations, locations);
        sample.number(in_sample::value, live.blocks).number(in_sample::value, live.bytes);
        out_.message(in_profile::sample, sample.message(in_sample::label, label));
    }

    Message out_;
    std::unordered_map<std::string, std::uint64_t> strings_;
};

Exported export_pprof(const ExportRequest& request) {
    const Profile profile = make_profile(request);
    return {PprofWriter().write(profile), profile.warnings};
}

const ExportFormat pprof("pprof", {".pb.gz", ".pprof"},
                         {.run = export_pprof, .is_profile = true, .is_binary = true});

}  // namespace
}  // namespace stepleak::analyzer
