// The numbers by which a graph gives the type of an array's elements.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace stepleak::format::graph {

struct Dtype {
    std::uint32_t number;
    std::string_view name;
    int size;
};

// c10::ScalarType, whose numbers are part of PyTorch's file formats.
inline constexpr auto dtypes = std::to_array<Dtype>({
    {0, "uint8", 1},
    {1, "int8", 1},
    {2, "int16", 2},
    {3, "int32", 4},
    {4, "int64", 8},
    {5, "float16", 2},
    {6, "float32", 4},
    {7, "float64", 8},
    {8, "complex32", 4},
    {9, "complex64", 8},
    {10, "complex128", 16},
    {11, "bool", 1},
    {12, "qint8", 1},
    {13, "quint8", 1},
    {14, "qint32", 4},
    {15, "bfloat16", 2},
    {23, "float8_e5m2", 1},
    {24, "float8_e4m3fn", 1},
    {25, "float8_e5m2fnuz", 1},
    {26, "float8_e4m3fnuz", 1},
    {27, "uint16", 2},
    {28, "uint32", 4},
    {29, "uint64", 8},
    {44, "float8_e8m0fnu", 1},
});

// In the place of a c10::DeviceType.
inline constexpr std::uint8_t unknown_device = 255;

}  // namespace stepleak::format::graph
