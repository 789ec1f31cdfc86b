#include "symbols/names.hpp"

#include <vector>

#include "catch.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {

TEST_CASE("a function's name keeps its scopes and nothing else") {
    CHECK(short_function_name("malloc@GLIBC_2.2.5") == "malloc");
    CHECK(short_function_name("_ZL26DTensor_OpSchema_post_initP7_objectS0_.cold") ==
          "DTensor_OpSchema_post_init");
    CHECK(
        short_function_name(
            "_ZNSt6vectorIiSaIiEE17_M_realloc_insertIJRKiEEEvN9__gnu_cxx17__normal_iteratorIPiS1_EEDpOT_") ==
        "std::vector::_M_realloc_insert");
    CHECK(short_function_name("_ZN2at12_GLOBAL__N_15cloneERKi") == "at::clone");
    CHECK(short_function_name("_ZNK3Net4nameB5cxx11Ev") == "Net::name");
    CHECK(short_function_name("_ZZNK3Net3runEvENKUliE_clEi") == "Net::run::{lambda#1}::operator()");
    CHECK(short_function_name("_ZlsIiEvR3LogT_") == "operator<<");
    CHECK(short_function_name("_Z13make_operatorIfEvv") == "make_operator");
    CHECK(short_function_name("_Z12run_operatorv") == "run_operator");
    CHECK(short_function_name("_Znam") == "operator new[]");
    CHECK(short_function_name("_Znot_mangled") == "_Znot_mangled");
}

TEST_CASE("sizes, counts and ranks read as people write them") {
    CHECK(size_in_words(999) == "999 B");
    CHECK(size_in_words(999'999) == "1.0 MB");
    CHECK(size_in_words(-16'793'600) == "-16.8 MB");
    CHECK(limit_in_words(131'072, Unit::trial) == "128 KiB per trial");
    CHECK(count_in_words(1, "process") == "1 process");
    CHECK(count_in_words(1'234'567, "step") == "1,234,567 steps");
    CHECK(ranks_in_words(std::vector{0, 1, 2, 7}) == "ranks 0-2, 7");
}

TEST_CASE("printable text keeps letters of any script and escapes the rest") {
    CHECK(printable("données_模型") == "données_模型");
    CHECK(printable("\x1b\xc0\xaf\xed\xa0\x80\xe6") == R"(\x1b\xc0\xaf\xed\xa0\x80\xe6)");
}

}  // namespace stepleak::analyzer
