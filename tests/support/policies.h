#pragma once

#include "shared/policy/policy.h"

/* Gives the topic `orders` these members, and returns its policy. A backquote stands for a double
 * quote. With NULL, it returns the policy of the fleet's own request topic. */
const struct policy *test_bound_policy(const char *members, struct policies *policies);
