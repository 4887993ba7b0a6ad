/* The simulation's only source of randomness. The seed fixes every number. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void chance_seed(uint64_t seed);
uint64_t chance_bits(void);
/* Both ends are included. */
int64_t chance_between(int64_t least, int64_t most);
/* From 0 to `count` - 1. */
int chance_index(int count);
/* Like chance_between(), but each order of magnitude is equally likely. `least` is above 0. */
int64_t chance_scaled(int64_t least, int64_t most);
bool chance_percent(int percent);

#define CHANCE_PICK(...)                                                                           \
    ((const int[]){ __VA_ARGS__ })[chance_index(sizeof((const int[]){ __VA_ARGS__ }) / sizeof(int))]
