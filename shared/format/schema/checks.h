/* The functions that the keyword table names. Each is called only for the type it applies to. */
#pragma once

#include "shared/format/schema/keywords.h"

/* check_value.c */
rule_check check_type, check_const, check_enum;
rule_check check_minimum, check_maximum, check_exclusive_minimum, check_exclusive_maximum;
rule_check check_multiple_of, check_min_size, check_max_size, check_pattern;

/* check_array.c */
rule_check check_items, check_additional_items, check_contains, check_unique_items;

/* check_object.c */
rule_check check_required, check_dependencies, check_property_names;
rule_check check_properties, check_pattern_properties, check_additional_properties;

/* check_logic.c */
rule_check check_ref, check_all_of, check_any_of, check_one_of, check_not, check_if;
rule_check check_unevaluated;
