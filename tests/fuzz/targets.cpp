#include "targets.hpp"

#include <zstd.h>

#include <cstdlib>
#include <fstream>
#include <string>

#include "detect/analysis.hpp"
#include "explain/forest.hpp"
#include "explain/graph.hpp"
#include "export/exports.hpp"
#include "model/run.hpp"
#include "policy/pattern.hpp"
#include "policy/quantity.hpp"
#include "render/formats.hpp"
#include "render/watch.hpp"
#include "render/words.hpp"
#include "symbols/table.hpp"

namespace stepleak::fuzz {
namespace {

using namespace analyzer;

std::string_view text_of(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

// In the working directory, which belongs to the run.
std::string saved(std::string_view content) {
    std::string path = "input.stepleak";
    std::ofstream(path, std::ios::binary) << content;
    return path;
}

void require(bool holds) {
    if (!holds) std::abort();
}

}  // namespace

void fuzz_dump(Bytes input) {
    const std::string path = saved(text_of(input));
    Report report = measure(path, {});
    judge(report);
    for (const ProcessSummary& process : report.processes) {
        const Damage damage = load_process(process.path).info.damage;
        if (damage.truncated || damage.has_holes())
            require(!process.complete && report.verdict != Verdict::clean);
    }
    require(render_text(report, {.everything = true}).find('\x1b') == std::string::npos);

    // The input's size chooses one more output, which keeps each run short.
    const ExportRequest request{path, {}, {}, {}};
    switch (input.size() % 8) {
        case 0:
            return static_cast<void>(render_html(report, {}));
        case 1:
            return static_cast<void>(render_json(report, {}));
        case 2:
            return static_cast<void>(render_watch_screen(report, false));
        case 3:
            return static_cast<void>(export_pprof({path, {}, "start", "end"}));
        case 4:
            return static_cast<void>(export_folded(request));
        case 5:
            return static_cast<void>(export_perfetto(request));
        case 6:
            return static_cast<void>(export_csv(request));
        default:
            return;
    }
}

void fuzz_graph(Bytes input) {
    const Graph graph = decode_graph(input);
    const Forest forest(graph);
    for (TypeId type = 0; type < graph.types.size(); ++type) static_cast<void>(graph.short_type_name(type));
}

// Unless the input is compressed itself it is the pack's content, since a mutation of that gets further.
void fuzz_pack(Bytes input) {
    std::string content(text_of(input));
    if (!content.starts_with("\x28\xb5\x2f\xfd")) {
        content.resize(ZSTD_compressBound(input.size()));
        content.resize(ZSTD_compress(content.data(), content.size(), input.data(), input.size(), 1));
    }
    const std::string path = saved(content);
    const auto pack = Pack::open(path);
    for (const auto& [name, extent] : pack->members()) {
        require(name.starts_with(path + '/') && name.rfind('/') == path.size());
        require(RawFile(name).read(0, SIZE_MAX).size() == extent.size);
    }
    const std::string symbols = encode_symbols(decode_symbols(pack->symbols()));
    require(encode_symbols(decode_symbols(symbols)) == symbols);
    open_run(path, {});
}

void fuzz_words(Bytes input) {
    const std::string_view text = text_of(input);
    require(printable(printable(text)) == printable(text));
    if (const std::size_t end = text.find('\n'); end != std::string_view::npos) {
        occurs_in(text.substr(0, end), text.substr(end + 1));
        return;
    }
    using Parser = double (*)(std::string_view);
    const Parser rate = [](std::string_view words) { return parse_rate(words).amount; };
    const Parser span = [](std::string_view words) { return parse_span(words).amount; };
    for (const Parser parse : {parse_size, parse_seconds, rate, span}) {
        try {
            const double value = parse(text);
            require(value >= 0 && value < 1e300);
        } catch (const Error& error) {
            require(*error.what() != '\0');
        }
    }
}

}  // namespace stepleak::fuzz
