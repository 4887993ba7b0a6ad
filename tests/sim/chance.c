#include "tests/sim/chance.h"

static uint64_t state;

void chance_seed(uint64_t seed)
{
    state = seed;
    state = chance_bits(); /* Neighbouring seeds must not share a sequence. */
}

/* SplitMix64. */
uint64_t chance_bits(void)
{
    uint64_t bits = state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

int64_t chance_between(int64_t least, int64_t most)
{
    return least + (int64_t)(chance_bits() % (uint64_t)(most - least + 1));
}

int chance_index(int count)
{
    return (int)chance_between(0, count - 1);
}

int64_t chance_scaled(int64_t least, int64_t most)
{
    int doublings = 1;
    while (least << doublings < most)
        doublings++;
    int64_t low = least << chance_index(doublings);
    return chance_between(low, 2 * low < most ? 2 * low : most);
}

bool chance_percent(int percent)
{
    return chance_index(100) < percent;
}
