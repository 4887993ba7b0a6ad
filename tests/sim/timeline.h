/* Virtual time, in microseconds since the simulation began. It jumps from one event to the next. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MILLISECONDS INT64_C(1000)
#define SECONDS (1000 * MILLISECONDS)
#define NEVER INT64_MAX

int64_t now_us(void);
/* What a wall clock shows at that moment. */
int64_t unix_us_at(int64_t moment_us);

/* Events of the same moment happen in the order in which they were planned. No event can be taken
 * back, so `subject` must stay valid: the models free nothing that an event may name. */
typedef void event_handler(void *subject);
void timeline_at(int64_t moment_us, event_handler *handler, void *subject);
void timeline_after(int64_t delay_us, event_handler *handler, void *subject);

/* Lets the next event happen. Gives false if there is none. */
bool timeline_step(void);
