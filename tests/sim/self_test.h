/* The simulator's tests, for `make check`: fixed seeds, every scenario, that a seed repeats
 * exactly, and that each planted fault is caught. */
#pragma once

#include "tests/sim/runner.h"

/* `seeds` is the series of fixed seeds. Ends on the line "N passed, M failed", and gives M. */
int self_test(const struct series *seeds);
