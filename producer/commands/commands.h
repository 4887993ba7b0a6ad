/* The commands of `runfleet`. Each file of this folder has one group of them. */
#pragma once

#include "shared/settings/command.h"

extern const struct command submit_command;
extern const struct command unit_validate_command;
extern const struct command unit_digest_command;
extern const struct command audit_replay_command;
extern const struct command audit_verify_command;
extern const struct command keygen_command;
extern const struct command topics_create_command;
