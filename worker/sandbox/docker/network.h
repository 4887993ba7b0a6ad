/* The network of a container that names none of the engine's: the one that a native run gets.
 *
 * The engine makes the container with only a loopback. Before the first step, the slot opens that
 * namespace from outside, and gives it the device and the routes of network/network.h. So the
 * run's connections start in a slirp4netns on the worker's host, and pass no bridge of the engine.
 * Everything here blocks, and every error is ERR_ISOLATION_UNAVAILABLE. */
#pragma once

#include "worker/sandbox/docker/container.h"
#include "worker/sandbox/isolation/filter.h"
#include "worker/sandbox/network/network.h"

/* What a slot prepares once, for its first container with such a network. The caller sets the first
 * two fields, and zeroes the rest. */
struct network_maker {
    const struct strings *denied;
    uid_t first_uid;

    struct identity identity;
    struct filters filters;
    struct slirp_base base;
    bool is_ready;
};

/* Connects a container whose guest has said hello, and has run no step. It denies `also_denied`
 * too, and the addresses of the engine's host. Call network_close() even after a failure. */
int container_network_open(struct network_maker *maker, const struct container *container,
                           const struct strings *also_denied, struct network *network,
                           struct error *err);
