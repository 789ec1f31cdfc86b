#include "dump/secrets.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace stepleak::shim {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view hidden = "***";
constexpr std::string_view word_separators = " \t\n,;&?(){}[]";
constexpr std::string_view quotes = "'\"";

bool names_secret(std::string_view name) {
    Text<128> lower;
    for (const char letter : name) {
        if (!contains(quotes, {&letter, 1})) lower << lower_case(letter);
    }
    const std::string_view text = lower.view();
    // Only the ending counts for these, or `--tokenizer` and `--max-tokens` would be secrets.
    static constexpr std::array endings = {"token"sv, "key"sv,   "auth"sv,   "pwd"sv,
                                           "-pass"sv, "_pass"sv, "cookie"sv, "--user"sv};
    static constexpr std::array parts = {"secret"sv,        "passw"sv,     "passphrase"sv, "credential"sv,
                                         "authorization"sv, "signature"sv, "api-key"sv,    "api_key"sv,
                                         "hf-token"sv,      "hf_token"sv,  "webhook"sv};
    if (text.ends_with("tokenizer")) return false;
    return text == "sig" ||
           std::any_of(endings.begin(), endings.end(), [text](auto end) { return text.ends_with(end); }) ||
           std::any_of(parts.begin(), parts.end(), [text](auto part) { return contains(text, part); });
}

bool looks_like_token(std::string_view word) {
    static constexpr std::array starts = {"hf_"sv,    "sk-"sv, "ghp_"sv, "gho_"sv, "ghs_"sv, "github_pat_"sv,
                                          "glpat-"sv, "xox"sv, "AKIA"sv, "ASIA"sv, "AIza"sv, "eyJ"sv};
    word.remove_prefix(std::min(word.find_first_not_of(quotes), word.size()));
    return word.size() >= 20 && !word.ends_with(".py") &&
           std::any_of(starts.begin(), starts.end(), [word](auto start) { return word.starts_with(start); });
}

}  // namespace

std::string_view SecretMasker::mask(std::string_view argument) {
    masked_.clear();
    const std::size_t equals = argument.find('=');
    const std::string_view name = first_letters(argument, equals);
    // A whole argument is one value, with spaces or without.
    if (secret_follows_ && !argument.starts_with("--")) {
        masked_ << hidden;
        secret_follows_ = false;
    } else if (equals != std::string_view::npos && name.starts_with('-') && !contains(name, " ") &&
               names_secret(name)) {
        masked_ << name << '=' << hidden;
    } else {
        secret_follows_ = false;
        while (!argument.empty()) {
            const std::string_view rest = argument;
            const std::string_view word = take_until(argument, word_separators);
            for (std::string_view part = word; !part.empty();) part = add_first_part(part);
            if (word.size() < rest.size()) masked_ << rest[word.size()];
        }
    }
    return masked_.view();
}

std::string_view SecretMasker::add_first_part(std::string_view word) {
    if (word == "Bearer" || word == "Basic") {
        masked_ << word;
        secret_follows_ = true;
        return {};
    }
    if (std::exchange(secret_follows_, false) || looks_like_token(word)) {
        masked_ << hidden;
        return {};
    }
    const std::size_t separator = word.find_first_of("=:");
    const std::size_t at = word.rfind('@');
    if (separator == std::string_view::npos) {
        masked_ << word;
        secret_follows_ = word.starts_with('-') && names_secret(word);
        return {};
    }
    const std::string_view name = first_letters(word, separator);
    masked_ << name << word[separator];
    word.remove_prefix(separator + 1);
    if (word.starts_with("//") && at != std::string_view::npos && at > separator) {
        masked_ << "//" << hidden << '@' << last_piece(word, "@");
        return {};
    }
    // The address of a chat's webhook is all that it takes to post there.
    if (word.starts_with("//hooks.") || (word.starts_with("//") && contains(word, "/webhook"))) {
        masked_ << "//" << hidden;
        return {};
    }
    secret_follows_ = names_secret(name);
    return word;
}

}  // namespace stepleak::shim
