/* The names of the fleet's servers, and their addresses. */
#pragma once

#include "shared/settings/settings.h"

/* Adds the hosts of the bootstrap brokers, of each Redis URL and of the schema registry. Fails with
 * ERR_USAGE. */
int server_names_read(const struct settings *settings, struct strings *names, struct error *err);

/* Notes the addresses of a name in peers.h. Blocks, and fails with ERR_UNREACHABLE. */
int server_name_look_up(const char *name, struct error *err);
