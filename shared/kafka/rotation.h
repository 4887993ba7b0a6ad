/* Gives every Kafka client of the process new credentials, while the clients go on. A connection
 * that is open stays as it is, and each later one uses the new password, key and CAs. */
#pragma once

#include "shared/kafka/options.h"

/* Credentials that a cluster has accepted. */
struct kafka_login;

/* Fails with ERR_USAGE unless the two differ only in what kafka_rotate() can change. */
int kafka_check_rotation(const struct kafka_options *before, const struct kafka_options *after,
                         struct error *err);

/* Blocks until the cluster answers, and fails unless it accepts the credentials and all of `topics`
 * exist. The `edition` of `options` must be higher than that of any earlier rotation. */
int kafka_login_try(const struct kafka_options *options, const struct strings *topics,
                    struct kafka_login **ret_login, struct error *err);
/* From now on, clients whose options are of an older edition use `login`. Does not block. */
void kafka_rotate(const struct kafka_login *login);
/* Blocks. A rotation outlasts its login. Accepts NULL. */
void kafka_login_free(struct kafka_login *login);
