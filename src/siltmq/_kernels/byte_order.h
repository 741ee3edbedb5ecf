/* Unaligned big-endian access, for Kafka's formats. Our own formats are native structs. */
#pragma once
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "siltmq's files are little-endian structs"
#endif

#define BIG_ENDIAN_ACCESS(bits)                                          \
    static inline int##bits##_t load##bits(const uint8_t *at) {          \
        uint##bits##_t raw;                                              \
        memcpy(&raw, at, sizeof raw);                                    \
        return (int##bits##_t)__builtin_bswap##bits(raw);                \
    }                                                                    \
    static inline void store##bits(uint8_t *at, int##bits##_t value) {   \
        uint##bits##_t raw = __builtin_bswap##bits((uint##bits##_t)value); \
        memcpy(at, &raw, sizeof raw);                                    \
    }

BIG_ENDIAN_ACCESS(16)
BIG_ENDIAN_ACCESS(32)
BIG_ENDIAN_ACCESS(64)
