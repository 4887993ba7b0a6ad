/* Finding the record that keeps killing workers.
 *
 * After a worker's death, the next owner of its partitions accuses each of the first records: it
 * counts a death against the record before touching it, and takes the death back once it has
 * survived. A record whose count stands is a suspect. Suspects run one at a time. For its last
 * chance a suspect has the worker to itself, so that it cannot be blamed for another record. */
#pragma once

#include "shared/base/error.h"

#include <stdint.h>

struct run;

bool suspect_is(const struct run *run);
bool suspect_needs_solitude(const struct run *run);
/* Fails with ERR_TOO_MANY_CRASHES if the run's record has been in hand at `limit` deaths. */
int suspect_check_deaths(const struct run *run, int64_t limit, struct error *err);

/* Counts a death in advance, if that is due. If so, gives true and later posts the run's task. */
bool suspect_accuse(struct run *run);
/* Takes back the death that was counted in advance, and all earlier ones if an attempt `has_ended`.
 */
void suspect_acquit(struct run *run, bool has_ended);
/* Call it when the run stops being active. What happens from then on is not a suspect's doing. */
void suspect_note_pause(struct run *run);
