/* All the processes of a run. Init reaches them through its PID namespace if it has one, and
 * otherwise as their subreaper. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>

/* For an init that has no PID namespace. Leaves the cause in errno. */
int descendants_adopt(void);

/* Without a PID namespace this reaches init's children and their process groups. */
void descendants_signal(int number);

/* Kills and reaps them all. */
void descendants_end(void);
/* User and system time together, from what wait4() or getrusage() has reported. */
int64_t descendants_cpu_us(const struct rusage *usage);
