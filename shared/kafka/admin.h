/* Asking about the settings and ACLs of topics. Everything here blocks. */
#pragma once

#include "shared/kafka/options.h"

/* The longest that a record may stay on any of `topics`, or INT64_MAX if that is for ever. Fails
 * with ERR_NOT_SUPPORTED if the cluster is there, and does not tell. */
int kafka_longest_retention(const struct kafka_options *options, const struct strings *topics,
                            int64_t *ret_ms, struct error *err);

/* Adds to `deleting` those of `topics` that delete records for their age or their size. It passes
 * over a topic that is missing, or whose settings we may not read. Fails with ERR_NOT_SUPPORTED if
 * the cluster is there, and does not answer in time. */
int kafka_find_deleting(const struct kafka_options *options, const struct strings *topics,
                        struct strings *deleting, struct error *err);

/* Adds to `denied` those of `topics` on which we lack the ACL Read. They are one or more, all
 * different, and have leaders. */
int kafka_find_unreadable(const struct kafka_options *options, const struct strings *topics,
                          struct strings *denied, struct error *err);
