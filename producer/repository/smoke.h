/* A repository's first run, through `runfleet-worker once`. */
#pragma once

#include "producer/repository/config/repository.h"
#include "shared/settings/settings.h"

/* Runs the one unit in `folder` on --input. Blocks. A run that ends otherwise than `config` says
 * is a problem, and one that cannot be made is an error. */
int smoke_run(const struct settings *settings, const char *folder, const char *unit_id,
              const struct repository_config *config, struct problems *problems, struct error *err);
