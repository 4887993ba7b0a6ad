/* `runfleet-worker doctor`: takes a worker's steps to its start, goes on where one fails, and
 * writes nothing to Kafka or Redis. */
#pragma once

#include "shared/settings/command.h"

extern const struct command doctor_command;
