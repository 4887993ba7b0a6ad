/* Why a host denies an ordinary user a user namespace, and what its operator can do about it. */
#pragma once

#include <stdbool.h>

struct userns_facts {
    bool apparmor_restricts; /* As Ubuntu does from 24.04. */
    bool switched_off;       /* By the switch that Debian's kernels have. */
    bool has_seccomp_filter; /* As a container does. */
};

/* Reads the facts about this host and this process. */
struct userns_facts userns_facts_read(void);

/* Gives the cause and the remedy. `cause` is an errno; `was_made` means that the namespace was made
 * and only its set-up failed. */
const char *userns_explain(struct userns_facts facts, int cause, bool was_made);
